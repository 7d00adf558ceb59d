//! From records to rows: decoding keys and values, pairing them, and dealing with bad records.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryViewArray, StringViewArray, UInt32Array};
use arrow_select::take::take;
use freshet_core::connector::{ScanColumn, bad_record};
use freshet_core::{Batch, Error, Result, RowKind};
use freshet_formats::{DecodedMessages, MessageDecoder, Messages};

use super::Position;
use super::metadata::{self, HEADER_LIST, HEADERS, OF_VALUE};
use super::queue::{Records, Wanted};
use crate::layout::Part;
use crate::table::Declared;

pub(super) struct Assembler {
    table: Arc<Declared>,
    /// Absent if no column comes from the key.
    key: Option<MessageDecoder>,
    value: MessageDecoder,
    outputs: Vec<Output>,
}

/// Where a column comes from.
#[derive(Clone, Copy, PartialEq)]
enum Output {
    Key(usize),
    Value(usize),
    Record(&'static str),
    BadRecord(&'static str),
}

struct Fault {
    error: Error,
    /// Kept only for a dead-letter table.
    raw: Option<Vec<u8>>,
    /// Whether the format's own options ask to pass over it.
    is_ignored: bool,
}

/// By the position of the record.
type Faults = BTreeMap<usize, Fault>;

/// For each row to give: its record, its rows among the decoded keys and values, and its kind.
#[derive(Default)]
struct Pairs {
    origins: Vec<u32>,
    keys: Vec<Option<u32>>,
    values: Vec<Option<u32>>,
    kinds: Vec<RowKind>,
}

impl Assembler {
    pub fn new(table: Arc<Declared>, columns: &[ScanColumn]) -> Result<Self> {
        let layout = &table.layout;
        let (mut of_key, mut of_value) = (Vec::new(), Vec::new());
        let add = |list: &mut Vec<ScanColumn>, column| {
            list.iter().position(|each| *each == column).unwrap_or_else(|| (list.len(), list.push(column)).0)
        };
        let output = |column: &ScanColumn| match *column {
            ScanColumn::Physical(position) => {
                let within = |part: &Part| part.columns.iter().position(|each| *each == position);
                let (in_key, in_value) = (layout.key.as_ref().and_then(within), within(&layout.value));
                match (in_key, in_value) {
                    // A tombstone has only its key.
                    (Some(at), _) if layout.is_upsert || in_value.is_none() => {
                        Output::Key(add(&mut of_key, ScanColumn::Physical(at)))
                    }
                    (_, at) => {
                        Output::Value(add(&mut of_value, ScanColumn::Physical(at.expect("it is in one"))))
                    }
                }
            }
            ScanColumn::Metadata(key) if let Some(key) = key.strip_prefix(OF_VALUE) => {
                Output::Value(add(&mut of_value, ScanColumn::Metadata(key)))
            }
            ScanColumn::Metadata(key @ (bad_record::REASON | bad_record::PLACE | bad_record::RAW)) => {
                Output::BadRecord(key)
            }
            ScanColumn::Metadata(key) => Output::Record(key),
        };
        let outputs = columns.iter().map(output).collect();
        let key = layout.key.as_ref().filter(|_| layout.is_upsert || !of_key.is_empty());
        let key = key.map(|key| key.format.decoder(&of_key)).transpose()?;
        Ok(Self { key, value: layout.value.format.decoder(&of_value)?, outputs, table })
    }

    pub fn wanted(&self) -> Wanted {
        let headers =
            self.outputs.iter().any(|output| matches!(output, Output::Record(HEADERS | HEADER_LIST)));
        Wanted { keys: self.key.is_some(), headers }
    }

    fn keeps_bad_records(&self) -> bool {
        self.outputs.iter().any(|output| matches!(output, Output::BadRecord(_)))
    }

    /// Gives the rows, and how many records were skipped as bad.
    pub async fn assemble(&mut self, mut records: Records, partition: &Position) -> Result<(Batch, usize)> {
        let (layout, keeps_bad, mut faults) = (&self.table.layout, self.keeps_bad_records(), Faults::new());
        let mut is_tombstone = Vec::new();
        if layout.is_upsert {
            is_tombstone.extend(records.values.iter().map(|value| value.is_none()));
            for (position, (key, value)) in records.keys.iter().zip(records.values.iter()).enumerate() {
                if key.is_none() {
                    let (error, raw) = (Error::user("the record has no key"), value.map(<[u8]>::to_vec));
                    faults.insert(position, Fault { error, raw, is_ignored: false });
                }
            }
        }
        let mut keys = None;
        if let (Some(decoder), Some(part)) = (&mut self.key, &layout.key) {
            keys =
                Some(decode(decoder, part, std::mem::take(&mut records.keys), keeps_bad, &mut faults).await?);
        }
        let values = std::mem::take(&mut records.values);
        let values = decode(&mut self.value, &layout.value, values, keeps_bad, &mut faults).await?;
        let place = |position: usize| {
            let (Position { topic, partition, .. }, offset) = (partition, records.stamps[position].offset);
            format!("topic {topic}, partition {partition}, offset {offset}")
        };
        let skipped = if keeps_bad { 0 } else { self.skip(&faults, place)? };

        // Most often the decoded values are the rows as they stand.
        let is_plain = keys.is_none() && (faults.is_empty() || !keeps_bad);
        let pairs = (!is_plain)
            .then(|| self.pair(records.stamps.len(), keys.as_ref(), &values, &is_tombstone, &faults));
        let origins = pairs.as_ref().map_or(&values.origins, |pairs| &pairs.origins);
        let picks = pairs.as_ref().map(|pairs| [&pairs.keys, &pairs.values].map(UInt32Array::from_iter));
        let column = |output: &Output| match (*output, &picks, &keys) {
            (Output::Key(at), Some([rows, _]), Some(keys)) => Ok(take(keys.batch.column(at), rows, None)?),
            (Output::Key(_), ..) => unreachable!("keys are decoded and paired if a column needs them"),
            (Output::Value(at), Some([_, rows]), _) => Ok(take(values.batch.column(at), rows, None)?),
            (Output::Value(at), None, _) => Ok(values.batch.column(at).clone()),
            (Output::Record(key), ..) => Ok(metadata::column(key, &records, origins, partition)),
            (Output::BadRecord(key), ..) => Ok(fault_column(key, &faults, origins, place)),
        };
        let columns = self.outputs.iter().map(column).collect::<Result<_>>()?;
        let batch = match &pairs {
            None => values.batch.with_columns(columns),
            Some(pairs) if pairs.kinds.iter().all(|kind| *kind == RowKind::Insert) => {
                Batch::new(columns, origins.len())
            }
            Some(pairs) => Batch::new(columns, origins.len()).with_kinds(pairs.kinds.iter().copied()),
        };
        Ok((batch, skipped))
    }

    /// Counts the faults, or fails on the first that may not be skipped.
    fn skip(&self, faults: &Faults, place: impl Fn(usize) -> String) -> Result<usize> {
        let is_fatal = |fault: &Fault| !fault.is_ignored && !self.table.source.skips_bad_records;
        let Some((&position, Fault { error, .. })) = faults.iter().find(|(_, fault)| is_fatal(fault)) else {
            return Ok(faults.len());
        };
        let other_remedy = error.hint().map(|hint| format!("{hint}; or ")).unwrap_or_default();
        let hint = format!("{other_remedy}set 'scan.bad-records' = 'skip' to skip and count such records");
        Err(error.clone().within(place(position)).with_hint(hint))
    }

    fn pair(
        &self,
        records: usize,
        keys: Option<&DecodedMessages>,
        values: &DecodedMessages,
        is_tombstone: &[bool],
        faults: &Faults,
    ) -> Pairs {
        let (mut pairs, mut key_rows, mut value_rows) = (Pairs::default(), 0..0, 0..0);
        for record in 0..records {
            key_rows = keys.map_or(0..0, |keys| rows_of(record, &keys.origins, key_rows.end));
            value_rows = rows_of(record, &values.origins, value_rows.end);
            let mut push = |key, value, kind| {
                pairs.origins.push(record as u32);
                pairs.keys.push(key);
                pairs.values.push(value);
                pairs.kinds.push(kind);
            };
            if faults.contains_key(&record) {
                if self.keeps_bad_records() {
                    push(None, None, RowKind::Insert);
                }
                continue;
            }
            // A record without a key has NULL in the key's columns.
            for key in key_rows.clone().map(Some).chain(key_rows.is_empty().then_some(None)) {
                match is_tombstone.get(record) {
                    Some(true) => push(key, None, RowKind::Delete),
                    Some(false) => {
                        value_rows.clone().for_each(|row| push(key, Some(row), RowKind::UpdateAfter))
                    }
                    None => value_rows
                        .clone()
                        .for_each(|row| push(key, Some(row), values.batch.kind(row as usize))),
                }
            }
        }
        pairs
    }
}

/// The rows that came of a record, which begin at `first` if there are any.
fn rows_of(record: usize, origins: &[u32], first: u32) -> Range<u32> {
    first
        ..first
            + origins[first as usize..].iter().take_while(|&&origin| origin as usize == record).count() as u32
}

/// Adds to `faults` the messages that are bad, unless their records are known to be.
async fn decode(
    decoder: &mut MessageDecoder,
    part: &Part,
    messages: Messages,
    keeps_raw: bool,
    faults: &mut Faults,
) -> Result<DecodedMessages> {
    if let Some(registry) = &part.registry {
        for id in decoder.unknown_schemas(&messages) {
            decoder.learn_schema(id, registry.schema(id).await?.as_deref().map_err(Error::clone));
        }
    }
    let copy = keeps_raw.then(|| messages.clone());
    let mut decoded = decoder.decode(messages);
    for (position, error) in decoded.bad.drain(..) {
        let raw = copy.as_ref().and_then(|copy| copy.get(position)).map(<[u8]>::to_vec);
        let error = if part.is_key { error.within("the key") } else { error };
        faults.entry(position).or_insert(Fault { error, raw, is_ignored: part.format.ignores_errors() });
    }
    Ok(decoded)
}

fn fault_column(key: &str, faults: &Faults, origins: &[u32], place: impl Fn(usize) -> String) -> ArrayRef {
    let faults = origins.iter().map(|&origin| faults.get_key_value(&(origin as usize)));
    match key {
        bad_record::REASON => {
            Arc::new(StringViewArray::from_iter(faults.map(|fault| Some(fault?.1.error.message()))))
        }
        bad_record::PLACE => Arc::new(StringViewArray::from_iter(faults.map(|fault| Some(place(*fault?.0))))),
        _ => Arc::new(BinaryViewArray::from_iter(faults.map(|fault| fault?.1.raw.as_deref()))),
    }
}
