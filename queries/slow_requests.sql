-- Exact quantiles from JSON lines. A quantile has no combiner: the shuffle sorts
-- each group's values, so a group may be larger than memory.
SELECT path,
       count(*) AS requests,
       count(*) FILTER (WHERE status >= 400) AS failed,
       median(ms) AS median_ms,
       quantile_disc(ms, 0.95) AS p95_ms
FROM 'testdata/requests.jsonl'
GROUP BY path
ORDER BY p95_ms DESC;

/* Output:
path,requests,failed,median_ms,p95_ms
/checkout,19,0,128.0,287
/,137,8,33.0,91
/basket,43,4,30.0,80
/search,101,7,31.0,74
*/
