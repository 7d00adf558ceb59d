//! A table's cluster, and librdkafka's clients of it.

mod failure;
mod properties;
mod threads;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use failure::{Complaints, failure};
use freshet_core::{Error, Options, Result};
use rdkafka::ClientContext;
use rdkafka::config::{ClientConfig, FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
pub(crate) use threads::{Detached, blocking};

use crate::security::Security;

pub(crate) struct Cluster {
    /// Each as `host:port`.
    pub servers: Vec<String>,
    pub security: Security,
    /// How long a question to the cluster may go unanswered before the job restarts.
    pub patience: Duration,
    /// The user's, in librdkafka's spelling.
    properties: BTreeMap<String, String>,
}

impl Cluster {
    pub fn new(options: &Options) -> Result<Self> {
        let patience_ms: u32 = options.get_or("properties.default.api.timeout.ms", 30_000)?;
        Ok(Self {
            servers: properties::servers(options)?,
            security: Security::new(options)?,
            patience: Duration::from_millis(patience_ms.min(i32::MAX as u32).into()),
            properties: properties::translate(options)?,
        })
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(String::as_str)
    }

    /// What the user set, over `defaults`. It reads the key stores.
    pub fn config(&self, defaults: &[(&str, &str)]) -> Result<ClientConfig> {
        let mut config = ClientConfig::new();
        config.set_log_level(RDKafkaLogLevel::Debug).set("bootstrap.servers", self.servers.join(","));
        let common =
            [("client.id", "freshet"), ("enable.metrics.push", "false"), ("socket.nagle.disable", "true")];
        config
            .extend(common.iter().chain(defaults).map(|&(name, value)| (name.to_owned(), value.to_owned())));
        config.extend(self.properties.clone());
        self.security.configure(&mut config)?;
        Ok(config)
    }
}

pub(crate) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    config: &ClientConfig,
    context: C,
) -> Result<T> {
    config.create_with_context(context).map_err(|error| {
        // The error's own text would show the property's value.
        let why = if let KafkaError::ClientConfig(_, why, ..) = error { why } else { error.to_string() };
        Error::user(format!("the Kafka client refuses its properties: {why}"))
    })
}
