"""With Alibaba's own client, `fill`s a bucket for the file index example, or `check`s the index that it made."""

import io
import os
import sys

import oss2
import pyarrow as pa
import pyarrow.parquet as pq

SETTINGS = {key: value for key, value in os.environ.items() if key.startswith("fs.oss.")}


def bucket(name):
    auth = oss2.AuthV4(SETTINGS["fs.oss.accessKeyId"], SETTINGS["fs.oss.accessKeySecret"])
    return oss2.Bucket(auth, SETTINGS["fs.oss.endpoint"], name, region=SETTINGS["fs.oss.region"])


keys = [f"events/日期 {n % 7}/a+b 100%25 文件 {n}.parquet" for n in range(1100)]
if sys.argv[1] == "fill":
    content = io.BytesIO()
    pq.write_table(pa.table({"id": [1, 2]}), content)
    landing = bucket("landing")
    for key in keys:
        landing.put_object(key, content.getvalue())
else:
    curated = bucket("curated")
    files = [curated.get_object(found.key).read() for found in oss2.ObjectIterator(curated, "index/")]
    # Arrow's threads can abort the interpreter as it exits, if they still hold one of its objects.
    tables = [pq.ParquetFile(pa.BufferReader(file), pre_buffer=False).read(use_threads=False) for file in files]
    rows = [(row["name"], row["path"]) for table in tables for row in table.to_pylist()]
    assert sorted(rows) == sorted(2 * [(key.rsplit("/", 1)[1], "/" + key) for key in keys]), rows[:3]
