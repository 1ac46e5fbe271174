-- Total order with boundaries of our own: a to g, h to n, and o to z.
--
-- SPLITS takes the place of the sample. Two boundaries give three parts, and a
-- word equal to a boundary goes to the later one.
COPY (
    SELECT word, count(*) AS n
    FROM (SELECT unnest(string_split(line, ' ')) AS word FROM read_lines('testdata/harbour.txt'))
    GROUP BY word
    ORDER BY word
) TO 'out/word_ranges/' (FORMAT csv, SPLITS ['h', 'o'], OVERWRITE true);

SELECT filename, min(word) AS first, max(word) AS last, count(*) AS words
FROM read_csv('out/word_ranges/', filename = true)
GROUP BY filename
ORDER BY filename;

/* Output:
filename,first,last,words
out/word_ranges/part-r-00000.csv,a,fog,17
out/word_ranges/part-r-00001.csv,harbour,north,8
out/word_ranges/part-r-00002.csv,on,yacht,13
*/
