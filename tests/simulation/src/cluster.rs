//! The processes: the product's coordinator and worker, wired as the binary wires them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_coordinator::{Leader, Ledger, Service};
use freshet_core::ByteSize;
use freshet_core::connector::Connectors;
use freshet_filesystem::Filesystem;
use freshet_proto::internal::control_server::ControlServer;
use freshet_proto::v1::cluster_server::ClusterServer;
use freshet_worker::{StateFolder, Worker, WorkerConfig};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tonic::service::Routes;

use crate::job::{Numbers, Totals};
use crate::world::host::Host;
use crate::world::ledger::{self, Entries, Term};
use crate::world::network;

/// A job has at most this parallelism, so that any two workers can run it.
pub const MAX_PARALLELISM: u32 = 4;
/// As in the Raft loop: how long a leader's lease lasts, and so how long a freeze it outlasts.
const LEADER_LEASE: Duration = Duration::from_secs(2);

type Leaders = watch::Sender<Option<Arc<Leader>>>;

thread_local! {
    /// By address, for the latest process there.
    static LEADERS: RefCell<BTreeMap<String, Leaders>> = RefCell::default();
    static WORKERS: RefCell<BTreeMap<String, std::sync::Weak<Worker>>> = RefCell::default();
}

pub fn start() {
    Host::COORDINATORS.into_iter().chain(Host::WORKERS).for_each(start_node);
    ledger::elect();
}

pub fn coordinators() -> Vec<String> {
    Host::COORDINATORS.map(Host::address).into()
}

fn connectors() -> Connectors {
    Connectors::default().with(Numbers).with(Totals).with(Filesystem)
}

pub fn start_node(host: Host) {
    host.start();
    if Host::WORKERS.contains(&host) {
        return host.spawn(work(host));
    }
    let (leaders, leader) = watch::channel(None);
    let service = Service(leader, network::transport());
    host.serve(Routes::new(ClusterServer::new(service.clone())).add_service(ControlServer::new(service)));
    LEADERS.with_borrow_mut(|all| all.insert(host.address(), leaders));
}

async fn work(host: Host) {
    let worker = Worker::new(WorkerConfig {
        address: host.address(),
        slots: MAX_PARALLELISM / 2,
        // With no memory, all state goes to disk after each batch.
        state_memory: ByteSize(if fastrand::bool() { 1 << 30 } else { 0 }),
        state_folder: StateFolder::new(std::env::temp_dir(), None),
        connectors: connectors(),
        transport: network::transport(),
        compute: Handle::current(),
    });
    host.serve(worker.routes());
    WORKERS.with_borrow_mut(|all| all.insert(host.address(), Arc::downgrade(&worker)));
    worker.join(&coordinators()).await.expect("no coordinator refuses a worker");
}

/// Has a worker hand its tasks over, as on SIGTERM.
pub fn leave(host: Host) {
    if let Some(worker) = WORKERS.with_borrow(|all| all.get(&host.address())?.upgrade()) {
        host.spawn(async move { worker.leave().await });
    }
}

/// As in the product, a coordinator holds one term at a time. Each term has a sender, even before it has begun to run.
pub fn can_lead(host: Host) -> bool {
    host.is_up() && !host.is_frozen() && LEADERS.with_borrow(|all| all[&host.address()].sender_count() == 1)
}

pub fn lead(host: Host, term: Term, entries: Entries) {
    let (leaders, term) = (LEADERS.with_borrow(|all| all[&host.address()].clone()), Arc::new(term));
    host.spawn(async move {
        let hold_office = async {
            let mut until = Instant::now() + LEADER_LEASE;
            while Instant::now() < until && !term.is_known_to_be_over() {
                until = Instant::now() + LEADER_LEASE;
                term.lease().renew(until);
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let (leader, leading) = Leader::start(connectors(), BTreeMap::new(), term.clone(), &entries)
            .expect("records can be read");
        leaders.send_replace(Some(leader));
        tokio::select! {
            biased;
            () = hold_office => leaders.send_replace(None),
            error = leading => panic!("{error}"),
        };
    });
}
