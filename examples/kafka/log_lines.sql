-- Archives a topic as lines of text in OSS, exactly once, spread over random prefixes.
--   freshet run log_lines.sql --var brokers=kafka-1:9092 --var bucket=curated --config oss.conf
SET 'execution.checkpointing.interval' = '5s';
SET 'oss.entropy.key' = '_spread_';

CREATE TABLE lines (line STRING) WITH (
  'connector' = 'kafka',
  'topic' = 'app-logs',
  'properties.bootstrap.servers' = '${brokers}',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'raw'
);

CREATE TABLE archive (line STRING) WITH (
  'connector' = 'filesystem',
  'path' = 'oss://${bucket}/logs/_spread_/app',
  'format' = 'raw',
  'sink.rolling-policy.rollover-interval' = '5s'
);

INSERT INTO archive SELECT line FROM lines;
