//! The `coordinator` and `worker` commands.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use freshet_coordinator::CoordinatorConfig;
use freshet_core::settings::{CHECKPOINT_DIR, SAVEPOINT_DIR};
use freshet_core::{Error, Result};
use freshet_worker::{Worker, WorkerConfig};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::{CoordinatorArgs, WorkerArgs};
use crate::{connectors, inputs, runtime};

/// How long a worker that is asked to stop waits for its tasks to be moved.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(30);
/// A slot's tasks mostly wait, and spare slots let a job restart at once when a worker is lost.
const SLOTS_PER_CORE: u32 = 4;

pub async fn coordinator(args: CoordinatorArgs) -> Result<()> {
    let mut peers: BTreeMap<_, _> = args.peers.iter().cloned().collect();
    if peers.len() < args.peers.len() || (!peers.is_empty() && peers.remove(&args.id).is_none()) {
        return Err(Error::user(format!(
            "--peers must name each coordinator once, and this one ({}) among them",
            args.id
        )));
    }
    let mut defaults = args.defaults.read()?;
    for folder in [&CHECKPOINT_DIR, &SAVEPOINT_DIR] {
        defaults
            .entry(folder.declaration.key.to_owned())
            .and_modify(|path| *path = inputs::absolute(path.clone()));
    }
    let transport = args.identity.transport(&args.security)?;
    let listener = transport.listen(args.listen).await?;
    tracing::info!("coordinator {} listens on {}", args.id, bound(&listener, args.listen));

    let http = match args.http {
        Some(address) => Some(transport.listen(address).await?),
        None => None,
    };
    http.iter().for_each(|http| tracing::info!("the dashboard is at {}", transport.url_of(http)));

    let config = CoordinatorConfig {
        id: args.id,
        peers,
        data_dir: args.data_dir,
        defaults,
        connectors: connectors(),
        transport,
    };
    tokio::select! {
        result = freshet_coordinator::serve(config, listener, http) => result,
        () = stop_signal() => Ok(()),
    }
}

pub async fn worker(args: WorkerArgs) -> Result<()> {
    let transport = args.identity.transport(&args.cluster.security)?;
    let listener = transport.listen(args.listen).await?;
    let address = advertised(args.advertise, bound(&listener, args.listen))?;
    tracing::info!("worker listens on {address}");

    let compute = runtime("compute")?.handle().clone();
    let slots = args.slots.unwrap_or(compute.metrics().num_workers() as u32 * SLOTS_PER_CORE);
    let worker = Worker::new(WorkerConfig {
        address,
        slots,
        state_memory: args.state.memory(),
        state_folder: args.state.folder(),
        connectors: connectors(),
        transport: transport.clone(),
        compute,
    });
    let leave = async {
        stop_signal().await;
        tracing::info!("handing tasks over");
        tokio::select! {
            _ = tokio::time::timeout(HANDOVER_PATIENCE, worker.leave()) => {}
            () = stop_signal() => {}
        }
    };
    tokio::select! {
        result = transport.serve(listener, worker.routes()) => result,
        result = worker.join(&args.cluster.coordinator) => result,
        () = leave => Ok(()),
    }
}

fn bound(listener: &TcpListener, asked: SocketAddr) -> SocketAddr {
    listener.local_addr().unwrap_or(asked)
}

fn advertised(given: Option<String>, bound: SocketAddr) -> Result<String> {
    match given {
        Some(address) if address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()) => {
            Ok(address)
        }
        Some(host) => Ok(format!("{host}:{}", bound.port())),
        None if bound.ip().is_unspecified() => {
            Err(Error::user(format!("other workers cannot reach {bound}"))
                .with_hint("give this machine's name or address with --advertise"))
        }
        None => Ok(bound.to_string()),
    }
}

/// Ctrl-C or SIGTERM.
pub async fn stop_signal() {
    match (signal(SignalKind::interrupt()), signal(SignalKind::terminate())) {
        (Ok(mut interrupt), Ok(mut terminate)) => tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        },
        // The signals then end the process as they do by default.
        _ => std::future::pending().await,
    }
}
