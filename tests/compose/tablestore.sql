-- Follows a table through its tunnel, mirrors it, and totals every put for each buyer.
CREATE TABLE purchases (`order` STRING, buyer STRING, shop_id BIGINT) WITH (
  'connector'='ots', 'endPoint'='${endpoint}', 'instanceName'='${instance}', 'accessId'='${ak_id}', 'accessKey'='${ak_secret}',
  'tableName'='purchases', 'tunnelName'='purchases_tunnel'
);

CREATE TABLE latest (`order` STRING, buyer STRING, shop_id BIGINT, PRIMARY KEY (`order`) NOT ENFORCED) WITH (
  'connector'='ots', 'endPoint'='${endpoint}', 'instanceName'='${instance}', 'accessId'='${ak_id}', 'accessKey'='${ak_secret}',
  'tableName'='latest', 'valueColumns'='buyer,shop_id'
);

CREATE TABLE totals (buyer STRING, puts BIGINT, total BIGINT, PRIMARY KEY (buyer) NOT ENFORCED) WITH (
  'connector'='ots', 'endPoint'='${endpoint}', 'instanceName'='${instance}', 'accessId'='${ak_id}', 'accessKey'='${ak_secret}',
  'tableName'='totals', 'valueColumns'='puts,total'
);

EXECUTE STATEMENT SET BEGIN
  INSERT INTO latest SELECT * FROM purchases;
  INSERT INTO totals SELECT buyer, COUNT(*), SUM(shop_id) FROM purchases GROUP BY buyer;
END;
