//! The command line. The doc comments here are its help.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use clap_complete::Shell;
use freshet_client::v1::Rewind;
use jiff::tz::TimeZone;

use crate::logs::LogFormat;
use crate::state::StateArgs;

/// Runs Flink SQL jobs, exactly once, from one small binary.
#[derive(Parser)]
#[command(name = "freshet", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// With json, each line of standard error is one object
    #[arg(
        long,
        global = true,
        env = "FRESHET_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        help_heading = "Logging"
    )]
    pub log_format: LogFormat,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a job in this process. After a crash or Ctrl-C, the same command resumes it
    Run {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        start: StartArgs,
        #[command(flatten)]
        state: StateArgs,
        #[command(flatten)]
        dashboard: DashboardArgs,
    },
    /// Check a job, and print its plan, its state and each sink's guarantee
    Explain {
        #[command(flatten)]
        job: JobArgs,
        /// Also reach its tables, writing nothing, and warn of growing state and repeated rows
        #[arg(long)]
        deep: bool,
        /// With --deep, also write, commit and remove a hidden probe in each bucket that the job writes to
        #[arg(long, requires = "deep")]
        write: bool,
    },
    /// Open a SQL shell, in this process or on a cluster. Piped, it prints CSV
    Sql(SqlArgs),
    /// Start a coordinator
    Coordinator(CoordinatorArgs),
    /// Start a worker
    Worker(WorkerArgs),
    /// Fail unless one coordinator or worker answers. It needs no token
    Health {
        #[arg(value_name = "HOST:PORT")]
        address: String,
        #[command(flatten)]
        security: SecurityArgs,
    },
    /// Send a job to a cluster, and print its id
    Submit {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        start: StartArgs,
        /// Wait for the job to end, and fail if it does
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// List a cluster's jobs
    Jobs {
        /// Print one JSON array
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// List a cluster's workers
    Workers {
        /// Print one JSON array
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// Show a job's state, its last checkpoint and the figures of each of its parts
    Status {
        /// Its id or name
        job: String,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// End a job at once. It keeps its last checkpoint
    Cancel {
        /// Its id or name
        job: String,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// Take a savepoint, and print its path
    Savepoint(SavepointArgs),
    /// Stop a job at a savepoint, and print its path
    Stop(SavepointArgs),
    /// Move a running job to another parallelism
    Rescale {
        /// Its id or name
        job: String,
        #[arg(value_parser = value_parser!(u32).range(1..=1024))]
        parallelism: u32,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// Move a running job to new SQL or keys, keeping its state. If that cannot start, the old SQL goes on
    Upgrade {
        /// Its id or name
        job: String,
        /// Without it, the job keeps its SQL
        #[arg(value_name = "NEW.sql")]
        file: Option<PathBuf>,
        #[command(flatten)]
        change: ChangeArgs,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// Start a failed, cancelled or stopped job from its last checkpoint
    Resume {
        /// Its id or name
        job: String,
        /// Without it, the job keeps its SQL
        #[arg(value_name = "NEW.sql")]
        file: Option<PathBuf>,
        #[command(flatten)]
        change: ChangeArgs,
        /// Wait for the job to end, and fail if it does
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// Print the script that completes these commands in a shell
    Completions { shell: Shell },
}

#[derive(Args)]
pub struct JobArgs {
    #[arg(value_name = "JOB.sql")]
    pub file: PathBuf,
    #[command(flatten)]
    pub values: ValueArgs,
}

#[derive(Args)]
pub struct ValueArgs {
    /// A script of definitions and settings to take first
    #[arg(short, long, value_name = "FILE")]
    pub init: Vec<PathBuf>,
    /// The value of ${NAME} in the SQL. FRESHET_VAR_NAME gives it too
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    pub var: Vec<(String, String)>,
    /// A file of NAME=VALUE lines, which keeps secrets off the command line
    #[arg(long, value_name = "FILE")]
    pub var_file: Vec<PathBuf>,
    #[command(flatten)]
    pub settings: SettingArgs,
}

#[derive(Args)]
pub struct SettingArgs {
    /// A setting, also spelt -yD. SET in the SQL overrides it
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = pair)]
    pub define: Vec<(String, String)>,
    /// A file of settings: Flink's config.yaml or flink-conf.yaml, or KEY=VALUE lines
    #[arg(long, value_name = "FILE")]
    pub config: Vec<PathBuf>,
}

#[derive(Args)]
pub struct StartArgs {
    /// Start from this savepoint or checkpoint
    #[arg(long, value_name = "PATH")]
    pub from: Option<String>,
    /// Let --from hold state that the job has no use for
    #[arg(long, requires = "from")]
    pub drop_state: bool,
    /// With --from, read one source again from a time, or from `earliest`
    #[arg(long, value_name = "TABLE=TIME", value_parser = rewind, requires = "from")]
    pub rewind: Option<Rewind>,
    /// Discard the state of the job's last, unfinished run
    #[arg(long, conflicts_with = "from")]
    pub fresh: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Dashboard")]
pub struct DashboardArgs {
    /// Serve the dashboard and /metrics here while the job runs
    #[arg(long, value_name = "ADDR", value_parser = socket_address)]
    pub http: Option<SocketAddr>,
    /// A file that holds the token to ask for. FRESHET_TOKEN_FILE or FRESHET_TOKEN gives it too
    #[arg(long, value_name = "FILE", requires = "http")]
    pub token_file: Option<PathBuf>,
    /// Serve TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires_all = ["http", "tls_key"])]
    pub tls_cert: Option<PathBuf>,
    /// The PEM file of its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
}

#[derive(Args)]
pub struct SqlArgs {
    /// Run these statements, and exit
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    pub execute: Vec<String>,
    /// Run the statements in this file, and exit
    #[arg(short, long, value_name = "FILE", conflicts_with = "execute")]
    pub file: Option<PathBuf>,
    /// How results are printed [default: table on a terminal, else csv]
    #[arg(long)]
    pub format: Option<Format>,
    /// Let each INSERT discard the state of its last, unfinished run
    #[arg(long)]
    pub fresh: bool,
    #[command(flatten)]
    pub values: ValueArgs,
    #[command(flatten)]
    pub state: StateArgs,
    /// Run statements on this cluster, and not in this process
    #[arg(long, value_name = "ADDRS", value_delimiter = ',', help_heading = "Cluster")]
    pub coordinator: Vec<String>,
    #[command(flatten)]
    pub security: SecurityArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

#[derive(Args)]
pub struct ChangeArgs {
    /// Go ahead though the new SQL has no use for some state
    #[arg(long)]
    pub drop_state: bool,
    /// Read one source again from a time, or from `earliest`
    #[arg(long, value_name = "TABLE=TIME", value_parser = rewind)]
    pub rewind: Option<Rewind>,
    /// Only say what would become of the state, and fail if any would be lost without --drop-state
    #[arg(long)]
    pub dry_run: bool,
    /// Say it as one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub values: ValueArgs,
}

#[derive(Args)]
pub struct SavepointArgs {
    /// The job's id or name
    pub job: String,
    /// The folder in which to make the savepoint's own
    #[arg(value_name = "PATH")]
    pub folder: Option<String>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

#[derive(Args)]
pub struct CoordinatorArgs {
    /// This coordinator's number in --peers
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..))]
    pub id: u8,
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7070", value_parser = socket_address)]
    pub listen: SocketAddr,
    /// Serve the dashboard and /metrics here, with the same token and TLS
    #[arg(long, value_name = "ADDR", value_parser = socket_address)]
    pub http: Option<SocketAddr>,
    /// Where the Raft log is kept. It holds the jobs' secrets
    #[arg(long, value_name = "DIR")]
    pub data_dir: PathBuf,
    /// Every coordinator of the group. Without it, this one is a group of one
    #[arg(long, value_name = "1=ADDR,2=ADDR,3=ADDR", value_delimiter = ',', value_parser = peer)]
    pub peers: Vec<(u8, String)>,
    #[command(flatten)]
    pub defaults: SettingArgs,
    #[command(flatten)]
    pub security: SecurityArgs,
    #[command(flatten)]
    pub identity: IdentityArgs,
}

#[derive(Args)]
pub struct WorkerArgs {
    /// Where to take rows from other workers
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = socket_address)]
    pub listen: SocketAddr,
    /// How other workers reach it, as HOST or HOST:PORT [default: where it listens]
    #[arg(long, value_name = "ADDR")]
    pub advertise: Option<String>,
    /// How many subtasks of a chain it runs at once [default: four for each core]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    pub slots: Option<u32>,
    #[command(flatten)]
    pub state: StateArgs,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    pub identity: IdentityArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The coordinators, as HOST:PORT with commas between
    #[arg(
        long,
        env = "FRESHET_COORDINATOR",
        value_name = "ADDRS",
        value_delimiter = ',',
        default_value = "127.0.0.1:7070"
    )]
    pub coordinator: Vec<String>,
    #[command(flatten)]
    pub security: SecurityArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct SecurityArgs {
    /// A file that holds the cluster's token. FRESHET_TOKEN can hold the token itself
    #[arg(long, env = "FRESHET_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Connect by TLS, and trust the certificates in this PEM file
    #[arg(long, env = "FRESHET_TLS_CA", value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct IdentityArgs {
    /// Serve TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires_all = ["tls_key", "tls_ca"])]
    pub tls_cert: Option<PathBuf>,
    /// The PEM file of its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("there is no '=' in it")
}

fn rewind(text: &str) -> Result<Rewind, String> {
    let (table, time) = pair(text)?;
    // Only the form can be checked here, since the coordinator knows the job's zone.
    freshet_coordinator::rewind_millis(&time, TimeZone::UTC).map_err(|error| error.to_string())?;
    Ok(Rewind { table, time })
}

fn peer(text: &str) -> Result<(u8, String), &'static str> {
    let (id, address) = pair(text)?;
    Ok((
        id.trim().parse().ok().filter(|&id| id > 0).ok_or("a coordinator's number is from 1 to 255")?,
        address,
    ))
}

fn socket_address(text: &str) -> std::io::Result<SocketAddr> {
    std::net::ToSocketAddrs::to_socket_addrs(text)?.next().ok_or_else(|| std::io::ErrorKind::NotFound.into())
}
