-- Revenue by city, largest first.
-- Put EXPLAIN before the SELECT to see its MapReduce stages.
SELECT city,
       count(DISTINCT order_id) AS orders,
       sum(quantity * price::DECIMAL(8, 2)) AS revenue
FROM 'testdata/sales.csv'
GROUP BY city
ORDER BY revenue DESC;

/* Output:
*/
