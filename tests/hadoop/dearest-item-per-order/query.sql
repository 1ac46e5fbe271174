-- What a secondary sort with a grouping comparator computes: the first row of each group. The expected parts were
-- written by Hadoop 3.5.0.
SET reducers = 3;
SET partition_hash = 'hadoop';
COPY (
    SELECT order_id, first(item ORDER BY price DESC) AS item, max(price)::DECIMAL(10, 2) AS price
    FROM 'orders.csv'
    GROUP BY order_id
) TO 'out/' (FORMAT text);
