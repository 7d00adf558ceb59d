//! librdkafka's producer, with waits that do not block.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use freshet_core::{Error, Result};
use rdkafka::ClientContext;
use rdkafka::config::{ClientConfig, RDKafkaLogLevel};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Message};
use rdkafka::producer::{Producer as _, ProducerContext, ThreadedProducer};
use tokio::sync::Notify;

use super::encode::Record;
use crate::client::{Cluster, Complaints, Detached, blocking, create};
use crate::table::Declared;
use crate::wire::ProducerId;

/// How often a wait looks up from what it waits for.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

type Native = ThreadedProducer<Reports>;

pub(super) struct Producer {
    native: Detached<Native>,
    patience: Duration,
    /// A longer value would never find room.
    queue_bytes: usize,
}

/// What the client's own thread has heard.
#[derive(Default)]
struct Reports {
    complaints: Complaints,
    unanswered: AtomicUsize,
    all_answered: Notify,
    /// Of the first record that could not be delivered.
    failure: OnceLock<Error>,
    id: OnceLock<ProducerId>,
}

impl Producer {
    /// With a transactional id, it is ready to begin a transaction.
    pub async fn open(table: Arc<Declared>, transactional_id: Option<String>) -> Result<Arc<Self>> {
        let is_transactional = transactional_id.is_some();
        let producer = blocking(move || Self::new(&table, transactional_id).map(Arc::new)).await?;
        if is_transactional {
            producer.call("start a transactional producer", Native::init_transactions).await?;
        }
        Ok(producer)
    }

    fn new(table: &Declared, transactional_id: Option<String>) -> Result<Self> {
        let mut config = config(&table.cluster)?;
        if let Some(id) = transactional_id {
            // Only its statistics tell the producer's id.
            config.set("transactional.id", id).set("statistics.interval.ms", "250");
            config.set("transaction.timeout.ms", table.sink.transaction_timeout.as_millis().to_string());
        }
        let queue_kib = config.get("queue.buffering.max.kbytes").and_then(|kib| kib.parse::<usize>().ok());
        Ok(Self {
            native: Detached::new(create(&config, Reports::default())?),
            patience: table.cluster.patience,
            queue_bytes: queue_kib.map_or(usize::MAX, |kib| kib << 10),
        })
    }

    fn reports(&self) -> &Reports {
        self.native.context()
    }

    /// Fails if a record was not delivered, or none can be.
    pub fn check(&self) -> Result<()> {
        self.reports().complaints.check()?;
        self.reports().failure.get().cloned().map_or(Ok(()), Err)
    }

    /// False if the client's queue is full.
    pub fn try_send(&self, record: Record) -> Result<bool> {
        self.reports().unanswered.fetch_add(1, Ordering::AcqRel);
        let Err((error, record)) = self.native.send(record) else { return Ok(true) };
        self.reports().unanswered.fetch_sub(1, Ordering::AcqRel);
        let bytes = record.payload.map_or(0, <[u8]>::len);
        let doing = format!("write a value of {bytes} bytes to topic {}", record.topic);
        match error.rdkafka_error_code() {
            Some(Code::QueueFull) if bytes > self.queue_bytes => {
                Err(Error::user(format!("cannot {doing}")).with_hint("raise 'properties.buffer.memory'"))
            }
            Some(Code::QueueFull) => Ok(false),
            _ => self.check().and(Err(self.reports().complaints.explain(&doing, &error))),
        }
    }

    /// Gives a full queue time to drain.
    pub async fn room(&self) -> Result<()> {
        tokio::time::sleep(Duration::from_millis(1)).await;
        self.check()
    }

    /// Ends once the brokers have every record. The client gives up on one after `delivery.timeout.ms`.
    pub async fn flush(&self) -> Result<()> {
        while self.reports().unanswered.load(Ordering::Acquire) > 0 {
            self.check()?;
            _ = tokio::time::timeout(CHECK_INTERVAL, self.reports().all_answered.notified()).await;
        }
        self.check()
    }

    pub async fn partitions(self: &Arc<Self>, topic: &str) -> Result<usize> {
        let name = topic.to_owned();
        let count = move |native: &Native, timeout| {
            let metadata = native.client().fetch_metadata(Some(&name), timeout)?;
            let topic = metadata.topics().first();
            let code = topic.and_then(|topic| topic.error()).map_or(Code::LeaderNotAvailable, Code::from);
            topic
                .map(|topic| topic.partitions().len())
                .filter(|count| *count > 0)
                .ok_or(KafkaError::MetadataFetch(code))
        };
        self.call(&format!("find topic {topic}"), count).await
    }

    pub fn begin(&self) -> Result<()> {
        self.native
            .begin_transaction()
            .map_err(|error| self.reports().complaints.explain("begin a transaction", &error))
    }

    /// It never changes: only an abort would give a new epoch, and a producer that fails is not used again.
    pub async fn id(&self) -> Result<ProducerId> {
        loop {
            if let Some(id) = self.reports().id.get() {
                return Ok(*id);
            }
            self.check()?;
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
    }

    pub async fn commit(self: &Arc<Self>) -> Result<()> {
        self.call("commit a transaction", Native::commit_transaction).await
    }

    /// Makes a blocking call, but stops waiting for it if a broker refuses the client.
    async fn call<T: Send + 'static>(
        self: &Arc<Self>,
        doing: &str,
        call: impl FnOnce(&Native, Duration) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        let mut outcome = std::pin::pin!(blocking(move || Ok(call(&this.native, this.patience))));
        loop {
            match tokio::time::timeout(CHECK_INTERVAL, &mut outcome).await {
                Ok(outcome) => {
                    return outcome?.map_err(|error| self.reports().complaints.explain(doing, &error));
                }
                Err(_) => self.reports().complaints.check()?,
            }
        }
    }
}

/// Without idempotence, a request that is tried again keeps its records' order only if no other is under way.
fn config(cluster: &Cluster) -> Result<ClientConfig> {
    // As in Java, asking for fewer acknowledgements or for no retries turns idempotence off.
    let is_idempotent = match cluster.property("enable.idempotence") {
        Some(asked) => asked.eq_ignore_ascii_case("true"),
        None => {
            cluster.property("acks").is_none_or(|acks| ["all", "-1"].contains(&acks))
                && cluster.property("retries") != Some("0")
        }
    };
    let mut config = cluster.config(&[
        ("enable.idempotence", if is_idempotent { "true" } else { "false" }),
        ("max.in.flight", if is_idempotent { "5" } else { "1" }),
        ("partitioner", "murmur2_random"),
        ("queue.buffering.max.kbytes", "32768"),
    ])?;
    if cluster.property("max.in.flight.requests.per.connection").is_some() {
        config.remove("max.in.flight");
    }
    Ok(config)
}

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }

    fn stats_raw(&self, json: &[u8]) {
        #[derive(serde::Deserialize)]
        struct Statistics {
            eos: rdkafka::statistics::ExactlyOnceSemantics,
        }
        if self.id.get().is_none()
            && let Ok(Statistics { eos }) = serde_json::from_slice(json)
            && eos.producer_id >= 0
        {
            _ = self.id.set(ProducerId { id: eos.producer_id, epoch: eos.producer_epoch as i16 });
        }
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = ();

    fn delivery(&self, delivery: &DeliveryResult<'_>, (): ()) {
        if let Err((error, record)) = delivery {
            self.failure.get_or_init(|| {
                self.complaints.explain(&format!("write to topic {}", record.topic()), error)
            });
        }
        if self.unanswered.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.all_answered.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_overlap_only_with_idempotence() {
        for (property, expected) in [
            (("properties.acks", "all"), ["true", "5"]),
            (("properties.acks", "1"), ["false", "1"]),
            (("properties.retries", "0"), ["false", "1"]),
            (("properties.enable.idempotence", "false"), ["false", "1"]),
        ] {
            let options = [("properties.bootstrap.servers", "127.0.0.1:1"), property].into_iter().collect();
            let config = config(&Cluster::new(&options).unwrap()).unwrap();
            let found = ["enable.idempotence", "max.in.flight"].map(|name| config.get(name).unwrap());
            assert_eq!(found, expected, "{property:?}");
        }
    }
}
