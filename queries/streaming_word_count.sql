-- Word count with a Hadoop Streaming mapper and reducer.
--
-- CLUSTER BY is the shuffle: each reducer's process gets all lines of its words,
-- sorted. ADD FILE lets a script find a file by its bare name, here or on a cluster.
ADD FILE queries/scripts/mapper.awk;
ADD FILE queries/scripts/reducer.awk;
SET reducers = 2;

WITH mapped AS (
    SELECT TRANSFORM (line) USING 'awk -f mapper.awk' AS (word, one)
    FROM read_lines('testdata/harbour.txt')
    CLUSTER BY word
)
SELECT TRANSFORM (word, one) USING 'awk -f reducer.awk' AS (word, n BIGINT)
FROM mapped
ORDER BY n DESC, word
LIMIT 3;

/* Output:
word,n
the,414
in,113
a,107
*/
