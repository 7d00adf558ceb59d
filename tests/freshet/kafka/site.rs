//! A broker with a workspace, an outside client of it, and helpers that stand in front of it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use freshet_test_support::KafkaBroker;
use serde_json::{Value, json};

use crate::harness::{Workspace, eventually};

/// The start of 2100, in milliseconds. The broker deletes old records.
pub const LATER: i64 = 4_102_444_800_000;
pub const JSON: &str = "'format' = 'json', 'scan.startup.mode' = 'earliest-offset'";
pub const BOUNDED: &str = "'scan.bounded.mode' = 'latest-offset'";
pub const EXACTLY_ONCE: &str =
    "'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = 'test'";

pub struct Site {
    pub workspace: Workspace,
    /// Where jobs find the broker.
    pub address: String,
    broker: KafkaBroker,
    helpers: Vec<Child>,
}

impl Site {
    /// With these topics, and so many partitions in each.
    pub fn start(topics: &[(&str, usize)]) -> Option<Self> {
        let broker = KafkaBroker::start()?;
        let site = Self {
            workspace: Workspace::new(),
            address: broker.address().to_string(),
            broker,
            helpers: Vec::new(),
        };
        topics.iter().for_each(|(topic, partitions)| _ = site.client("create", topic, json!(partitions)));
        Some(site)
    }

    /// From now on, jobs reach the broker through `gateway.py`.
    pub fn add_gateway(&mut self, protocol: &str) {
        self.address =
            self.start_helper("gateway.py", &[&self.broker.address().port().to_string(), protocol]);
    }

    /// Gives its address.
    pub fn start_helper(&mut self, script: &str, arguments: &[&str]) -> String {
        let (mut helper, mut port) = (self.python(script).args(arguments).spawn().unwrap(), String::new());
        BufReader::new(helper.stdout.take().unwrap()).read_line(&mut port).unwrap();
        self.helpers.push(helper);
        format!("127.0.0.1:{}", port.trim())
    }

    fn python(&self, script: &str) -> Command {
        let mut python = self.broker.python();
        python.arg(format!("{}/tests/freshet/kafka/{script}", env!("CARGO_MANIFEST_DIR")));
        python.current_dir(self.workspace.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
        python
    }

    /// A table named after its topic.
    pub fn table(&self, topic: &str, columns: &str, options: &str) -> String {
        format!(
            "CREATE TABLE {topic} ({columns}) WITH (
               'connector' = 'kafka', 'topic' = '{topic}', 'properties.bootstrap.servers' = '{}', {options});\n",
            self.address
        )
    }

    /// The rows that a job gives for a query, sorted, with `|` between values and `~` for NULL.
    #[track_caller]
    pub fn query(&self, tables: &str, query: &str) -> String {
        _ = std::fs::remove_dir_all(self.workspace.path("result"));
        let sink = "CREATE TABLE answer WITH ('connector' = 'filesystem', 'path' = 'result', 'format' = 'csv',
                      'csv.null-literal' = '~', 'csv.disable-quote-character' = 'true', 'csv.field-delimiter' = '|')";
        self.workspace.run(&format!("{tables} {sink} AS {query};")).succeeds();
        let files = crate::harness::files_in(&self.workspace.path("result"));
        let text: String = files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
        let mut rows: Vec<_> = text.lines().collect();
        rows.sort_unstable();
        rows.join(" ")
    }

    pub fn client(&self, command: &str, name: &str, argument: Value) -> Value {
        let arguments = [&self.broker.address().to_string(), command, name];
        let mut client = self.python("client.py").args(arguments).spawn().unwrap();
        client.stdin.take().unwrap().write_all(argument.to_string().as_bytes()).unwrap();
        serde_json::from_slice(&client.wait_with_output().unwrap().stdout).unwrap()
    }

    pub fn produce(&self, topic: &str, records: Value) {
        self.client("produce", topic, records);
    }

    /// Writes `{"n": ...}` for each number, dealt out over so many partitions.
    pub fn produce_numbers(&self, topic: &str, numbers: std::ops::Range<u64>, partitions: u64) {
        let record = |n| json!({"value": json!({"n": n}).to_string(), "partition": n % partitions});
        self.produce(topic, numbers.map(record).collect());
    }

    /// What a `read_committed` reader sees, partition by partition.
    pub fn records(&self, topic: &str) -> Vec<Value> {
        serde_json::from_value(self.client("consume", topic, json!("read_committed"))).unwrap()
    }

    /// The sorted `n` of every record, once `last` is among them.
    pub fn numbers_through(&self, topic: &str, last: u64) -> Vec<u64> {
        eventually(&format!("{last} is in {topic}"), || {
            let mut numbers: Vec<_> =
                self.records(topic).iter().map(|record| value_of(record)["n"].as_u64().unwrap()).collect();
            numbers.sort_unstable();
            numbers.contains(&last).then_some(numbers)
        })
    }
}

pub fn value_of(record: &Value) -> Value {
    serde_json::from_str(record["value"].as_str().unwrap()).unwrap()
}

impl Drop for Site {
    fn drop(&mut self) {
        for helper in &mut self.helpers {
            _ = helper.kill();
            _ = helper.wait();
        }
    }
}
