-- A third sample of Flink's SQL reference, with more features used together.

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

-- case grouping_function_in_having_and_case
SELECT CASE GROUPING(country) WHEN 1 THEN 'all' ELSE COALESCE(country, '?') END AS place, tier, COUNT(*) AS n
FROM customers GROUP BY GROUPING SETS ((country), ()), tier HAVING GROUPING(country) = 1 OR COUNT(*) > 0 AND country = 'DE';
--> {"n":1,"place":"DE","tier":"bronze"}
--> {"n":1,"place":"DE","tier":"gold"}
--> {"n":1,"place":"DE","tier":"silver"}
--> {"n":1,"place":"all","tier":null}
--> {"n":3,"place":"all","tier":"bronze"}
--> {"n":3,"place":"all","tier":"gold"}
--> {"n":3,"place":"all","tier":"silver"}

-- case distinct_star_over_a_union
SELECT DISTINCT * FROM (SELECT customer_id FROM orders UNION ALL SELECT referrer_id FROM customers) WHERE customer_id < 4;
--> {"customer_id":1}
--> {"customer_id":2}
--> {"customer_id":3}

-- case order_by_an_unselected_expression
SELECT name FROM customers ORDER BY CHAR_LENGTH(name) DESC, MOD(customer_id, 3), customer_id LIMIT 2 OFFSET 1;
--> {"name":"Dara"}
--> {"name":"Hana"}

-- case subquery_inside_case_and_aggregate
SELECT currency, SUM(CASE WHEN order_id IN (SELECT order_id FROM shipments WHERE order_id IS NOT NULL) THEN 1 ELSE 0 END) AS shipped
FROM orders GROUP BY currency;
--> {"currency":"CNY","shipped":1}
--> {"currency":"EUR","shipped":3}
--> {"currency":"GBP","shipped":0}
--> {"currency":"JPY","shipped":1}
--> {"currency":"USD","shipped":3}
--> {"currency":null,"shipped":0}

-- case cte_used_in_a_subquery_and_a_union
WITH totals AS (SELECT product, SUM(quantity) AS units FROM orders GROUP BY product)
SELECT 'most' AS kind, product FROM totals WHERE units = (SELECT MAX(units) FROM totals)
UNION ALL SELECT 'least', product FROM totals WHERE units = (SELECT MIN(units) FROM totals);
--> {"kind":"least","product":"desk"}
--> {"kind":"most","product":"pen"}

-- case limit_zero_and_constant_filters
SELECT name FROM (SELECT name FROM customers LIMIT 0) UNION ALL SELECT name FROM customers WHERE 1 = 0 OR customer_id = 2;
--> {"name":"Bo"}

-- case top_n_of_a_top_n
SELECT product, order_id FROM (
  SELECT product, order_id, ROW_NUMBER() OVER (PARTITION BY currency ORDER BY quantity DESC, order_id) AS outer_place FROM (
    SELECT *, ROW_NUMBER() OVER (PARTITION BY product ORDER BY order_id DESC) AS place FROM orders) WHERE place <= 2)
WHERE outer_place = 1;
--> {"order_id":104,"product":"desk"}
--> {"order_id":106,"product":"pen"}
--> {"order_id":108,"product":"desk"}
--> {"order_id":111,"product":"book"}
--> {"order_id":113,"product":"pen"}
--> {"order_id":114,"product":"chair"}

-- case values_of_rows_and_arrays
SELECT k, r.`EXPR$1` AS second_field, CARDINALITY(a) AS size
FROM (VALUES (1, ROW(1, 'a'), ARRAY[1, 2]), (2, ROW(2, 'b'), ARRAY[3])) AS t (k, r, a);
--> {"k":1,"second_field":"a","size":2}
--> {"k":2,"second_field":"b","size":1}

-- case cross_join_with_a_total
SELECT o.product, ROUND(100.0 * o.units / t.units, 1) AS share
FROM (SELECT product, SUM(quantity) AS units FROM orders GROUP BY product) o CROSS JOIN (SELECT SUM(quantity) AS units FROM orders) t;
--> {"product":"book","share":23.7}
--> {"product":"chair","share":10.5}
--> {"product":"desk","share":5.3}
--> {"product":"lamp","share":10.5}
--> {"product":"pen","share":5E+1}
--> {"product":null,"share":null}

-- case natural_left_join
SELECT * FROM (SELECT order_id, channel FROM payments WHERE paid > 40) p
NATURAL LEFT OUTER JOIN (SELECT order_id, carrier FROM shipments WHERE carrier = 'ups') s;
--> {"carrier":"ups","channel":"card","order_id":107}
--> {"carrier":"ups","channel":"card","order_id":112}
--> {"carrier":null,"channel":"card","order_id":108}
--> {"carrier":null,"channel":"transfer","order_id":104}
--> {"carrier":null,"channel":"transfer","order_id":114}
--> {"carrier":null,"channel":"transfer","order_id":777}

-- case join_on_a_case_and_a_like
SELECT o.order_id, c.name FROM orders o JOIN customers c
ON CASE WHEN o.customer_id IS NULL THEN 10 ELSE o.customer_id END = c.customer_id AND o.currency LIKE SUBSTRING(c.country, 2) || '%';
--> {"name":"Ada","order_id":101}
--> {"name":"Ada","order_id":103}
--> {"name":"Ada","order_id":108}
--> {"name":"Ada","order_id":115}

-- case left_join_on_a_constant_and_a_row
SELECT c.name, o.order_id, p.payment_id FROM customers c
LEFT JOIN orders o ON (o.customer_id, o.product) = (c.customer_id, 'desk') LEFT JOIN payments p ON FALSE WHERE c.tier = 'gold';
--> {"name":"Ada","order_id":108,"payment_id":null}
--> {"name":"Chen","order_id":104,"payment_id":null}
--> {"name":"Hana","order_id":null,"payment_id":null}

-- case interval_self_join
SELECT a.click_id, b.click_id AS next_id FROM clicks a JOIN clicks b
ON a.visitor = b.visitor AND b.click_time > a.click_time AND b.click_time <= TIMESTAMPADD(SECOND, 25, a.click_time);
--> {"click_id":1,"next_id":3}
--> {"click_id":12,"next_id":15}
--> {"click_id":17,"next_id":19}
--> {"click_id":20,"next_id":21}
--> {"click_id":3,"next_id":4}
--> {"click_id":8,"next_id":10}

-- case interval_join_without_equality
SELECT o.order_id, r.currency FROM orders o, rates r WHERE r.rate_time BETWEEN o.order_time - INTERVAL '1' MINUTE AND o.order_time;
--> {"currency":"CNY","order_id":104}
--> {"currency":"CNY","order_id":109}
--> {"currency":"EUR","order_id":103}
--> {"currency":"EUR","order_id":104}
--> {"currency":"EUR","order_id":115}
--> {"currency":"JPY","order_id":111}

-- case temporal_join_on_an_expression_then_a_window
CREATE VIEW priced AS SELECT o.order_time, o.quantity * p.list_price AS worth
FROM orders o JOIN prices FOR SYSTEM_TIME AS OF o.order_time p ON p.product = LOWER(o.product);
SELECT window_start, SUM(worth) AS worth FROM TUMBLE(TABLE priced, DESCRIPTOR(order_time), INTERVAL '20' MINUTE) GROUP BY window_start, window_end;
--> {"window_start":"2025-03-10 09:00:00","worth":706.95}
--> {"window_start":"2025-03-10 09:20:00","worth":70.4}
--> {"window_start":"2025-03-10 09:40:00","worth":11}

-- case unnest_rows_without_an_alias_list
SELECT cart_id, sku, qty FROM carts, UNNEST(carts.items) AS i WHERE price > 40;
--> {"cart_id":10,"qty":1,"sku":"desk"}
--> {"cart_id":2,"qty":1,"sku":"lamp"}
--> {"cart_id":4,"qty":null,"sku":"desk"}
--> {"cart_id":7,"qty":2,"sku":"lamp"}
--> {"cart_id":8,"qty":6,"sku":"chair"}

-- case unnest_in_a_subquery
SELECT cart_id FROM carts WHERE cart_id IN (SELECT c.cart_id FROM carts c CROSS JOIN UNNEST(c.tags) AS t (tag) WHERE tag = 'rush');
--> {"cart_id":1}
--> {"cart_id":6}
--> {"cart_id":8}

-- case window_with_a_named_offset
SELECT window_start, COUNT(*) AS n FROM TABLE(TUMBLE(
  DATA => TABLE clicks, TIMECOL => DESCRIPTOR(click_time), SIZE => INTERVAL '3' MINUTE, `OFFSET` => INTERVAL '1' MINUTE))
GROUP BY window_start, window_end;
--> {"n":3,"window_start":"2025-03-10 10:07:00"}
--> {"n":6,"window_start":"2025-03-10 09:58:00"}
--> {"n":6,"window_start":"2025-03-10 10:04:00"}
--> {"n":9,"window_start":"2025-03-10 10:01:00"}

-- case window_bounds_in_filters_and_aggregates
SELECT window_end, MAX(TIMESTAMPDIFF(SECOND, window_start, click_time)) AS latest
FROM TABLE(HOP(TABLE clicks, DESCRIPTOR(click_time), INTERVAL '1' MINUTE, INTERVAL '2' MINUTE))
WHERE click_time >= window_start + INTERVAL '30' SECOND GROUP BY window_start, window_end;
--> {"latest":100,"window_end":"2025-03-10 10:06:00"}
--> {"latest":105,"window_end":"2025-03-10 10:09:00"}
--> {"latest":110,"window_end":"2025-03-10 10:02:00"}
--> {"latest":115,"window_end":"2025-03-10 10:03:00"}
--> {"latest":119,"window_end":"2025-03-10 10:01:00"}
--> {"latest":30,"window_end":"2025-03-10 10:08:00"}
--> {"latest":45,"window_end":"2025-03-10 10:10:00"}
--> {"latest":60,"window_end":"2025-03-10 10:04:00"}
--> {"latest":90,"window_end":"2025-03-10 10:07:00"}

-- case window_results_joined_to_a_table
SELECT w.window_start, c.name, w.n FROM (
  SELECT window_start, window_end, customer_id, COUNT(*) AS n FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(order_time), INTERVAL '15' MINUTE))
  GROUP BY window_start, window_end, customer_id) w JOIN customers c ON c.customer_id = w.customer_id WHERE w.n > 1;
--> {"n":2,"name":"Bo","window_start":"2025-03-10 09:00:00"}
--> {"n":2,"name":"Chen","window_start":"2025-03-10 09:00:00"}
--> {"n":3,"name":"Ada","window_start":"2025-03-10 09:00:00"}

-- case sessions_counted_by_a_tumbling_window
CREATE VIEW visits AS SELECT visitor, window_time AS ended, COUNT(*) AS n
FROM TABLE(SESSION(TABLE clicks PARTITION BY visitor, DESCRIPTOR(click_time), INTERVAL '1' MINUTE))
GROUP BY visitor, window_start, window_end, window_time;
SELECT window_start, COUNT(*) AS visits, MAX(n) AS longest
FROM TABLE(TUMBLE(TABLE visits, DESCRIPTOR(ended), INTERVAL '5' MINUTE)) GROUP BY window_start, window_end;
--> {"longest":4,"visits":4,"window_start":"2025-03-10 10:05:00"}
--> {"longest":5,"visits":7,"window_start":"2025-03-10 10:00:00"}

-- case cumulate_with_collections_and_percentiles
SELECT window_end, COLLECT(device) AS devices, PERCENTILE(dwell, 0.5) AS median, COUNT(DISTINCT visitor) FILTER (WHERE dwell > 5) AS readers
FROM TABLE(CUMULATE(TABLE clicks, DESCRIPTOR(click_time), INTERVAL '5' MINUTE, INTERVAL '10' MINUTE)) WHERE device IS NOT NULL
GROUP BY window_start, window_end;
--> {"devices":{"android":3,"ios":3,"web":8},"median":8.0,"readers":4,"window_end":"2025-03-10 10:05:00"}
--> {"devices":{"android":3,"ios":7,"web":13},"median":7.0,"readers":5,"window_end":"2025-03-10 10:10:00"}

-- case window_after_unnest
CREATE VIEW letters AS SELECT part, click_time FROM clicks CROSS JOIN UNNEST(SPLIT(page, 'o')) AS t (part);
SELECT window_start, COUNT(DISTINCT part) AS n FROM TABLE(TUMBLE(TABLE letters, DESCRIPTOR(click_time), INTERVAL '5' MINUTE))
GROUP BY window_start, window_end;
--> {"n":8,"window_start":"2025-03-10 10:00:00"}
--> {"n":8,"window_start":"2025-03-10 10:05:00"}

-- case over_with_a_bracketed_window_name
SELECT symbol, ts, SUM(volume) OVER (w) AS so_far FROM ticks WHERE volume > 100 WINDOW w AS (PARTITION BY symbol ORDER BY ts);
--> {"so_far":1270,"symbol":"ACME","ts":"2025-03-10 14:00:50"}
--> {"so_far":1380,"symbol":"ACME","ts":"2025-03-10 14:01:10"}
--> {"so_far":150,"symbol":"ACME","ts":"2025-03-10 14:00:10"}
--> {"so_far":1640,"symbol":"ACME","ts":"2025-03-10 14:01:40"}
--> {"so_far":1950,"symbol":"ACME","ts":"2025-03-10 14:01:50"}
--> {"so_far":450,"symbol":"ACME","ts":"2025-03-10 14:00:20"}
--> {"so_far":650,"symbol":"ACME","ts":"2025-03-10 14:00:30"}
--> {"so_far":770,"symbol":"ACME","ts":"2025-03-10 14:00:40"}

-- case over_on_processing_time
SELECT MAX(n) AS most, COUNT(*) AS all_rows FROM (
  SELECT COUNT(*) OVER (PARTITION BY site ORDER BY pt ROWS BETWEEN 3 PRECEDING AND CURRENT ROW) AS n
  FROM (SELECT site, PROCTIME() AS pt FROM readings));
--> {"all_rows":14,"most":4}

-- case pattern_with_two_keys_and_a_rowtime_argument
SELECT * FROM clicks MATCH_RECOGNIZE (
  PARTITION BY visitor, device ORDER BY click_time
  MEASURES a.click_id AS first_id, TIMESTAMPDIFF(SECOND, a.click_time, c.click_time) AS took, MATCH_ROWTIME(click_time) AS seen
  PATTERN (a b{1,}? c) WITHIN INTERVAL '2' MINUTES
  DEFINE a AS a.page IN ('home', 'search'), c AS c.page LIKE 'c%');
--> {"device":"ios","first_id":2,"seen":"2025-03-10 10:01:50","took":100,"visitor":"bob"}
--> {"device":"web","first_id":1,"seen":"2025-03-10 10:01:30","took":90,"visitor":"ann"}
--> {"device":"web","first_id":16,"seen":"2025-03-10 10:06:10","took":70,"visitor":"bob"}
--> {"device":"web","first_id":3,"seen":"2025-03-10 10:01:30","took":70,"visitor":"ann"}

-- case temporary_view_over_values_and_a_dropped_table
CREATE TEMPORARY TABLE IF NOT EXISTS scratch (n INT) WITH ('connector' = 'datagen');
DROP TEMPORARY TABLE IF EXISTS scratch;
CREATE TEMPORARY VIEW scratch (`my number`, `select`) AS VALUES (1, 'a'), (2, 'b');
SELECT `my number` + 1 AS n, `select` FROM scratch;
--> {"n":2,"select":"a"}
--> {"n":3,"select":"b"}

-- case watermark_on_a_coalesced_time
CREATE TABLE stamped (
  click_id INT, click_time TIMESTAMP(3), wrapped AS ROW(click_id, click_time), ts AS COALESCE(click_time, TIMESTAMP '2025-01-01 00:00:00'),
  WATERMARK FOR ts AS ts - INTERVAL '1:30' MINUTE TO SECOND
) WITH ('connector' = 'filesystem', 'path' = '${data}/stream_clicks.json', 'format' = 'json');
SELECT window_end, COUNT(wrapped) AS n FROM TUMBLE(TABLE stamped, DESCRIPTOR(ts), INTERVAL '5' MINUTE) GROUP BY window_start, window_end;
--> {"n":15,"window_end":"2025-03-10 10:05:00"}
--> {"n":9,"window_end":"2025-03-10 10:10:00"}

-- case alter_the_type_of_a_row
ALTER TABLE nested MODIFY r ROW<name STRING>;
ALTER TABLE nested ADD (origin STRING METADATA FROM 'file.name' VIRTUAL AFTER id, PRIMARY KEY (id) NOT ENFORCED);
SELECT id, origin, r FROM nested WHERE id = 1;
--> {"id":1,"origin":"scalar_nested.json","r":{"name":"Ann"}}

-- case like_excluding_options_and_watermarks
CREATE TABLE report (extra STRING) PARTITIONED BY (symbol) WITH ('connector' = 'filesystem', 'path' = '${out}', 'format' = 'json')
LIKE ticks (EXCLUDING OPTIONS EXCLUDING WATERMARKS);
INSERT INTO report SELECT *, 'big' FROM ticks WHERE volume >= 300;
--> {"extra":"big","price":15,"symbol":"ACME","ts":"2025-03-10 14:00:20","volume":300}
--> {"extra":"big","price":18,"symbol":"ACME","ts":"2025-03-10 14:01:50","volume":310}
--> {"extra":"big","price":9,"symbol":"ACME","ts":"2025-03-10 14:00:50","volume":500}

-- case two_inserts_into_one_table
CREATE TABLE report (id BIGINT, origin VARCHAR(10)) WITH ('connector' = 'filesystem', 'path' = '${out}', 'format' = 'json');
EXECUTE STATEMENT SET BEGIN
INSERT INTO report (SELECT order_id, 'order' FROM orders WHERE amount > 1000);
INSERT INTO report (origin, id) VALUES ('by hand', 7);
END;
--> {"id":104,"origin":"order"}
--> {"id":114,"origin":"order"}
--> {"id":7,"origin":"by hand"}

-- case insert_from_a_table_query
CREATE TABLE report WITH ('connector' = 'filesystem', 'path' = '${out}', 'format' = 'json') LIKE rates (EXCLUDING ALL);
INSERT INTO report TABLE rates;
--> {"currency":"CHF","rate":1.13,"rate_time":"2025-03-10 09:26:00"}
--> {"currency":"CNY","rate":0.138,"rate_time":"2025-03-10 08:30:00"}
--> {"currency":"CNY","rate":0.139,"rate_time":"2025-03-10 09:11:00"}
--> {"currency":"CNY","rate":0.14,"rate_time":"2025-03-10 09:05:00"}
--> {"currency":"EUR","rate":1.08,"rate_time":"2025-03-10 08:00:00"}
--> {"currency":"EUR","rate":1.085,"rate_time":"2025-03-10 09:04:00"}
--> {"currency":"EUR","rate":1.09,"rate_time":"2025-03-10 09:12:20.001"}
--> {"currency":"EUR","rate":1.1,"rate_time":"2025-03-10 09:40:00"}
--> {"currency":"GBP","rate":1.27,"rate_time":"2025-03-10 09:25:00"}
--> {"currency":"JPY","rate":0.0067,"rate_time":"2025-03-10 09:20:00"}
--> {"currency":"JPY","rate":0.0068,"rate_time":"2025-03-10 09:35:00"}
--> {"currency":"USD","rate":1,"rate_time":"2025-03-10 08:00:00"}

-- case catalog_with_a_comment_altered_and_dropped
CREATE CATALOG IF NOT EXISTS scratch COMMENT 'for trials' WITH ('type' = 'generic_in_memory');
ALTER CATALOG scratch COMMENT 'for tests';
DROP CATALOG scratch;
DROP CATALOG IF EXISTS scratch;
SELECT name FROM `default_catalog`.default_database.customers WHERE customer_id = 1;
--> {"name":"Ada"}

-- case explain_with_details
EXPLAIN CHANGELOG_MODE, ESTIMATED_COST SELECT country, COUNT(*) FROM customers GROUP BY country;
SELECT name FROM customers WHERE customer_id = 2;
--> {"name":"Bo"}

-- case datagen_of_fixed_values
CREATE TABLE made (n TINYINT, s CHAR(4), a ARRAY<INT>, nothing STRING) WITH (
  'connector' = 'datagen', 'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '3',
  'fields.a.length' = '2', 'fields.nothing.null-rate' = '1');
SELECT n, CHAR_LENGTH(s) AS width, CARDINALITY(a) AS size, nothing FROM made;
--> {"n":1,"nothing":null,"size":2,"width":4}
--> {"n":2,"nothing":null,"size":2,"width":4}
--> {"n":3,"nothing":null,"size":2,"width":4}

-- case not_null_in_nested_types
SELECT id, CAST(a AS ARRAY<BIGINT NULL>) AS wide, CAST(ROW(id, tags) AS ROW<k STRING NOT NULL, t ARRAY<VARCHAR(1)>>) AS r
FROM nested WHERE id < 3;
--> {"id":1,"r":{"k":"1","t":["x","y","x"]},"wide":[3,1,2,3]}
--> {"id":2,"r":{"k":"2","t":["北",null,""]},"wide":[5,null,-1,null]}

-- case decimals_meet_other_numbers
SELECT id, MOD(p, 2) AS a, p % q AS b, p + t AS c, -q AS d, IF(ok, p, i) AS e, COALESCE(q, f) IS NULL AS g FROM nums WHERE id IN (1, 2, 6);
--> {"a":-0.35,"b":-0.002,"c":-19.35,"d":-0.007,"e":-7,"g":false,"id":2}
--> {"a":0.35,"b":0.35,"c":19.35,"d":-3,"e":12.35,"g":false,"id":1}
--> {"a":null,"b":null,"c":null,"d":null,"e":null,"g":true,"id":6}

-- case fixed_strings_compared_and_joined
SELECT id, CAST(k AS CHAR(3)) || '|' AS padded, CAST(k AS CHAR(3)) = k AS same, CAST(CAST(k AS CHAR(3)) AS BINARY(4)) AS raw_form
FROM texts WHERE id < 4;
--> {"id":1,"padded":"o  |","raw_form":"byAgAA==","same":false}
--> {"id":2,"padded":",  |","raw_form":"LCAgAA==","same":false}
--> {"id":3,"padded":"x  |","raw_form":"eCAgAA==","same":false}

-- case rows_compared_and_tested
SELECT id, r IS NULL AS a, r.geo IS NOT NULL AS b, (n, id) <> (1, 2) AS c, a IS DISTINCT FROM b AS d FROM nested;
--> {"a":false,"b":false,"c":false,"d":true,"id":2}
--> {"a":false,"b":true,"c":true,"d":true,"id":1}
--> {"a":false,"b":true,"c":true,"d":true,"id":3}
--> {"a":false,"b":true,"c":true,"d":true,"id":4}
--> {"a":true,"b":false,"c":true,"d":false,"id":5}

-- case dates_with_day_and_time_arithmetic
SELECT id, dt + INTERVAL '1' DAY * n AS a, dt - INTERVAL '36' HOUR AS b, CAST(dt AS TIMESTAMP(0)) + INTERVAL '1.5' SECOND AS c,
       TIMESTAMPADD(WEEK, n, dt) AS d, TIMESTAMPDIFF(QUARTER, dt, DATE '2026-01-01') AS e FROM times;
--> {"a":"2021-01-01","b":"2021-01-02","c":"2021-01-03 00:00:01.5","d":"2020-12-20","e":19,"id":3}
--> {"a":"2024-02-01","b":"2024-01-30","c":"2024-01-31 00:00:01.5","d":"2024-02-07","e":7,"id":1}
--> {"a":"2024-03-12","b":"2024-02-28","c":"2024-02-29 00:00:01.5","d":"2024-05-23","e":7,"id":2}
--> {"a":"2024-12-30","b":"2024-12-29","c":"2024-12-30 00:00:01.5","d":"2024-12-30","e":4,"id":4}
--> {"a":null,"b":null,"c":null,"d":null,"e":null,"id":5}

-- case multiset_functions
SELECT customer_id, bought AS items, CAST(bought AS STRING) LIKE '%lamp=%' AS lamps
FROM (SELECT customer_id, COLLECT(product) AS bought FROM orders GROUP BY customer_id) WHERE customer_id < 3;
--> {"customer_id":1,"items":{"book":2,"desk":1,"pen":1},"lamps":false}
--> {"customer_id":2,"items":{"lamp":2,"pen":1},"lamps":true}

-- case variant_in_a_view
CREATE VIEW parsed AS SELECT id, TRY_PARSE_JSON(doc) AS v FROM docs WHERE id < 3;
SELECT id, JSON_STRING(v['addr']) AS addr, JSON_STRING(v['orders'][1]['n']) AS first_n FROM parsed;
--> {"addr":"{\"city\":\"Oslo\",\"zip\":\"0150\"}","first_n":"1","id":1}
--> {"addr":"{}","first_n":"7","id":2}

-- case string_functions_with_column_arguments
SELECT id, REGEXP_REPLACE(s, k, '$0$0') AS a, LPAD(k, ABS(n) + 2, s) AS b, SPLIT_INDEX(s, k, 1) AS c, s LIKE '%' || k || '%' AS d,
       LOCATE(k, s, 6) AS e, REPEAT(k, n) AS f FROM texts WHERE id IN (1, 4, 6);
--> {"a":"Hell$0$0 W$0$0rld","b":"Hello","c":" W","d":true,"e":8,"f":"ooo","id":1}
--> {"a":"流$0$0引擎","b":"流处处理","c":"引擎","d":true,"e":0,"f":"处理处理","id":4}
--> {"a":null,"b":null,"c":null,"d":null,"e":null,"f":null,"id":6}

-- case overlay_and_trim_defaults
SELECT id, OVERLAY(s PLACING k FROM 2) AS a, TRIM(LEADING FROM s) AS b, TRIM(k FROM s) AS c, POSITION('o' IN s FROM 6) AS d
FROM texts WHERE id IN (1, 2, 4);
--> {"a":" ,a,b,,c  ","b":"a,b,,c  ","c":"  a,b,,c  ","d":0,"id":2}
--> {"a":"Hollo World","b":"Hello World","c":"Hello World","d":8,"id":1}
--> {"a":"流处理引擎","b":"流处理引擎","c":"流处理引擎","d":0,"id":4}

-- case date_formats_with_zones_and_quotes
SET 'table.local-time-zone' = 'America/New_York';
SELECT id, DATE_FORMAT(TO_TIMESTAMP_LTZ(ms, 3), 'yyyy-MM-dd''T''HH:mm') AS a, FROM_UNIXTIME(ms / 1000, 'yy/M/d h:mm a Z') AS b,
       DATE_FORMAT(ts, 'D Q') AS c, UNIX_TIMESTAMP('2024-03-01 10:00 +0100', 'yyyy-MM-dd HH:mm Z') AS d FROM times WHERE id < 3;
--> {"a":"2024-01-31T08:45","b":"24/1/31 8:45 AM -0500","c":"31 1","d":1709283600,"id":1}
--> {"a":"2024-02-28T19:00","b":"24/2/28 7:00 PM -0500","c":"60 1","d":1709283600,"id":2}

-- case rounding_with_column_scales
SELECT id, ROUND(d, j) AS a, TRUNCATE(d * 1.2345, j) AS b, POWER(q, j) AS c, LOG(j, 8) AS d, ROUND(sm, -2) AS e FROM nums WHERE id < 3;
--> {"a":-2.5,"b":-3.08,"c":0.000049000000000000005,"d":3.0,"e":-300,"id":2}
--> {"a":2.5,"b":3.08,"c":9.0,"d":3.0,"e":300,"id":1}

-- case json_paths_with_wildcards_and_modes
SELECT id, JSON_QUERY(doc, 'lax $.orders[*].n' WITH UNCONDITIONAL ARRAY WRAPPER) AS a, JSON_VALUE(doc, 'strict $.addr.zip' DEFAULT 'none' ON ERROR) AS b,
       JSON_VALUE(doc, '$.tags[-1]') AS c, JSON_QUERY(doc, '$.orders[?(@.n > 1)]') AS d FROM docs WHERE id < 3;
--> {"a":"[[1,2]]","b":"0150","c":"b","d":"[{\"n\":2}]","id":1}
--> {"a":"[[7]]","b":"none","c":null,"d":"[{\"n\":7}]","id":2}

-- case collections_of_rows_searched_and_sorted
SELECT id, ARRAY_CONTAINS(items, CAST(ROW('p', 2) AS ROW<sku STRING, qty INT>)) AS a, ARRAY_REVERSE(items)[1].sku AS b,
       ARRAY_JOIN(ARRAY_SORT(MAP_KEYS(m)), '/') AS c, ARRAY_MAX(MAP_VALUES(m)) AS d FROM nested WHERE id IN (1, 3, 5);
--> {"a":false,"b":null,"c":"","d":null,"id":3}
--> {"a":null,"b":null,"c":null,"d":null,"id":5}
--> {"a":true,"b":"q","c":"k1/k2","d":2,"id":1}

-- case first_and_last_of_other_types
SELECT order_id, FIRST_VALUE(amount) AS a, LAST_VALUE(status = 'paid') AS b, LISTAGG(product, ' & ') AS c, VAR_POP(amount) AS d
FROM orders WHERE order_id < 104 GROUP BY order_id;
--> {"a":12.9,"b":false,"c":"pen","d":0,"order_id":103}
--> {"a":24,"b":true,"c":"book","d":0,"order_id":101}
--> {"a":45.5,"b":true,"c":"lamp","d":0,"order_id":102}

-- case conditional_functions_guard_failures
SELECT id, IF(j <> 2, 10 / (j - 2), -1) AS a, IFNULL(TRY_CAST(CAST(d AS STRING) AS INT), 0) AS b, NULLIF(t, 7) AS c,
       GREATEST(t, sm, 1.5) AS d, ok IS NOT FALSE AND NOT (i < 0) AS e FROM nums WHERE id IN (1, 2, 5, 6);
--> {"a":-1,"b":-2,"c":-7,"d":1.5,"e":false,"id":2}
--> {"a":-1,"b":0,"c":null,"d":null,"e":null,"id":6}
--> {"a":-1,"b":2,"c":null,"d":3E+2,"e":true,"id":1}
--> {"a":3,"b":0,"c":0,"d":1.5,"e":true,"id":5}
