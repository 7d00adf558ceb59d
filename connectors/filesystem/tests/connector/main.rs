//! The connector, driven through the core traits as the runtime drives it.

mod crashes;
mod job;
mod reading;
mod site;
mod table;
mod writing;
