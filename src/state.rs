//! How much memory and disk a worker gives to state.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use freshet_core::{ByteSize, FromOption};
use freshet_worker::StateFolder;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// The remaining memory is for rows in flight, checkpoints in progress, and hash tables that briefly hold two
/// copies of their contents while they grow.
const STATE_PERCENT: u64 = 60;

/// Unlike `/tmp`, this is on a disk and not in memory.
const DEFAULT_STATE_DIR: &str = "/var/tmp";

#[derive(Args, Default)]
pub struct StateArgs {
    /// The memory that state may take, such as 8gb [default: 60% of the machine's or container's]
    #[arg(long, env = "FRESHET_STATE_MEMORY", value_name = "SIZE", value_parser = size)]
    state_memory: Option<ByteSize>,
    /// A folder on local disk for the state that does not fit in memory [default: /var/tmp]
    #[arg(long, env = "FRESHET_STATE_DIR", value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    /// The space that state may take there [default: 80% of what is free]
    #[arg(long, env = "FRESHET_STATE_DISK", value_name = "SIZE", value_parser = size)]
    state_disk: Option<ByteSize>,
}

impl StateArgs {
    pub fn memory(&self) -> ByteSize {
        self.state_memory
            .unwrap_or_else(|| ByteSize(available_bytes().unwrap_or(u64::MAX) / 100 * STATE_PERCENT))
    }

    pub fn folder(&self) -> Arc<StateFolder> {
        // Every file in the folder stays open, and the usual soft limit would allow only 16 GiB of them.
        let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
        _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        StateFolder::new(self.state_dir.clone().unwrap_or_else(|| DEFAULT_STATE_DIR.into()), self.state_disk)
    }
}

fn size(text: &str) -> Result<ByteSize, &'static str> {
    ByteSize::from_option(text).map_err(|_| "write it as 512mb or 8gb")
}

fn available_bytes() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let group = sysinfo::get_current_pid().ok().and_then(|own| {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[own]),
            false,
            ProcessRefreshKind::nothing().without_tasks(),
        );
        system.process(own)?.cgroup_limits()
    });
    // Zero means that the system does not report the amount.
    let known = group.map(|group| group.total_memory).into_iter().chain([system.total_memory()]);
    known.filter(|&bytes| bytes > 0).min()
}
