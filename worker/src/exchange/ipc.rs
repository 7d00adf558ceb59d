//! A batch as bytes, for the wire.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::DataType;
use bytes::Bytes;
use freshet_core::{Batch, Error, Result};

pub fn encode(batch: Batch) -> Result<Bytes> {
    let batch = batch.with_columns(batch.columns().iter().map(compact).collect::<Result<_>>()?);
    let bytes = Vec::with_capacity(batch.memory_bytes() + 4096);
    let batch = batch.into_arrow()?;
    let mut writer = StreamWriter::try_new(bytes, batch.schema_ref())?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?.into())
}

pub fn decode(bytes: Bytes) -> Result<Batch> {
    let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
    batch.map(Batch::from_arrow).ok_or_else(|| Error::internal("a frame of rows holds no batch"))
}

/// Strings are views into blocks of a file, of which IPC would send every byte.
fn compact(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        DataType::List(_) | DataType::Struct(_) => {
            let data = array.to_data();
            let children =
                data.child_data().iter().map(|child| Ok(compact(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => array.clone(),
    })
}
