//! The emulator's settings, which are also its command line.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use super::Faults;

#[derive(Clone, clap::Args)]
pub struct Config {
    /// The address to listen on; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    pub listen: SocketAddr,
    /// The instance that requests must name
    #[arg(long, value_name = "NAME")]
    pub instance: String,
    /// The id of the key that requests must be signed with
    #[arg(long, value_name = "ID")]
    pub access_key_id: String,
    /// That key's secret
    #[arg(long, value_name = "SECRET")]
    pub access_key_secret: String,
    /// A JSON file of tables, rows and tunnels to start with
    #[arg(long, value_name = "FILE")]
    pub seed: Option<PathBuf>,
    /// A folder that keeps every change, for the next start. Once it has any, --seed is passed over
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// The partitions that a new table has
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub partitions: u16,
    /// Split or merge a partition of every table this often
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u64).range(1..))]
    pub repartition_ms: Option<u64>,
    /// Seeds the choice of faults, page lengths and partitions
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub random_seed: u64,
    #[command(flatten)]
    pub faults: Faults,
}

impl Default for Config {
    /// A free loopback port, a made-up instance and key, and no faults.
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            instance: "emulator".into(),
            access_key_id: "emulator-key".into(),
            access_key_secret: "emulator-secret".into(),
            seed: None,
            data_dir: None,
            partitions: 1,
            repartition_ms: None,
            random_seed: 0,
            faults: Faults::default(),
        }
    }
}
