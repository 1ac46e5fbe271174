-- Word count on three reducers with HashPartitioner. With one map task the combiner cuts 2,750 rows to 339. The
-- expected parts were written by Hadoop 3.5.0.
SET reducers = 3;
SET partition_hash = 'hadoop';
COPY (
    SELECT word, count(*) AS n
    FROM (SELECT unnest(string_split(line, ' ')) AS word FROM read_lines('input.txt'))
    GROUP BY word
) TO 'out/' (FORMAT text);
