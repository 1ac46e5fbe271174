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
station,quarter,mean_celsius,wet_days
Bergen,1,1.8,52
Bergen,2,10.3,44
Bergen,3,13.8,50
Bergen,4,4.9,59
Lisbon,1,12.3,16
Lisbon,2,19.0,24
Lisbon,3,22.1,19
Lisbon,4,14.7,15
*/
