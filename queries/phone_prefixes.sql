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
*/
