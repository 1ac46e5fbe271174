-- Word count, with the combiner and then without it.
--
-- The answers are the same. Run it with --stats and compare reduce_input_records:
-- with the combiner a reducer gets each word once for each map task, and without
-- it, once for each time that the word occurs.
CREATE VIEW word_count AS
SELECT word, count(*) AS n
FROM (SELECT unnest(string_split(line, ' ')) AS word FROM read_lines('testdata/harbour.txt'))
GROUP BY word;

FROM word_count ORDER BY n DESC, word LIMIT 3;

SET combiner = false;
FROM word_count ORDER BY n DESC, word LIMIT 3;

/* Output:
word,n
the,414
in,113
a,107
word,n
the,414
in,113
a,107
*/
