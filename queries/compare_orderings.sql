-- Partial against global order, measured on the same rows.
--
--   partial  hash partitions, each sorted: parallel, but the parts' keys overlap
--   single   one reducer: in order, but one thread does all the sorting
--   range    sampled ranges, each sorted: parallel and in order
--
-- On a terminal it also draws each reducer's key range.
SET reducers = 4;

EXPLAIN COMPARE
SELECT celsius, station, day FROM 'testdata/weather.parquet' ORDER BY celsius;

/* Output:
plan,reducers,seconds,shuffle_bytes,spilled_bytes,skew,sorted_within,globally_ordered,rows_per_reducer,...
partial,4,...,true,false,"[...]",...
single,1,...,true,true,[2924],...
range,4,...,true,true,"[...]",...
*/
