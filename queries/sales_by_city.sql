-- Revenue by city, largest first.
-- Put EXPLAIN before the SELECT to see its MapReduce stages.
SELECT city,
       count(DISTINCT order_id) AS orders,
       sum(quantity * price::DECIMAL(8, 2)) AS revenue
FROM 'testdata/sales.csv'
GROUP BY city
ORDER BY revenue DESC;

/* Output:
city,orders,revenue
Lisbon,226,57235.38
Kraków,171,38250.90
Zürich,129,32736.15
Porto,139,32547.98
Gdańsk,86,20883.69
Bergen,49,10697.22
*/
