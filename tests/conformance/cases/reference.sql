-- Parts of Flink's SQL reference that the files by topic leave out: queries, joins, windows, DDL, types and functions.

CREATE TABLE orders (
  order_id INT, customer_id INT, product STRING, quantity INT, amount DECIMAL(10, 2),
  currency STRING, status STRING, order_time TIMESTAMP(3),
  WATERMARK FOR order_time AS order_time - INTERVAL '2' MINUTE
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_orders.json', 'format' = 'json');
CREATE TABLE customers (
  customer_id INT, name STRING, country STRING, tier STRING, referrer_id INT
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_customers.json', 'format' = 'json');
CREATE TABLE payments (
  payment_id INT, order_id INT, channel STRING, paid DECIMAL(10, 2), pay_time TIMESTAMP(3),
  WATERMARK FOR pay_time AS pay_time - INTERVAL '2' MINUTE
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_payments.json', 'format' = 'json');
CREATE TABLE shipments (
  shipment_id INT, order_id INT, carrier STRING, ship_time TIMESTAMP(3),
  WATERMARK FOR ship_time AS ship_time - INTERVAL '2' MINUTE
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_shipments.json', 'format' = 'json');
CREATE TABLE rates (
  currency STRING, rate DECIMAL(8, 4), rate_time TIMESTAMP(3),
  WATERMARK FOR rate_time AS rate_time - INTERVAL '2' MINUTE
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_rates.csv', 'format' = 'csv');
CREATE TABLE carts (
  cart_id INT, shopper STRING, tags ARRAY<STRING>,
  items ARRAY<ROW<sku STRING, qty INT, price DECIMAL(8, 2)>>, attrs MAP<STRING, STRING>
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_carts.json', 'format' = 'json');
CREATE TABLE accounts (
  account_id INT, holder STRING, region STRING, balance INT,
  PRIMARY KEY (account_id) NOT ENFORCED
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_accounts_cdc.json', 'format' = 'debezium-json');
CREATE TABLE products (
  sku INT, title STRING, category STRING, price DECIMAL(8, 2),
  PRIMARY KEY (sku) NOT ENFORCED
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_products_cdc.json', 'format' = 'debezium-json');
CREATE TABLE order_lines (
  line_id INT, account_id INT, sku INT, qty INT
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_lines_cdc.json', 'format' = 'debezium-json');
CREATE TABLE prices (
  product STRING, list_price DECIMAL(8, 2), valid_from TIMESTAMP(3),
  WATERMARK FOR valid_from AS valid_from - INTERVAL '2' MINUTE,
  PRIMARY KEY (product) NOT ENFORCED
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_prices_cdc.json', 'format' = 'debezium-json');
CREATE TABLE clicks (
  click_id INT, visitor STRING, page STRING, device STRING, dwell INT, click_time TIMESTAMP(3),
  WATERMARK FOR click_time AS click_time - INTERVAL '30' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_clicks.json', 'format' = 'json');
CREATE TABLE readings (
  sensor STRING, site STRING, temp DOUBLE, drift INT, ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '15' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_readings.json', 'format' = 'json');
CREATE TABLE ticks (
  symbol STRING, price INT, volume BIGINT, ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '15' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_ticks.csv', 'format' = 'csv');
CREATE TABLE logins (
  login STRING, app STRING, epoch_ms BIGINT,
  login_time AS TO_TIMESTAMP_LTZ(epoch_ms, 3),
  WATERMARK FOR login_time AS login_time - INTERVAL '1' HOUR
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_logins.csv', 'format' = 'csv');
CREATE TABLE nested (
  id INT, a ARRAY<INT>, b ARRAY<INT>, tags ARRAY<STRING>, m MAP<STRING, INT>,
  r ROW<name STRING, geo ROW<city STRING, zip INT>>, items ARRAY<ROW<sku STRING, qty INT>>, n INT
) WITH ('connector'='filesystem', 'path'='${data}/scalar_nested.json', 'format'='json');
CREATE TABLE texts (id INT, s STRING, k STRING, n INT)
WITH ('connector'='filesystem', 'path'='${data}/scalar_text.json', 'format'='json');
CREATE TABLE times (id INT, ts TIMESTAMP(3), later TIMESTAMP(3), dt DATE, tm TIME, ms BIGINT, n INT)
WITH ('connector'='filesystem', 'path'='${data}/scalar_times.json', 'format'='json');
CREATE TABLE docs (id INT, doc STRING) WITH (
  'connector'='filesystem', 'path'='${data}/scalar_documents.txt', 'format'='csv',
  'csv.field-delimiter'='|', 'csv.disable-quote-character'='true', 'csv.null-literal'='\N'
);
CREATE TABLE nums (
  id INT, t TINYINT, sm SMALLINT, i INT, j INT, b BIGINT, f FLOAT, d DOUBLE,
  p DECIMAL(10, 2), q DECIMAL(6, 3), w DECIMAL(38, 18), ok BOOLEAN
) WITH ('connector'='filesystem', 'path'='${data}/scalar_numbers.json', 'format'='json');

-- case values_as_a_table
SELECT t.code, t.label, COUNT(o.order_id) AS n
FROM (VALUES ('paid', 'Settled'), ('new', 'Open'), ('lost', 'Written off')) AS t (code, label)
LEFT JOIN orders o ON o.status = t.code GROUP BY t.code, t.label;
--> {"code":"lost","label":"Written off","n":0}
--> {"code":"new","label":"Open","n":3}
--> {"code":"paid","label":"Settled","n":9}

-- case explicit_table_query
CREATE VIEW gold AS SELECT name, country FROM customers WHERE tier = 'gold';
CREATE VIEW german AS SELECT name, country FROM customers WHERE country = 'DE';
(TABLE gold) EXCEPT (TABLE german);
--> {"country":"CN","name":"Chen"}
--> {"country":"JP","name":"Hana"}

-- case row_value_in_subquery
SELECT order_id, product FROM orders
WHERE (customer_id, amount) IN (SELECT customer_id, MAX(amount) FROM orders GROUP BY customer_id);
--> {"order_id":102,"product":"lamp"}
--> {"order_id":104,"product":"desk"}
--> {"order_id":107,"product":"lamp"}
--> {"order_id":108,"product":"desk"}
--> {"order_id":111,"product":"book"}
--> {"order_id":112,"product":"lamp"}
--> {"order_id":114,"product":"chair"}

-- case having_against_a_subquery
SELECT product, SUM(quantity) AS units FROM orders GROUP BY product
HAVING SUM(quantity) > (SELECT AVG(quantity) * 2 FROM orders);
--> {"product":"book","units":9}
--> {"product":"pen","units":19}

-- case exists_or_a_plain_condition
SELECT c.name FROM customers c
WHERE c.tier = 'bronze' OR EXISTS (SELECT 1 FROM orders o WHERE o.customer_id = c.customer_id AND o.amount > 100);
--> {"name":"Ada"}
--> {"name":"Chen"}
--> {"name":"Eli"}
--> {"name":"Gus"}
--> {"name":"Hana"}
--> {"name":"Ivo"}

-- case group_by_column_and_rollup
SELECT currency, status, product, GROUPING(status, product) AS `level`, SUM(quantity) AS units
FROM orders WHERE currency IN ('EUR', 'CNY') GROUP BY currency, ROLLUP ((status, product));
--> {"currency":"CNY","level":0,"product":"desk","status":"paid","units":1}
--> {"currency":"CNY","level":0,"product":null,"status":"cancelled","units":null}
--> {"currency":"CNY","level":3,"product":null,"status":null,"units":1}
--> {"currency":"EUR","level":0,"product":"book","status":"paid","units":3}
--> {"currency":"EUR","level":0,"product":"book","status":null,"units":1}
--> {"currency":"EUR","level":0,"product":"desk","status":"paid","units":1}
--> {"currency":"EUR","level":0,"product":"pen","status":"new","units":10}
--> {"currency":"EUR","level":3,"product":null,"status":null,"units":15}

-- case top_n_by_an_expression_without_partition
SELECT order_id, rn FROM (
  SELECT *, ROW_NUMBER() OVER (ORDER BY amount / quantity DESC NULLS LAST, order_id) AS rn FROM orders)
WHERE rn < 5 AND order_id <> 104;
--> {"order_id":102,"rn":4}
--> {"order_id":108,"rn":3}
--> {"order_id":114,"rn":1}

-- case changelog_as_appended_rows
SELECT * FROM TO_CHANGELOG(input => TABLE products, op => DESCRIPTOR(kind));
--> {"category":"home","kind":"INSERT","price":45.5,"sku":2,"title":"lamp"}
--> {"category":"home","kind":"UPDATE_AFTER","price":2.4E+2,"sku":4,"title":"desk"}
--> {"category":"home","kind":"UPDATE_AFTER","price":39.9,"sku":2,"title":"lamp"}
--> {"category":"home","kind":"UPDATE_BEFORE","price":45.5,"sku":2,"title":"lamp"}
--> {"category":"media","kind":"DELETE","price":3E+1,"sku":6,"title":"vinyl"}
--> {"category":"media","kind":"INSERT","price":12,"sku":1,"title":"book"}
--> {"category":"media","kind":"INSERT","price":3E+1,"sku":6,"title":"vinyl"}
--> {"category":"media","kind":"INSERT","price":55,"sku":9,"title":"atlas"}
--> {"category":"office","kind":"INSERT","price":1.29,"sku":3,"title":"pen"}
--> {"category":"office","kind":"INSERT","price":2.4E+2,"sku":4,"title":"desk"}
--> {"category":"office","kind":"INSERT","price":8E+1,"sku":5,"title":"chair"}
--> {"category":"office","kind":"UPDATE_AFTER","price":55,"sku":5,"title":"stool"}
--> {"category":"office","kind":"UPDATE_BEFORE","price":2.4E+2,"sku":4,"title":"desk"}
--> {"category":"office","kind":"UPDATE_BEFORE","price":8E+1,"sku":5,"title":"chair"}
--> {"category":"toys","kind":"DELETE","price":15,"sku":7,"title":"kite"}
--> {"category":"toys","kind":"INSERT","price":15,"sku":7,"title":"kite"}
--> {"category":null,"kind":"INSERT","price":6.5,"sku":8,"title":"mug"}

-- case natural_join
SELECT * FROM payments NATURAL JOIN shipments;
--> {"carrier":"dhl","channel":"card","order_id":101,"paid":24,"pay_time":"2025-03-10 09:00:00","payment_id":1,"ship_time":"2025-03-10 09:08:00","shipment_id":1}
--> {"carrier":"dhl","channel":"card","order_id":108,"paid":2E+2,"pay_time":"2025-03-10 09:17:19","payment_id":8,"ship_time":"2025-03-10 09:36:00","shipment_id":6}
--> {"carrier":"dhl","channel":"cash","order_id":105,"paid":12,"pay_time":"2025-03-10 09:05:10","payment_id":4,"ship_time":"2025-03-10 09:18:45","shipment_id":3}
--> {"carrier":"sf","channel":"transfer","order_id":104,"paid":1.8E+3,"pay_time":"2025-03-10 09:16:00","payment_id":5,"ship_time":"2025-03-10 09:35:00","shipment_id":5}
--> {"carrier":"sf","channel":"transfer","order_id":114,"paid":5.2E+4,"pay_time":"2025-03-10 09:31:00","payment_id":11,"ship_time":"2025-03-10 09:39:30","shipment_id":8}
--> {"carrier":"ups","channel":"card","order_id":102,"paid":2E+1,"pay_time":"2025-03-10 09:03:00","payment_id":2,"ship_time":"2025-03-10 09:20:00","shipment_id":2}
--> {"carrier":"ups","channel":"card","order_id":107,"paid":91,"pay_time":"2025-03-10 09:15:00.001","payment_id":6,"ship_time":"2025-03-10 09:22:00","shipment_id":4}
--> {"carrier":"ups","channel":"card","order_id":112,"paid":45.5,"pay_time":"2025-03-10 09:30:00","payment_id":12,"ship_time":"2025-03-10 10:05:00","shipment_id":10}
--> {"carrier":"ups","channel":"voucher","order_id":102,"paid":25.5,"pay_time":"2025-03-10 09:06:30","payment_id":3,"ship_time":"2025-03-10 09:20:00","shipment_id":2}
--> {"carrier":null,"channel":"card","order_id":108,"paid":2E+2,"pay_time":"2025-03-10 09:17:19","payment_id":8,"ship_time":"2025-03-10 09:40:00","shipment_id":7}

-- case lateral_subquery
SELECT c.name, s.product, s.total FROM customers c,
LATERAL (SELECT product, SUM(o.amount) AS total FROM orders o WHERE o.customer_id = c.customer_id GROUP BY product) AS s;
--> {"name":"Ada","product":"book","total":36}
--> {"name":"Ada","product":"desk","total":2.4E+2}
--> {"name":"Ada","product":"pen","total":12.9}
--> {"name":"Bo","product":"lamp","total":91}
--> {"name":"Bo","product":"pen","total":6.45}
--> {"name":"Chen","product":"desk","total":1.8E+3}
--> {"name":"Chen","product":null,"total":99.99}
--> {"name":"Dara","product":"lamp","total":91}
--> {"name":"Eli","product":"book","total":24}
--> {"name":"Hana","product":"chair","total":5.2E+4}

-- case join_on_either_of_two_keys
SELECT a.name, b.name AS related FROM customers a LEFT JOIN customers b
ON a.referrer_id = b.customer_id OR (a.country = b.country AND a.customer_id < b.customer_id);
--> {"name":"Ada","related":"Fay"}
--> {"name":"Ada","related":"Ivo"}
--> {"name":"Bo","related":"Ada"}
--> {"name":"Bo","related":"Dara"}
--> {"name":"Bo","related":"Jo"}
--> {"name":"Chen","related":"Ada"}
--> {"name":"Dara","related":"Bo"}
--> {"name":"Dara","related":"Jo"}
--> {"name":"Eli","related":null}
--> {"name":"Fay","related":"Chen"}
--> {"name":"Fay","related":"Ivo"}
--> {"name":"Gus","related":null}
--> {"name":"Hana","related":"Dara"}
--> {"name":"Ivo","related":"Fay"}
--> {"name":"Jo","related":null}

-- case multi_join_hint
SELECT /*+ MULTI_JOIN(o, p, s) */ o.order_id, p.channel, s.carrier
FROM orders o LEFT JOIN payments p ON o.order_id = p.order_id LEFT JOIN shipments s ON o.order_id = s.order_id;
--> {"carrier":"dhl","channel":"card","order_id":101}
--> {"carrier":"dhl","channel":"card","order_id":108}
--> {"carrier":"dhl","channel":"cash","order_id":105}
--> {"carrier":"sf","channel":"transfer","order_id":104}
--> {"carrier":"sf","channel":"transfer","order_id":114}
--> {"carrier":"ups","channel":"card","order_id":102}
--> {"carrier":"ups","channel":"card","order_id":107}
--> {"carrier":"ups","channel":"card","order_id":112}
--> {"carrier":"ups","channel":"voucher","order_id":102}
--> {"carrier":null,"channel":"card","order_id":108}
--> {"carrier":null,"channel":"card","order_id":111}
--> {"carrier":null,"channel":null,"order_id":103}
--> {"carrier":null,"channel":null,"order_id":106}
--> {"carrier":null,"channel":null,"order_id":109}
--> {"carrier":null,"channel":null,"order_id":110}
--> {"carrier":null,"channel":null,"order_id":113}
--> {"carrier":null,"channel":null,"order_id":115}

-- case interval_join_on_equal_times
SELECT o.order_id, p.payment_id FROM orders o, payments p WHERE o.order_id = p.order_id AND o.order_time = p.pay_time;
--> {"order_id":101,"payment_id":1}

-- case chained_interval_joins
SELECT o.order_id, p.payment_id, s.shipment_id, TIMESTAMPDIFF(MINUTE, p.pay_time, s.ship_time) AS minutes_to_ship
FROM orders o
JOIN payments p ON o.order_id = p.order_id AND p.pay_time BETWEEN o.order_time AND o.order_time + INTERVAL '10' MINUTE
LEFT JOIN shipments s ON s.order_id = p.order_id AND s.ship_time >= p.pay_time AND s.ship_time < p.pay_time + INTERVAL '15' MINUTE;
--> {"minutes_to_ship":13,"order_id":102,"payment_id":3,"shipment_id":2}
--> {"minutes_to_ship":13,"order_id":105,"payment_id":4,"shipment_id":3}
--> {"minutes_to_ship":6,"order_id":107,"payment_id":6,"shipment_id":4}
--> {"minutes_to_ship":8,"order_id":101,"payment_id":1,"shipment_id":1}
--> {"minutes_to_ship":8,"order_id":114,"payment_id":11,"shipment_id":8}
--> {"minutes_to_ship":null,"order_id":102,"payment_id":2,"shipment_id":null}
--> {"minutes_to_ship":null,"order_id":108,"payment_id":8,"shipment_id":null}
--> {"minutes_to_ship":null,"order_id":112,"payment_id":12,"shipment_id":null}

-- case unnest_a_multiset
SELECT customer_id, product FROM (SELECT customer_id, COLLECT(product) AS bought FROM orders GROUP BY customer_id)
CROSS JOIN UNNEST(bought) AS t (product) WHERE customer_id < 3;
--> {"customer_id":1,"product":"book"}
--> {"customer_id":1,"product":"book"}
--> {"customer_id":1,"product":"desk"}
--> {"customer_id":1,"product":"pen"}
--> {"customer_id":2,"product":"lamp"}
--> {"customer_id":2,"product":"lamp"}
--> {"customer_id":2,"product":"pen"}

-- case unnest_twice_and_of_a_function
SELECT cart_id, i.sku, part FROM carts
CROSS JOIN UNNEST(items) AS i (sku, qty, price)
CROSS JOIN UNNEST(SPLIT(CAST(i.price AS STRING), '.')) AS p (part) WHERE i.qty > 1;
--> {"cart_id":1,"part":"00","sku":"book"}
--> {"cart_id":1,"part":"1","sku":"pen"}
--> {"cart_id":1,"part":"12","sku":"book"}
--> {"cart_id":1,"part":"29","sku":"pen"}
--> {"cart_id":5,"part":"0","sku":"pen"}
--> {"cart_id":5,"part":"99","sku":"pen"}
--> {"cart_id":7,"part":"00","sku":"lamp"}
--> {"cart_id":7,"part":"44","sku":"lamp"}
--> {"cart_id":8,"part":"00","sku":"chair"}
--> {"cart_id":8,"part":"80","sku":"chair"}

-- case window_function_without_table_keyword
SELECT window_start, window_end, SUM(amount) AS total
FROM TUMBLE(TABLE orders, DESCRIPTOR(order_time), INTERVAL '10' MINUTES) GROUP BY window_start, window_end;
--> {"total":12,"window_end":"2025-03-10 09:50:00","window_start":"2025-03-10 09:40:00"}
--> {"total":1900.85,"window_end":"2025-03-10 09:10:00","window_start":"2025-03-10 09:00:00"}
--> {"total":430.99,"window_end":"2025-03-10 09:20:00","window_start":"2025-03-10 09:10:00"}
--> {"total":5.16,"window_end":"2025-03-10 09:40:00","window_start":"2025-03-10 09:30:00"}
--> {"total":52069.5,"window_end":"2025-03-10 09:30:00","window_start":"2025-03-10 09:20:00"}

-- case hop_and_cumulate_with_offsets
SELECT 'hop' AS kind, window_start, window_end, COUNT(*) AS n
FROM TABLE(HOP(TABLE orders, DESCRIPTOR(order_time), INTERVAL '10' MINUTE, INTERVAL '20' MINUTE, INTERVAL '3' MINUTE))
GROUP BY window_start, window_end
UNION ALL
SELECT 'cumulate', window_start, window_end, COUNT(*)
FROM TABLE(CUMULATE(TABLE orders, DESCRIPTOR(order_time), INTERVAL '10' MINUTE, INTERVAL '30' MINUTE, INTERVAL '-5' MINUTE))
GROUP BY window_start, window_end;
--> {"kind":"cumulate","n":10,"window_end":"2025-03-10 09:15:00","window_start":"2025-03-10 08:55:00"}
--> {"kind":"cumulate","n":11,"window_end":"2025-03-10 09:25:00","window_start":"2025-03-10 08:55:00"}
--> {"kind":"cumulate","n":3,"window_end":"2025-03-10 09:35:00","window_start":"2025-03-10 09:25:00"}
--> {"kind":"cumulate","n":4,"window_end":"2025-03-10 09:05:00","window_start":"2025-03-10 08:55:00"}
--> {"kind":"cumulate","n":4,"window_end":"2025-03-10 09:45:00","window_start":"2025-03-10 09:25:00"}
--> {"kind":"cumulate","n":4,"window_end":"2025-03-10 09:55:00","window_start":"2025-03-10 09:25:00"}
--> {"kind":"hop","n":1,"window_end":"2025-03-10 09:53:00","window_start":"2025-03-10 09:33:00"}
--> {"kind":"hop","n":2,"window_end":"2025-03-10 09:03:00","window_start":"2025-03-10 08:43:00"}
--> {"kind":"hop","n":4,"window_end":"2025-03-10 09:43:00","window_start":"2025-03-10 09:23:00"}
--> {"kind":"hop","n":5,"window_end":"2025-03-10 09:33:00","window_start":"2025-03-10 09:13:00"}
--> {"kind":"hop","n":9,"window_end":"2025-03-10 09:13:00","window_start":"2025-03-10 08:53:00"}
--> {"kind":"hop","n":9,"window_end":"2025-03-10 09:23:00","window_start":"2025-03-10 09:03:00"}

-- case window_semi_join
SELECT l.order_id, l.window_start
FROM (SELECT * FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(order_time), INTERVAL '5' MINUTE))) l
WHERE l.order_id IN (
  SELECT order_id FROM (SELECT * FROM TABLE(TUMBLE(TABLE payments, DESCRIPTOR(pay_time), INTERVAL '5' MINUTE))) r
  WHERE l.window_start = r.window_start AND l.window_end = r.window_end);
--> {"order_id":101,"window_start":"2025-03-10 09:00:00"}
--> {"order_id":102,"window_start":"2025-03-10 09:00:00"}
--> {"order_id":111,"window_start":"2025-03-10 09:20:00"}

-- case window_over_a_subquery_with_cube
SELECT window_start, device, page, COUNT(DISTINCT visitor) AS visitors
FROM TABLE(TUMBLE((SELECT * FROM clicks WHERE page IN ('home', 'cart')), DESCRIPTOR(click_time), INTERVAL '5' MINUTE))
GROUP BY window_start, window_end, CUBE (device, page);
--> {"device":"android","page":"home","visitors":1,"window_start":"2025-03-10 10:00:00"}
--> {"device":"android","page":null,"visitors":1,"window_start":"2025-03-10 10:00:00"}
--> {"device":"ios","page":"cart","visitors":1,"window_start":"2025-03-10 10:00:00"}
--> {"device":"ios","page":"home","visitors":1,"window_start":"2025-03-10 10:00:00"}
--> {"device":"ios","page":"home","visitors":2,"window_start":"2025-03-10 10:05:00"}
--> {"device":"ios","page":null,"visitors":1,"window_start":"2025-03-10 10:00:00"}
--> {"device":"ios","page":null,"visitors":2,"window_start":"2025-03-10 10:05:00"}
--> {"device":"web","page":"cart","visitors":1,"window_start":"2025-03-10 10:05:00"}
--> {"device":"web","page":"cart","visitors":2,"window_start":"2025-03-10 10:00:00"}
--> {"device":"web","page":"home","visitors":1,"window_start":"2025-03-10 10:00:00"}
--> {"device":"web","page":"home","visitors":2,"window_start":"2025-03-10 10:05:00"}
--> {"device":"web","page":null,"visitors":2,"window_start":"2025-03-10 10:00:00"}
--> {"device":"web","page":null,"visitors":2,"window_start":"2025-03-10 10:05:00"}
--> {"device":null,"page":"cart","visitors":1,"window_start":"2025-03-10 10:05:00"}
--> {"device":null,"page":"cart","visitors":3,"window_start":"2025-03-10 10:00:00"}
--> {"device":null,"page":"home","visitors":3,"window_start":"2025-03-10 10:00:00"}
--> {"device":null,"page":"home","visitors":4,"window_start":"2025-03-10 10:05:00"}
--> {"device":null,"page":null,"visitors":4,"window_start":"2025-03-10 10:00:00"}
--> {"device":null,"page":null,"visitors":4,"window_start":"2025-03-10 10:05:00"}

-- case session_by_two_keys
SELECT visitor, device, window_start, window_end, window_time, COUNT(DISTINCT page) AS pages, MAX(dwell) AS longest
FROM TABLE(SESSION(DATA => TABLE clicks PARTITION BY (visitor, device), TIMECOL => DESCRIPTOR(click_time), GAP => INTERVAL '45' SECOND))
GROUP BY visitor, device, window_start, window_end, window_time;
--> {"device":"android","longest":11,"pages":1,"visitor":"cat","window_end":"2025-03-10 10:03:45.001","window_start":"2025-03-10 10:03:00.001","window_time":"2025-03-10 10:03:45"}
--> {"device":"android","longest":9,"pages":1,"visitor":"cat","window_end":"2025-03-10 10:02:45","window_start":"2025-03-10 10:02:00","window_time":"2025-03-10 10:02:44.999"}
--> {"device":"android","longest":null,"pages":1,"visitor":"cat","window_end":"2025-03-10 10:01:45","window_start":"2025-03-10 10:01:00","window_time":"2025-03-10 10:01:44.999"}
--> {"device":"ios","longest":10,"pages":2,"visitor":"ann","window_end":"2025-03-10 10:06:15","window_start":"2025-03-10 10:05:15","window_time":"2025-03-10 10:06:14.999"}
--> {"device":"ios","longest":3,"pages":1,"visitor":"bob","window_end":"2025-03-10 10:00:55","window_start":"2025-03-10 10:00:10","window_time":"2025-03-10 10:00:54.999"}
--> {"device":"ios","longest":6,"pages":1,"visitor":"bob","window_end":"2025-03-10 10:02:35","window_start":"2025-03-10 10:01:50","window_time":"2025-03-10 10:02:34.999"}
--> {"device":"ios","longest":6,"pages":2,"visitor":"eve","window_end":"2025-03-10 10:09:30","window_start":"2025-03-10 10:08:00","window_time":"2025-03-10 10:09:29.999"}
--> {"device":"ios","longest":8,"pages":1,"visitor":"bob","window_end":"2025-03-10 10:01:44.999","window_start":"2025-03-10 10:00:59.999","window_time":"2025-03-10 10:01:44.998"}
--> {"device":"web","longest":1,"pages":1,"visitor":"dan","window_end":"2025-03-10 10:09:05","window_start":"2025-03-10 10:08:20","window_time":"2025-03-10 10:09:04.999"}
--> {"device":"web","longest":1,"pages":1,"visitor":null,"window_end":"2025-03-10 10:01:20","window_start":"2025-03-10 10:00:35","window_time":"2025-03-10 10:01:19.999"}
--> {"device":"web","longest":15,"pages":2,"visitor":"dan","window_end":"2025-03-10 10:03:40","window_start":"2025-03-10 10:02:30","window_time":"2025-03-10 10:03:39.999"}
--> {"device":"web","longest":25,"pages":4,"visitor":"bob","window_end":"2025-03-10 10:07:15","window_start":"2025-03-10 10:05:00","window_time":"2025-03-10 10:07:14.999"}
--> {"device":"web","longest":30,"pages":5,"visitor":"ann","window_end":"2025-03-10 10:02:25","window_start":"2025-03-10 10:00:00","window_time":"2025-03-10 10:02:24.999"}
--> {"device":null,"longest":2,"pages":1,"visitor":null,"window_end":"2025-03-10 10:03:25","window_start":"2025-03-10 10:02:40","window_time":"2025-03-10 10:03:24.999"}

-- case legacy_windows_cascade_by_rowtime
SELECT TUMBLE_END(rt, INTERVAL '2' MINUTE) AS ends, MAX(n) AS busiest FROM (
  SELECT HOP_ROWTIME(click_time, INTERVAL '30' SECOND, INTERVAL '1' MINUTE) AS rt, COUNT(*) AS n
  FROM clicks GROUP BY HOP(click_time, INTERVAL '30' SECOND, INTERVAL '1' MINUTE))
GROUP BY TUMBLE(rt, INTERVAL '2' MINUTE);
--> {"busiest":3,"ends":"2025-03-10 10:08:00"}
--> {"busiest":3,"ends":"2025-03-10 10:10:00"}
--> {"busiest":4,"ends":"2025-03-10 10:04:00"}
--> {"busiest":4,"ends":"2025-03-10 10:06:00"}
--> {"busiest":6,"ends":"2025-03-10 10:02:00"}

-- case window_over_an_interval_join
CREATE VIEW settled AS SELECT o.currency, p.paid, p.pay_time FROM orders o JOIN payments p
ON o.order_id = p.order_id AND p.pay_time BETWEEN o.order_time AND o.order_time + INTERVAL '15' MINUTE;
SELECT window_start, currency, SUM(paid) AS paid
FROM TABLE(TUMBLE(TABLE settled, DESCRIPTOR(pay_time), INTERVAL '15' MINUTE)) GROUP BY window_start, window_end, currency;
--> {"currency":"CNY","paid":1.8E+3,"window_start":"2025-03-10 09:15:00"}
--> {"currency":"EUR","paid":2E+2,"window_start":"2025-03-10 09:15:00"}
--> {"currency":"EUR","paid":36,"window_start":"2025-03-10 09:00:00"}
--> {"currency":"JPY","paid":5.2E+4,"window_start":"2025-03-10 09:30:00"}
--> {"currency":"USD","paid":45.5,"window_start":"2025-03-10 09:00:00"}
--> {"currency":"USD","paid":45.5,"window_start":"2025-03-10 09:30:00"}
--> {"currency":"USD","paid":91,"window_start":"2025-03-10 09:15:00"}

-- case moving_deviation_and_array
SELECT symbol, ts, ROUND(STDDEV_POP(CAST(price AS DOUBLE)) OVER w, 4) AS deviation, ARRAY_AGG(price) OVER w AS recent
FROM ticks WINDOW w AS (PARTITION BY symbol ORDER BY ts ROWS BETWEEN 2 PRECEDING AND CURRENT ROW);
--> {"deviation":0.0,"recent":[10],"symbol":"ACME","ts":"2025-03-10 14:00:00"}
--> {"deviation":0.0,"recent":[50],"symbol":"BOLT","ts":"2025-03-10 14:00:05"}
--> {"deviation":0.4714,"recent":[14,14,13],"symbol":"ACME","ts":"2025-03-10 14:01:30"}
--> {"deviation":0.8165,"recent":[16,18,17],"symbol":"ACME","ts":"2025-03-10 14:02:00"}
--> {"deviation":0.8165,"recent":[53,55,54],"symbol":"BOLT","ts":"2025-03-10 14:03:20"}
--> {"deviation":0.9428,"recent":[12,14,14],"symbol":"ACME","ts":"2025-03-10 14:01:20"}
--> {"deviation":0.9428,"recent":[51,49,49],"symbol":"BOLT","ts":"2025-03-10 14:01:15"}
--> {"deviation":1.0,"recent":[10,12],"symbol":"ACME","ts":"2025-03-10 14:00:10"}
--> {"deviation":1.0,"recent":[50,48],"symbol":"BOLT","ts":"2025-03-10 14:00:15"}
--> {"deviation":1.2472,"recent":[11,9,12],"symbol":"ACME","ts":"2025-03-10 14:01:00"}
--> {"deviation":1.2472,"recent":[12,15,13],"symbol":"ACME","ts":"2025-03-10 14:00:30"}
--> {"deviation":1.2472,"recent":[14,13,16],"symbol":"ACME","ts":"2025-03-10 14:01:40"}
--> {"deviation":1.2472,"recent":[48,45,47],"symbol":"BOLT","ts":"2025-03-10 14:00:35"}
--> {"deviation":1.2472,"recent":[52,51,49],"symbol":"BOLT","ts":"2025-03-10 14:01:05"}
--> {"deviation":1.633,"recent":[13,11,9],"symbol":"ACME","ts":"2025-03-10 14:00:50"}
--> {"deviation":1.633,"recent":[15,13,11],"symbol":"ACME","ts":"2025-03-10 14:00:40"}
--> {"deviation":1.8856,"recent":[49,49,53],"symbol":"BOLT","ts":"2025-03-10 14:03:00"}
--> {"deviation":2.0548,"recent":[10,12,15],"symbol":"ACME","ts":"2025-03-10 14:00:20"}
--> {"deviation":2.0548,"recent":[13,16,18],"symbol":"ACME","ts":"2025-03-10 14:01:50"}
--> {"deviation":2.0548,"recent":[50,48,45],"symbol":"BOLT","ts":"2025-03-10 14:00:25"}
--> {"deviation":2.0548,"recent":[9,12,14],"symbol":"ACME","ts":"2025-03-10 14:01:10"}
--> {"deviation":2.1602,"recent":[47,52,51],"symbol":"BOLT","ts":"2025-03-10 14:00:55"}
--> {"deviation":2.4944,"recent":[49,53,55],"symbol":"BOLT","ts":"2025-03-10 14:03:10"}
--> {"deviation":2.9439,"recent":[45,47,52],"symbol":"BOLT","ts":"2025-03-10 14:00:45"}

-- case pattern_with_bounded_repeats_and_an_alias
SELECT m.symbol, m.starts, m.n FROM (SELECT * FROM ticks WHERE volume > 10) MATCH_RECOGNIZE (
  PARTITION BY symbol ORDER BY ts, price DESC
  MEASURES FIRST(a.ts) AS starts, COUNT(*) AS n, FIRST(a.price, 1) AS second_price
  AFTER MATCH SKIP PAST LAST ROW
  PATTERN (a{1,3} b)
  DEFINE a AS a.volume >= 60, b AS b.volume < 60) AS m
WHERE m.second_price IS NOT NULL;
--> {"n":3,"starts":"2025-03-10 14:00:25","symbol":"BOLT"}
--> {"n":4,"starts":"2025-03-10 14:00:50","symbol":"ACME"}

-- case alter_table_modify_and_rename_column
ALTER TABLE customers MODIFY (customer_id BIGINT COMMENT 'widened' AFTER name);
ALTER TABLE customers ADD shout AS UPPER(name) FIRST;
ALTER TABLE customers RENAME shout TO loud_name;
ALTER TABLE customers DROP (tier, referrer_id);
CREATE TABLE report (a STRING, b STRING, c BIGINT, d STRING) WITH ('connector' = 'filesystem', 'path' = '${out}', 'format' = 'json');
INSERT INTO report SELECT * FROM customers WHERE country = 'US';
--> {"a":"BO","b":"Bo","c":2,"d":"US"}
--> {"a":"DARA","b":"Dara","c":4,"d":"US"}
--> {"a":"JO","b":"Jo","c":10,"d":"US"}

-- case alter_table_watermark_and_reset
CREATE TABLE quotes (symbol STRING, price INT, volume BIGINT, ts TIMESTAMP(3))
WITH ('connector' = 'filesystem', 'path' = '${data}/stream_ticks.csv', 'format' = 'csv', 'csv.field-delimiter' = ';');
ALTER TABLE quotes RESET ('csv.field-delimiter');
ALTER TABLE quotes ADD WATERMARK FOR ts AS ts;
ALTER TABLE quotes MODIFY WATERMARK FOR ts AS ts - INTERVAL '1' MINUTE;
ALTER TABLE IF EXISTS never_created SET ('format' = 'json');
SELECT window_end, SUM(volume) AS volume
FROM TABLE(TUMBLE(TABLE quotes, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end;
--> {"volume":1590,"window_end":"2025-03-10 14:01:00"}
--> {"volume":165,"window_end":"2025-03-10 14:04:00"}
--> {"volume":80,"window_end":"2025-03-10 14:03:00"}
--> {"volume":910,"window_end":"2025-03-10 14:02:00"}

-- case alter_view
CREATE VIEW picked AS SELECT name FROM customers WHERE tier = 'gold';
ALTER VIEW picked AS SELECT name, country FROM customers WHERE tier = 'silver';
ALTER VIEW picked RENAME TO chosen;
SELECT * FROM chosen;
--> {"country":"DE","name":"Fay"}
--> {"country":"US","name":"Bo"}
--> {"country":"US","name":"Jo"}

-- case create_table_as_with_extra_columns
CREATE TABLE report (note STRING, amount DOUBLE, doubled AS quantity * 2)
WITH ('connector' = 'filesystem', 'path' = '${out}', 'format' = 'json')
AS SELECT order_id, quantity, amount FROM orders WHERE product = 'lamp';
--> {"amount":45.5,"note":null,"order_id":102,"quantity":1}
--> {"amount":45.5,"note":null,"order_id":112,"quantity":1}
--> {"amount":91.0,"note":null,"order_id":107,"quantity":2}

-- case create_or_replace_table
CREATE TABLE report (x INT) WITH ('connector' = 'blackhole');
CREATE OR REPLACE TABLE report WITH ('connector' = 'filesystem', 'path' = '${out}', 'format' = 'json')
AS SELECT name, tier FROM customers WHERE country = 'DE';
--> {"name":"Ada","tier":"gold"}
--> {"name":"Fay","tier":"silver"}
--> {"name":"Ivo","tier":"bronze"}

-- case in_memory_catalog
CREATE CATALOG scratch WITH ('type' = 'generic_in_memory', 'default-database' = 'main');
USE CATALOG scratch;
CREATE DATABASE sales COMMENT 'for reports' WITH ('owner' = 'ann');
USE sales;
CREATE VIEW big AS SELECT order_id FROM default_catalog.default_database.orders WHERE amount > 200;
SELECT order_id, CURRENT_DATABASE() AS db FROM scratch.sales.big;
--> {"db":"sales","order_id":104}
--> {"db":"sales","order_id":108}
--> {"db":"sales","order_id":114}

-- case like_with_several_options
CREATE TABLE base (order_id INT, amount DECIMAL(10, 2), fee AS amount * 0.1, PRIMARY KEY (order_id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = '${data}/stream_orders.json', 'format' = 'json');
CREATE TABLE derived (fee AS amount * 0.25, product STRING)
LIKE base (INCLUDING ALL OVERWRITING GENERATED EXCLUDING CONSTRAINTS);
SELECT * FROM derived WHERE product = 'pen';
--> {"amount":12.9,"fee":3.225,"order_id":103,"product":"pen"}
--> {"amount":5.16,"fee":1.29,"order_id":113,"product":"pen"}
--> {"amount":6.45,"fee":1.6125,"order_id":106,"product":"pen"}

-- case execute_insert_on_conflict
CREATE TABLE latest (customer_id INT, order_id INT, PRIMARY KEY (customer_id) NOT ENFORCED) WITH ('connector' = 'blackhole');
CREATE TABLE report (order_id INT) WITH ('connector' = 'filesystem', 'path' = '${out}', 'format' = 'json');
INSERT INTO latest SELECT c.customer_id, o.order_id FROM customers c LEFT JOIN orders o ON o.customer_id = c.customer_id
ON CONFLICT DO DEDUPLICATE;
EXECUTE INSERT INTO report SELECT order_id FROM orders WHERE product = 'pen';
--> {"order_id":103}
--> {"order_id":106}
--> {"order_id":113}

-- case type_synonyms
CREATE TABLE spelt (
  id INTEGER NOT NULL, d DOUBLE PRECISION, p DEC(10, 2), q NUMERIC(6, 3), b NUMERIC(20), ok BOOLEAN NULL
) WITH ('connector' = 'filesystem', 'path' = '${data}/scalar_numbers.json', 'format' = 'json');
SELECT *, CAST('2024-01-02 03:04:05' AS TIMESTAMP(0) WITHOUT TIME ZONE) AS plain,
       CAST('2024-01-02 03:04:05' AS TIMESTAMP(3) WITH LOCAL TIME ZONE) AS zoned FROM spelt WHERE id < 3;
--> {"b":-15,"d":-2.5,"id":2,"ok":false,"p":-12.35,"plain":"2024-01-02 03:04:05","q":0.007,"zoned":"2024-01-02 03:04:05Z"}
--> {"b":1E+10,"d":2.5,"id":1,"ok":true,"p":12.35,"plain":"2024-01-02 03:04:05","q":3,"zoned":"2024-01-02 03:04:05Z"}

-- case standard_spelling_of_collections
CREATE TABLE spelt (id INT, a INT ARRAY, m MULTISET<STRING>, r ROW(name STRING 'who', geo ROW(city VARCHAR(20))))
WITH ('connector' = 'filesystem', 'path' = '${data}/scalar_nested.json', 'format' = 'json');
SELECT id, a, m, r.name, r.geo.city FROM spelt WHERE id IN (1, 3, 5);
--> {"a":[3,1,2,3],"city":"Oslo","id":1,"m":{"k1":1,"k2":2},"name":"Ann"}
--> {"a":[],"city":"上海","id":3,"m":{},"name":""}
--> {"a":null,"city":null,"id":5,"m":null,"name":null}

-- case compound_interval_literals
SELECT id, ts + INTERVAL '1 02:03:04.5' DAY TO SECOND AS a, ts - INTERVAL '1-02' YEAR TO MONTH AS b,
       ts + INTERVAL '10:30' MINUTE TO SECOND AS c, ts + n * INTERVAL '1' HOUR AS d, dt + INTERVAL '2' WEEK AS e,
       dt - INTERVAL '1' QUARTER AS f FROM times;
--> {"a":"2021-01-05 02:03:04.499","b":"2019-11-03 23:59:59.999","c":"2021-01-04 00:10:29.999","d":"2021-01-03 21:59:59.999","e":"2021-01-17","f":"2020-10-03","id":3}
--> {"a":"2024-02-01 15:48:34.623","b":"2022-11-30 13:45:30.123","c":"2024-01-31 13:56:00.123","d":"2024-01-31 14:45:30.123","e":"2024-02-14","f":"2023-10-31","id":1}
--> {"a":"2024-03-01 02:03:04.5","b":"2022-12-29 00:00:00","c":"2024-02-29 00:10:30","d":"2024-02-29 12:00:00","e":"2024-03-14","f":"2023-11-29","id":2}
--> {"a":"2024-12-31 10:08:13.55","b":"2023-10-30 08:05:09.05","c":"2024-12-30 08:15:39.05","d":"2024-12-30 08:05:09.05","e":"2025-01-13","f":"2024-09-30","id":4}
--> {"a":null,"b":null,"c":null,"d":null,"e":null,"f":null,"id":5}

-- case variant_from_json
SELECT id, JSON_STRING(TRY_PARSE_JSON(doc)) AS normal, TRY_PARSE_JSON(doc) IS NULL AS broken FROM docs WHERE id IN (3, 4, 5, 6);
--> {"broken":false,"id":3,"normal":"{\"addr\":null,\"name\":null,\"tags\":\"none\"}"}
--> {"broken":false,"id":4,"normal":"[10,20,{\"name\":\"in array\"}]"}
--> {"broken":true,"id":5,"normal":null}
--> {"broken":true,"id":6,"normal":null}

-- case bitmaps
SELECT device, BITMAP_CARDINALITY(BITMAP_BUILD_AGG(dwell)) AS n, BITMAP_TO_ARRAY(BITMAP_BUILD_AGG(dwell)) AS dwells,
       BITMAP_TO_STRING(BITMAP_AND(BITMAP_BUILD_AGG(dwell), BITMAP_BUILD(ARRAY[1, 3, 5, 9]))) AS common
FROM clicks GROUP BY device;
--> {"common":"{1,3,5}","device":"web","dwells":[1,2,3,4,5,7,12,15,18,20,25,30],"n":12}
--> {"common":"{3}","device":"ios","dwells":[3,4,6,8,10],"n":5}
--> {"common":"{9}","device":"android","dwells":[9,11],"n":2}
--> {"common":"{}","device":null,"dwells":[2],"n":1}

-- case rows_as_keys_and_casts
SELECT place, COUNT(*) AS n FROM (
  SELECT CAST(ROW(country, CHAR_LENGTH(tier)) AS ROW<country STRING, size BIGINT>) AS place FROM customers)
GROUP BY place;
--> {"n":1,"place":{"country":"CN","size":4}}
--> {"n":1,"place":{"country":"DE","size":4}}
--> {"n":1,"place":{"country":"FR","size":6}}
--> {"n":1,"place":{"country":"JP","size":4}}
--> {"n":1,"place":{"country":"US","size":null}}
--> {"n":1,"place":{"country":null,"size":6}}
--> {"n":2,"place":{"country":"DE","size":6}}
--> {"n":2,"place":{"country":"US","size":6}}

-- case binary_literals_and_encodings
SELECT id, ENCODE(s, 'UTF-16BE') AS wide, DECODE(ENCODE(s, 'ISO-8859-1'), 'ISO-8859-1') AS latin,
       ENCODE(k, 'UTF-8') = x'6F' AS is_o FROM texts;
--> {"id":1,"is_o":true,"latin":"Hello World","wide":"AEgAZQBsAGwAbwAgAFcAbwByAGwAZA=="}
--> {"id":2,"is_o":false,"latin":"  a,b,,c  ","wide":"ACAAIABhACwAYgAsACwAYwAgACA="}
--> {"id":3,"is_o":false,"latin":"","wide":""}
--> {"id":4,"is_o":false,"latin":"?????","wide":"bUFZBHQGXxVkzg=="}
--> {"id":5,"is_o":false,"latin":"a?b?c","wide":"AGHYPd4AAGLYPd4AAGM="}
--> {"id":6,"is_o":null,"latin":null,"wide":null}

-- case fractional_times
SELECT id, CAST(ts AS TIME(3)) AS t, CAST(CAST(ts AS TIME(3)) AS STRING) AS text, tm + INTERVAL '90' MINUTE AS after_lunch,
       tm BETWEEN TIME '08:00:00' AND TIME '17:00:00' AS office, EXTRACT(MINUTE FROM tm) AS `minute` FROM times;
--> {"after_lunch":"01:29:59","id":3,"minute":59,"office":false,"t":"23:59:59.999","text":"23:59:59.999"}
--> {"after_lunch":"01:30:00","id":2,"minute":0,"office":false,"t":"00:00:00","text":"00:00:00.0"}
--> {"after_lunch":"09:35:09","id":4,"minute":5,"office":true,"t":"08:05:09.05","text":"08:05:09.05"}
--> {"after_lunch":"15:15:30","id":1,"minute":45,"office":true,"t":"13:45:30.123","text":"13:45:30.123"}
--> {"after_lunch":null,"id":5,"minute":null,"office":null,"t":null,"text":null}

-- case hyperbolic_and_inverse_functions
SELECT id, ROUND(SINH(d), 8) AS a, ROUND(COSH(q), 8) AS b, ROUND(TANH(i), 8) AS c, ROUND(COT(j), 8) AS d,
       ROUND(ASIN(d / 10), 8) AS e, ROUND(ATAN(p), 8) AS f FROM nums WHERE id IN (1, 2, 6);
--> {"a":-6.05020448,"b":1.0000245,"c":-0.99999834,"d":-0.45765755,"e":-0.25268026,"f":-1.49000094,"id":2}
--> {"a":6.05020448,"b":10.067662,"c":0.99999834,"d":-0.45765755,"e":0.25268026,"f":1.49000094,"id":1}
--> {"a":null,"b":null,"c":null,"d":null,"e":null,"f":null,"id":6}

-- case ip_addresses
SELECT ip, INET_ATON(ip) AS number, INET_NTOA(INET_ATON(ip) + 1) AS next_ip
FROM (VALUES ('10.0.0.255'), ('192.168.1.1'), ('127.1'), ('300.1.1.1'), ('nope')) AS t (ip);
--> {"ip":"10.0.0.255","next_ip":"10.0.1.0","number":167772415}
--> {"ip":"127.1","next_ip":"127.0.0.2","number":2130706433}
--> {"ip":"192.168.1.1","next_ip":"192.168.1.2","number":3232235777}
--> {"ip":"300.1.1.1","next_ip":null,"number":null}
--> {"ip":"nope","next_ip":null,"number":null}

-- case longer_hashes
SELECT id, SHA224(s) AS a, SHA384(k) AS b, SHA512(k) AS c FROM texts WHERE id IN (1, 4, 6);
--> {"a":"c4890faffdb0105d991a461e668e276685401b02eab1ef4372795047","b":"1d587bbe50d4aef51f2ea3743f3c6f849a16e6c2cfe711029e5e202ab3484b0d6ed8de1e2c003215f34b5f1004fb81a4","c":"cded74740d4bbfd4eb126d6de454b59e2d631f36c0ae0d2325b5e2be4da2befe792106b98422ad24c092e8f184b2ff4be0bbbcdcd278db6c2427533b2e9264d1","id":1}
--> {"a":"f05da5a94ed4d97fccfb0edd172236d424200282714642e68ae7adbe","b":"c877d08b1185567c44296a83d0f0d8f541ac8d62f45184cd88a5d144e6abc073f855e373b975ae1d6547bd947fda97e4","c":"3f42c139dd3464226373fee2df46062a8b63d91ab4b1bb1a946f6def467b62891ccac897cecf5e4ba8de6e65162b31eac290eb2de0076b6dddb11aee8c87fc70","id":4}
--> {"a":null,"b":null,"c":null,"id":6}

-- case json_object_aggregate
SELECT country, JSON_OBJECTAGG(KEY name VALUE referrer_id) AS with_nulls,
       JSON_OBJECTAGG(KEY name VALUE tier ABSENT ON NULL) AS without_nulls
FROM customers GROUP BY country;
--> {"country":"CN","with_nulls":"{\"Chen\":1}","without_nulls":"{\"Chen\":\"gold\"}"}
--> {"country":"DE","with_nulls":"{\"Ada\":null,\"Fay\":3,\"Ivo\":6}","without_nulls":"{\"Ada\":\"gold\",\"Fay\":\"silver\",\"Ivo\":\"bronze\"}"}
--> {"country":"FR","with_nulls":"{\"Gus\":42}","without_nulls":"{\"Gus\":\"bronze\"}"}
--> {"country":"JP","with_nulls":"{\"Hana\":4}","without_nulls":"{\"Hana\":\"gold\"}"}
--> {"country":"US","with_nulls":"{\"Bo\":1,\"Dara\":2,\"Jo\":null}","without_nulls":"{\"Bo\":\"silver\",\"Jo\":\"silver\"}"}
--> {"country":null,"with_nulls":"{\"Eli\":null}","without_nulls":"{\"Eli\":\"bronze\"}"}

-- case json_array_aggregate
SELECT order_id, JSON_ARRAYAGG(paid) AS amounts, JSON_ARRAYAGG(CAST(NULL AS STRING) NULL ON NULL) AS gaps
FROM payments WHERE order_id <> 102 GROUP BY order_id;
--> {"amounts":"[12.00]","gaps":"[null]","order_id":105}
--> {"amounts":"[1800.00]","gaps":"[null]","order_id":104}
--> {"amounts":"[200.00]","gaps":"[null]","order_id":108}
--> {"amounts":"[24.00]","gaps":"[null]","order_id":101}
--> {"amounts":"[24.00]","gaps":"[null]","order_id":111}
--> {"amounts":"[45.50]","gaps":"[null]","order_id":112}
--> {"amounts":"[50.00]","gaps":"[null]","order_id":777}
--> {"amounts":"[52000.00]","gaps":"[null]","order_id":114}
--> {"amounts":"[91.00]","gaps":"[null]","order_id":107}

-- case element_of_a_single_array
SELECT id, ELEMENT(a) AS only_number, ELEMENT(tags) AS only_tag FROM nested WHERE id >= 3;
--> {"id":3,"only_number":null,"only_tag":null}
--> {"id":4,"only_number":9,"only_tag":"😀"}
--> {"id":5,"only_number":null,"only_tag":null}

-- case clock_functions_agree
SELECT id, CURRENT_DATE > dt AS a, LOCALTIMESTAMP > ts AS b, NOW() > TO_TIMESTAMP_LTZ(ms, 3) AS c,
       TIMESTAMPDIFF(DAY, CURRENT_ROW_TIMESTAMP(), CURRENT_TIMESTAMP) AS d, LOCALTIME IS NOT NULL AS e,
       UNIX_TIMESTAMP() > ms / 1000 AS f FROM times;
--> {"a":null,"b":null,"c":null,"d":0,"e":true,"f":null,"id":5}
--> {"a":true,"b":true,"c":true,"d":0,"e":true,"f":true,"id":1}
--> {"a":true,"b":true,"c":true,"d":0,"e":true,"f":true,"id":2}
--> {"a":true,"b":true,"c":true,"d":0,"e":true,"f":true,"id":3}
--> {"a":true,"b":true,"c":true,"d":0,"e":true,"f":true,"id":4}

-- case random_values_keep_their_bounds
SELECT COUNT(DISTINCT u) AS ids, MIN(CHAR_LENGTH(u)) AS width, COUNT(*) FILTER (WHERE r >= 0 AND r < 1) AS fractions,
       COUNT(*) FILTER (WHERE i BETWEEN 0 AND 9) AS digits
FROM (SELECT UUID() AS u, RAND() AS r, RAND_INTEGER(10) AS i FROM customers);
--> {"digits":10,"fractions":10,"ids":10,"width":36}

-- case rows_ahead_of_the_watermark
SELECT order_id FROM orders WHERE CURRENT_WATERMARK(order_time) IS NULL OR order_time > CURRENT_WATERMARK(order_time);
--> {"order_id":101}
--> {"order_id":102}
--> {"order_id":103}
--> {"order_id":104}
--> {"order_id":105}
--> {"order_id":106}
--> {"order_id":107}
--> {"order_id":108}
--> {"order_id":109}
--> {"order_id":110}
--> {"order_id":111}
--> {"order_id":112}
--> {"order_id":113}
--> {"order_id":114}
--> {"order_id":115}
