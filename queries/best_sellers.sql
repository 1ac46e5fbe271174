-- The two best-selling items of each country: a join, a grouping and a window.
SELECT country, item, sum(quantity) AS sold
FROM 'testdata/sales.csv'
JOIN 'testdata/stores.csv' USING (city)
GROUP BY country, item
QUALIFY row_number() OVER (PARTITION BY country ORDER BY sold DESC, item) <= 2
ORDER BY country, sold DESC, item;

/* Output:
*/
