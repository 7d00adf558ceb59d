//! Timeseries tables.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use tablestore_client::limits::{MAX_PAGE_BYTES, MAX_PAGE_ROWS, MAX_WRITE_BYTES, MAX_WRITE_ROWS};
use tablestore_client::proto::*;
use tablestore_client::timeseries::{FieldType, Point, Series, decode_points};
use tablestore_client::{Cell, Error, Result, Row, require};

use super::envelope::to_wire;
use super::instance::{Instance, expiry_us, find, unsupported};
use super::table::check_time_to_live;

const MAX_NAME_BYTES: usize = 128;

pub(super) struct SeriesTable {
    meta: TimeseriesTableMeta,
    /// Each series' rows, by time.
    series: HashMap<[String; 3], BTreeMap<i64, Bytes>>,
}

pub(super) fn create(
    instance: &mut Instance,
    request: CreateTimeseriesTableRequest,
) -> Result<CreateTimeseriesTableResponse> {
    let mut meta = request.table_meta;
    instance.check_room_for(&meta.table_name)?;
    require!(
        meta.table_name.len() <= MAX_NAME_BYTES,
        "a timeseries table's name has at most {MAX_NAME_BYTES} bytes"
    );
    unsupported(
        !meta.timeseries_key_schema.is_empty() || !meta.field_primary_key_schema.is_empty(),
        "custom timeseries keys",
    )?;
    check_time_to_live(*meta.table_options.get_or_insert_default().time_to_live.get_or_insert(-1))?;
    meta.status = Some("CREATED".into());
    instance.series_tables.insert(meta.table_name.clone(), SeriesTable { meta, series: HashMap::new() });
    Ok(CreateTimeseriesTableResponse {})
}

pub(super) fn delete(
    instance: &mut Instance,
    request: DeleteTimeseriesTableRequest,
) -> Result<DeleteTimeseriesTableResponse> {
    find(&mut instance.series_tables, &request.table_name)?;
    instance.series_tables.remove(&request.table_name);
    Ok(DeleteTimeseriesTableResponse {})
}

pub(super) fn list(
    instance: &mut Instance,
    _: ListTimeseriesTableRequest,
) -> Result<ListTimeseriesTableResponse> {
    Ok(ListTimeseriesTableResponse {
        table_metas: instance.series_tables.values().map(|table| table.meta.clone()).collect(),
    })
}

pub(super) fn describe(
    instance: &mut Instance,
    request: DescribeTimeseriesTableRequest,
) -> Result<DescribeTimeseriesTableResponse> {
    Ok(DescribeTimeseriesTableResponse {
        table_meta: find(&mut instance.series_tables, &request.table_name)?.meta.clone(),
    })
}

pub(super) fn put(
    instance: &mut Instance,
    request: PutTimeseriesDataRequest,
) -> Result<PutTimeseriesDataResponse> {
    let table = find(&mut instance.series_tables, &request.table_name)?;
    let points = decode_points(&request.rows_data)?;
    require!((1..=MAX_WRITE_ROWS).contains(&points.len()), "a request holds 1 to {MAX_WRITE_ROWS} points");
    require!(
        points.iter().map(Point::data_size).sum::<usize>() <= MAX_WRITE_BYTES,
        "the points are over {MAX_WRITE_BYTES} bytes"
    );
    let mut failed_rows = vec![];
    for (row_index, point) in (0..).zip(&points) {
        match point.check().and_then(|()| instance.dice.admit_row()).map_err(to_wire) {
            Ok(()) => drop(
                table
                    .series
                    .entry(series_id(&point.series))
                    .or_default()
                    .insert(point.time_us, point.to_row_bytes()),
            ),
            Err((_, error)) => failed_rows.push(FailedRowInfo {
                row_index,
                error_code: Some(error.code),
                error_message: error.message,
            }),
        }
    }
    Ok(PutTimeseriesDataResponse { failed_rows, meta_update_status: None })
}

pub(super) fn get(
    instance: &mut Instance,
    request: GetTimeseriesDataRequest,
) -> Result<GetTimeseriesDataResponse> {
    let table = find(&mut instance.series_tables, &request.table_name)?;
    let (mut begin, mut end) = (request.begin_time(), request.end_time.unwrap_or(i64::MAX));
    require!(begin < end, "the begin time must precede the end time");
    require!(request.limit.is_none_or(|limit| limit > 0), "the limit must be positive");
    // A token is the time of the next point to return.
    if !request.token().is_empty() {
        let next =
            i64::from_le_bytes(request.token().try_into().map_err(|_| Error::Invalid("not a token".into()))?);
        if request.backward() { end = next.saturating_add(1) } else { begin = next }
    }
    begin = begin
        .max(expiry_us(table.meta.table_options.unwrap_or_default().time_to_live(), instance.now_us))
        .min(end);

    let key = &request.time_series_key;
    let mut tags = Series::parse_tags(key.tags())?;
    tags.extend(key.tag_list.iter().map(|tag| (tag.name.as_str(), tag.value.as_str())));
    let series = table.series.get(&series_id(&Series::new(key.measurement(), key.source(), tags)));
    let mut window = series.map(|points| points.range(begin..end)).unwrap_or_default();
    let mut points =
        std::iter::from_fn(|| if request.backward() { window.next_back() } else { window.next() });

    let max_rows = instance
        .dice
        .page_rows(request.limit.map_or(MAX_PAGE_ROWS, |limit| MAX_PAGE_ROWS.min(limit as usize)));
    let (mut page, mut row) = (vec![], Row::default());
    for (_, bytes) in points.by_ref().take(max_rows.max(1)) {
        row.refill(bytes)?;
        row.columns.retain(|cell| {
            request.fields_to_get.is_empty()
                || request.fields_to_get.iter().any(|field| is_field(cell, field))
        });
        if !row.columns.is_empty() {
            row.append_to(&mut page);
        }
        if page.len() >= MAX_PAGE_BYTES {
            break;
        }
    }
    let next_token = points.next().map(|(time_us, _)| Bytes::copy_from_slice(&time_us.to_le_bytes()));
    Ok(GetTimeseriesDataResponse { rows_data: page.into(), next_token })
}

fn series_id(series: &Series) -> [String; 3] {
    [series.measurement.to_owned(), series.source.to_owned(), series.tag_text()]
}

fn is_field(cell: &Cell, field: &TimeseriesFieldsToGet) -> bool {
    cell.name.split(':').next() == field.name.as_deref()
        && cell.value.and_then(FieldType::of).map(|found| found as i32) == field.r#type
}
