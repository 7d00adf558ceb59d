//! `freshet-emulator`: runs one local stand-in until it is stopped.

use std::error::Error;
use std::process::ExitCode;

use clap::Parser;
use freshet_emulators::oss;

/// Local stand-ins for Alibaba Cloud services. Each prints its URL on standard output once it is listening.
#[derive(Parser)]
#[command(name = "freshet-emulator", version)]
enum Command {
    /// A local OSS, which keeps its objects in memory
    Oss(oss::Config),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Oss(config) => serve_oss(config),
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
    println!("{}", emulator.endpoint());
    loop {
        std::thread::park();
    }
}
