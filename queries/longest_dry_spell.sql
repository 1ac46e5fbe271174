-- Each station's longest dry spell: a reducer script that relies on the secondary sort.
--
-- DISTRIBUTE BY gives one process all of a station's rows, and SORT BY puts them
-- in order of day, so the script holds only a few numbers however long the record is.
-- Run it with --stats to see the script's own counter, Weather.stations.
ADD FILE queries/scripts/dry_spell.awk;
SET reducers = 2;

FROM (
    FROM 'testdata/weather.parquet'
    DISTRIBUTE BY station
    SORT BY station, day
)
REDUCE station, day, rain_mm USING 'awk -f dry_spell.awk' AS (station, dry_days INTEGER, ended DATE)
ORDER BY station;

/* Output:
station,dry_days,ended
Bergen,5,2023-01-10
Kraków,11,2023-02-04
Lisbon,35,2023-07-08
Zürich,8,2023-06-01
*/
