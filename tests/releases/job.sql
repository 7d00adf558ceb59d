-- Keeps every kind of state. Its paths follow the working folder, so that what it stores can be unpacked anywhere.
SET 'parallelism.default' = '2';
SET 'table.local-time-zone' = 'UTC';
SET 'table.exec.state.ttl' = '36500 d';
SET 'execution.checkpointing.dir' = '/proc/self/cwd/checkpoints';

CREATE TABLE events (
  id BIGINT, k INT, amount DECIMAL(10, 2), name STRING, ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '2' SECOND
) WITH ('connector' = 'filesystem', 'path' = '/proc/self/cwd/events.csv', 'format' = 'csv');

CREATE TABLE numbers (n BIGINT) WITH (
  'connector' = 'datagen', 'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '600'
);

CREATE TABLE copied (n BIGINT) WITH ('connector' = 'filesystem', 'path' = '/proc/self/cwd/out/copied', 'format' = 'json');

CREATE TABLE results (kind STRING, k BIGINT, found STRING)
WITH ('connector' = 'filesystem', 'path' = '/proc/self/cwd/out/results', 'format' = 'debezium-json');

CREATE VIEW latest AS
SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) AS age FROM events) WHERE age = 1;

CREATE VIEW totals AS SELECT name, SUM(amount) AS total FROM events GROUP BY name;

EXECUTE STATEMENT SET BEGIN
INSERT INTO copied SELECT n FROM numbers;
INSERT INTO results
SELECT 'groups', k, CAST(ROW(
    COUNT(*), SUM(amount), AVG(id), ROUND(SUM(CAST(id AS DOUBLE))), ROUND(VAR_POP(CAST(id AS DOUBLE))), MIN(name), MAX(ts),
    COUNT(DISTINCT name), COUNT(DISTINCT id) FILTER (WHERE amount > 5), PERCENTILE(id, 0.5),
    ARRAY_SORT(ARRAY_AGG(id)), CARDINALITY(COLLECT(name)), BITMAP_BUILD_CARDINALITY_AGG(CAST(id AS INT))) AS STRING)
  FROM events GROUP BY k
UNION ALL
SELECT 'ordered values', k, CAST(ARRAY_SORT(ARRAY_AGG(DISTINCT name)) AS STRING) FROM events GROUP BY k
UNION ALL
SELECT 'retractions', COUNT(*), CAST(ROW(MIN(total), MAX(total), COUNT(DISTINCT total)) AS STRING) FROM totals
UNION ALL
SELECT 'hops', k, CAST(ROW(window_end, SUM(amount), COUNT(DISTINCT name)) AS STRING)
  FROM TABLE(HOP(TABLE events, DESCRIPTOR(ts), INTERVAL '1' MINUTE, INTERVAL '5' MINUTE)) GROUP BY k, window_start, window_end
UNION ALL
SELECT 'sessions', COUNT(*), CAST(ROW(name, window_start, window_end) AS STRING)
  FROM TABLE(SESSION(TABLE events PARTITION BY name, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY name, window_start, window_end
UNION ALL
SELECT 'outer join', n, name FROM numbers LEFT JOIN events ON id = 1201 - 2 * n
UNION ALL
SELECT 'interval join', a.id, b.name FROM events a JOIN events b
  ON a.k = b.k AND a.name = b.name AND b.ts BETWEEN a.ts + INTERVAL '1' SECOND AND a.ts + INTERVAL '5' MINUTE
UNION ALL
SELECT 'temporal join', events.id, latest.name FROM events JOIN latest FOR SYSTEM_TIME AS OF events.ts ON MOD(events.id, 3) = latest.k
UNION ALL
SELECT 'top', id, CAST(place AS STRING)
  FROM (SELECT id, ROW_NUMBER() OVER (PARTITION BY k ORDER BY name DESC, id) AS place FROM events) WHERE place <= 3
UNION ALL
SELECT 'first', id, name
  FROM (SELECT id, name, ROW_NUMBER() OVER (PARTITION BY name ORDER BY ts) AS age FROM events) WHERE age = 1
UNION ALL
SELECT 'running', id, CAST(ROW(SUM(amount) OVER w, LAG(id) OVER w) AS STRING) FROM events WINDOW w AS (PARTITION BY k ORDER BY ts)
UNION ALL
SELECT 'moving', id, CAST(SUM(amount) OVER (PARTITION BY k ORDER BY ts ROWS 5 PRECEDING) AS STRING) FROM events
UNION ALL
SELECT 'patterns', began, CAST(ended AS STRING) FROM events MATCH_RECOGNIZE (
  PARTITION BY k ORDER BY ts MEASURES FIRST(A.id) AS began, B.id AS ended AFTER MATCH SKIP PAST LAST ROW
  PATTERN (A+ B) DEFINE A AS amount < 9, B AS amount >= 9);
END;
