-- Writes 1,000 made-up events as Parquet where file_index.sql looks for them.
CREATE TABLE events (id BIGINT, amount DECIMAL(6, 2)) WITH (
  'connector'='datagen', 'fields.id.kind'='sequence', 'fields.id.start'='1', 'fields.id.end'='1000'
);

CREATE TABLE landed (id BIGINT, amount DECIMAL(6, 2))
WITH ('connector'='filesystem', 'path'='oss://landing/events/', 'format'='parquet');

INSERT INTO landed SELECT * FROM events;
