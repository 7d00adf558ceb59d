//! The protocol's messages, and the path and reply of each request.

include!(concat!(env!("OUT_DIR"), "/tablestore.rs"));

/// A request that the service answers.
pub trait Call: prost::Message + Default {
    type Response: prost::Message + Default;
    const PATH: &'static str;
    /// Whether sending it twice always does the same as sending it once.
    const IDEMPOTENT: bool;
}

/// Hands the table of calls (path, request, reply, idempotent) to another macro.
macro_rules! with_calls {
    ($apply:ident) => {
        $apply! {
            "/CreateTable" CreateTableRequest CreateTableResponse false,
            "/UpdateTable" UpdateTableRequest UpdateTableResponse false,
            "/DeleteTable" DeleteTableRequest DeleteTableResponse false,
            "/ListTable" ListTableRequest ListTableResponse true,
            "/DescribeTable" DescribeTableRequest DescribeTableResponse true,
            "/PutRow" PutRowRequest PutRowResponse false,
            "/UpdateRow" UpdateRowRequest UpdateRowResponse false,
            "/DeleteRow" DeleteRowRequest DeleteRowResponse false,
            "/BatchWriteRow" BatchWriteRowRequest BatchWriteRowResponse false,
            "/GetRow" GetRowRequest GetRowResponse true,
            "/BatchGetRow" BatchGetRowRequest BatchGetRowResponse true,
            "/GetRange" GetRangeRequest GetRangeResponse true,
            "/ComputeSplitPointsBySize" ComputeSplitPointsBySizeRequest ComputeSplitPointsBySizeResponse true,
            "/CreateTimeseriesTable" CreateTimeseriesTableRequest CreateTimeseriesTableResponse false,
            "/DeleteTimeseriesTable" DeleteTimeseriesTableRequest DeleteTimeseriesTableResponse false,
            "/ListTimeseriesTable" ListTimeseriesTableRequest ListTimeseriesTableResponse true,
            "/DescribeTimeseriesTable" DescribeTimeseriesTableRequest DescribeTimeseriesTableResponse true,
            "/PutTimeseriesData" PutTimeseriesDataRequest PutTimeseriesDataResponse true,
            "/GetTimeseriesData" GetTimeseriesDataRequest GetTimeseriesDataResponse true,
            "/DescribeStream" DescribeStreamRequest DescribeStreamResponse true,
            "/GetShardIterator" GetShardIteratorRequest GetShardIteratorResponse true,
            "/GetStreamRecord" GetStreamRecordRequest GetStreamRecordResponse true,
            "/tunnel/create" CreateTunnelRequest CreateTunnelResponse false,
            "/tunnel/delete" DeleteTunnelRequest DeleteTunnelResponse false,
            "/tunnel/list" ListTunnelRequest ListTunnelResponse true,
            "/tunnel/describe" DescribeTunnelRequest DescribeTunnelResponse true,
            "/tunnel/connect" ConnectRequest ConnectResponse false,
            "/tunnel/heartbeat" HeartbeatRequest HeartbeatResponse false,
            "/tunnel/shutdown" ShutdownRequest ShutdownResponse false,
            "/tunnel/getcheckpoint" GetCheckpointRequest GetCheckpointResponse true,
            "/tunnel/checkpoint" CheckpointRequest CheckpointResponse false,
            "/tunnel/readrecords" ReadRecordsRequest ReadRecordsResponse true,
        }
    };
}
#[cfg(test)]
pub(crate) use with_calls;

macro_rules! implement_calls {
    ($($path:literal $request:ident $response:ident $idempotent:literal,)*) => {$(
        impl Call for $request {
            type Response = $response;
            const PATH: &'static str = $path;
            const IDEMPOTENT: bool = $idempotent;
        }
    )*};
}
with_calls!(implement_calls);
