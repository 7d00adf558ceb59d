-- Changelog functions, watermarks as values, bitmaps, variants, objects and replaced tables.

CREATE TABLE products (sku INT, title STRING, category STRING, price DECIMAL(8, 2), PRIMARY KEY (sku) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = '${data}/stream_products_cdc.json', 'format' = 'debezium-json');
CREATE VIEW changes AS SELECT * FROM (
  VALUES (1, 'c', 'a'), (2, 'r', 'b'), (1, 'before', 'a'), (1, 'after', 'z'), (2, 'd', 'b'), (3, 'c', 'z')) AS t (id, code, v);

-- case to_changelog_drops_unmapped_kinds
SELECT * FROM TO_CHANGELOG(TABLE products, DESCRIPTOR(k), MAP['INSERT, UPDATE_AFTER', 'u', 'DELETE', 'd']) WHERE sku IN (2, 6);
--> {"category":"home","k":"u","price":39.9,"sku":2,"title":"lamp"}
--> {"category":"home","k":"u","price":45.5,"sku":2,"title":"lamp"}
--> {"category":"media","k":"d","price":3E+1,"sku":6,"title":"vinyl"}
--> {"category":"media","k":"u","price":3E+1,"sku":6,"title":"vinyl"}

-- case from_changelog_with_a_mapping
SELECT v, COUNT(*) AS n, MAX(id) AS last_id FROM FROM_CHANGELOG(
  input => TABLE changes, op => DESCRIPTOR(code),
  op_mapping => MAP['c, r', 'INSERT', 'before', 'UPDATE_BEFORE', 'after', 'UPDATE_AFTER', 'd', 'DELETE'])
GROUP BY v;
--> {"last_id":3,"n":2,"v":"z"}

-- case from_changelog_meets_an_unknown_code
SELECT * FROM FROM_CHANGELOG(input => TABLE changes, op => DESCRIPTOR(code), op_mapping => MAP['c, r', 'INSERT']);
--> error

-- case changelog_there_and_back
CREATE VIEW appended AS SELECT * FROM TO_CHANGELOG(input => TABLE products);
SELECT * FROM FROM_CHANGELOG(input => TABLE appended);
--> {"category":"home","price":2.4E+2,"sku":4,"title":"desk"}
--> {"category":"home","price":39.9,"sku":2,"title":"lamp"}
--> {"category":"media","price":12,"sku":1,"title":"book"}
--> {"category":"media","price":55,"sku":9,"title":"atlas"}
--> {"category":"office","price":1.29,"sku":3,"title":"pen"}
--> {"category":"office","price":55,"sku":5,"title":"stool"}
--> {"category":null,"price":6.5,"sku":8,"title":"mug"}

-- case no_row_is_behind_the_watermark
CREATE TABLE ticks (symbol STRING, price INT, volume BIGINT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '15' SECOND)
WITH ('connector' = 'filesystem', 'path' = '${data}/stream_ticks.csv', 'format' = 'csv');
SELECT window_start, COUNT(*) FILTER (WHERE mark >= ts) AS late, COUNT(*) AS n
FROM TUMBLE((SELECT ts, CURRENT_WATERMARK(ts) AS mark FROM ticks), DESCRIPTOR(ts), INTERVAL '1' MINUTE)
GROUP BY window_start, window_end;
--> {"late":0,"n":1,"window_start":"2025-03-10 14:02:00"}
--> {"late":0,"n":12,"window_start":"2025-03-10 14:00:00"}
--> {"late":0,"n":3,"window_start":"2025-03-10 14:03:00"}
--> {"late":0,"n":8,"window_start":"2025-03-10 14:01:00"}

-- case bitmap_aggregates_after_deletes
SELECT category, BITMAP_TO_STRING(BITMAP_BUILD_AGG(sku)) AS skus, BITMAP_BUILD_CARDINALITY_AGG(sku) AS n,
       BITMAP_TO_STRING(BITMAP_AND_AGG(BITMAP_BUILD(ARRAY[sku, 0]))) AS everywhere,
       BITMAP_TO_STRING(BITMAP_XOR_AGG(BITMAP_BUILD(ARRAY[0, 1]))) AS odd,
       BITMAP_OR_CARDINALITY_AGG(BITMAP_BUILD(CASE WHEN sku > 4 THEN ARRAY[sku, -1] END)) AS anywhere
FROM products GROUP BY category;
--> {"anywhere":2,"category":"media","everywhere":"{0}","n":2,"odd":"{}","skus":"{1,9}"}
--> {"anywhere":2,"category":"office","everywhere":"{0}","n":2,"odd":"{}","skus":"{3,5}"}
--> {"anywhere":2,"category":null,"everywhere":"{0,8}","n":1,"odd":"{0,1}","skus":"{8}"}
--> {"anywhere":null,"category":"home","everywhere":"{0}","n":2,"odd":"{}","skus":"{2,4}"}

-- case bitmap_bytes_and_equality
SELECT sku, BITMAP_TO_BYTES(b) AS stored, CAST(b AS STRING) AS text, b = BITMAP_BUILD(ARRAY[-1, 3]) AS is_pair
FROM (SELECT sku, BITMAP_BUILD(ARRAY[sku, 3, -1]) AS b FROM products);
--> {"is_pair":false,"sku":1,"stored":"OjAAAAIAAAAAAAEA//8AABgAAAAcAAAAAQADAP//","text":"{1,3,4294967295}"}
--> {"is_pair":false,"sku":2,"stored":"OjAAAAIAAAAAAAEA//8AABgAAAAcAAAAAgADAP//","text":"{2,3,4294967295}"}
--> {"is_pair":false,"sku":4,"stored":"OjAAAAIAAAAAAAEA//8AABgAAAAcAAAAAwAEAP//","text":"{3,4,4294967295}"}
--> {"is_pair":false,"sku":5,"stored":"OjAAAAIAAAAAAAEA//8AABgAAAAcAAAAAwAFAP//","text":"{3,5,4294967295}"}
--> {"is_pair":false,"sku":8,"stored":"OjAAAAIAAAAAAAEA//8AABgAAAAcAAAAAwAIAP//","text":"{3,8,4294967295}"}
--> {"is_pair":false,"sku":9,"stored":"OjAAAAIAAAAAAAEA//8AABgAAAAcAAAAAwAJAP//","text":"{3,9,4294967295}"}
--> {"is_pair":true,"sku":3,"stored":"OjAAAAIAAAAAAAAA//8AABgAAAAaAAAAAwD//w==","text":"{3,4294967295}"}

-- case variant_members_and_numbers
SELECT JSON_STRING(PARSE_JSON('{"b": 1.50, "a": [1e2, 1.0E-7, 12345678901234567890, "x", 100.0]}')) AS a,
       JSON_STRING(TRY_PARSE_JSON('{"a": 1, "a": 2}')) AS b, JSON_STRING(PARSE_JSON('{"a": 1, "a": 2}', TRUE)) AS c,
       JSON_STRING(PARSE_JSON('{"a": [{"b": 2}, null]}')['a'][1]['b']) AS d;
--> {"a":"{\"a\":[100.0,1.0E-7,12345678901234567890,\"x\",100],\"b\":1.5}","b":null,"c":"{\"a\":2}","d":"2"}

-- case structured_type_in_a_cast
SELECT sku, CAST(ROW(sku, title) AS STRUCTURED<'a.B', x BIGINT, y STRING>).y AS y FROM products;
--> {"sku":1,"y":"book"}
--> {"sku":2,"y":"lamp"}
--> {"sku":3,"y":"pen"}
--> {"sku":4,"y":"desk"}
--> {"sku":5,"y":"stool"}
--> {"sku":8,"y":"mug"}
--> {"sku":9,"y":"atlas"}

-- case table_replaced_by_a_query_of_itself
CREATE OR REPLACE TABLE products WITH ('connector' = 'filesystem', 'path' = '${out}', 'format' = 'debezium-json')
AS SELECT title FROM products WHERE sku < 4;
--> {"title":"book"}
--> {"title":"lamp"}
--> {"title":"pen"}
