-- The two best-selling items of each country: a join, a grouping and a window.
SELECT country, item, sum(quantity) AS sold
FROM 'testdata/sales.csv'
JOIN 'testdata/stores.csv' USING (city)
GROUP BY country, item
QUALIFY row_number() OVER (PARTITION BY country ORDER BY sold DESC, item) <= 2
ORDER BY country, sold DESC, item;

/* Output:
country,item,sold
Norway,instant coffee,45
Norway,"inner tube, 28""",42
Poland,"inner tube, 28""",189
Poland,trail mix,185
Portugal,"inner tube, 28""",268
Portugal,wool socks,268
Switzerland,wool socks,107
Switzerland,"inner tube, 28""",98
*/
