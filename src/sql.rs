//! The `sql` command, which sets up the shell.

use freshet_client::Client;
use freshet_core::{Error, Result};
use freshet_shell::{Config, Ending, Engine};

use crate::args::{Format, SqlArgs};
use crate::{connectors, inputs, run, runtime};

pub async fn shell(args: SqlArgs) -> Result<()> {
    let mut texts: Vec<_> = args.execute.into_iter().map(|sql| ("<input>".to_owned(), sql)).collect();
    if let Some(file) = &args.file {
        texts.push((file.display().to_string(), inputs::read_text(file)?));
    }
    let cluster = match &args.coordinator[..] {
        [] => None,
        addresses => Some((addresses.join(","), Client::new(addresses, &args.security.transport()?)?)),
    };
    let (state, compute) = (args.state, runtime("compute")?.handle());
    let attach_worker = move |job: &freshet_coordinator::Embedded| {
        let worker = run::own_worker(&state, compute);
        let rows = worker.results.read(job.run());
        run::attend(job, worker);
        rows
    };
    let config = Config {
        script: args.values.script(None)?,
        variable: inputs::variable_in_environment,
        engine: Engine {
            connectors: connectors(),
            attach_worker: Box::new(attach_worker),
            cluster,
            fresh: args.fresh,
        },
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
