//! `sql`: the shell's arguments, and its wiring.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use freshet_client::Client;
use freshet_core::{Error, Result};
use freshet_shell::{Config, Ending, Engine};

use crate::args::{SecurityArgs, ValueArgs};
use crate::memory::MemoryArgs;
use crate::{connectors, inputs, run, runtime};

#[derive(Args)]
pub struct SqlArgs {
    /// Run these statements, and exit
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    execute: Vec<String>,
    /// Run the statements in this file, and exit
    #[arg(short, long, value_name = "FILE", conflicts_with = "execute")]
    file: Option<PathBuf>,
    /// How results are printed [default: table on a terminal, else csv]
    #[arg(long)]
    format: Option<Format>,
    /// Let each INSERT discard the state of its last, unfinished run
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    values: ValueArgs,
    #[command(flatten)]
    memory: MemoryArgs,
    /// Run statements on this cluster, and not in this process
    #[arg(long, value_name = "ADDRS", value_delimiter = ',', help_heading = "Cluster")]
    coordinator: Vec<String>,
    #[command(flatten)]
    security: SecurityArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

pub async fn shell(args: SqlArgs) -> Result<()> {
    let mut texts: Vec<_> = args.execute.into_iter().map(|sql| ("<input>".to_owned(), sql)).collect();
    if let Some(file) = &args.file {
        texts.push((file.display().to_string(), inputs::read_text(file)?));
    }
    let cluster = match &args.coordinator[..] {
        [] => None,
        addresses => Some((addresses.join(","), Client::new(addresses, &args.security.transport()?)?)),
    };
    let (memory, compute) = (args.memory.budget(), runtime("compute")?.handle());
    let staff = move |job: &freshet_coordinator::Embedded| {
        let worker = run::own_worker(memory, compute);
        let rows = worker.results.read(job.run());
        run::attend(job, worker);
        rows
    };
    let config = Config {
        script: args.values.script(None)?,
        variable: inputs::variable_in_environment,
        engine: Engine { connectors: connectors(), staff: Box::new(staff), cluster, fresh: args.fresh },
        format: args.format.map(|format| match format {
            Format::Table => freshet_shell::Format::Table,
            Format::Csv => freshet_shell::Format::Csv,
            Format::Json => freshet_shell::Format::Json,
        }),
        texts,
    };
    let network = tokio::runtime::Handle::current();
    let ending = tokio::task::spawn_blocking(move || network.block_on(freshet_shell::run(config))).await;
    if ending.map_err(|panic| Error::internal(panic.to_string()))?? == Ending::Interrupted {
        std::process::exit(run::INTERRUPTED);
    }
    Ok(())
}
