//! Scripts in, plans and errors out, against a connector that keeps nothing.

mod errors;
mod identity;
mod plans;
mod scripts;

use std::sync::Arc;

use async_trait::async_trait;
use freshet_core::connector::*;
use freshet_core::{Attempt, Changelog, Error, Options, Result, Secret, Subtask, TypeKind};
use futures::StreamExt;

use crate::{Plan, Script};

const TABLES: &str = "
    CREATE TABLE t (k INT, v BIGINT, s STRING, ts TIMESTAMP(3), dt STRING, WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
    PARTITIONED BY (dt) WITH ('connector' = 'test');
    CREATE TABLE changes (k INT, v BIGINT, PRIMARY KEY (k) NOT ENFORCED) WITH ('connector' = 'test', 'changes' = 'true');
    CREATE TABLE o (k INT, v BIGINT) WITH ('connector' = 'test');
";

fn script(sql: &str) -> Script {
    Script { name: "job.sql".to_owned(), sql: format!("{TABLES}{sql}"), ..Script::default() }
}

fn try_plan(script: &Script) -> Result<Plan> {
    crate::plan(script, &Connectors::default().with(Named("test")).with(Named("terminal")))
}

fn planned(script: &Script) -> Plan {
    try_plan(script).unwrap_or_else(|error| panic!("{}", script.render(&error)))
}

fn plan(sql: &str) -> Plan {
    planned(&script(sql))
}

fn refusal(script: &Script) -> Error {
    try_plan(script).err().unwrap_or_else(|| panic!("this was accepted: {}", script.sql))
}

struct Named(&'static str);

#[derive(Clone)]
struct TestTable {
    description: String,
    has_changes: bool,
    is_endless: bool,
    parallelism: Option<usize>,
}

impl Connector for Named {
    fn name(&self) -> &'static str {
        self.0
    }

    fn table(&self, definition: &TableDefinition, options: &Options) -> Result<Box<dyn Table>> {
        options.get::<Secret>("password")?;
        let columns: Vec<_> =
            definition.columns.iter().map(|column| format!("{} {}", column.name, column.ty)).collect();
        Ok(Box::new(TestTable {
            description: format!("{}({})", options.get_or("path", String::new())?, columns.join(", ")),
            has_changes: options.get_or("changes", false)?,
            is_endless: options.get_or("endless", false)?,
            parallelism: options.get("sink.parallelism")?,
        }))
    }
}

impl Table for TestTable {
    fn metadata(&self) -> Vec<MetadataColumn> {
        vec![MetadataColumn { key: "offset", ty: TypeKind::BigInt.not_null() }]
    }

    fn changelog(&self) -> Changelog {
        if self.has_changes { Changelog::Retract } else { Changelog::InsertOnly }
    }

    fn source(&self, _: Scan) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(self.clone()))
    }

    fn sink(&self, _: Write) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Source for TestTable {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn is_bounded(&self) -> bool {
        !self.is_endless
    }

    fn is_ordered(&self) -> bool {
        self.has_changes
    }

    async fn splits(&self, _: usize) -> Result<Vec<Split>> {
        Ok(Vec::new())
    }

    fn read(&self, _: &Split) -> ChunkStream {
        futures::stream::empty().boxed()
    }
}

#[async_trait]
impl Sink for TestTable {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::None
    }

    fn parallelism(&self) -> Option<usize> {
        self.parallelism
    }

    async fn writer(&self, _: Attempt, _: Subtask) -> Result<Box<dyn SinkWriter>> {
        Err(Error::internal("planning opens no writer"))
    }
}
