//! The threads on which an emulator serves, apart from those of the test or program that started it.

use std::io;
use std::net::SocketAddr;

use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use crate::failure_in;

/// All that was spawned on them ends when this is dropped.
pub struct Threads(Option<Runtime>);

impl Threads {
    /// Starts them, with a listener that only their tasks may use.
    pub fn listening_on(address: SocketAddr) -> io::Result<(Self, TcpListener)> {
        let listener = std::net::TcpListener::bind(address)
            .map_err(failure_in(format!("cannot listen on {address}")))?;
        listener.set_nonblocking(true)?;
        let threads = Self(Some(Builder::new_multi_thread().worker_threads(2).enable_all().build()?));
        let listener = {
            let _inside = threads.runtime().enter();
            TcpListener::from_std(listener)?
        };
        Ok((threads, listener))
    }

    pub fn runtime(&self) -> &Runtime {
        self.0.as_ref().expect("it is there until it is stopped")
    }

    /// Blocks until nothing runs any more.
    pub fn stop(mut self) {
        drop(self.0.take());
    }
}

impl Drop for Threads {
    /// Waiting for the threads would panic inside an asynchronous test.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
