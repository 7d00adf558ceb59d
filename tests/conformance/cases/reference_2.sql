-- More of Flink's SQL reference, spread in the same way as reference.sql.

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

-- case select_without_from
SELECT 1 + 1 AS two, UPPER('a') AS letter UNION ALL SELECT 3, 'bcd' UNION ALL VALUES (4, 'ef');
--> {"letter":"A","two":2}
--> {"letter":"bcd","two":3}
--> {"letter":"ef","two":4}

-- case nested_with_clauses
WITH paid AS (WITH known AS (SELECT * FROM orders WHERE amount IS NOT NULL) SELECT * FROM known WHERE status = 'paid')
SELECT a.order_id, b.order_id AS bigger FROM paid a JOIN paid b ON a.customer_id = b.customer_id AND a.amount < b.amount;
--> {"bigger":108,"order_id":101}

-- case some_and_all_subqueries
SELECT order_id FROM orders WHERE quantity < SOME (SELECT quantity FROM orders WHERE product = 'book')
AND order_id <> ALL (SELECT order_id FROM shipments);
--> {"order_id":111}
--> {"order_id":115}

-- case nested_correlated_subqueries
SELECT c.name FROM customers c WHERE EXISTS (
  SELECT * FROM orders o WHERE o.customer_id = c.customer_id
  AND NOT EXISTS (SELECT * FROM payments p WHERE p.order_id = o.order_id));
--> {"name":"Ada"}
--> {"name":"Bo"}
--> {"name":"Chen"}

-- case row_comparisons
SELECT order_id FROM orders WHERE (product, status) IN (('book', 'paid'), ('pen', 'new')) OR (customer_id, quantity) = (3, 1);
--> {"order_id":101}
--> {"order_id":103}
--> {"order_id":104}
--> {"order_id":105}
--> {"order_id":111}
--> {"order_id":113}

-- case empty_grouping_and_having_alone
SELECT COUNT(*) AS n, MAX(amount) AS highest FROM orders GROUP BY ()
UNION ALL SELECT COUNT(ALL amount), MIN(DISTINCT amount) FROM orders HAVING COUNT(*) > 3;
--> {"highest":5.16,"n":14}
--> {"highest":5.2E+4,"n":15}

-- case limit_over_a_union
SELECT order_id AS id, amount FROM orders WHERE amount IS NOT NULL UNION ALL SELECT payment_id, paid FROM payments
ORDER BY amount DESC, id FETCH FIRST 4 ROWS ONLY;
--> {"amount":1.8E+3,"id":104}
--> {"amount":1.8E+3,"id":5}
--> {"amount":5.2E+4,"id":114}
--> {"amount":5.2E+4,"id":11}

-- case distinct_after_grouping
SELECT DISTINCT COUNT(*) AS n, currency IN ('EUR', 'USD') AS western FROM orders GROUP BY currency, status;
--> {"n":1,"western":false}
--> {"n":1,"western":null}
--> {"n":1,"western":true}
--> {"n":3,"western":true}

-- case aggregates_inside_expressions
SELECT currency, CAST(SUM(CASE WHEN status = 'paid' THEN 1 ELSE 0 END) AS DOUBLE) / NULLIF(COUNT(*), 0) AS paid_share,
       MAX(order_time) - INTERVAL '1' HOUR AS cutoff
FROM orders WHERE currency IN ('EUR', 'USD') GROUP BY currency;
--> {"currency":"EUR","cutoff":"2025-03-10 08:41:00","paid_share":0.6}
--> {"currency":"USD","cutoff":"2025-03-10 08:29:59","paid_share":0.6}

-- case join_using_several_columns_in_a_chain
SELECT order_id, customer_id, name, carrier
FROM orders JOIN customers USING (customer_id) LEFT JOIN shipments USING (order_id) WHERE tier = 'gold';
--> {"carrier":"dhl","customer_id":1,"name":"Ada","order_id":101}
--> {"carrier":"dhl","customer_id":1,"name":"Ada","order_id":108}
--> {"carrier":"sf","customer_id":3,"name":"Chen","order_id":104}
--> {"carrier":"sf","customer_id":8,"name":"Hana","order_id":114}
--> {"carrier":null,"customer_id":1,"name":"Ada","order_id":103}
--> {"carrier":null,"customer_id":1,"name":"Ada","order_id":108}
--> {"carrier":null,"customer_id":1,"name":"Ada","order_id":115}
--> {"carrier":null,"customer_id":3,"name":"Chen","order_id":110}

-- case parenthesised_joins
SELECT c.name, o.order_id, p.channel FROM customers c
LEFT JOIN (orders o JOIN payments p ON o.order_id = p.order_id) ON c.customer_id = o.customer_id WHERE c.country = 'DE';
--> {"channel":"card","name":"Ada","order_id":101}
--> {"channel":"card","name":"Ada","order_id":108}
--> {"channel":null,"name":"Fay","order_id":null}
--> {"channel":null,"name":"Ivo","order_id":null}

-- case left_join_lateral
SELECT c.name, t.order_id FROM customers c
LEFT JOIN LATERAL (SELECT order_id FROM orders o WHERE o.customer_id = c.customer_id AND o.amount > 50) t ON TRUE;
--> {"name":"Ada","order_id":108}
--> {"name":"Bo","order_id":null}
--> {"name":"Chen","order_id":104}
--> {"name":"Chen","order_id":110}
--> {"name":"Dara","order_id":107}
--> {"name":"Eli","order_id":null}
--> {"name":"Fay","order_id":null}
--> {"name":"Gus","order_id":null}
--> {"name":"Hana","order_id":114}
--> {"name":"Ivo","order_id":null}
--> {"name":"Jo","order_id":null}

-- case join_hints_and_expression_keys
SELECT /*+ BROADCAST(p) */ o.order_id, p.title FROM orders o JOIN products p ON UPPER(o.product) = UPPER(TRIM(p.title))
AND CAST(o.quantity AS BIGINT) >= p.sku;
--> {"order_id":101,"title":"book"}
--> {"order_id":103,"title":"pen"}
--> {"order_id":105,"title":"book"}
--> {"order_id":106,"title":"pen"}
--> {"order_id":107,"title":"lamp"}
--> {"order_id":109,"title":"book"}
--> {"order_id":111,"title":"book"}
--> {"order_id":113,"title":"pen"}
--> {"order_id":115,"title":"book"}

-- case interval_right_join_with_a_negative_range
SELECT o.order_id, s.shipment_id FROM orders o RIGHT JOIN shipments s ON o.order_id = s.order_id
AND o.order_time BETWEEN s.ship_time - INTERVAL '20' MINUTE AND s.ship_time - INTERVAL '10' MINUTE AND s.carrier <> 'sf';
--> {"order_id":102,"shipment_id":2}
--> {"order_id":105,"shipment_id":3}
--> {"order_id":107,"shipment_id":4}
--> {"order_id":null,"shipment_id":10}
--> {"order_id":null,"shipment_id":1}
--> {"order_id":null,"shipment_id":5}
--> {"order_id":null,"shipment_id":6}
--> {"order_id":null,"shipment_id":7}
--> {"order_id":null,"shipment_id":8}
--> {"order_id":null,"shipment_id":9}

-- case two_temporal_joins
CREATE VIEW latest_rates AS SELECT currency, rate, rate_time FROM rates
QUALIFY ROW_NUMBER() OVER (PARTITION BY currency ORDER BY rate_time DESC) = 1;
SELECT o.order_id, r.rate, p.list_price FROM orders o
LEFT JOIN latest_rates FOR SYSTEM_TIME AS OF o.order_time AS r ON r.currency = o.currency
LEFT JOIN prices FOR SYSTEM_TIME AS OF o.order_time AS p ON p.product = o.product;
--> {"list_price":1.1,"order_id":113,"rate":null}
--> {"list_price":1.29,"order_id":106,"rate":1}
--> {"list_price":11,"order_id":111,"rate":null}
--> {"list_price":11,"order_id":115,"rate":1.1}
--> {"list_price":12,"order_id":101,"rate":1.08}
--> {"list_price":12.5,"order_id":105,"rate":1.08}
--> {"list_price":12.5,"order_id":109,"rate":1}
--> {"list_price":2.4E+2,"order_id":108,"rate":1.085}
--> {"list_price":2.5E+2,"order_id":104,"rate":0.14}
--> {"list_price":44,"order_id":112,"rate":1}
--> {"list_price":45.5,"order_id":102,"rate":1}
--> {"list_price":45.5,"order_id":107,"rate":1}
--> {"list_price":null,"order_id":103,"rate":1.085}
--> {"list_price":null,"order_id":110,"rate":0.139}
--> {"list_price":null,"order_id":114,"rate":0.0067}

-- case unnest_a_literal
SELECT n, COUNT(order_id) AS orders FROM UNNEST(ARRAY[1, 2, 7]) AS t (n) LEFT JOIN orders ON quantity = n GROUP BY n;
--> {"n":1,"orders":6}
--> {"n":2,"orders":3}
--> {"n":7,"orders":0}

-- case unnest_map_with_ordinality_of_a_changelog
SELECT sku, k, v FROM products, UNNEST(MAP['title', title, 'category', category]) WITH ORDINALITY AS t (k, v, place)
WHERE place <= 2 AND sku < 4;
--> {"k":"category","sku":1,"v":"media"}
--> {"k":"category","sku":2,"v":"home"}
--> {"k":"category","sku":3,"v":"office"}
--> {"k":"title","sku":1,"v":"book"}
--> {"k":"title","sku":2,"v":"lamp"}
--> {"k":"title","sku":3,"v":"pen"}

-- case window_left_join_with_a_filter
SELECT l.order_id, r.payment_id, l.window_end
FROM (SELECT * FROM TABLE(HOP(TABLE orders, DESCRIPTOR(order_time), INTERVAL '10' MINUTE, INTERVAL '20' MINUTE))) l
LEFT JOIN (SELECT * FROM TABLE(HOP(TABLE payments, DESCRIPTOR(pay_time), INTERVAL '10' MINUTE, INTERVAL '20' MINUTE))) r
ON l.window_start = r.window_start AND l.window_end = r.window_end AND l.order_id = r.order_id AND r.paid >= l.amount
WHERE l.currency = 'EUR';
--> {"order_id":101,"payment_id":1,"window_end":"2025-03-10 09:10:00"}
--> {"order_id":101,"payment_id":1,"window_end":"2025-03-10 09:20:00"}
--> {"order_id":103,"payment_id":null,"window_end":"2025-03-10 09:10:00"}
--> {"order_id":103,"payment_id":null,"window_end":"2025-03-10 09:20:00"}
--> {"order_id":105,"payment_id":4,"window_end":"2025-03-10 09:10:00"}
--> {"order_id":105,"payment_id":4,"window_end":"2025-03-10 09:20:00"}
--> {"order_id":108,"payment_id":null,"window_end":"2025-03-10 09:20:00"}
--> {"order_id":108,"payment_id":null,"window_end":"2025-03-10 09:30:00"}
--> {"order_id":115,"payment_id":null,"window_end":"2025-03-10 09:50:00"}
--> {"order_id":115,"payment_id":null,"window_end":"2025-03-10 10:00:00"}

-- case window_distinct_rows
SELECT DISTINCT window_start, window_end, device FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(click_time), INTERVAL '2' MINUTE));
--> {"device":"android","window_end":"2025-03-10 10:02:00","window_start":"2025-03-10 10:00:00"}
--> {"device":"android","window_end":"2025-03-10 10:04:00","window_start":"2025-03-10 10:02:00"}
--> {"device":"ios","window_end":"2025-03-10 10:02:00","window_start":"2025-03-10 10:00:00"}
--> {"device":"ios","window_end":"2025-03-10 10:06:00","window_start":"2025-03-10 10:04:00"}
--> {"device":"ios","window_end":"2025-03-10 10:10:00","window_start":"2025-03-10 10:08:00"}
--> {"device":"web","window_end":"2025-03-10 10:02:00","window_start":"2025-03-10 10:00:00"}
--> {"device":"web","window_end":"2025-03-10 10:04:00","window_start":"2025-03-10 10:02:00"}
--> {"device":"web","window_end":"2025-03-10 10:06:00","window_start":"2025-03-10 10:04:00"}
--> {"device":"web","window_end":"2025-03-10 10:08:00","window_start":"2025-03-10 10:06:00"}
--> {"device":"web","window_end":"2025-03-10 10:10:00","window_start":"2025-03-10 10:08:00"}
--> {"device":null,"window_end":"2025-03-10 10:04:00","window_start":"2025-03-10 10:02:00"}

-- case window_over_a_changelog
SELECT window_start, COUNT(*) AS n, MAX(list_price) AS highest
FROM TABLE(TUMBLE(TABLE prices, DESCRIPTOR(valid_from), INTERVAL '1' DAY)) GROUP BY window_start, window_end;
--> {"highest":2.4E+2,"n":5,"window_start":"2025-03-10 00:00:00"}

-- case window_after_deduplication
CREATE VIEW first_visits AS SELECT visitor, page, click_time FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY visitor, page ORDER BY click_time) AS rn FROM clicks) WHERE rn = 1;
SELECT window_end, COUNT(*) AS n FROM TABLE(CUMULATE(TABLE first_visits, DESCRIPTOR(click_time), INTERVAL '2' MINUTE, INTERVAL '6' MINUTE))
GROUP BY window_start, window_end;
--> {"n":1,"window_end":"2025-03-10 10:08:00"}
--> {"n":10,"window_end":"2025-03-10 10:02:00"}
--> {"n":15,"window_end":"2025-03-10 10:04:00"}
--> {"n":15,"window_end":"2025-03-10 10:06:00"}
--> {"n":4,"window_end":"2025-03-10 10:10:00"}
--> {"n":4,"window_end":"2025-03-10 10:12:00"}

-- case window_top_n_by_qualify_over_hops
SELECT window_end, symbol, volume FROM (
  SELECT window_start, window_end, symbol, SUM(volume) AS volume
  FROM TABLE(HOP(TABLE ticks, DESCRIPTOR(ts), INTERVAL '1' MINUTE, INTERVAL '2' MINUTE)) w
  GROUP BY w.window_start, w.window_end, w.symbol)
QUALIFY ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY volume DESC) = 1;
--> {"symbol":"ACME","volume":1370,"window_end":"2025-03-10 14:01:00"}
--> {"symbol":"ACME","volume":2250,"window_end":"2025-03-10 14:02:00"}
--> {"symbol":"ACME","volume":960,"window_end":"2025-03-10 14:03:00"}
--> {"symbol":"BOLT","volume":165,"window_end":"2025-03-10 14:04:00"}
--> {"symbol":"BOLT","volume":165,"window_end":"2025-03-10 14:05:00"}

-- case sub_second_windows_on_a_computed_time
CREATE TABLE stamped (
  click_id INT, dwell INT, click_time STRING, ts AS CAST(click_time AS TIMESTAMP(3)), WATERMARK FOR ts AS TIMESTAMPADD(MINUTE, -1, ts)
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_clicks.json', 'format' = 'json');
SELECT click_id, window_start, window_end FROM TABLE(TUMBLE(TABLE stamped, DESCRIPTOR(ts), INTERVAL '0.75' SECOND)) WHERE click_id < 8;
--> {"click_id":1,"window_end":"2025-03-10 10:00:00.75","window_start":"2025-03-10 10:00:00"}
--> {"click_id":2,"window_end":"2025-03-10 10:00:10.5","window_start":"2025-03-10 10:00:09.75"}
--> {"click_id":3,"window_end":"2025-03-10 10:00:20.25","window_start":"2025-03-10 10:00:19.5"}
--> {"click_id":4,"window_end":"2025-03-10 10:00:45.75","window_start":"2025-03-10 10:00:45"}
--> {"click_id":5,"window_end":"2025-03-10 10:00:35.25","window_start":"2025-03-10 10:00:34.5"}
--> {"click_id":6,"window_end":"2025-03-10 10:01:00","window_start":"2025-03-10 10:00:59.25"}
--> {"click_id":7,"window_end":"2025-03-10 10:01:00.75","window_start":"2025-03-10 10:01:00"}

-- case legacy_window_with_an_offset_zone_and_expressions
SET 'table.local-time-zone' = 'Asia/Kolkata';
SELECT DATE_FORMAT(TUMBLE_START(login_time, INTERVAL '12' HOUR), 'MM-dd HH:mm') AS half_day, UPPER(app) AS app, COUNT(DISTINCT login) AS n
FROM logins GROUP BY UPPER(app), TUMBLE(login_time, INTERVAL '12' HOUR) HAVING COUNT(*) > 0;
--> {"app":"CHAT","half_day":"03-08 12:00","n":1}
--> {"app":"CHAT","half_day":"03-09 00:00","n":1}
--> {"app":"CHAT","half_day":"03-09 12:00","n":1}
--> {"app":"CHAT","half_day":"03-10 00:00","n":2}
--> {"app":"SHOP","half_day":"03-08 00:00","n":1}
--> {"app":"SHOP","half_day":"03-08 12:00","n":2}
--> {"app":"SHOP","half_day":"03-09 00:00","n":2}
--> {"app":"SHOP","half_day":"03-09 12:00","n":2}
--> {"app":"SHOP","half_day":"03-10 00:00","n":1}
--> {"app":"SHOP","half_day":"03-11 00:00","n":1}

-- case over_windows_in_two_layers
SELECT symbol, ts, MAX(step) OVER (PARTITION BY symbol ORDER BY ts RANGE INTERVAL '30' SECOND PRECEDING) AS biggest_step
FROM (SELECT symbol, ts, ABS(price - LAG(price, 1, price) OVER (PARTITION BY symbol ORDER BY ts)) AS step FROM ticks);
--> {"biggest_step":0,"symbol":"ACME","ts":"2025-03-10 14:00:00"}
--> {"biggest_step":0,"symbol":"BOLT","ts":"2025-03-10 14:00:05"}
--> {"biggest_step":2,"symbol":"ACME","ts":"2025-03-10 14:00:10"}
--> {"biggest_step":2,"symbol":"BOLT","ts":"2025-03-10 14:00:15"}
--> {"biggest_step":3,"symbol":"ACME","ts":"2025-03-10 14:00:20"}
--> {"biggest_step":3,"symbol":"ACME","ts":"2025-03-10 14:00:30"}
--> {"biggest_step":3,"symbol":"ACME","ts":"2025-03-10 14:00:40"}
--> {"biggest_step":3,"symbol":"ACME","ts":"2025-03-10 14:00:50"}
--> {"biggest_step":3,"symbol":"ACME","ts":"2025-03-10 14:01:00"}
--> {"biggest_step":3,"symbol":"ACME","ts":"2025-03-10 14:01:10"}
--> {"biggest_step":3,"symbol":"ACME","ts":"2025-03-10 14:01:20"}
--> {"biggest_step":3,"symbol":"ACME","ts":"2025-03-10 14:01:30"}
--> {"biggest_step":3,"symbol":"ACME","ts":"2025-03-10 14:01:40"}
--> {"biggest_step":3,"symbol":"ACME","ts":"2025-03-10 14:01:50"}
--> {"biggest_step":3,"symbol":"ACME","ts":"2025-03-10 14:02:00"}
--> {"biggest_step":3,"symbol":"BOLT","ts":"2025-03-10 14:00:25"}
--> {"biggest_step":3,"symbol":"BOLT","ts":"2025-03-10 14:00:35"}
--> {"biggest_step":4,"symbol":"BOLT","ts":"2025-03-10 14:03:00"}
--> {"biggest_step":4,"symbol":"BOLT","ts":"2025-03-10 14:03:10"}
--> {"biggest_step":4,"symbol":"BOLT","ts":"2025-03-10 14:03:20"}
--> {"biggest_step":5,"symbol":"BOLT","ts":"2025-03-10 14:00:45"}
--> {"biggest_step":5,"symbol":"BOLT","ts":"2025-03-10 14:00:55"}
--> {"biggest_step":5,"symbol":"BOLT","ts":"2025-03-10 14:01:05"}
--> {"biggest_step":5,"symbol":"BOLT","ts":"2025-03-10 14:01:15"}

-- case pattern_without_partition_with_expressions
SELECT * FROM payments MATCH_RECOGNIZE (
  ORDER BY pay_time
  MEASURES a.payment_id AS first_id, CONCAT(a.channel, '>', LAST(b.channel)) AS path, COUNT(b.payment_id) AS cards,
           CASE WHEN c.paid > SUM(b.paid) THEN 'up' ELSE 'down' END AS trend
  AFTER MATCH SKIP TO c
  PATTERN (a b+ c)
  DEFINE a AS channel <> 'card', b AS channel = 'card', c AS channel <> 'card');
--> {"cards":1,"first_id":10,"path":"transfer>card","trend":"up"}
--> {"cards":1,"first_id":3,"path":"voucher>card","trend":"up"}
--> {"cards":2,"first_id":7,"path":"cash>card","trend":"down"}

-- case replace_table_as
CREATE TABLE report (x INT) WITH ('connector' = 'blackhole');
REPLACE TABLE report COMMENT 'second version' WITH ('connector' = 'filesystem', 'path' = '${out}', 'format' = 'json')
AS SELECT name FROM customers WHERE tier = 'gold';
--> {"name":"Ada"}
--> {"name":"Chen"}
--> {"name":"Hana"}

-- case create_table_as_with_key_and_column_order
CREATE TABLE report (n, status) WITH ('connector' = 'filesystem', 'path' = '${out}/a', 'format' = 'debezium-json')
AS SELECT status, COUNT(*) AS n FROM orders GROUP BY status;
CREATE TABLE keyed (PRIMARY KEY (product) NOT ENFORCED) WITH ('connector' = 'filesystem', 'path' = '${out}/b', 'format' = 'debezium-json')
AS SELECT COALESCE(product, '?') AS product, SUM(quantity) AS units FROM orders GROUP BY COALESCE(product, '?');
--> {"n":1,"status":null}
--> {"n":2,"status":"cancelled"}
--> {"n":3,"status":"new"}
--> {"n":9,"status":"paid"}
--> {"product":"?","units":null}
--> {"product":"book","units":9}
--> {"product":"chair","units":4}
--> {"product":"desk","units":2}
--> {"product":"lamp","units":4}
--> {"product":"pen","units":19}

-- case drop_and_alter_databases
CREATE DATABASE staging WITH ('owner' = 'ann');
ALTER DATABASE staging SET ('owner' = 'bob');
CREATE TABLE staging.people WITH ('json.ignore-parse-errors' = 'true') LIKE customers;
DROP DATABASE staging CASCADE;
DROP DATABASE IF EXISTS staging RESTRICT;
CREATE DATABASE staging;
CREATE VIEW staging.people AS SELECT name FROM default_database.customers WHERE customer_id < 3;
SELECT staging.people.name FROM staging.people;
--> {"name":"Ada"}
--> {"name":"Bo"}

-- case alter_table_constraints
ALTER TABLE order_lines ADD CONSTRAINT line_key PRIMARY KEY (line_id) NOT ENFORCED;
ALTER TABLE order_lines DROP CONSTRAINT line_key;
ALTER TABLE products DROP PRIMARY KEY;
ALTER TABLE orders DROP WATERMARK;
ALTER TABLE orders MODIFY order_time STRING;
SELECT o.order_time, p.sku, l.qty FROM orders o JOIN products p ON o.product = p.title JOIN order_lines l ON l.sku = p.sku
WHERE o.order_id < 104;
--> {"order_time":"2025-03-10 09:00:00","qty":1,"sku":1}
--> {"order_time":"2025-03-10 09:00:00","qty":1,"sku":1}
--> {"order_time":"2025-03-10 09:00:00","qty":2,"sku":1}
--> {"order_time":"2025-03-10 09:01:30","qty":2,"sku":2}
--> {"order_time":"2025-03-10 09:04:59.999","qty":12,"sku":3}

-- case inspection_statements_between_jobs
SHOW TABLES LIKE 'c%';
SHOW CURRENT DATABASE;
SHOW COLUMNS FROM customers;
DESCRIBE customers;
SHOW CREATE TABLE customers;
SHOW VIEWS;
EXPLAIN PLAN FOR SELECT * FROM customers;
SELECT name FROM customers WHERE customer_id = 1;
--> {"name":"Ada"}

-- case modules
UNLOAD MODULE core;
LOAD MODULE core;
USE MODULES core;
SELECT UPPER(name) AS name FROM customers WHERE customer_id = 1;
--> {"name":"ADA"}

-- case inline_primary_key_and_metadata_alias
CREATE TABLE people (
  customer_id INT PRIMARY KEY NOT ENFORCED, origin STRING NOT NULL METADATA FROM 'file.name' VIRTUAL,
  `file.size` BIGINT METADATA, kind AS SPLIT_INDEX(origin, '.', 1)
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_customers.json', 'format' = 'json');
SELECT customer_id, kind, `file.size` > 0 AS filled FROM people WHERE customer_id < 3;
--> {"customer_id":1,"filled":true,"kind":"json"}
--> {"customer_id":2,"filled":true,"kind":"json"}

-- case insert_with_a_partition_and_a_column_list
CREATE TABLE report (name STRING, score DOUBLE, tags ARRAY<STRING>, dt STRING) PARTITIONED BY (dt)
WITH ('connector' = 'filesystem', 'path' = '${out}', 'format' = 'json');
INSERT INTO report PARTITION (dt = 'today') (tags, name)
WITH gold AS (SELECT * FROM customers WHERE tier = 'gold') SELECT ARRAY[tier, country], name FROM gold;
--> {"dt":"today","name":"Ada","score":null,"tags":["gold","DE"]}
--> {"dt":"today","name":"Chen","score":null,"tags":["gold","CN"]}
--> {"dt":"today","name":"Hana","score":null,"tags":["gold","JP"]}

-- case sink_trims_and_pads_lengths
SET 'table.exec.sink.type-length-enforcer' = 'TRIM_PAD';
CREATE TABLE report (short VARCHAR(3), fixed CHAR(6)) WITH ('connector' = 'filesystem', 'path' = '${out}', 'format' = 'json');
INSERT INTO report SELECT name, CAST(tier AS CHAR(4)) FROM customers WHERE customer_id < 5;
--> {"fixed":"gold  ","short":"Ada"}
--> {"fixed":"gold  ","short":"Che"}
--> {"fixed":"silv  ","short":"Bo"}
--> {"fixed":null,"short":"Dar"}

-- case structured_objects
SELECT customer_id, OBJECT_OF('com.example.Person', 'name', name, 'tier', tier).tier AS tier,
       OBJECT_UPDATE(OBJECT_OF('com.example.Person', 'name', name), 'name', UPPER(name)).name AS name
FROM customers WHERE customer_id < 3;
--> {"customer_id":1,"name":"ADA","tier":"gold"}
--> {"customer_id":2,"name":"BO","tier":"silver"}

-- case nested_collections
SELECT id, ARRAY[a, b][2][1] AS first_of_b, MAP['a', a, 'b', b]['a'] AS a, CARDINALITY(ARRAY[m, m][1]) AS entries,
       MAP[id, r][id].geo.zip AS zip FROM nested WHERE id IN (1, 2);
--> {"a":[3,1,2,3],"entries":2,"first_of_b":3,"id":1,"zip":150}
--> {"a":[5,null,-1,null],"entries":2,"first_of_b":null,"id":2,"zip":null}

-- case maps_with_other_key_types
SELECT id, MAP[dt, n][DATE '2024-02-29'] AS on_leap_day, CAST(MAP[id, 'x'] AS MAP<STRING, STRING>) AS by_id, CAST(MAP[TRUE, ts] AS STRING) AS text
FROM times WHERE id < 3;
--> {"by_id":{"1":"x"},"id":1,"on_leap_day":null,"text":"{TRUE=2024-01-31 13:45:30.123}"}
--> {"by_id":{"2":"x"},"id":2,"on_leap_day":12,"text":"{TRUE=2024-02-29 00:00:00.000}"}

-- case implicit_casts_of_strings
SELECT id, ts > '2024-02-01' AS after_january, dt = '2024-02-29' AS leap, dt BETWEEN '2024-01-01' AND '2024-06-30' AS first_half,
       tm < '12:00:00' AS morning FROM times;
--> {"after_january":false,"first_half":false,"id":3,"leap":false,"morning":false}
--> {"after_january":false,"first_half":true,"id":1,"leap":false,"morning":false}
--> {"after_january":null,"first_half":null,"id":5,"leap":null,"morning":null}
--> {"after_january":true,"first_half":false,"id":4,"leap":false,"morning":true}
--> {"after_january":true,"first_half":true,"id":2,"leap":true,"morning":true}

-- case zoned_timestamps_of_other_precisions
SET 'table.local-time-zone' = 'Europe/Berlin';
SELECT id, CAST(TO_TIMESTAMP_LTZ(ms / 1000, 0) AS STRING) AS seconds, CAST(TO_TIMESTAMP_LTZ('2024-07-01 12:00:00') AS STRING) AS parsed,
       CAST(TO_TIMESTAMP_LTZ('01/07/2024 12:00', 'dd/MM/yyyy HH:mm', 'Asia/Tokyo') AS STRING) AS from_tokyo,
       CAST(CAST(ts AS TIMESTAMP_LTZ(6)) AS DATE) AS `day` FROM times WHERE id < 3;
--> {"day":"2024-01-31","from_tokyo":"2024-07-01 05:00:00.000","id":1,"parsed":"2024-07-01 14:00:00.000","seconds":"2024-01-31 14:45:30.000"}
--> {"day":"2024-02-29","from_tokyo":"2024-07-01 05:00:00.000","id":2,"parsed":"2024-07-01 14:00:00.000","seconds":"2024-02-29 01:00:00.000"}

-- case intervals_as_values
SELECT id, CAST(INTERVAL '2' DAY + INTERVAL '3' HOUR AS STRING) AS span, EXTRACT(HOUR FROM INTERVAL '1 05' DAY TO HOUR) AS hours,
       INTERVAL '90' MINUTE > INTERVAL '1' HOUR AS longer, ts + -INTERVAL '1' DAY AS yesterday, INTERVAL '1' YEAR + dt AS next_year
FROM times WHERE id < 3;
--> {"hours":5,"id":1,"longer":true,"next_year":"2025-01-31","span":"+2 03:00:00.000","yesterday":"2024-01-30 13:45:30.123"}
--> {"hours":5,"id":2,"longer":true,"next_year":"2025-02-28","span":"+2 03:00:00.000","yesterday":"2024-02-28 00:00:00"}

-- case literals_of_every_kind
SELECT 1e3 AS a, .5 AS b, 5. AS c, -0.0 AS d, 'one'
  'two' AS e, U&'\00e9t\00e9' AS f, x'CAFE' AS g, TIME '01:02:03' AS h, TIMESTAMP '2024-01-02 03:04:05.678' AS i, UNKNOWN IS NULL AS j;
--> {"a":1000.0,"b":0.5,"c":5,"d":0,"e":"onetwo","f":"été","g":"yv4=","h":"01:02:03","i":"2024-01-02 03:04:05.678","j":true}

-- case case_with_several_values
SELECT order_id, CASE status WHEN 'new', 'cancelled' THEN 'unpaid' WHEN 'paid' THEN 'paid' END AS state,
       CASE WHEN quantity > 4 THEN amount WHEN quantity > 1 THEN quantity ELSE 0.5 END AS mixed FROM orders WHERE order_id < 108;
--> {"mixed":0.5,"order_id":102,"state":"paid"}
--> {"mixed":0.5,"order_id":104,"state":"paid"}
--> {"mixed":0.5,"order_id":105,"state":"paid"}
--> {"mixed":12.9,"order_id":103,"state":"unpaid"}
--> {"mixed":2,"order_id":101,"state":"paid"}
--> {"mixed":2,"order_id":107,"state":"paid"}
--> {"mixed":6.45,"order_id":106,"state":"unpaid"}

-- case periods_overlap
SELECT id, (ts, later) OVERLAPS (TIMESTAMP '2024-02-01 00:00:00', INTERVAL '10' DAY) AS a,
       (tm, INTERVAL '1' HOUR) OVERLAPS (TIME '08:30:00', TIME '14:00:00') AS b FROM times WHERE id < 5;
--> {"a":false,"b":false,"id":2}
--> {"a":false,"b":true,"id":3}
--> {"a":false,"b":true,"id":4}
--> {"a":true,"b":true,"id":1}

-- case coarse_time_units
SELECT id, EXTRACT(DECADE FROM dt) AS a, EXTRACT(CENTURY FROM dt) AS b, EXTRACT(MILLENNIUM FROM ts) AS c,
       EXTRACT(MICROSECOND FROM ts) AS d, FLOOR(dt TO QUARTER) AS e, CEIL(tm TO HOUR) AS f, FLOOR(ts TO DECADE) AS g
FROM times WHERE id IN (1, 4, 5);
--> {"a":202,"b":21,"c":3,"d":123000,"e":"2024-01-01","f":"14:00:00","g":"2020-01-01 00:00:00","id":1}
--> {"a":202,"b":21,"c":3,"d":50000,"e":"2024-10-01","f":"09:00:00","g":"2020-01-01 00:00:00","id":4}
--> {"a":null,"b":null,"c":null,"d":null,"e":null,"f":null,"g":null,"id":5}

-- case json_inside_json
SELECT id, JSON_OBJECT('raw' VALUE JSON('{"a": [1, 2]}'), KEY 'list' VALUE JSON_ARRAY(JSON('true'), id)) AS built,
       JSON_QUERY(doc, '$.tags' RETURNING ARRAY<STRING>) AS tags FROM docs WHERE id < 3;
--> {"built":"{\"list\":[true,1],\"raw\":{\"a\":[1,2]}}","id":1,"tags":["a","b"]}
--> {"built":"{\"list\":[true,2],\"raw\":{\"a\":[1,2]}}","id":2,"tags":[]}

-- case array_aggregate_forms
SELECT customer_id, ARRAY_SORT(ARRAY_AGG(DISTINCT product)) AS products, CARDINALITY(ARRAY_AGG(amount IGNORE NULLS)) AS priced,
       CARDINALITY(ARRAY_AGG(amount RESPECT NULLS)) AS lines, CHAR_LENGTH(LISTAGG(DISTINCT currency, '+')) AS width
FROM orders GROUP BY customer_id;
--> {"customer_id":1,"lines":4,"priced":4,"products":["book","desk","pen"],"width":3}
--> {"customer_id":2,"lines":3,"priced":3,"products":["lamp","pen"],"width":3}
--> {"customer_id":3,"lines":2,"priced":2,"products":[null,"desk"],"width":3}
--> {"customer_id":4,"lines":1,"priced":1,"products":["lamp"],"width":3}
--> {"customer_id":5,"lines":1,"priced":1,"products":["book"],"width":3}
--> {"customer_id":8,"lines":1,"priced":1,"products":["chair"],"width":3}
--> {"customer_id":99,"lines":1,"priced":null,"products":["book"],"width":3}
--> {"customer_id":null,"lines":2,"priced":2,"products":["book","pen"],"width":3}

-- case extremes_of_other_types
SELECT MIN(dt) AS a, MAX(tm) AS b, MAX(n > 5) AS c, MIN(TO_TIMESTAMP_LTZ(ms, 3)) AS d, SUM(DISTINCT n) AS e,
       AVG(DISTINCT ms) AS f, COUNT(DISTINCT ARRAY[n > 0]) AS g FROM times;
--> {"a":"2021-01-03","b":"23:59:59","c":true,"d":"2021-01-03 23:59:59.999Z","e":11,"f":1690284459793,"g":3}

-- case bitmap_algebra
CREATE VIEW seen AS SELECT device, BITMAP_BUILD_AGG(dwell) AS dwells FROM clicks GROUP BY device;
SELECT BITMAP_OR_CARDINALITY_AGG(dwells) AS anywhere, BITMAP_TO_ARRAY(BITMAP_XOR_AGG(dwells)) AS odd,
       MAX(BITMAP_CARDINALITY(BITMAP_ANDNOT(BITMAP_FROM_BYTES(BITMAP_TO_BYTES(dwells)), BITMAP_BUILD(ARRAY[3, 5])))) AS most
FROM seen;
--> {"anywhere":17,"most":10,"odd":[1,5,6,7,8,9,10,11,12,15,18,20,25,30]}

-- case jdbc_escapes_and_negated_matches
SELECT id, s NOT LIKE '%o%' AS a, s NOT SIMILAR TO '[A-Z]%' AS b, n NOT BETWEEN SYMMETRIC 3 AND 1 AS c, n <> 0 AS d,
       {fn UCASE(s)} AS e, SUBSTRING(s FROM 2 FOR n + 2) AS f FROM texts;
--> {"a":false,"b":false,"c":false,"d":true,"e":"HELLO WORLD","f":"ello ","id":1}
--> {"a":null,"b":null,"c":null,"d":null,"e":null,"f":null,"id":6}
--> {"a":true,"b":true,"c":false,"d":true,"e":"A😀B😀C","f":"😀b😀","id":5}
--> {"a":true,"b":true,"c":false,"d":true,"e":"流处理引擎","f":"处理引擎","id":4}
--> {"a":true,"b":true,"c":true,"d":false,"e":"","f":"","id":3}
--> {"a":true,"b":true,"c":true,"d":true,"e":"  A,B,,C  ","f":"","id":2}
