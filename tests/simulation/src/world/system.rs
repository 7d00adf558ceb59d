//! The system's clocks and entropy, as a run's thread sees them.
//!
//! The linker prefers these two functions to the C library's. So `Instant::now`, tokio's timers, the time of day and
//! the order of hash maps all follow the seed, in every crate, and the product needs no clock passed around. What is
//! left is tokio's own generator, which picks the branch of a `select!` and the order in which a `watch` wakes.
#![allow(unsafe_code, reason = "these stand in for C functions")]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use libc::{c_int, c_uint, c_void, clockid_t, size_t, ssize_t, timespec};
use tokio::runtime::Builder;

use super::{host, now};

/// Where both clocks begin, in milliseconds.
const EPOCH: i64 = 1_750_000_000_000;

/// By seed.
static BUILDERS: Mutex<BTreeMap<u32, Builder>> = Mutex::new(BTreeMap::new());

thread_local! {
    static SEED: Cell<Option<u32>> = const { Cell::new(None) };
}

/// For the rest of this thread's life. Each `round` of a seed draws other numbers.
pub fn take_over(seed: u32, round: u32) {
    fastrand::seed(u64::from(round) << 32 | u64::from(seed));
    SEED.set(Some(seed));
}

/// Tokio seeds a builder from the system's entropy and a count of those made before it. So seed N is always given the
/// Nth of the process, and they are all made before any run can add to the count.
pub fn make_builders(seeds: Range<u32>) {
    let make = move || {
        take_over(0, 0);
        let builders = (0..seeds.end).map(|seed| (seed, Builder::new_current_thread()));
        BUILDERS
            .lock()
            .expect("nothing has run yet")
            .extend(builders.filter(|(seed, _)| seeds.contains(seed)));
    };
    std::thread::spawn(make).join().expect("making a builder cannot fail");
}

pub fn with_builder<T>(build: impl FnOnce(&mut Builder) -> T) -> T {
    let mut builders = BUILDERS.lock().expect("a panic ends the process");
    build(SEED.get().and_then(|seed| builders.get_mut(&seed)).expect("the seed has a builder"))
}

/// # Safety
/// `time` must be valid for writes.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
    if SEED.get().is_none() {
        // SAFETY: the system call has this function's contract.
        return unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) } as c_int;
    }
    let error = if clock == libc::CLOCK_REALTIME { host::current().clock_error() } else { 0 };
    let millis = EPOCH + now() as i64 + error;
    // SAFETY: the caller promises that it may be written.
    unsafe { time.write(timespec { tv_sec: millis / 1000, tv_nsec: millis % 1000 * 1_000_000 }) };
    0
}

/// # Safety
/// `buffer` must be valid for writes of `length` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut c_void, length: size_t, flags: c_uint) -> ssize_t {
    if SEED.get().is_none() {
        // SAFETY: the system call has this function's contract.
        return unsafe { libc::syscall(libc::SYS_getrandom, buffer, length, flags) } as ssize_t;
    }
    // Some crates ask only once in a process, so the answer must not move the run's own generator on.
    let mut random = fastrand::Rng::with_seed(fastrand::get_seed());
    // SAFETY: the caller promises that these bytes may be written.
    (0..length).for_each(|at| unsafe { buffer.cast::<u8>().add(at).write(random.u8(..)) });
    length as ssize_t
}
