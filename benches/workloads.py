"""The queries of the race. `{name.ext}` in a query stands for a file from datasets.py."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Workload:
    name: str
    sql: str
    #: An expression over the result's columns that must never decrease from row to row.
    sorted_by: str | None = None
    output: str = "parquet"
    memory_mb: int | None = None
    #: mrsql reads a pipe and writes to standard output; the peers still get files.
    piped: bool = False
    #: The same job for engines whose SQL differs.
    spelled: dict[str, str] = field(default_factory=dict)
    #: Parquet files that the query knows by their stems, without placeholders.
    tables: tuple[str, ...] = ()

    @property
    def suite(self) -> str:
        return self.name.split("/")[0]


def grouped(keys: str, aggregates: str, source: str = "{groups.parquet}") -> str:
    return f"SELECT {keys}, {aggregates} FROM {source} GROUP BY {keys}"


def visits(name: str, select: str, rest: str = "") -> Workload:
    return Workload(f"web/{name}", f"SELECT {select} FROM {{visits.parquet}} {rest}")


def busiest(name: str, keys: str, more: str = "", where: str = "true") -> Workload:
    return visits(
        name, f"{keys}, count(*) AS n{more}", f"WHERE {where} GROUP BY {keys} ORDER BY n DESC, {keys} LIMIT 10"
    )


def running(name: str, window: str, rows: int, memory_mb: int | None = None) -> Workload:
    sql = f"SELECT count(w) AS n FROM (SELECT {window} AS w FROM (SELECT range AS i FROM range({rows})))"
    return Workload(f"shapes/{name}", sql, memory_mb=memory_mb)


def ordered(column: str, order: str) -> str:
    return f"SELECT {column}, rising FROM {SHAPES} ORDER BY {order}"


SHAPES = "{shapes.parquet}"
POINTS = "(SELECT range * 7919 % 1000000 AS k FROM range(400000))"
RANGES = "(SELECT range * 100 AS low, range * 100 + 99 AS high FROM range(10000))"
DOUBLINGS = "".join(
    f", c{n + 1} AS (SELECT a.g, (a.t + b.t) // 2 AS t FROM c{n} AS a JOIN c{n} AS b USING (g))" for n in range(24)
)
DEFAULT_SUITES = ["groupby", "csv", "sort", "spill", "join"]
ALL_IDS = "id1, id2, id3, id4, id5, id6"
MEDIANS = "median(v3) AS m, stddev(v3) AS s"
WORDS = "SELECT word, count(*) AS n FROM (SELECT {split} AS word FROM {source}) GROUP BY word"
CLICKS = "{sorted_clicks.parquet}"
# A click more than half an hour after a visitor's last one starts a session.
SESSIONS = (
    "SELECT visitor, count(*) AS clicks, sum(CASE WHEN second - before <= 1800 THEN 0 ELSE 1 END) AS sessions"
    " FROM (SELECT visitor, second, lag(second) OVER (PARTITION BY visitor ORDER BY second) AS before"
    f" FROM {CLICKS}) AS gaps GROUP BY visitor"
)
REVENUE = "sum(l_extendedprice * (1 - l_discount))"

WORKLOADS = [
    # q1 to q10 are the questions of the h2o.ai group-by benchmark.
    Workload("groupby/q1", grouped("id1", "sum(v1) AS v1")),
    Workload("groupby/q2", grouped("id1, id2", "sum(v1) AS v1")),
    Workload("groupby/q3", grouped("id3", "sum(v1) AS v1, avg(v3) AS v3")),
    Workload("groupby/q4", grouped("id4", "avg(v1) AS v1, avg(v2) AS v2, avg(v3) AS v3")),
    Workload("groupby/q5", grouped("id6", "sum(v1) AS v1, sum(v2) AS v2, sum(v3) AS v3")),
    Workload(
        "groupby/q6",
        grouped("id4, id5", MEDIANS),
        spelled={"clickhouse": grouped("id4, id5", "quantileExactInclusive(0.5)(v3) AS m, stddevSamp(v3) AS s")},
    ),
    Workload("groupby/q7", grouped("id3", "max(v1) - min(v2) AS spread")),
    Workload(
        "groupby/q8",
        "SELECT id6, v3 FROM (SELECT id6, v3, row_number() OVER (PARTITION BY id6 ORDER BY v3 DESC) AS place"
        " FROM {groups.parquet}) AS ranked WHERE place <= 2",
    ),
    Workload("groupby/q9", grouped("id2, id4", "pow(corr(v1, v2), 2) AS r2")),
    Workload("groupby/q10", grouped(ALL_IDS, "sum(v3) AS v3, count(*) AS n")),
    Workload("groupby/by-key", grouped("id6, id4", "sum(v1) AS v1") + " ORDER BY id6, id4", "(id6, id4)"),
    Workload("groupby/by-total", grouped("id3, id5", "sum(v3) AS total") + " ORDER BY total DESC", "-total"),
    Workload("csv/few-groups", grouped("id1", "sum(v1) AS v1", "{groups.csv}")),
    Workload("csv/many-groups", grouped("id3", "sum(v1) AS v1, avg(v3) AS v3", "{groups.csv}")),
    Workload(
        "csv/weather",
        grouped("station", "min(celsius) AS low, avg(celsius) AS mean, max(celsius) AS high", "{weather.csv}")
        + " ORDER BY station",
        sorted_by="station",
    ),
    Workload(
        "csv/word-count",
        WORDS.format(split="unnest(string_split(line, ' '))", source="{words.txt}"),
        spelled={
            "clickhouse": WORDS.format(split="arrayJoin(splitByChar(' ', line))", source="{words.txt}"),
            "datafusion": WORDS.format(split="unnest(string_to_array(line, ' '))", source="{words.txt}"),
            "polars": "SELECT word, count(*) AS n FROM"
            " (SELECT unnest(string_to_array(line, ' ')) AS word FROM {words.txt}) AS words GROUP BY word",
        },
    ),
    Workload("sort/ints", "SELECT k FROM {ints.parquet} ORDER BY k", "k"),
    Workload("sort/tera", "SELECT * FROM {tera.parquet} ORDER BY k", "k"),
    Workload("sort/urls", "SELECT * FROM {urls.parquet} ORDER BY url", "url"),
    Workload("sort/skew", "SELECT * FROM {skew.parquet} ORDER BY k", "k"),
    Workload(
        "sort/wide",
        "SELECT * FROM {lineitem.parquet} ORDER BY l_shipdate, l_extendedprice DESC",
        "(l_shipdate, -l_extendedprice)",
    ),
    Workload(
        "sort/top-100",
        "SELECT * FROM {lineitem.parquet} ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber LIMIT 100",
        "-l_extendedprice",
    ),
    Workload("sort/csv-to-csv", "SELECT * FROM {groups.csv} ORDER BY id3, id6", "(id3, id6)", output="csv"),
    Workload("spill/tera", "SELECT * FROM {tera.parquet} ORDER BY k", "k", memory_mb=256),
    Workload("spill/skew", "SELECT * FROM {skew.parquet} ORDER BY k", "k", memory_mb=256),
    Workload("spill/csv-pipe", "SELECT * FROM {groups.csv} ORDER BY id6", "id6", "csv", memory_mb=256, piped=True),
    Workload("spill/all-groups", grouped(ALL_IDS, "sum(v3) AS v3, count(*) AS n"), memory_mb=256),
    Workload(
        "spill/distinct",
        "SELECT k % 7 AS bucket, count(DISTINCT payload) AS n FROM {skew.parquet} GROUP BY bucket",
        memory_mb=256,
    ),
    # Questions in the manner of TPC-H 1, 3, 5, 6, 13 and 18, on its data.
    Workload(
        "join/pricing",
        f"SELECT l_returnflag, l_linestatus, sum(l_quantity) AS quantity, {REVENUE} AS revenue,"
        " avg(l_extendedprice) AS price, count(*) AS n FROM {lineitem.parquet}"
        " WHERE l_shipdate <= DATE '1998-09-02' GROUP BY l_returnflag, l_linestatus"
        " ORDER BY l_returnflag, l_linestatus",
        "(l_returnflag, l_linestatus)",
    ),
    Workload(
        "join/unshipped",
        f"SELECT l_orderkey, {REVENUE} AS revenue, o_orderdate FROM {{lineitem.parquet}} AS l"
        " JOIN {orders.parquet} AS o ON l.l_orderkey = o.o_orderkey"
        " JOIN {customer.parquet} AS c ON o.o_custkey = c.c_custkey"
        " WHERE c_mktsegment = 'BUILDING' AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'"
        " GROUP BY l_orderkey, o_orderdate ORDER BY revenue DESC LIMIT 10",
        "-revenue",
    ),
    Workload(
        "join/by-nation",
        f"SELECT n_name, {REVENUE} AS revenue FROM {{lineitem.parquet}} AS l"
        " JOIN {orders.parquet} AS o ON l.l_orderkey = o.o_orderkey"
        " JOIN {customer.parquet} AS c ON o.o_custkey = c.c_custkey"
        " JOIN {nation.parquet} AS n ON c.c_nationkey = n.n_nationkey"
        " WHERE n_regionkey = 2 AND o_orderdate >= DATE '1994-01-01' AND o_orderdate < DATE '1995-01-01'"
        " GROUP BY n_name ORDER BY revenue DESC",
        "-revenue",
    ),
    Workload(
        "join/filter-only",
        "SELECT sum(l_extendedprice * l_discount) AS revenue FROM {lineitem.parquet}"
        " WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'"
        " AND l_discount > 0.045 AND l_discount < 0.075 AND l_quantity < 24",
    ),
    Workload(
        "join/order-counts",
        "SELECT n, count(*) AS customers FROM (SELECT c_custkey, count(o_orderkey) AS n"
        " FROM {customer.parquet} AS c LEFT JOIN {orders.parquet} AS o ON c.c_custkey = o.o_custkey"
        " GROUP BY c_custkey) AS counts GROUP BY n ORDER BY n",
        "n",
    ),
    Workload(
        "join/large-orders",
        "SELECT o_orderkey, o_totalprice FROM {orders.parquet} WHERE o_orderkey IN"
        " (SELECT l_orderkey FROM {lineitem.parquet} GROUP BY l_orderkey HAVING sum(l_quantity) > 300)"
        " ORDER BY o_totalprice DESC",
        "-o_totalprice",
    ),
    # The questions of web analytics, on a wide table with long-tailed keys.
    visits("visitors", "count(DISTINCT visitor_id) AS n"),
    visits("searches", "count(DISTINCT search) AS n"),
    visits(
        "one-visitor",
        "view_id, url",
        "WHERE visitor_id = (SELECT max(visitor_id) FROM {visits.parquet} WHERE site = 1)",
    ),
    visits("span", "min(seen) AS earliest, max(seen) AS latest, count(*) AS n"),
    visits("many-sums", ", ".join(f"sum(width + {n}) AS s{n}" for n in range(60))),
    visits("contains", "count(*) AS n", "WHERE url LIKE '%maps.%'"),
    visits("first-matches", "*", "WHERE url LIKE '%maps.%' ORDER BY seen, view_id LIMIT 10"),
    visits(
        "hosts",
        "regexp_replace(referrer, '^http://www[.]([^/]+)/.*$', '\\1') AS host, count(*) AS n, min(referrer) AS example",
        "WHERE referrer <> '' GROUP BY host HAVING count(*) > 20000",
    ),
    busiest("regions", "region", ", count(DISTINCT visitor_id) AS visitors, avg(width) AS mean_width"),
    busiest("devices", "device", ", count(DISTINCT visitor_id) AS visitors", "device <> ''"),
    busiest("top-visitors", "visitor_id"),
    busiest("top-searchers", "visitor_id, search"),
    busiest("top-pages", "url"),
    busiest("top-views", "view_id, address", ", sum(is_reload) AS reloads, avg(width) AS mean_width"),
    busiest("one-site", "title", where="site = 301 AND seen >= TIMESTAMP '2025-03-10 00:00:00' AND is_reload = 0"),
    # Logs, as they arrive.
    Workload("logs/gzip", grouped("id1", "sum(v1) AS v1", "{groups.csv.gz}")),
    Workload("logs/json-kinds", grouped("kind", "count(*) AS n, avg(millis) AS mean", "{events.jsonl}")),
    Workload(
        "logs/json-nested",
        "SELECT e.request.path AS path, count(*) AS n FROM {events.jsonl} AS e WHERE e.request.status = 500 GROUP BY path",
    ),
    Workload("logs/json-to-parquet", "SELECT id, who, kind, tags, millis FROM {events.jsonl} ORDER BY who", "who"),
    Workload(
        "logs/sessions",
        "SELECT site, sum(CASE WHEN before IS NULL OR seen > before + INTERVAL '30 minutes' THEN 1 ELSE 0 END) AS sessions"
        " FROM (SELECT site, seen, lag(seen) OVER (PARTITION BY visitor_id ORDER BY seen, view_id) AS before"
        " FROM {visits.parquet}) AS steps GROUP BY site",
    ),
    Workload(
        "logs/latest",
        "SELECT visitor_id, seen, url FROM (SELECT visitor_id, seen, url, row_number() OVER"
        " (PARTITION BY visitor_id ORDER BY seen DESC, view_id) AS place FROM {visits.parquet}) AS ranked WHERE place = 1",
    ),
    Workload(
        "logs/running-total",
        "SELECT view_id, sum(width) OVER (ORDER BY seen, view_id ROWS UNBOUNDED PRECEDING) AS total FROM {visits.parquet}",
    ),
    # Ordinary queries on which the obvious algorithm is quadratic, or worse. They are in DuckDB's dialect.
    Workload("shapes/range-join", f"SELECT count(*) AS n FROM {POINTS} JOIN {RANGES} ON k BETWEEN low AND high"),
    Workload("shapes/band-join", f"SELECT count(*) AS n FROM {POINTS} JOIN {RANGES} ON k > low - 5 AND k < low + 5"),
    Workload(
        "shapes/like-join",
        "SELECT count(*) AS n FROM (SELECT 'user' || range || '@example.com' AS s FROM range(100000))"
        " JOIN (SELECT 'user' || range || '@%' AS p FROM range(300)) ON s LIKE p",
    ),
    Workload(
        "shapes/many-distinct",
        f"SELECT {', '.join(f'count(DISTINCT (range + {n}) % 1000) AS n{n}' for n in range(100))} FROM range(100000)",
    ),
    Workload("shapes/in-list", f"SELECT count(*) AS n FROM range(5000000) WHERE range IN {list(range(0, 6000, 3))}"),
    Workload(
        "shapes/recursion",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n + 1 FROM r WHERE n < 10000) SELECT sum(n) AS total FROM r",
    ),
    Workload("shapes/cte-chain", f"WITH c0 AS (SELECT range AS g, range AS t FROM range(10)){DOUBLINGS} FROM c24"),
    Workload(
        "shapes/list-beside-items",
        "SELECT sum(x + len(l)) AS total FROM"
        " (SELECT l, unnest(l) AS x FROM (SELECT list(range) AS l FROM range(1000000) GROUP BY range % 100))",
    ),
    Workload(
        "shapes/list-median",
        "SELECT sum(list_median(l)) AS total FROM (SELECT list(range) AS l FROM range(500000) GROUP BY range % 100)",
    ),
    running("running-median", "median(i * 7919 % 1000003) OVER (ORDER BY i)", 300_000, memory_mb=128),
    running("running-mode", "mode(i * 7919 % 1000) OVER (ORDER BY i)", 300_000),
    running("moving-distinct", "sum(DISTINCT i * 7919 % 5000) OVER (ORDER BY i ROWS 2000 PRECEDING)", 300_000),
    # Folders that are sorted by visitor already.
    Workload("sorted/groups", grouped("visitor", "count(*) AS n, sum(cents) AS cents", CLICKS), memory_mb=128),
    Workload("sorted/sessions", SESSIONS, memory_mb=128),
    Workload(
        "sorted/join",
        f"SELECT country, count(*) AS n, sum(cents) AS cents FROM {CLICKS} AS c"
        " JOIN {sorted_visitors.parquet} AS v ON c.visitor = v.visitor GROUP BY country",
        memory_mb=128,
    ),
    Workload("sorted/lookup", f"SELECT * FROM {CLICKS} WHERE visitor = 3702"),
    # Other keys, orders and files, to find cliffs beside the paths that the suites above take.
    Workload("keys/null-groups", grouped("tag, sparse", "count(*) AS n, max(rising) AS top", SHAPES)),
    Workload("keys/zipf-groups", grouped("zipf", "count(*) AS n, sum(amount) AS amount", SHAPES)),
    Workload("keys/decimal-groups", grouped("amount", "count(*) AS n", SHAPES)),
    Workload("keys/null-sort", ordered("sparse", "sparse NULLS LAST"), "coalesce(sparse, 1 << 30)"),
    Workload("keys/float-sort", ordered("reading", "reading"), "reading"),
    Workload("keys/decimal-sort", ordered("amount", "amount"), "amount"),
    # The key's digits are hexadecimal, so mirroring them reverses the order; `z` puts a prefix after its extensions.
    Workload(
        "keys/text-desc",
        ordered("name", "name DESC"),
        "translate(name, '0123456789abcdef', 'fedcba9876543210') || 'z'",
    ),
    Workload("keys/sorted", ordered("name", "rising"), "rising"),
    Workload("keys/reversed", ordered("falling", "falling"), "falling"),
    Workload("keys/small-parquet", grouped("k", "sum(n) AS n, min(v) AS v", "{shards.parquet}")),
    Workload("keys/small-csv", grouped("k", "sum(n) AS n, min(v) AS v", "{shards.csv}")),
    Workload("keys/wide-sort", "SELECT * FROM {hundred.parquet} ORDER BY c0", "c0"),
    Workload("keys/wide-csv", grouped("c50", "sum(c3) AS c3, avg(c97) AS c97", "{hundred.csv}")),
    Workload("keys/quoted-csv", grouped("place", "sum(score) AS score, max(remark) AS remark", "{quoted.csv}")),
    Workload("keys/zstd", grouped("id3", "sum(v1) AS v1, avg(v3) AS v3", "{zstd.parquet}")),
]
