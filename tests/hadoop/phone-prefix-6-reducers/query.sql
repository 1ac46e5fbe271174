-- A reducer that gets no row still writes its file. The expected parts were written by Hadoop 3.5.0.
SET reducers = 6;
COPY (
    SELECT phone, sum(up_flow) AS up, sum(down_flow) AS down, sum(up_flow + down_flow) AS total
    FROM read_csv('flows.csv', types = {'phone': 'VARCHAR'})
    GROUP BY phone
    DISTRIBUTE BY reducer(CASE left(phone, 3) WHEN '136' THEN 0 WHEN '137' THEN 1 WHEN '138' THEN 2 WHEN '139' THEN 3 ELSE 4 END)
) TO 'out/' (FORMAT text);
