//! A broker of Kafka's protocol on loopback, with real transactions: noida-db.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::tools::{find, python};

/// Stops, and loses its data, when dropped.
pub struct KafkaBroker {
    server: Child,
    address: SocketAddr,
    packages: PathBuf,
    _folder: TempDir,
}

impl KafkaBroker {
    /// Starts a broker with no topic, and waits until it is ready.
    pub fn start() -> Option<Self> {
        let (_, packages) = (python()?, find("kafka")?);
        let folder = TempDir::new().expect("a temporary folder");
        let address = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).expect("a port");
        let server = Command::new(packages.join("noida_db/noida-db"))
            .args(["start", "--only", "kafka", "--host", "127.0.0.1"])
            .args(["--kafka-port", &address.port().to_string(), "--data-dir"])
            .arg(folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("the broker starts");
        let mut broker = Self { server, address, packages, _folder: folder };
        let deadline = Instant::now() + Duration::from_secs(120);
        while TcpStream::connect(address).is_err() {
            assert!(matches!(broker.server.try_wait(), Ok(None)), "the broker stopped before it was ready");
            assert!(Instant::now() < deadline, "the broker did not become ready");
            thread::sleep(Duration::from_millis(20));
        }
        Some(broker)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A Python that also has confluent-kafka.
    pub fn python(&self) -> Command {
        let mut python = python().expect("it was there when the broker started");
        python.env("PYTHONPATH", &self.packages);
        python
    }
}

impl Drop for KafkaBroker {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
