//! Formats jobs and workers as human-readable tables.

use comfy_table::{Table, presets};
use freshet_core::{ByteSize, printable};
use freshet_proto::v1::{Bottleneck, Effect, Fate, Job, Node, Worker};
use indicatif::HumanCount;
use jiff::Timestamp;
use jiff::tz::TimeZone;

pub fn jobs(jobs: &[Job]) -> String {
    let row = |job: &Job| {
        let checkpoint =
            job.checkpoint.as_ref().map(|last| local_time(last.completed_at)).unwrap_or_default();
        let (parallelism, restarts) = (job.parallelism.to_string(), job.restarts.to_string());
        [
            job.id.clone(),
            job.name.clone(),
            state(job),
            parallelism,
            restarts,
            local_time(job.submitted_at),
            checkpoint,
        ]
    };
    table(["ID", "NAME", "STATE", "PARALLELISM", "RESTARTS", "SUBMITTED", "CHECKPOINT"], jobs.iter().map(row))
}

pub fn workers(workers: &[Worker]) -> String {
    let row = |worker: &Worker| {
        let state = if worker.leaving { "leaving" } else { "ready" }.to_owned();
        [
            worker.id.clone(),
            worker.address.clone(),
            state,
            worker.slots.to_string(),
            worker.free_slots.to_string(),
        ]
    };
    table(["ID", "ADDRESS", "STATE", "SLOTS", "FREE"], workers.iter().map(row))
}

pub fn status(job: &Job) -> String {
    let checkpoint = job.checkpoint.as_ref().map(|last| {
        let (when, size) = (local_time(last.completed_at), ByteSize(last.bytes));
        format!("{} at {when}, {size} in {} ms\n{}", last.id, last.duration_millis, last.path)
    });
    let facts = [
        ("Job", format!("{} ({})", job.name, job.id)),
        ("State", state(job)),
        (
            "Statement",
            if job.statements > 1 {
                format!("{} of {}", job.statement, job.statements)
            } else {
                String::new()
            },
        ),
        ("Submitted", local_time(job.submitted_at)),
        ("Workers", job.workers.join(", ")),
        ("Restarts", job.restarts.to_string()),
        ("Rows", rows(job)),
        ("Bottleneck", bottleneck(job).unwrap_or_default()),
        ("Late rows", if job.late_rows > 0 { job.late_rows.to_string() } else { String::new() }),
        (
            "Bad values",
            if job.nulled_values > 0 { format!("{} read as NULL", job.nulled_values) } else { String::new() },
        ),
        ("Checkpoint", checkpoint.unwrap_or_default()),
        ("Savepoint", job.savepoint.clone()),
        ("Last error", job.error.clone()),
    ];
    let line =
        |(name, value): &(&str, String)| format!("{name:11}{}\n", value.replace('\n', "\n           "));
    let mut text: String = facts.iter().filter(|(_, value)| !value.is_empty()).map(line).collect();
    if !job.nodes.is_empty() {
        let header =
            ["NODE", "SUBTASKS", "IN", "OUT", "ROWS/S", "LATE", "STATE", "WATERMARK", "BUSY", "BACKPRESSURE"];
        text = format!("{text}\n{}\n", table(header, job.nodes.iter().map(node)));
    }
    for node in &job.nodes {
        let holder = Some(&node.slowest_split).filter(|split| !split.is_empty());
        let details = node.details.iter().map(|(name, value)| (name.as_str(), value));
        let details = details.chain(holder.map(|split| ("time is held by", split)));
        let lines: String = details.map(|(name, value)| format!("  {name}: {value}\n")).collect();
        if !lines.is_empty() {
            text += &format!("\n{}\n{lines}", node.label);
        }
    }
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

pub fn effect(effect: &Effect) -> String {
    let fate = match effect.fate() {
        Fate::Kept => "kept",
        Fate::Rebuilt => "rebuilt",
        Fate::StartsNow => "new",
        Fate::Dropped => "dropped",
        Fate::Unspecified => "changed",
    };
    printable(&format!("{fate:8} {effect}"))
}

fn rows(job: &Job) -> String {
    let done = job.share_done.map(|share| format!(", {:.0}% done", (share * 100.0).floor()));
    match job.rows_read {
        0 => String::new(),
        read => format!(
            "{} read, {} written{}",
            HumanCount(read),
            HumanCount(job.rows_written),
            done.unwrap_or_default()
        ),
    }
}

fn bottleneck(job: &Job) -> Option<String> {
    let Bottleneck { node, evidence, advice } = job.bottleneck.as_ref()?;
    Some(format!("{}: {evidence}\n{advice}", job.nodes.get(*node as usize)?.label))
}

fn node(node: &Node) -> [String; 10] {
    let rate = if node.inputs.is_empty() { node.rows_out_per_second } else { node.rows_in_per_second };
    let unless_zero = |count: u64, text: String| if count == 0 { String::new() } else { text };
    [
        node.label.clone(),
        node.parallelism.to_string(),
        if node.inputs.is_empty() { String::new() } else { node.rows_in.to_string() },
        unless_zero(node.rows_out, node.rows_out.to_string()),
        format!("{rate:.0}"),
        unless_zero(node.late_rows, node.late_rows.to_string()),
        unless_zero(node.state_bytes + node.cold_state_bytes, state_size(node)),
        node.watermark.map(|millis| time(millis, TimeZone::UTC)).unwrap_or_default(),
        format!("{:.0}%", node.busy * 100.0),
        format!("{:.0}%", node.backpressure * 100.0),
    ]
}

/// Such as `200.0 MiB + 3.1 GiB on disk, 97% hits`.
fn state_size(node: &Node) -> String {
    let (hot, cold) = (ByteSize(node.state_bytes), ByteSize(node.cold_state_bytes));
    if cold.0 == 0 {
        return hot.to_string();
    }
    let hit_rate = 1.0 - node.state_misses as f64 / node.rows_in.max(node.state_misses).max(1) as f64;
    format!("{hot} + {cold} on disk, {:.0}% hits", (hit_rate * 100.0).floor())
}

pub fn state(job: &Job) -> String {
    if job.detail.is_empty() { job.state().word() } else { format!("{}: {}", job.state().word(), job.detail) }
}

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header)
        .add_rows(rows.map(|row| row.map(|cell| printable(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

fn local_time(millis: i64) -> String {
    time(millis, TimeZone::system())
}

fn time(millis: i64, zone: TimeZone) -> String {
    Timestamp::from_millisecond(millis)
        .map_or_else(|_| millis.to_string(), |at| at.to_zoned_datetime(zone).strftime("%F %T").to_string())
}
