-- Loads one day of sales into a partitioned folder, and checks it. Each night:
--
--     mrsql --param day=2024-01-02 -f queries/nightly_load.sql
--
-- OVERWRITE_PARTITIONS replaces that day and keeps the others, so the script
-- can be run again after a failure, or when the day's source has been mended.
CREATE VIEW source AS FROM 'testdata/sales.csv' WHERE day = $day;

COPY (FROM source WHERE coupon IS NULL)
TO 'out/sales/' (PARTITION_BY (day), OVERWRITE_PARTITIONS);

-- Orders with a coupon stand for rows that come late. APPEND puts them in a
-- file of their own.
COPY (FROM source WHERE coupon IS NOT NULL)
TO 'out/sales/' (PARTITION_BY (day), APPEND);

-- A failed check ends the script with status 1.
SELECT CASE WHEN count(*) = (SELECT count(*) FROM source) THEN count(*)
            ELSE error('the folder and the source disagree') END AS orders
FROM 'out/sales/' WHERE day = $day;

-- Compaction reads the day, and writes it back as one sorted file.
COPY (FROM 'out/sales/' WHERE day = $day ORDER BY order_id)
TO 'out/sales/' (PARTITION_BY (day), OVERWRITE_PARTITIONS);

SELECT day, count(*) AS orders, count(DISTINCT filename) AS files
FROM read_parquet('out/sales/', filename = true) GROUP BY day ORDER BY day;

/* Output:
orders
3
day,orders,files
2024-01-02,3,1
*/
