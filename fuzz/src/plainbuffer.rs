//! Tablestore's rows.

use tablestore_client::plainbuffer::HEADER;
use tablestore_client::{Row, RowReader, Value};

use crate::{Target, files};

pub const PLAINBUFFER: Target = Target { name: "plainbuffer", check, seeds };

/// Whatever is read is written so that it reads the same. Bytes are compared, since a NaN equals nothing.
fn check(input: &[u8]) {
    for row in RowReader::new(input).flatten() {
        let written = row.to_bytes();
        assert_eq!(Row::decode(&written).unwrap().to_bytes(), written);
    }
    if let Ok(value) = Value::decode(input) {
        let mut written = Vec::new();
        value.append_to(&mut written);
        assert_eq!(written.len(), input.len());
    }
}

/// The buffers that the vendor's SDKs wrote.
fn seeds() -> Vec<Vec<u8>> {
    let file = &files("connectors/tablestore-client/src/tests", "json")[0];
    let file: serde_json::Value = serde_json::from_slice(file).unwrap();
    let vectors = file["vectors"].as_array().unwrap().iter();
    let buffers = vectors.filter_map(|vector| hex::decode(vector["hex"].as_str()?).ok());
    buffers.filter(|bytes| bytes.starts_with(&HEADER)).collect()
}
