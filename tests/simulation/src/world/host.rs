//! The machines, each with at most one process. A crash drops its runtime, and a freeze passes over its turns.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::Arc;

use tokio::runtime::Runtime;
use tokio::sync::Notify;
use tonic::service::Routes;

use super::{Millis, now, system};

pub const COUNT: usize = NAMES.len();
const NAMES: [&str; 6] = ["outside", "coordinator-1", "coordinator-2", "worker-1", "worker-2", "worker-3"];

#[derive(Clone, Copy, PartialEq)]
pub struct Host(pub(super) usize);

struct Process {
    runtime: Runtime,
    /// Fires when the runtime has nothing left to do.
    idle: Arc<Notify>,
}

thread_local! {
    static CURRENT: Cell<Host> = const { Cell::new(Host::OUTSIDE) };
    static PROCESSES: [RefCell<Option<Process>>; COUNT] = Default::default();
    static ROUTES: [RefCell<Option<Routes>>; COUNT] = Default::default();
    static THAWS: [Cell<Millis>; COUNT] = const { [const { Cell::new(0) }; COUNT] };
    static CLOCK_ERRORS: [Cell<i64>; COUNT] = const { [const { Cell::new(0) }; COUNT] };
}

/// The one whose turn it is.
pub fn current() -> Host {
    CURRENT.get()
}

pub fn all() -> impl Iterator<Item = Host> {
    (0..COUNT).map(Host)
}

/// Gives a turn to each process that something has woken, and says whether there was any.
pub(super) fn run_woken() -> bool {
    all().filter(|host| host.take_turn(|runtime| runtime.metrics().global_queue_depth() > 0)).count() > 0
}

pub(super) fn run_all() {
    all().for_each(|host| _ = host.take_turn(|_| true));
}

pub(super) fn stop_all() {
    all().for_each(Host::crash);
}

impl Host {
    /// Where the user and the stores are. It never fails.
    pub const OUTSIDE: Self = Self(0);
    pub const COORDINATORS: [Self; 2] = [Self(1), Self(2)];
    pub const WORKERS: [Self; 3] = [Self(3), Self(4), Self(5)];

    pub fn address(self) -> String {
        self.to_string()
    }

    pub(super) fn at(address: &str) -> Self {
        Self(NAMES.iter().position(|name| *name == address).expect("every address is a host's"))
    }

    /// Starts a process that has no task yet.
    pub fn start(self) {
        let idle = Arc::new(Notify::new());
        let parks = idle.clone();
        let runtime = system::with_builder(|builder| {
            builder
                .enable_time()
                .on_thread_park(move || parks.notify_waiters())
                .on_thread_start(|| {
                    eprintln!("a node has started a thread, so its run could not be replayed");
                    std::process::exit(1)
                })
                .build()
        })
        .expect("a runtime");
        PROCESSES.with(|all| all[self.0].replace(Some(Process { runtime, idle })));
    }

    /// The task is dropped if there is no process.
    pub fn spawn(self, task: impl Future<Output = ()> + Send + 'static) {
        PROCESSES.with(|all| _ = all[self.0].borrow().as_ref().map(|process| process.runtime.spawn(task)));
    }

    pub fn serve(self, routes: Routes) {
        ROUTES.with(|all| all[self.0].replace(Some(routes.prepare())));
    }

    pub(super) fn routes(self) -> Option<Routes> {
        ROUTES.with(|all| all[self.0].borrow().clone())
    }

    pub fn crash(self) {
        drop(ROUTES.with(|all| all[self.0].take()));
        drop(PROCESSES.with(|all| all[self.0].take()));
        self.thaw();
    }

    pub fn thaw(self) {
        THAWS.with(|all| all[self.0].set(0));
    }

    pub fn freeze(self, length: Millis) {
        THAWS.with(|all| all[self.0].update(|thaw| thaw.max(now() + length)));
    }

    pub fn is_up(self) -> bool {
        PROCESSES.with(|all| all[self.0].borrow().is_some())
    }

    pub fn is_frozen(self) -> bool {
        THAWS.with(|all| all[self.0].get() > now())
    }

    /// Moves its time of day. Its steady clock runs on.
    pub fn set_clock_error(self, millis: i64) {
        CLOCK_ERRORS.with(|all| all[self.0].set(millis));
    }

    pub(super) fn clock_error(self) -> i64 {
        CLOCK_ERRORS.with(|all| all[self.0].get())
    }

    fn take_turn(self, is_wanted: impl Fn(&Runtime) -> bool) -> bool {
        PROCESSES.with(|all| {
            let process = all[self.0].borrow();
            let process = process.as_ref().filter(|process| !self.is_frozen() && is_wanted(&process.runtime));
            let Some(Process { runtime, idle }) = process else { return false };
            CURRENT.set(self);
            runtime.block_on(async {
                // Fires the timers that are due.
                tokio::task::yield_now().await;
                idle.notified().await;
            });
            CURRENT.set(Self::OUTSIDE);
            true
        })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[self.0])
    }
}
