//! A MinIO server on loopback, as a real S3.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use tempfile::TempDir;

use crate::tools::find;

/// Stops, and loses its data, when dropped.
pub struct Minio {
    server: Child,
    address: SocketAddr,
    _folder: TempDir,
}

impl Minio {
    pub const ACCESS_KEY: &str = "minio-key";
    pub const SECRET_KEY: &str = "minio-secret";

    /// Starts a server with these empty buckets, and waits until it is ready.
    pub fn start(buckets: &[&str]) -> Option<Self> {
        let program = find("minio/bin/minio")?;
        let folder = TempDir::new().expect("a temporary folder");
        let data = folder.path().join("data");
        for bucket in buckets {
            fs::create_dir_all(data.join(bucket)).expect("a bucket's folder");
        }
        let address = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).expect("a port");
        let server = Command::new(program)
            .arg("server")
            .arg(data)
            .args(["--quiet", "--address", &address.to_string(), "--certs-dir"])
            .arg(folder.path().join("certs"))
            .envs([("MINIO_ROOT_USER", Self::ACCESS_KEY), ("MINIO_ROOT_PASSWORD", Self::SECRET_KEY)])
            .envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("MinIO starts");
        let mut minio = Self { server, address, _folder: folder };
        let deadline = Instant::now() + Duration::from_secs(120);
        while !minio.is_ready().unwrap_or(false) {
            assert!(matches!(minio.server.try_wait(), Ok(None)), "MinIO stopped before it was ready");
            assert!(Instant::now() < deadline, "MinIO did not become ready");
            thread::sleep(Duration::from_millis(50));
        }
        Some(minio)
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The settings with which a job reaches this server.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        vec![
            ("s3.endpoint", self.endpoint()),
            ("s3.region", "us-east-1".into()),
            ("s3.access-key", Self::ACCESS_KEY.into()),
            ("s3.secret-key", Self::SECRET_KEY.into()),
        ]
    }

    fn is_ready(&self) -> io::Result<bool> {
        let mut connection = TcpStream::connect(self.address)?;
        connection.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
        let mut status = [0; 12];
        connection.read_exact(&mut status)?;
        Ok(status.ends_with(b"200"))
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
