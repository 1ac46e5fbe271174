-- The dearest item of each order: Hadoop's auxiliary sort.
--
-- In Hadoop the key is (order, price), a grouping comparator looks at the order
-- alone, and the reducer keeps its first value. Here the ORDER BY inside the
-- aggregate says all of that.
SELECT order_id,
       first(item ORDER BY price DESC) AS dearest,
       max(price) AS price,
       string_agg(item, ' > ' ORDER BY price DESC) AS basket
FROM 'testdata/sales.csv'
GROUP BY order_id
ORDER BY order_id
LIMIT 5;

/* Output:
order_id,dearest,price,basket
10001,rain jacket,129.0,rain jacket
10002,"tent, 2 person",189.0,"tent, 2 person > sleeping bag > helmet > head torch"
10003,wool socks,14.5,wool socks
10004,fleece,59.9,fleece
10005,helmet,64.0,helmet > instant coffee
*/
