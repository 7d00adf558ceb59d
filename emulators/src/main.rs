//! `freshet-emulator`: runs one local stand-in until it is stopped.

use std::error::Error;
use std::process::ExitCode;

use clap::Parser;
use freshet_emulators::{oss, tablestore};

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

fn serve_oss(config: oss::Config) -> Result<(), Box<dyn Error>> {
    let listen = config.listen;
    let emulator =
        oss::Emulator::start(config).map_err(|error| format!("cannot listen on {listen}: {error}"))?;
    announce(&emulator.endpoint())
}

fn serve_tablestore(config: tablestore::Config) -> Result<(), Box<dyn Error>> {
    let emulator = tablestore::Emulator::start(config)?;
    announce(&emulator.endpoint())
}

/// The emulator serves on its own threads while this one sleeps.
fn announce(endpoint: &str) -> ! {
    println!("{endpoint}");
    loop {
        std::thread::park();
    }
}
