-- Copies a topic of numbers, and keeps running sums of them, each in transactions.
CREATE TABLE numbers (n BIGINT) WITH (
  'connector'='kafka', 'properties.bootstrap.servers'='${broker}', 'topic'='numbers', 'format'='json',
  'scan.startup.mode'='earliest-offset', 'properties.fetch.max.wait.ms'='500'
);

CREATE TABLE copied (n BIGINT) WITH (
  'connector'='kafka', 'properties.bootstrap.servers'='${broker}', 'topic'='copied', 'format'='json',
  'sink.delivery-guarantee'='exactly-once', 'sink.transactional-id-prefix'='copied'
);

CREATE TABLE sums (k BIGINT, total BIGINT, PRIMARY KEY (k) NOT ENFORCED) WITH (
  'connector'='upsert-kafka', 'properties.bootstrap.servers'='${broker}', 'topic'='sums',
  'key.format'='json', 'value.format'='json', 'sink.delivery-guarantee'='exactly-once', 'sink.transactional-id-prefix'='sums'
);

EXECUTE STATEMENT SET BEGIN
  INSERT INTO copied SELECT n FROM numbers;
  INSERT INTO sums SELECT MOD(n, 100), SUM(n) FROM numbers GROUP BY MOD(n, 100);
END;
