//! A server's process, on loopback.

use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

/// Killed when dropped.
pub(crate) struct Server(Child);

impl Server {
    /// Runs `command`, and waits until the server is ready.
    pub fn start(name: &str, command: &mut Command, is_ready: impl Fn() -> bool) -> Self {
        let process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut server = Self(process.unwrap_or_else(|error| panic!("{name} did not start: {error}")));
        let deadline = Instant::now() + Duration::from_secs(120);
        while !is_ready() {
            assert!(matches!(server.0.try_wait(), Ok(None)), "{name} stopped before it was ready");
            assert!(Instant::now() < deadline, "{name} did not become ready");
            thread::sleep(Duration::from_millis(20));
        }
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).expect("a port")
}
