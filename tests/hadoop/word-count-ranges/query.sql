-- TotalOrderPartitioner with the ranges a-g, h-n and o-z. The words h and o open the later part. The expected parts
-- were written by Hadoop 3.5.0.
COPY (
    SELECT word, count(*) AS n
    FROM (SELECT unnest(string_split(line, ' ')) AS word FROM read_lines('input.txt'))
    GROUP BY word
    ORDER BY word
) TO 'out/' (FORMAT text, SPLITS ['h', 'o']);
