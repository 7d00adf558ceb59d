//! Measures one client thread's writes and lookups against an emulator that adds 10 ms to each request.

use std::time::Instant;

use freshet_emulators::tablestore::{Config, Emulator, Faults};
use futures::{StreamExt, TryStreamExt, stream};
use tablestore_client::{Cell, Client, Encoder, Operation, Result, Row, Value};

const ROWS: i64 = 500_000;
const BATCH_ROWS: i64 = 100;
const IN_FLIGHT: usize = 64;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let emulator = Emulator::start(Config {
        faults: Faults { delay_ms: 10, ..Faults::default() },
        ..Config::default()
    })?;
    emulator.seed(r#"{"tables": [{"name": "t", "key": ["id INTEGER"]}]}"#)?;
    let client = Client::new(emulator.client_config())?;
    measure("rows written", |first| write(&client, first)).await?;
    measure("keys looked up", |first| look_up(&client, first)).await?;
    Ok(())
}

async fn measure<F: Future<Output = Result<()>>>(what: &str, batch: impl Fn(i64) -> F) -> Result<()> {
    let started = Instant::now();
    let batches = stream::iter((0..ROWS).step_by(BATCH_ROWS as usize)).map(batch);
    batches.buffer_unordered(IN_FLIGHT).try_collect::<()>().await?;
    println!("{:.0} {what} a second", ROWS as f64 / started.elapsed().as_secs_f64());
    Ok(())
}

/// Starts a row with the `number`th of a scattered run of keys.
fn restart(row: &mut Row, number: i64) {
    row.clear();
    row.key.push(Cell::new("id", Value::Integer(number * 7919 % ROWS)));
}

async fn write(client: &Client, first: i64) -> Result<()> {
    let (mut encoder, mut row, mut changes) = (Encoder::default(), Row::default(), vec![]);
    for number in first..first + BATCH_ROWS {
        restart(&mut row, number);
        row.columns.extend([
            Cell::new("amount", Value::Integer(number)),
            Cell::new("price", Value::Double(9.5)),
            Cell::new("title", Value::String("a title of some thirty letters")),
        ]);
        changes.push(encoder.change(Operation::Put, &row)?);
    }
    client.write_rows("t", &changes).await?.into_iter().try_for_each(|outcome| outcome.map(drop))
}

async fn look_up(client: &Client, first: i64) -> Result<()> {
    let (mut encoder, mut row, mut keys) = (Encoder::default(), Row::default(), vec![]);
    for number in first..first + BATCH_ROWS {
        restart(&mut row, number);
        keys.push(encoder.key(&row)?);
    }
    let found = client.get_rows("t", &keys, &[]).await?;
    let mut row = Row::default();
    found.iter().try_for_each(|bytes| row.refill(bytes.as_deref().unwrap_or_default()))
}
