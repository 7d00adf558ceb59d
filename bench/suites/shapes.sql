-- Keys and inputs that Nexmark lacks. The tables are in harness/datasets.py.

-- case wide-rows
SELECT * FROM wide;

-- case even-keys
SELECT even, COUNT(*) AS n, SUM(v) AS total FROM keyed GROUP BY even;

-- case skewed-keys
SELECT skewed, COUNT(*) AS n, SUM(v) AS total FROM keyed GROUP BY skewed;

-- case a-key-a-row
SELECT single, COUNT(*) AS n, SUM(v) AS total FROM keyed GROUP BY single;

-- case distinct-values
SELECT v, COUNT(DISTINCT even) AS n FROM keyed GROUP BY v;

-- case long-keys
SELECT k, COUNT(*) AS n, MAX(v) AS most FROM long_keyed GROUP BY k;

-- case updating-sum
SELECT branch, COUNT(*) AS n, SUM(balance) AS total FROM accounts GROUP BY branch;

-- case updating-max
SELECT branch, MAX(balance) AS most FROM accounts GROUP BY branch;

-- case updating-top
SELECT branch, id, balance
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY branch ORDER BY balance DESC, id) AS place FROM accounts)
WHERE place <= 3;
