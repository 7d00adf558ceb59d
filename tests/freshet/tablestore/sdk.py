"""Fills and reads the examples' tables with Alibaba's SDK: sdk.py ENDPOINT INSTANCE ID SECRET COMMAND."""

import json
import sys

import tablestore as ots

endpoint, instance, key_id, secret, command = sys.argv[1:]
client = ots.OTSClient(endpoint, key_id, secret, instance)
ALWAYS = ots.Condition(ots.RowExistenceExpectation.IGNORE)


def change_purchases():
    key = [("order", "b-1")]
    client.put_row("purchases", ots.Row(key, [("shop_id", 2), ("buyer", "Ada")]))
    client.update_row("purchases", ots.Row(key, {"PUT": [("buyer", "Bo")]}), ALWAYS)
    client.delete_row("purchases", ots.Row(key), ALWAYS)
    for number in range(1000):
        client.put_row("purchases", ots.Row([("order", "hot")], [("shop_id", 1), ("buyer", str(number))]))


def read_audit():
    start = [("order", ots.INF_MIN), ("seq", ots.INF_MIN)]
    end = [("order", ots.INF_MAX), ("seq", ots.INF_MAX)]
    rows = client.xget_range("audit", ots.Direction.FORWARD, start, end, ots.CapacityUnit(0, 0), max_version=1)
    return [{"order": row.primary_key[0][1], **{cell[0]: cell[1] for cell in row.attribute_columns}} for row in rows]


def reading(time):
    return [("metric", "climate"), ("device", "d2"), ("time", time)]


def change_readings():
    place = [("site", "oslo"), ("rack", "r2")]
    fields = [("payload", bytearray(b"\x00\xffmany")), ("healthy", False), ("celsius", -1.5), ("uptime", 7)]
    client.put_row("readings", ots.Row(reading(1), [*place, *fields, ("firmware", "v1")]))
    client.update_row("readings", ots.Row(reading(1), {"PUT": [("firmware", "v2")]}), ALWAYS)
    client.put_row("readings", ots.Row(reading(2), place))
    client.delete_row("readings", ots.Row(reading(2)), ALWAYS)


def read_series():
    series = ots.TimeseriesKey("climate", "d2", {"site": "oslo", "rack": "r2"})
    reply = client.get_timeseries_data(ots.GetTimeseriesDataRequest("series", series, 0, 10))
    return [{"time": row.time_in_us, **row.fields} for row in reply.rows or []]


COMMANDS = {each.__name__: each for each in (change_purchases, read_audit, change_readings, read_series)}
print(json.dumps(COMMANDS[command](), default=lambda binary: binary.hex()))
