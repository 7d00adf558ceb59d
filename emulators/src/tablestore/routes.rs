//! Which function answers which request.

use bytes::Bytes;
use prost::Message;
use tablestore_client::proto::*;
use tablestore_client::{Error, Result};

use super::instance::Instance;
use super::{batches, reads, records, stream, table, timeseries, tunnel, workers, writes};

pub(super) fn dispatch(instance: &mut Instance, path: &str, body: Bytes) -> Result<Vec<u8>> {
    macro_rules! routes {
        ($($request:ident => $handler:path,)*) => {
            match path {
                $($request::PATH => answer::<$request>(instance, body, $handler),)*
                _ => Err(Error::Invalid(format!("the emulator has no action '{path}'"))),
            }
        };
    }
    routes! {
        CreateTableRequest => table::create,
        UpdateTableRequest => table::update,
        DeleteTableRequest => table::delete,
        ListTableRequest => table::list,
        DescribeTableRequest => table::describe,
        PutRowRequest => writes::put,
        UpdateRowRequest => writes::update,
        DeleteRowRequest => writes::delete,
        GetRowRequest => reads::get,
        GetRangeRequest => reads::range,
        ComputeSplitPointsBySizeRequest => reads::split_points,
        BatchWriteRowRequest => batches::write,
        BatchGetRowRequest => batches::get,
        CreateTimeseriesTableRequest => timeseries::create,
        DeleteTimeseriesTableRequest => timeseries::delete,
        ListTimeseriesTableRequest => timeseries::list,
        DescribeTimeseriesTableRequest => timeseries::describe,
        PutTimeseriesDataRequest => timeseries::put,
        GetTimeseriesDataRequest => timeseries::get,
        DescribeStreamRequest => stream::describe,
        GetShardIteratorRequest => stream::iterator,
        GetStreamRecordRequest => stream::read,
        CreateTunnelRequest => tunnel::create,
        DeleteTunnelRequest => tunnel::delete,
        ListTunnelRequest => tunnel::list,
        DescribeTunnelRequest => tunnel::describe,
        GetCheckpointRequest => records::get_checkpoint,
        CheckpointRequest => records::checkpoint,
        ReadRecordsRequest => records::read,
        ConnectRequest => workers::connect,
        HeartbeatRequest => workers::heartbeat,
        ShutdownRequest => workers::shutdown,
    }
}

fn answer<C: Call>(
    instance: &mut Instance,
    body: Bytes,
    handler: fn(&mut Instance, C) -> Result<C::Response>,
) -> Result<Vec<u8>> {
    let request = C::decode(body).map_err(|error| Error::Malformed(error.to_string()))?;
    Ok(handler(instance, request)?.encode_to_vec())
}
