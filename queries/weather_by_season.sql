-- Groups a Parquet file. Only the columns that the query names are read, and
-- because it orders by its group keys, one range shuffle does both.
SELECT station,
       quarter(day) AS quarter,
       round(avg(celsius), 1) AS mean_celsius,
       count(*) FILTER (WHERE rain_mm > 0) AS wet_days
FROM 'testdata/weather.parquet'
WHERE day >= DATE '2024-01-01' AND station IN ('Bergen', 'Lisbon')
GROUP BY ALL
ORDER BY station, quarter;

/* Output:
*/
