-- Phones by descending traffic, in Hadoop's text format.
--
-- As in Hadoop this takes two shuffles, since the sort key is known only after
-- the first: one groups by phone, and one sorts by total. The second cuts the
-- totals into ranges, so the three parts, one after another, are in order.
SET reducers = 3;

COPY (
    SELECT phone, sum(up_flow) AS up, sum(down_flow) AS down, sum(up_flow + down_flow) AS total
    FROM read_csv('testdata/flows.csv', types = {'phone': 'VARCHAR'})
    GROUP BY phone
    ORDER BY total DESC, phone
) TO 'out/flows_by_total/' (FORMAT text, OVERWRITE true);

-- A folder reads back in order, with the names and types in its manifest.
FROM 'out/flows_by_total/' LIMIT 5;

/* Output:
phone,up,down,total
13900008613,18842,488612,507454
13800002770,5397,349822,355219
13800007616,20130,313494,333624
13900008225,508,327203,327711
13700002239,26340,294737,321077
*/
