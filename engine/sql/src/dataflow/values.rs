//! The source behind `VALUES`, and behind a `SELECT` without `FROM`.

use std::sync::Arc;

use arrow_select::concat::concat;
use async_trait::async_trait;
use bytes::Bytes;
use freshet_core::connector::{Chunk, ChunkStream, Source, Split};
use freshet_core::{BATCH_ROWS, Batch, Error, Result};
use freshet_functions::Expr;
use futures::{StreamExt, stream};

/// A position is this byte, then the number of rows read.
const VERSION: u8 = 1;

pub struct Values(pub Arc<[Vec<Expr>]>);

#[async_trait]
impl Source for Values {
    fn describe(&self) -> String {
        format!("{} constant row{}", self.0.len(), if self.0.len() == 1 { "" } else { "s" })
    }

    fn is_bounded(&self) -> bool {
        true
    }

    fn is_ordered(&self) -> bool {
        true
    }

    async fn splits(&self, _readers: usize) -> Result<Vec<Split>> {
        Ok(vec![Split { id: "values".to_owned(), position: position(0), size: Some(self.0.len() as u64) }])
    }

    fn read(&self, split: &Split) -> ChunkStream {
        let rows = self.0.clone();
        let first = match &split.position[..] {
            [VERSION, count @ ..] if let Ok(count) = count.try_into() => u64::from_le_bytes(count) as usize,
            _ => {
                return stream::iter([Err(Error::user(
                    "the checkpoint's position in VALUES has an unknown form",
                ))])
                .boxed();
            }
        };
        let chunks = (first..rows.len()).step_by(BATCH_ROWS).map(move |start| {
            let end = rows.len().min(start + BATCH_ROWS);
            Ok(Chunk { batch: evaluate(&rows[start..end])?, position: position(end) })
        });
        stream::iter(chunks).boxed()
    }
}

fn position(rows_read: usize) -> Bytes {
    [VERSION].into_iter().chain((rows_read as u64).to_le_bytes()).collect()
}

fn evaluate(rows: &[Vec<Expr>]) -> Result<Batch> {
    let one_row = Batch::new(Vec::new(), 1);
    let column = |index: usize| {
        let values = rows.iter().map(|row| row[index].evaluate(&one_row)).collect::<Result<Vec<_>>>()?;
        Ok(concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    };
    Ok(Batch::new((0..rows[0].len()).map(column).collect::<Result<_>>()?, rows.len()))
}
