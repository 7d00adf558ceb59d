//! Where the outside parts are, and what happens to a test without its part.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::{env, io, thread};

/// A Python with pyarrow, duckdb, oss2, fastavro and tablestore.
pub fn python() -> Option<Command> {
    let mut python = Command::new(find("python/bin/python")?);
    python.env("AWS_EC2_METADATA_DISABLED", "true").env("ALIBABA_CLOUD_ECS_METADATA_DISABLED", "true");
    Some(python)
}

/// The value for `fs.oss.jindo.library`.
pub fn jindo_library() -> Option<PathBuf> {
    find("jindo/pyjindo/libjindosdk_python.so")
}

/// The value for `LD_PRELOAD`.
pub fn faketime_library() -> Option<PathBuf> {
    find("faketime/lib/faketime/libfaketimeMT.so.1")
}

pub fn grpcurl() -> Option<PathBuf> {
    find("grpcurl/bin/grpcurl")
}

pub fn chromium() -> Option<PathBuf> {
    find("chromium/chromium")
}

pub fn promtool() -> Option<PathBuf> {
    find("promtool/promtool")
}

pub(crate) fn find(part: &str) -> Option<PathBuf> {
    let default = || env::home_dir().unwrap_or_default().join(".cache/freshet/tools");
    let path = env::var_os("FRESHET_TEST_TOOLS").map_or_else(default, PathBuf::from).join(part);
    if path.exists() {
        return Some(path);
    }
    let missing = format!("{} is missing; .ci/tools installs it", path.display());
    assert!(env::var_os("FRESHET_TEST_REQUIRE_TOOLS").is_none_or(|value| value != "1"), "{missing}");
    // The test harness would swallow an `eprintln!`.
    let _ = writeln!(io::stderr(), "skipped {}: {missing}", thread::current().name().unwrap_or("a test"));
    None
}
