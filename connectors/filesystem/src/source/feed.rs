//! Feeds a decoder its blocks, on the thread that asks for batches.

use bytes::Bytes;
use freshet_core::Result;
use freshet_formats::{BadRecord, Decoded, Decoder};
use futures::TryStreamExt;
use futures::stream::BoxStream;

pub struct Feed {
    /// `None` once they have run out.
    blocks: Option<BoxStream<'static, Result<Bytes>>>,
    decoder: Box<dyn Decoder>,
    /// Whether the last block ends a record. If not, the broken record is left to the next range.
    ends_record: bool,
}

impl Feed {
    pub fn new(
        blocks: BoxStream<'static, Result<Bytes>>,
        decoder: Box<dyn Decoder>,
        ends_record: bool,
    ) -> Self {
        Self { blocks: Some(blocks), decoder, ends_record }
    }

    /// The outer error is the store's, and the inner one the data's.
    pub async fn next(&mut self) -> Result<Result<Option<Decoded>, BadRecord>> {
        loop {
            let decoded = self.decoder.next_batch();
            let (Ok(None), Some(blocks)) = (&decoded, &mut self.blocks) else { return Ok(decoded) };
            // Local reads never wait, and a long stretch with no row must not keep barriers out.
            tokio::task::coop::consume_budget().await;
            match blocks.try_next().await? {
                Some(block) => self.decoder.feed(block),
                None => {
                    self.blocks = None;
                    if self.ends_record {
                        self.decoder.end();
                    }
                }
            }
        }
    }
}
