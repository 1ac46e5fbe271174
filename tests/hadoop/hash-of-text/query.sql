-- Each key's part is the one that Hadoop 3.5.0's HashPartitioner gives its Text.
SET reducers = 7;
SET partition_hash = 'hadoop';
COPY (SELECT key, hash_code FROM read_csv('keys.csv', types = {'key': 'VARCHAR'}) CLUSTER BY key) TO 'out/' (FORMAT text);
