//! `freshet-emulator`: runs one local stand-in until it is stopped.

use std::io;
use std::process::ExitCode;

use clap::Parser;
use freshet_emulators::{oss, tablestore};
use tokio::signal::unix::{SignalKind, signal};

/// Local stand-ins for Alibaba Cloud services. Each prints its URL on standard output once it is listening.
#[derive(Parser)]
#[command(name = "freshet-emulator", version)]
enum Command {
    /// A local OSS, which keeps its objects in memory
    Oss(oss::Config),
    /// A local Tablestore, which keeps its tables in memory
    Tablestore(tablestore::Config),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Oss(config) => serve_oss(config),
        Command::Tablestore(config) => serve_tablestore(config),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn serve_oss(config: oss::Config) -> io::Result<()> {
    let emulator = oss::Emulator::start(config)?;
    announce_and_wait(&emulator.endpoint())?;
    emulator.stop()
}

fn serve_tablestore(config: tablestore::Config) -> io::Result<()> {
    let emulator = tablestore::Emulator::start(config)?;
    announce_and_wait(&emulator.endpoint())
}

/// The emulator serves on its own threads while this one waits for Ctrl-C or SIGTERM.
#[tokio::main(flavor = "current_thread")]
async fn announce_and_wait(endpoint: &str) -> io::Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    println!("{endpoint}");
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}
