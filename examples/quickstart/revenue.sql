-- Revenue for each city and minute. Order 5 comes out of order, but within the watermark's five seconds.
CREATE TABLE orders (
  id BIGINT, city STRING, amount DECIMAL(10, 2), placed TIMESTAMP(0),
  WATERMARK FOR placed AS placed - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'examples/quickstart/orders.csv', 'format' = 'csv');

SELECT window_start, city, COUNT(*) AS orders, SUM(amount) AS revenue
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(placed), INTERVAL '1' MINUTE))
GROUP BY window_start, window_end, city;
