//! The dashboard in a real browser, the metrics under `promtool`, and progress on a pseudo-terminal.

mod access;
mod browser;
mod dashboard;
mod metrics;
mod progress;

use std::io::{Read, Write, pipe};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use crate::harness::{Cluster, Process};

/// One chain that ends in a `print` sink, and a windowed count beside it.
const ORDERS: &str = "
    CREATE TABLE orders (id BIGINT, note STRING, at TIMESTAMP(3), WATERMARK FOR at AS at - INTERVAL '1' SECOND)
      WITH ('connector' = 'datagen', 'rows-per-second' = '100000000');
    CREATE TABLE receipts (id BIGINT, note STRING) WITH ('connector' = 'print');
    CREATE TABLE counts (orders BIGINT) WITH ('connector' = 'blackhole');
    EXECUTE STATEMENT SET BEGIN
      INSERT INTO receipts SELECT id, UPPER(note) FROM orders WHERE MOD(id, 2) = 0;
      INSERT INTO counts SELECT COUNT(*) FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(at), INTERVAL '1' HOUR))
        GROUP BY window_start, window_end;
    END;";

/// A worker whose `print` tables are slow, since its standard output is read at 400 kB a second.
fn worker_with_slow_output(cluster: &Cluster) -> Process {
    let (mut output, writer) = pipe().unwrap();
    thread::spawn(move || {
        while output.read(&mut [0; 4000]).is_ok_and(|bytes| bytes > 0) {
            thread::sleep(Duration::from_millis(10));
        }
    });
    let coordinators = cluster.addresses.join(",");
    cluster
        .workspace
        .start_with(|command| _ = command.args(["worker", "--coordinator", &coordinators]).stdout(writer))
}

pub struct Reply {
    pub status: u16,
    head: String,
    pub body: String,
}

/// Sends `GET /metrics`, say, to the plain HTTP server at `url`, with some headers.
pub fn http(url: &str, request: &str, headers: &[&str]) -> Reply {
    let address = url.trim_start_matches("http://").trim_end_matches('/');
    let own_host = format!("Host: {address}");
    let host = (!headers.iter().any(|header| header.starts_with("Host:"))).then_some(own_host.as_str());
    let headers: String = headers.iter().copied().chain(host).map(|header| format!("{header}\r\n")).collect();
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "{request} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n").unwrap();
    let reply = std::io::read_to_string(stream).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    Reply { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
}
