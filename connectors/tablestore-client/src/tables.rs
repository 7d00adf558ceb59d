//! Creating and describing tables. [`Client::call`] reaches the rarer options and calls.

use crate::proto::{self, PrimaryKeyOption, PrimaryKeySchema, PrimaryKeyType};
use crate::{Client, Result};

impl PrimaryKeySchema {
    pub fn new(name: &str, key_type: PrimaryKeyType) -> Self {
        Self { name: name.to_owned(), r#type: key_type.into(), option: None }
    }

    pub fn auto_increment(name: &str) -> Self {
        Self {
            option: Some(PrimaryKeyOption::AutoIncrement.into()),
            ..Self::new(name, PrimaryKeyType::Integer)
        }
    }

    pub fn is_auto_increment(&self) -> bool {
        self.option == Some(PrimaryKeyOption::AutoIncrement.into())
    }
}

impl proto::CreateTableRequest {
    /// A table that keeps one version of each value, for ever.
    pub fn new(table: &str, primary_key: Vec<PrimaryKeySchema>) -> Self {
        let capacity_unit = proto::CapacityUnit { read: Some(0), write: Some(0) };
        Self {
            table_meta: proto::TableMeta {
                table_name: table.to_owned(),
                primary_key,
                defined_column: vec![],
            },
            reserved_throughput: proto::ReservedThroughput { capacity_unit },
            table_options: Some(proto::TableOptions {
                time_to_live: Some(-1),
                max_versions: Some(1),
                ..Default::default()
            }),
            stream_spec: None,
        }
    }
}

impl proto::CreateTimeseriesTableRequest {
    /// A timeseries table that keeps its points for ever.
    pub fn new(table: &str) -> Self {
        let table_meta = proto::TimeseriesTableMeta {
            table_name: table.to_owned(),
            table_options: Some(proto::TimeseriesTableOptions { time_to_live: Some(-1) }),
            ..Default::default()
        };
        Self { table_meta, enable_analytical_store: None }
    }
}

impl proto::CreateTunnelRequest {
    /// A tunnel whose stream, if it has one, starts now.
    pub fn new(table: &str, name: &str, tunnel_type: proto::TunnelType) -> Self {
        let (table_name, tunnel_name) = (table.to_owned(), name.to_owned());
        Self {
            tunnel: proto::Tunnel {
                table_name,
                tunnel_name,
                tunnel_type: tunnel_type.into(),
                ..Default::default()
            },
        }
    }
}

impl Client {
    /// The service allows ten such calls a second, so keep the answer.
    pub async fn describe_table(&self, table: &str) -> Result<proto::DescribeTableResponse> {
        self.call(&proto::DescribeTableRequest { table_name: table.to_owned() }).await
    }

    pub async fn describe_timeseries_table(&self, table: &str) -> Result<proto::TimeseriesTableMeta> {
        Ok(self
            .call(&proto::DescribeTimeseriesTableRequest { table_name: table.to_owned() })
            .await?
            .table_meta)
    }
}
