-- For DuckDB: the rows that each Nexmark query must keep by the end of its input. What a window holds until it closes
-- is counted as nothing.

-- case q3
SELECT id, name, city, state FROM person WHERE state IN ('CA', 'ID', 'OR');
SELECT id, seller FROM auction WHERE category = 10;

-- case q4
SELECT id, category, ts, expires FROM auction;
SELECT auction, price, ts FROM bid;
SELECT a.id, a.category, max(b.price) FROM auction a JOIN bid b ON b.auction = a.id AND b.ts BETWEEN a.ts AND a.expires
GROUP BY ALL;

-- case q7
SELECT auction, bidder, price, ts, extra FROM bid;

-- case q9
SELECT * FROM auction;
SELECT auction, bidder, price, ts, extra FROM bid;
SELECT a.*, b.bidder, b.price, b.ts, b.extra FROM auction a JOIN bid b ON b.auction = a.id AND b.ts BETWEEN a.ts AND a.expires
QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.ts) = 1;

-- case q15
SELECT DISTINCT ts::DATE, bidder FROM bid;
SELECT DISTINCT ts::DATE, auction FROM bid;

-- case q16
SELECT bidder FROM (SELECT DISTINCT channel, ts::DATE, bidder FROM bid);
SELECT auction FROM (SELECT DISTINCT channel, ts::DATE, auction FROM bid);

-- case q17
SELECT auction, ts::DATE::VARCHAR, count(*), count(*), count(*), count(*), min(price), max(price), sum(price)
FROM bid GROUP BY ALL;

-- case q18
SELECT * FROM bid QUALIFY row_number() OVER (PARTITION BY auction, bidder ORDER BY ts DESC) = 1;

-- case q19
SELECT * FROM bid QUALIFY row_number() OVER (PARTITION BY auction ORDER BY price DESC) <= 10;

-- case q20
SELECT * FROM bid;
SELECT * FROM auction WHERE category = 10;
