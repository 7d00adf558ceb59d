//! A whole cluster in one thread, under faults that a seed chooses. See docs/guarantees.md.
//!
//! The coordinators' leaders, the workers, the client library and the file sink are the product's own code. What
//! lies beneath them is the simulated [`world`]: clocks, the network, the store, and the ledger in place of Raft.
//! A [`run`] starts a [`cluster`], on which a [`user`] runs a [`job`] while [`faults`] strike.

mod cluster;
mod faults;
mod job;
mod run;
mod user;
mod world;

use std::process::ExitCode;

use clap::Parser;

use self::run::Totals;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs one simulation for each seed, and stops at the first that fails.
#[derive(Parser)]
struct Arguments {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u32,
    #[arg(long, default_value_t = 1)]
    runs: u32,
    /// Print every fault, message, record and change to the store
    #[arg(long)]
    trace: bool,
}

fn main() -> ExitCode {
    let Arguments { seed: first, runs, trace } = Arguments::parse();
    world::install(first..first + runs, trace);
    let mut totals = Totals::default();
    for seed in first..first + runs {
        if let Err(failure) = run::simulate(seed, &mut totals) {
            println!("seed {seed} fails: {failure}\nto replay it: --seed {seed} --trace");
            return ExitCode::FAILURE;
        }
        if totals.runs % 10_000 == 0 && totals.runs < runs {
            eprintln!("{totals}");
        }
    }
    println!("{totals}");
    ExitCode::SUCCESS
}
