//! Real faults on real processes. Each must end in recovery or in a clear error, never in a wrong result.

mod clock;
mod damage;
mod full_disk;
mod outage;
