//! What a run's nodes stand on. It all lives in one thread's locals, so that a run is a function of its seed.
//!
//! Each process is a tokio runtime on a [`host`]. They take turns, each until it has nothing to do, and only then
//! does time move: to the next event that was set by [`after`], or by a tick, at which the nodes' own timers fire.

pub mod disk;
pub mod host;
pub mod ledger;
pub mod network;
mod system;
pub mod weather;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

pub use ledger::Image;
use tokio::sync::oneshot;

use self::host::Host;

/// Since the run began.
pub type Millis = u64;

/// No run needs nearly this long, even with every pause before a restart.
const TIME_LIMIT: Millis = 600_000;

static IS_TRACING: AtomicBool = AtomicBool::new(false);

type Event = Box<dyn FnOnce()>;

thread_local! {
    static NOW: Cell<Millis> = const { Cell::new(0) };
    /// By time, and then in the order set.
    static EVENTS: RefCell<BTreeMap<(Millis, u64), Event>> = RefCell::default();
    static EVENT_COUNT: Cell<u64> = const { Cell::new(0) };
    /// Who waits for the count to reach a number.
    static COUNTDOWNS: RefCell<Vec<(u64, oneshot::Sender<()>)>> = RefCell::default();
    static FAILURE: RefCell<Option<String>> = RefCell::default();
}

/// Adds a line to the trace.
macro_rules! note {
    ($($text:tt)*) => {
        if $crate::world::is_tracing() {
            println!("{:>6} {:<14} {}", $crate::world::now(), $crate::world::host::current(), format_args!($($text)*));
        }
    };
}
pub(crate) use note;

/// Readies the process for the runs of these seeds.
pub fn install(seeds: Range<u32>, is_tracing: bool) {
    system::make_builders(seeds);
    freshet_storage::mount::<disk::Disk>(disk::SCHEME);
    IS_TRACING.store(is_tracing, Ordering::Relaxed);
    if is_tracing {
        tracing_subscriber::fmt().without_time().with_ansi(false).with_target(false).init();
    }
    // A runtime would swallow its task's panic. The checks are assertions too.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let failure = format!("{} ({place})", panic.payload_as_str().unwrap_or_default());
        note!("FAILURE {failure}");
        FAILURE.with_borrow_mut(|first| _ = first.get_or_insert(failure));
    }));
}

pub fn is_tracing() -> bool {
    IS_TRACING.load(Ordering::Relaxed)
}

/// Runs `script` outside the nodes, in a new world, until it ends or anything panics.
pub fn run<T: Send>(seed: u32, round: u32, script: impl Future<Output = T> + Send) -> Result<T, String> {
    let live = || {
        system::take_over(seed, round);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drive(script)));
        host::stop_all();
        while EVENTS.with_borrow_mut(BTreeMap::pop_first).is_some() {}
        FAILURE.take().map_or_else(|| Ok(outcome.ok().flatten().expect("only a failure ends it early")), Err)
    };
    std::thread::scope(|scope| scope.spawn(live).join()).unwrap_or_else(|_| Err("the world panicked".into()))
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn drive<T>(script: impl Future<Output = T>) -> Option<T> {
    let (mut script, woken) = (pin!(script), Arc::new(Woken(AtomicBool::new(true))));
    let waker = Waker::from(woken.clone());
    // A timer may fire this late, as on a busy machine.
    let (longest_tick, mut next_tick) = (*fastrand::choice(&[100, 200, 400])?, 0);
    Host::OUTSIDE.start();
    while FAILURE.with_borrow(Option::is_none) {
        if woken.0.swap(false, Ordering::Relaxed) {
            if let Poll::Ready(result) = script.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(result);
            }
        } else if !host::run_woken() {
            let is_due = |(at, _): &(Millis, u64)| *at <= next_tick;
            let next = EVENTS.with_borrow_mut(|events| {
                events.first_entry().filter(|first| is_due(first.key())).map(|first| first.remove_entry())
            });
            if let Some(((at, _), event)) = next {
                NOW.set(at);
                event();
            } else {
                NOW.set(next_tick);
                assert!(next_tick < TIME_LIMIT, "the job does not end: {:#?}", ledger::progress());
                host::run_all();
                next_tick += fastrand::u64(1..longest_tick);
            }
        }
    }
    None
}

pub fn now() -> Millis {
    NOW.get()
}

pub fn after(delay: Millis, event: impl FnOnce() + 'static) {
    let count = EVENT_COUNT.replace(EVENT_COUNT.get() + 1);
    EVENTS.with_borrow_mut(|events| events.insert((now() + delay, count), Box::new(event)));
    COUNTDOWNS.with_borrow_mut(|all| all.retain(|(until, _)| *until > count));
}

pub async fn sleep(delay: Millis) {
    let (wake, woken) = oneshot::channel::<()>();
    after(delay, || drop(wake));
    _ = woken.await;
}

/// Waits for this many events. Unlike a wait for some time, it most often ends while much is going on.
pub async fn sleep_for_events(count: u64) {
    let (wake, woken) = oneshot::channel();
    COUNTDOWNS.with_borrow_mut(|all| all.push((EVENT_COUNT.get() + count, wake)));
    _ = woken.await;
}
