-- A few functions of each family. Where DuckDB spells them otherwise, its query comes second.

-- case none
SELECT id, ts, quantity, amount, weight, country, url, note FROM orders;

-- case casts
SELECT CAST(id AS STRING) AS a, CAST(amount AS DOUBLE) AS b, CAST(CAST(customer AS STRING) AS INT) AS c,
       CAST(ts AS DATE) AS d, CAST(quantity AS DECIMAL(10, 2)) AS e FROM orders;

-- case comparison
SELECT weight > 5000 AS a, amount BETWEEN 100 AND 50000 AS b, country IN ('country-1', 'country-22', 'x') AS c,
       GREATEST(customer, id) AS d, url < note AS e FROM orders;

-- case logic
SELECT CASE WHEN quantity < 10 THEN 'few' WHEN quantity < 40 THEN 'some' ELSE country END AS a,
       COALESCE(note, url) AS b, NULLIF(quantity, 7) AS c, quantity > 9 AND customer < 500 OR id = 3 AS d FROM orders;

-- case arithmetic
SELECT id * 3 + customer AS a, MOD(customer, 7) AS b, amount * quantity AS c, amount - 0.05 AS d, weight / 8 AS e
FROM orders;

-- case mathematics
SELECT SQRT(weight) AS a, LN(weight + 1) AS b, ROUND(amount, 1) AS c, FLOOR(weight) AS d, ABS(customer - 500) AS e
FROM orders;

-- case strings
SELECT UPPER(url) AS a, SUBSTRING(url, 9, 12) AS b, country || '/' || note AS c, REPLACE(url, 'item', 'x') AS d,
       POSITION('?' IN url) AS e, LPAD(country, 12, '*') AS f, CHAR_LENGTH(note) AS g FROM orders;

-- case patterns
SELECT url LIKE '%item_id=1%' AS a, REGEXP_EXTRACT(url, 'id=([0-9]+)', 1) AS b, REGEXP_REPLACE(note, '[a-f]+', '-') AS c,
       REGEXP_EXTRACT(note, '(a|bc)+([d-k]{2,})z?', 2) AS d
FROM orders;
SELECT url LIKE '%item_id=1%' AS a, regexp_extract(url, 'id=([0-9]+)', 1) AS b,
       regexp_replace(note, '[a-f]+', '-', 'g') AS c, nullif(regexp_extract(note, '(a|bc)+([d-k]{2,})z?', 2), '') AS d FROM orders;

-- case hashes
SELECT MD5(url) AS a, SHA256(country) AS b, TO_BASE64(country) AS c FROM orders;
SELECT md5(url) AS a, sha256(country) AS b, to_base64(encode(country)) AS c FROM orders;

-- case time
SELECT DATE_FORMAT(ts, 'yyyy-MM-dd HH:mm:ss') AS a, EXTRACT(MONTH FROM ts) AS b, CAST(FLOOR(ts TO HOUR) AS DATE) AS c,
       HOUR(ts + INTERVAL '90' MINUTE) AS d FROM orders;
SELECT strftime(ts, '%Y-%m-%d %H:%M:%S') AS a, month(ts) AS b, date_trunc('hour', ts)::DATE AS c,
       hour(ts + INTERVAL 90 MINUTE) AS d FROM orders;

-- case collections
SELECT ARRAY[id, customer][2] AS a, CARDINALITY(SPLIT(url, '/')) AS b, ARRAY_CONTAINS(ARRAY[quantity, 3], 7) AS c,
       MAP['k', quantity]['k'] AS d FROM orders;
SELECT [id, customer][2] AS a, len(split(url, '/')) AS b, list_contains([quantity, 3], 7) AS c,
       MAP {'k': quantity}['k'] AS d FROM orders;

-- case json
SELECT JSON_VALUE('{"to": {"country": "' || country || '"}, "n": 1}', '$.to.country') AS a,
       JSON_OBJECT('id' VALUE id, 'url' VALUE url) AS b FROM orders;
SELECT ('{"to": {"country": "' || country || '"}, "n": 1}') ->> '$.to.country' AS a,
       json_object('id', id, 'url', url)::VARCHAR AS b FROM orders;

-- case aggregates
SELECT country, MIN(url) AS a, MAX(ts) AS b, SUM(weight) AS c, COUNT(DISTINCT customer) AS d, COUNT(note) AS e
FROM orders GROUP BY country;
