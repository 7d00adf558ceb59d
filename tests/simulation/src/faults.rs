//! What goes wrong in a run. Each has weather of its own, in which some nodes are struck.

use std::cell::Cell;

use crate::cluster;
use crate::world::host::{self, Host};
use crate::world::ledger::{self, ELECTION_TIMEOUT};
use crate::world::weather::{Mishap, up_to};
use crate::world::{Millis, after, network, note, now, sleep, sleep_for_events};

/// Beyond every timeout of the protocol.
const LONGEST_FAULT: Millis = 14_000;
/// After this long the weather clears, lest it keep the user's requests from ever being answered.
const LONGEST_WEATHER: Millis = 20_000;

thread_local! {
    /// When the faults that go with a stalled commit are over.
    static STALLED_UNTIL: Cell<Millis> = const { Cell::new(0) };
}

/// Most kinds of mishap are left out of each run, so that the others are not drowned.
pub fn draw_weather() {
    for mishap in Mishap::ALL.into_iter().filter(|_| fastrand::u8(..3) == 0) {
        let most = match mishap {
            Mishap::RepeatedMessage => 0.3,
            Mishap::Election => 0.15,
            Mishap::StalledCommit => 1.0,
            Mishap::BrokenStream => 0.005,
            _ => 0.03,
        };
        mishap.set_chance(most * fastrand::f32());
    }
}

/// Strikes a few times, counting them, and then lets the weather clear. It never ends.
pub async fn strike(count: &mut usize) {
    let strikes = async {
        for _ in 0..fastrand::usize(0..=5) {
            sleep_for_events(up_to(300)).await;
            strike_once();
            *count += 1;
        }
    };
    let clears = async {
        sleep(LONGEST_WEATHER).await;
        clear_weather();
    };
    tokio::join!(strikes, clears, std::future::pending::<()>());
}

/// Once the job has finished: wakes and reconnects the nodes that have yet to hear of it. A stalled commit first
/// gets its chance to spoil the result.
pub async fn end() {
    clear_weather();
    sleep(STALLED_UNTIL.get().saturating_sub(now())).await;
    network::mend();
    host::all().for_each(Host::thaw);
}

/// Holds up the current node's commit, while the others are given cause to go on without it. It can still reach the
/// table, so only the lease keeps it from overwriting their rows. A fault at a random moment would hardly ever meet a
/// commit, and then the commit would be over before the next attempt began.
pub async fn stall_commit() {
    let (victim, stall) = (host::current(), fastrand::u64(..LONGEST_FAULT));
    let length = stall + up_to(2000);
    // A second stall would hold up the very attempt that is to overtake this one.
    Mishap::StalledCommit.set_chance(0.0);
    STALLED_UNTIL.set(now() + length);
    note!("{victim} stalls in a commit for {stall}");
    if ledger::leader() == Some(victim) {
        ledger::depose();
    }
    if fastrand::u8(..4) == 0 {
        note!("{victim} freezes for {length}");
        victim.freeze(length);
    }
    if Host::WORKERS.contains(&victim) {
        let refuses = fastrand::bool();
        note!("{victim} is cut off from the coordinators for {length}; connections are refused: {refuses}");
        let part = if refuses { network::refuse } else { network::cut };
        Host::COORDINATORS.into_iter().for_each(|coordinator| part(victim, coordinator, length));
    }
    sleep(stall).await;
}

fn clear_weather() {
    Mishap::ALL.into_iter().for_each(|mishap| mishap.set_chance(0.0));
}

fn strike_once() {
    let leader = ledger::leader().filter(|_| fastrand::u8(..3) == 0);
    let victim = leader.or(fastrand::choice(Host::WORKERS)).expect("there are workers");
    let length = up_to(LONGEST_FAULT);
    let others = || host::all().filter(move |&other| other != victim);
    match fastrand::u8(..9) {
        0 | 1 => crash(victim, length),
        2 => {
            note!("{victim} loses power, so that no connection is closed");
            others().for_each(|other| network::cut(victim, other, length));
            crash(victim, length);
        }
        3 | 4 => {
            note!("{victim} freezes for {length}");
            victim.freeze(length);
            if leader.is_some() && length > ELECTION_TIMEOUT / 2 {
                ledger::depose();
            }
        }
        5 | 6 => {
            let resets = fastrand::bool();
            for other in others().filter(|_| fastrand::u8(..3) > 0) {
                note!("{victim} is cut off from {other} for {length}; connections are reset: {resets}");
                if resets {
                    network::reset(victim, other);
                    // One end finds out just before the cut, and the other only after it.
                    after(fastrand::u64(..500), move || network::cut(victim, other, length));
                } else {
                    network::cut(victim, other, length);
                }
            }
        }
        7 if leader.is_some() => ledger::depose(),
        7 => {
            note!("{victim} is asked to leave");
            cluster::leave(victim);
            after(length, move || crash(victim, 0));
        }
        _ => {
            note!("the clock of {victim} jumps");
            victim.set_clock_error(fastrand::i64(-100_000_000..100_000_000));
        }
    }
}

fn crash(host: Host, length: Millis) {
    if host.is_up() {
        note!("{host} crashes for {length}");
        host.crash();
        if ledger::leader() == Some(host) {
            ledger::depose();
        }
        after(length, move || cluster::start_node(host));
    }
}
