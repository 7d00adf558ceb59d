-- Shows the audit table as it grows. A query only looks, so it can be run any number of times.
CREATE TABLE audit (`order` STRING, buyer STRING, shop_name STRING, operation STRING) WITH (
  'connector'='ots', 'endPoint'='${endpoint}', 'instanceName'='${instance}', 'tableName'='audit',
  'tunnelName'='audit_tunnel', 'accessId'='${ak_id}', 'accessKey'='${ak_secret}'
);

SELECT * FROM audit;
