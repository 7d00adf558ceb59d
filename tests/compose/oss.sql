-- Copies the numbers that land in a watched folder, and keeps running sums of them.
CREATE TABLE numbers (n BIGINT) WITH (
  'connector'='filesystem', 'path'='oss://landing/numbers', 'format'='json', 'source.monitor-interval'='500 ms'
);

CREATE TABLE copied (n BIGINT) WITH (
  'connector'='filesystem', 'path'='oss://curated/copy', 'format'='json', 'sink.rolling-policy.rollover-interval'='3 s'
);

CREATE TABLE sums (k BIGINT, total BIGINT) WITH (
  'connector'='filesystem', 'path'='oss://curated/sums', 'format'='debezium-json',
  'sink.rolling-policy.rollover-interval'='3 s'
);

EXECUTE STATEMENT SET BEGIN
  INSERT INTO copied SELECT n FROM numbers;
  INSERT INTO sums SELECT MOD(n, 100), SUM(n) FROM numbers GROUP BY MOD(n, 100);
END;
