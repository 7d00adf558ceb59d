//! The faults that befall single messages and requests.

use std::cell::Cell;

use super::Millis;

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    SlowMessage,
    RepeatedMessage,
    BrokenStream,
    SlowRequest,
    /// It has no effect.
    FailedRequest,
    /// It has its effect, but its caller is given an error.
    LostReply,
    /// Its caller is given an error, and it has its effect seconds later.
    LateRequest,
    /// The leader loses its place just before or after a record.
    Election,
    /// A commit has to wait before its next request, and its node is stranded meanwhile.
    StalledCommit,
}

impl Mishap {
    pub const ALL: [Self; 9] = [
        Self::SlowMessage,
        Self::RepeatedMessage,
        Self::BrokenStream,
        Self::SlowRequest,
        Self::FailedRequest,
        Self::LostReply,
        Self::LateRequest,
        Self::Election,
        Self::StalledCommit,
    ];

    pub fn set_chance(self, chance: f32) {
        CHANCES.with(|all| all[self as usize].set(chance));
    }

    pub fn strikes(self) -> bool {
        let strikes = fastrand::f32() < CHANCES.with(|all| all[self as usize].get());
        if strikes {
            super::note!("{self:?}");
        }
        strikes
    }

    /// How long something takes that this mishap can slow.
    pub fn latency(self) -> Millis {
        if self.strikes() { up_to(2000) } else { fastrand::u64(0..6) }
    }
}

thread_local! {
    static CHANCES: [Cell<f32>; Mishap::ALL.len()] = Default::default();
}

/// A length of which short ones are the likelier.
pub fn up_to(most: Millis) -> Millis {
    fastrand::u64(0..=most >> fastrand::u32(0..4))
}
