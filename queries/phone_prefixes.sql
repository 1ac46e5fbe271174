-- A custom partitioner: four phone prefixes get a file each, and the rest a fifth.
--
-- reducer(…) is Hadoop's getPartition. With one reducer, that one takes every
-- row; with two to four the job fails; with six, the sixth file has no rows.
SET reducers = 5;

COPY (
    SELECT phone, sum(up_flow) AS up, sum(down_flow) AS down
    FROM read_csv('testdata/flows.csv', types = {'phone': 'VARCHAR'})
    GROUP BY phone
    DISTRIBUTE BY reducer(
        CASE left(phone, 3) WHEN '136' THEN 0 WHEN '137' THEN 1 WHEN '138' THEN 2 WHEN '139' THEN 3 ELSE 4 END
    )
) TO 'out/phone_prefixes/' (FORMAT csv, OVERWRITE true);

SELECT filename, count(*) AS phones, min(phone) AS first, max(phone) AS last
FROM read_csv('out/phone_prefixes/', filename = true)
GROUP BY filename
ORDER BY filename;

/* Output:
filename,phones,first,last
out/phone_prefixes/part-r-00000.csv,2,13600001390,13600009522
out/phone_prefixes/part-r-00001.csv,6,13700000390,13700009941
out/phone_prefixes/part-r-00002.csv,7,13800000588,13800009927
out/phone_prefixes/part-r-00003.csv,3,13900006447,13900008613
out/phone_prefixes/part-r-00004.csv,6,13500008359,18200008340
*/
