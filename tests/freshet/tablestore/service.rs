//! An emulator with a blocking client, and the SQL that reaches it.

use freshet_emulators::tablestore::{Config, Emulator};
use serde_json::{Value as Json, json};
use tablestore_client::{Cell, Client, Encoder, Operation, RetryPolicy, Row, RowReader, Scan, Value};
use tokio::runtime::Runtime;

use crate::harness::{Process, Workspace, wait_until};

pub struct Service {
    pub emulator: Emulator,
    client: Client,
    runtime: Runtime,
}

impl Service {
    pub fn start(seed: &str) -> Self {
        let emulator = Emulator::start(Config { partitions: 2, ..Config::default() }).unwrap();
        emulator.seed(seed).unwrap();
        let retry = RetryPolicy::fixed(std::time::Duration::from_millis(1), 1000);
        let client = Client::new(emulator.client_config()).unwrap().with_retry(retry);
        Self { emulator, client, runtime: Runtime::new().unwrap() }
    }

    /// The endpoint, the instance, and the key's id and secret.
    pub fn address(&self) -> [String; 4] {
        let config = Config::default();
        [self.emulator.endpoint(), config.instance, config.access_key_id, config.access_key_secret]
    }

    pub fn variables(&self) -> Vec<String> {
        let names = ["endpoint", "instance", "ak_id", "ak_secret"];
        names.iter().zip(self.address()).map(|(name, value)| format!("--var={name}={value}")).collect()
    }

    /// Runs a job with a checkpoint every 100 ms.
    pub fn run(&self, workspace: &Workspace, sql: &str) -> Process {
        let interval = "-Dexecution.checkpointing.interval=100ms".to_owned();
        workspace.start_job(sql, &[self.variables(), vec![interval]].concat())
    }

    /// Changes the row whose key is `id`. A `null` deletes its column.
    pub fn change(&self, table: &str, operation: Operation, id: i64, columns: &Json) {
        let cells = columns.as_object().unwrap().iter().map(|(name, value)| match value {
            Json::Null => Cell::delete(name),
            Json::String(text) => Cell::new(name, Value::String(text)),
            number => Cell::new(name, Value::Integer(number.as_i64().unwrap())),
        });
        let row = Row::new(vec![Cell::new("id", Value::Integer(id))], cells.collect());
        let change = Encoder::default().change(operation, &row).unwrap();
        self.runtime.block_on(self.client.write_rows(table, &[change])).unwrap().remove(0).unwrap();
    }

    /// In the order of their keys.
    pub fn rows(&self, table: &str) -> Vec<Json> {
        let field = |cell: &Cell| match cell.value {
            Some(Value::Integer(number)) => (cell.name.to_owned(), json!(number)),
            Some(Value::String(text)) => (cell.name.to_owned(), json!(text)),
            Some(Value::Binary(bytes)) => (cell.name.to_owned(), json!(bytes)),
            other => panic!("{other:?}"),
        };
        self.runtime.block_on(async {
            let mut scan = Scan::whole(&self.client.describe_table(table).await.unwrap().table_meta);
            let mut rows = Vec::new();
            while let Some(page) = self.client.next_page(&mut scan).await.unwrap() {
                let object = |row: Row| row.key.iter().chain(&row.columns).map(field).collect::<Json>();
                rows.extend(RowReader::new(&page).map(|row| object(row.unwrap())));
            }
            rows
        })
    }
}

/// The DDL of `name`, which is over `table`.
pub fn ots(name: &str, columns: &str, table: &str, options: &str) -> String {
    format!(
        "CREATE TABLE {name} ({columns}) WITH ('connector' = 'ots', 'endPoint' = '${{endpoint}}',
           'instanceName' = '${{instance}}', 'accessId' = '${{ak_id}}', 'accessKey' = '${{ak_secret}}',
           'tableName' = '{table}', {options});\n"
    )
}

/// Waits for something that a job must bring about, and fails as soon as the job does.
#[track_caller]
pub fn while_running(job: &mut Process, what: &str, mut test: impl FnMut() -> bool) {
    wait_until(what, || {
        assert!(!job.has_ended(), "the job ended before {what}");
        test()
    });
}
