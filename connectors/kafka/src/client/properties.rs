//! The `properties.*` options, which users spell as Java's client does.

use std::collections::BTreeMap;

use freshet_core::{Error, Options, Result, Secret};
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

const PREFIX: &str = "properties.";

/// Java's names, and librdkafka's for the same thing.
const RENAMED: [(&str, &str); 5] = [
    ("fetch.max.wait.ms", "fetch.wait.max.ms"),
    ("max.request.size", "message.max.bytes"),
    ("metadata.max.age.ms", "topic.metadata.refresh.interval.ms"),
    ("receive.buffer.bytes", "socket.receive.buffer.bytes"),
    ("send.buffer.bytes", "socket.send.buffer.bytes"),
];

/// The beginnings of the names that are read elsewhere, or else refused as unknown.
const READ_ELSEWHERE: [&str; 7] = [
    "bootstrap.servers",
    "default.api.timeout.ms",
    "max.poll.records",
    "security.",
    "sasl.",
    "ssl.",
    "enable.ssl.",
];

/// The beginnings of the names that the connector depends on, or that load code.
const RESERVED: [&str; 11] = [
    "auto.commit.enable",
    "delivery.report.",
    "enable.auto.offset.store",
    "enable.partition.eof",
    "metadata.broker.list",
    "offset.store.",
    "plugin.",
    "statistics.",
    "test.",
    "topic.auto.",
    "transactional.id",
];

pub(super) fn servers(options: &Options) -> Result<Vec<String>> {
    let key = "properties.bootstrap.servers";
    let server = |text: &str| {
        let address = text.trim().split_once("://").map_or(text.trim(), |(_, address)| address);
        let is_whole = address
            .rsplit_once(':')
            .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
        is_whole.then(|| address.to_owned()).ok_or_else(|| {
            let error = Error::user(format!("'{text}' is not a host and a port"));
            options.blame(key, error.with_hint("write it as 'kafka-1:9092,kafka-2:9092'"))
        })
    };
    let servers: String = options.require(key)?;
    if servers.contains('@') {
        let error = Error::user("a login in an address would be shown in plans and logs");
        return Err(options.blame(key, error.with_hint("give it in 'properties.sasl.jaas.config'")));
    }
    servers.split(',').map(server).collect()
}

pub(super) fn translate(options: &Options) -> Result<BTreeMap<String, String>> {
    let mut properties = BTreeMap::new();
    for key in options.keys() {
        let Some(name) = key.strip_prefix(PREFIX).filter(|name| !begins_with_any(name, &READ_ELSEWHERE))
        else {
            continue;
        };
        let native = translate_one(name, options.require(key)?).map_err(|error| options.blame(key, error))?;
        properties.extend(native);
    }
    Ok(properties)
}

/// `None` for a property that asks for what is done anyway.
fn translate_one(name: &str, value: String) -> Result<Option<(String, String)>> {
    let (name, value) = match (name, value.as_str()) {
        _ if begins_with_any(name, &RESERVED) => {
            return Err(Error::user("the connector sets it itself").with_hint("remove it"));
        }
        // Flink too reports offsets at checkpoints, whatever this says.
        ("enable.auto.commit", "true" | "false") => return Ok(None),
        ("key.serializer" | "value.serializer" | "key.deserializer" | "value.deserializer", class)
            if class.contains(".ByteArray") =>
        {
            return Ok(None);
        }
        ("auto.offset.reset", "none") => (name, "error".to_owned()),
        ("buffer.memory", bytes) if let Ok(bytes) = bytes.parse::<u64>() => {
            ("queue.buffering.max.kbytes", bytes.div_ceil(1024).to_string())
        }
        _ => (RENAMED.iter().find(|(java, _)| *java == name).map_or(name, |(_, native)| native), value),
    };
    match ClientConfig::new().set(name, &value).create_native_config() {
        Ok(_) => Ok(Some((name.to_owned(), value))),
        Err(KafkaError::ClientConfig(_, why, ..)) if !Secret::is_nearly_named_by(name) => {
            Err(Error::user(why)
                .with_hint("correct or remove it; the client is librdkafka, which lacks some of Java's"))
        }
        Err(_) => Err(Error::user("the Kafka client does not take it").with_hint("remove it")),
    }
}

fn begins_with_any(name: &str, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|beginning| name.starts_with(beginning))
}
