-- A descending, two-condition order on one reducer. The expected parts were written by Hadoop 3.5.0.
SET reducers = 1;
COPY (
    SELECT phone, sum(up_flow) AS up, sum(down_flow) AS down, sum(up_flow + down_flow) AS total
    FROM read_csv('flows.csv', types = {'phone': 'VARCHAR'})
    GROUP BY phone
    ORDER BY total DESC, phone
) TO 'out/' (FORMAT text);
