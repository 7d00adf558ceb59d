//! Seed files, which describe tables, rows and tunnels in JSON.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value as Json;
use tablestore_client::proto::{self, PrimaryKeySchema, PrimaryKeyType, TunnelType};
use tablestore_client::{Cell, Error, Result, Row, Value};

use super::instance::Instance;
use super::table::{self, MAX_LOG_HOURS};
use super::{timeseries, tunnel, writes};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Seed {
    #[serde(default)]
    tables: Vec<SeedTable>,
    #[serde(default)]
    timeseries_tables: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SeedTable {
    name: String,
    /// Each is a name and a type, as in `id STRING`.
    key: Vec<String>,
    #[serde(default)]
    origin_columns: Vec<String>,
    /// The type of each, by name.
    #[serde(default)]
    tunnels: BTreeMap<String, String>,
    #[serde(default)]
    rows: Vec<BTreeMap<String, Json>>,
}

pub(super) fn load(instance: &mut Instance, json: &str) -> Result<()> {
    let seed: Seed = serde_json::from_str(json).map_err(|error| Error::Invalid(error.to_string()))?;
    for table in &seed.tables {
        load_table(instance, table).map_err(at(format!("table '{}'", table.name)))?;
    }
    for name in &seed.timeseries_tables {
        timeseries::create(instance, proto::CreateTimeseriesTableRequest::new(name))?;
    }
    Ok(())
}

fn load_table(instance: &mut Instance, seed: &SeedTable) -> Result<()> {
    let key: Vec<_> = seed.key.iter().map(|column| key_column(column)).collect::<Result<_>>()?;
    let mut request = proto::CreateTableRequest::new(&seed.name, key.clone());
    request.stream_spec = Some(proto::StreamSpecification {
        enable_stream: !seed.origin_columns.is_empty(),
        expiration_time: Some(MAX_LOG_HOURS),
        columns_to_get: seed.origin_columns.clone(),
    });
    table::create(instance, request)?;
    // In this order every tunnel delivers each row once: as a change if it has no base phase, else as a stored row.
    create_tunnels(instance, seed, |tunnel_type| tunnel_type == TunnelType::Stream)?;
    for (number, row) in (1..).zip(&seed.rows) {
        put_row(instance, &seed.name, &key, row).map_err(at(format!("row {number}")))?;
    }
    create_tunnels(instance, seed, |tunnel_type| tunnel_type != TunnelType::Stream)
}

fn key_column(text: &str) -> Result<PrimaryKeySchema> {
    let column = match text.split_whitespace().collect::<Vec<_>>()[..] {
        [name, "INTEGER", "AUTO_INCREMENT"] => Some(PrimaryKeySchema::auto_increment(name)),
        [name, key_type] => {
            PrimaryKeyType::from_str_name(key_type).map(|key_type| PrimaryKeySchema::new(name, key_type))
        }
        _ => None,
    };
    column.ok_or_else(|| {
        Error::Invalid(format!(
            "key column '{text}' must be a name, then STRING, BINARY, INTEGER or INTEGER AUTO_INCREMENT"
        ))
    })
}

fn create_tunnels(instance: &mut Instance, seed: &SeedTable, is_due: fn(TunnelType) -> bool) -> Result<()> {
    for (name, tunnel_type) in &seed.tunnels {
        let tunnel_type = TunnelType::from_str_name(tunnel_type).ok_or_else(|| {
            Error::Invalid(format!("tunnel '{name}' must be BaseData, Stream or BaseAndStream"))
        })?;
        if is_due(tunnel_type) {
            instance.now_us += 1;
            tunnel::create(instance, proto::CreateTunnelRequest::new(&seed.name, name, tunnel_type))?;
        }
    }
    Ok(())
}

fn put_row(
    instance: &mut Instance,
    table: &str,
    key: &[PrimaryKeySchema],
    fields: &BTreeMap<String, Json>,
) -> Result<()> {
    let binaries: Vec<_> =
        fields.values().map(|json| BASE64_STANDARD.decode(json["base64"].as_str()?).ok()).collect();
    let mut row = Row::default();
    for ((name, json), binary) in fields.iter().zip(&binaries).filter(|((_, json), _)| !json.is_null()) {
        let value = match json {
            Json::Bool(flag) => Some(Value::Boolean(*flag)),
            Json::Number(number) if number.is_f64() => number.as_f64().map(Value::Double),
            Json::Number(number) => number.as_i64().map(Value::Integer),
            Json::String(text) => Some(Value::String(text)),
            _ => binary.as_deref().map(Value::Binary),
        };
        let complaint = || {
            format!("column '{name}' must be a 64-bit number, a string, a boolean or {{\"base64\": \"...\"}}")
        };
        row.columns.push(Cell::new(name, value.ok_or_else(|| Error::Invalid(complaint()))?));
    }
    for column in key {
        row.key.push(match row.columns.iter().position(|cell| cell.name == column.name) {
            Some(place) => row.columns.remove(place),
            None if column.is_auto_increment() => Cell::new(&column.name, Value::AutoIncrement),
            None => return Err(Error::Invalid(format!("key column '{}' is missing", column.name))),
        });
    }
    instance.now_us += 1;
    writes::put(
        instance,
        proto::PutRowRequest { table_name: table.to_owned(), row: row.to_bytes(), ..Default::default() },
    )
    .map(drop)
}

fn at(place: String) -> impl FnOnce(Error) -> Error {
    move |error| Error::Invalid(format!("{place}: {error}"))
}
