-- Small files with every type and encoding, for the fuzzers to start from.
CREATE VIEW flat AS
SELECT n AS a, nullif(n % 3, 1) * 1.25 AS price, 'é "text", ' || n % 4 AS s, repeat('x', n) AS long, DATE '2024-03-01' + n::INT AS day
FROM range(12) t(n);
CREATE VIEW nested AS SELECT a, {'c': [s, NULL], 'd': day} AS b, MAP {'k': price::DOUBLE} AS m FROM flat;

COPY (FROM flat LIMIT 5) TO 'corpus/rows.csv';
COPY (FROM nested LIMIT 3) TO 'corpus/rows.json';
COPY (SELECT a AS k, s FROM flat ORDER BY k) TO 'corpus/folder/' (FORMAT csv);
COPY flat TO 'corpus/parquet/plain.parquet' (COMPRESSION none, PARQUET_VERSION V1);
COPY flat TO 'corpus/parquet/snappy.parquet' (WRITE_BLOOM_FILTER);
COPY nested TO 'corpus/parquet/nested.parquet' (COMPRESSION none);
COPY (SELECT n * 7 AS rising, n % 2 = 0 AS even, n / 3 AS third, 'key' || n % 5 AS coded FROM range(200) t(n))
TO 'corpus/parquet/runs.parquet' (COMPRESSION none);
COPY (SELECT 'prefix' || n AS s, n::HUGEINT AS wide FROM range(100) t(n)) TO 'corpus/parquet/text.parquet' (COMPRESSION none);
COPY (SELECT a, s FROM flat) TO 'corpus/parquet/lz4.parquet' (COMPRESSION lz4);
