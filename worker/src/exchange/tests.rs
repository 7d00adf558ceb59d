use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, StringViewArray};
use freshet_core::{Batch, RowKind, Watermark};
use freshet_proto::internal::Barrier;
use futures::FutureExt;

use super::{Channel, Inbox, Marker, ipc};
use crate::task::Input;

fn row(value: i64) -> Batch {
    Batch::new(vec![Arc::new(Int64Array::from(vec![value]))], 1)
}

/// Sends `a:r1 b:w5` and the like: a channel, then a row, watermark or barrier with its number, or `idle` or `end`.
/// Gives what the inbox makes of them.
fn receive(script: &str) -> String {
    let (sender, mut inbox) = Inbox::new([0, 0, 0]);
    let channels: Vec<_> = (0..3).map(|channel| Channel::local(sender.clone(), channel, 3)).collect();
    for (name, message) in script.split_whitespace().map(|step| step.split_once(':').unwrap()) {
        let channel = &channels["abc".find(name).unwrap()];
        match (message.as_bytes()[0], message[1..].parse::<i64>()) {
            (b'r', Ok(value)) => channel.send(row(value)).now_or_never().unwrap().unwrap(),
            (b'w', Ok(millis)) => channel.mark(Marker::Watermark(Watermark(millis))),
            (b'b', Ok(id)) => channel.mark(Marker::Barrier(Barrier { checkpoint: id as u64, kind: 0 })),
            (b'i', _) => channel.mark(Marker::Idle),
            _ => channel.mark(Marker::End),
        }
    }
    let describe = |input| match input {
        Input::Rows { batch, .. } => format!("r{}", batch.column(0).as_primitive::<Int64Type>().value(0)),
        Input::Marker(Marker::Watermark(watermark)) => format!("w{}", watermark.0),
        Input::Marker(Marker::Barrier(barrier)) => format!("b{}", barrier.checkpoint),
        Input::Marker(other) => format!("{other:?}").to_lowercase(),
    };
    std::iter::from_fn(|| inbox.next().now_or_never()).map(describe).collect::<Vec<_>>().join(" ")
}

#[test]
fn barriers_are_aligned() {
    for (sent, received) in [
        ("a:b1 a:r1 b:r2 b:b1 b:r3 c:r4 c:b1 c:r5", "r2 r4 b1 r1 r3 r5"),
        ("a:b1 a:r1 a:b2 a:r2 b:b1 b:b2 c:b1 c:r3 c:b2", "b1 r1 r3 b2 r2"),
        ("a:end a:b1 b:b1 c:b1", "b1"),
        // The first barrier never reaches b, and reaches c too late.
        ("a:b1 a:r1 b:b2 b:r2 c:b1 c:r3 a:b2 c:b2", "r1 r3 b2 r2"),
    ] {
        assert_eq!(receive(sent), received, "{sent}");
    }
}

#[test]
fn time_follows_the_slowest_active_channel() {
    for (sent, received) in [
        ("a:w5 b:w7 c:w6 a:w9", "w5 w6"),
        ("a:w5 b:w7 c:idle a:end", "w5 w7"),
        ("a:w5 b:w7 c:idle b:idle a:idle", "w5 w7 idle"),
        ("a:w5 b:idle c:idle b:r1 a:w9 b:w3 b:w8", "w5 r1 w8"),
        ("a:w5 a:end b:end c:end", "end"),
        ("a:w5 a:idle b:end c:w9223372036854775807 c:r1 b:end c:end a:w6", "w5 idle r1 w6"),
    ] {
        assert_eq!(receive(sent), received, "{sent}");
    }
}

#[test]
fn a_sender_waits_until_its_rows_are_processed() {
    let (sender, mut inbox) = Inbox::new([0]);
    let channel = Channel::local(sender, 0, usize::MAX);
    assert!(channel.send(row(1)).now_or_never().is_some());
    let received = inbox.next().now_or_never();
    assert!(channel.send(row(2)).now_or_never().is_none());
    drop(received);
    assert!(channel.send(row(2)).now_or_never().is_some());
}

#[test]
fn the_wire_carries_only_the_strings_in_use() {
    let strings: StringViewArray = (0..1000).map(|index| Some(format!("{index:0100}"))).collect();
    let batch =
        Batch::new(vec![Arc::new(strings)], 1000).slice(7, 2).with_kinds([RowKind::Delete, RowKind::Insert]);
    let bytes = ipc::encode(batch.clone()).unwrap();
    assert!(bytes.len() < 2000, "{} bytes", bytes.len());
    assert_eq!(ipc::decode(bytes).unwrap(), batch);
}
