-- Scans with a filter or an aggregate. The tables are in harness/datasets.py.

-- case count
SELECT COUNT(*) AS n FROM orders WHERE quantity > 25;

-- case sum
SELECT SUM(amount) AS total, MAX(weight) AS heaviest, MIN(ts) AS earliest FROM orders;

-- case group
SELECT country, COUNT(*) AS n, SUM(quantity) AS items, MAX(amount) AS largest FROM orders GROUP BY country;

-- case rare-rows
SELECT * FROM orders WHERE customer = 4242;

-- case time-range
SELECT COUNT(*) AS n, SUM(amount) AS total FROM orders
WHERE ts >= TIMESTAMP '2026-01-01 00:01:00' AND ts < TIMESTAMP '2026-01-03 00:00:00';

-- case text-equal
SELECT SUM(amount) AS total FROM orders WHERE country = 'country-7';

-- case text-search
SELECT COUNT(*) AS n FROM orders WHERE url LIKE '%/42/%' AND note IS NOT NULL;

-- case wide-few
SELECT c2, SUM(c75) AS total FROM wide WHERE c148 > 6000 GROUP BY c2;

-- case wide-all
SELECT * FROM wide WHERE c0 < 1000;
