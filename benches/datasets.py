"""Deterministic input files for the race, written once into a cache folder."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import standard

TPCH_TABLES = ("lineitem", "orders", "customer", "part", "partsupp", "supplier", "nation", "region")

# pick(i, salt, n) is a reproducible integer in 0..n-1; {rows} is the table's row count.
PICK = "CREATE MACRO pick(i, salt, n) AS (hash(i * 16 + salt) % n::UBIGINT)::BIGINT"
# rare(i, salt, n) is one in 1..n, where k has a chance of about 1/k.
RARE = "CREATE MACRO rare(i, salt, n) AS floor(pow(n, pick(i * 4, salt, 1 << 30) / (1 << 30)))::BIGINT"

GROUPS = """
    SELECT printf('id%03d', 1 + pick(i, 1, 100)) AS id1,
           printf('id%03d', 1 + pick(i, 2, 100)) AS id2,
           printf('id%010d', 1 + pick(i, 3, {rows} // 100)) AS id3,
           (1 + pick(i, 4, 100))::INT AS id4,
           (1 + pick(i, 5, 100))::INT AS id5,
           (1 + pick(i, 6, {rows} // 100))::INT AS id6,
           (1 + pick(i, 7, 5))::INT AS v1,
           (1 + pick(i, 8, 15))::INT AS v2,
           pick(i, 9, 100000000) / 1e6 AS v3
    FROM range({rows}) t(i)"""

# A web log: a few visitors, pages and searches are very common, and most are rare.
VISITS = (
    """
    SELECT pick(i, 1, 1::BIGINT << 62) AS view_id, pick(visitor, 2, 1::BIGINT << 62) AS visitor_id,
           TIMESTAMP '2025-03-01' + INTERVAL (i % ({rows} // 8) * 2592000 // ({rows} // 8) + pick(i, 3, 600)) SECOND AS seen,
           (i * 8 // {rows} * 100 + rare(i, 4, 100))::INT AS site, rare(visitor, 5, 5000)::SMALLINT AS region,
           pick(visitor // 2, 6, 1 << 30)::INT AS address, (800 + 80 * rare(visitor, 7, 20))::SMALLINT AS width,
           if(pick(visitor, 8, 16) = 0, 'phone-' || rare(visitor, 9, 150), '') AS device,
           if(pick(i, 10, 8) = 0, 'как найти ' || left(md5(rare(i, 11, {rows})::VARCHAR), 12), '') AS search,
           'https://' || if(page % 2003 = 7, 'maps.example.org', 'shop' || page % 900 || '.example.com') || '/items/' || page
               || if(page % 2 = 0, '?ref=' || md5(page::VARCHAR), '') AS url,
           'Всё о товаре ' || page // 2 || ' — ' || left(md5((page // 2)::VARCHAR), 9) AS title,
           if(pick(i, 14, 5) = 0, '', 'http://www.host' || rare(i, 15, 20000) || '.example.net/from/' || page % 50) AS referrer,
           (pick(i, 16, 14) = 0)::SMALLINT AS is_reload, """
    + ", ".join(f"rare(i, {20 + n}, {4 ** (1 + n % 8)})::INT AS detail{n}" for n in range(30))
    + """
    FROM (SELECT i, floor({rows} * 0.35 * pow(pick(i // 3, 12, 1 << 30) / (1 << 30), 2.5))::BIGINT AS visitor,
                 if(i % 2 = 0, rare(i, 13, {rows}), pick(i, 13, {rows} // 5)) AS page
          FROM range({rows}) t(i))"""
)

# A data set with PARTITION_BY is a folder with one file for each shard.
SHARDS = """
    SELECT i * 1000 // {rows} AS shard, pick(i, 1, 20000) AS k, 'v' || pick(i, 2, 1000000) AS v, pick(i, 3, 100) AS n
    FROM range({rows}) t(i)"""

COLUMN_KINDS = ("pick(i * 8, {n}, 1000000)", "pick(i * 8, {n}, 100000) / 100", "'s' || pick(i * 8, {n}, 200)")
HUNDRED_COLUMNS = ", ".join(f"{COLUMN_KINDS[n % 3].format(n=n)} AS c{n}" for n in range(100))

# file name -> (rows at scale 1, query, COPY options)
RECIPES = {
    "groups.parquet": (10_000_000, GROUPS, ""),
    "groups.csv": (10_000_000, "FROM '{groups.parquet}'", ""),
    "groups.csv.gz": (10_000_000, "FROM '{groups.parquet}' LIMIT {rows} // 2", ""),
    "visits.parquet": (5_000_000, VISITS, ""),
    "events.jsonl": (
        2_000_000,
        """SELECT i AS id, 'u' || rare(i, 1, 500000) AS who, ['view', 'click', 'buy', 'leave'][rare(i, 2, 5)] AS kind,
                  {'path': '/items/' || rare(i, 3, 100000), 'status': if(pick(i, 4, 50) = 0, 500, 200),
                   'agent': 'Browser/' || pick(i, 5, 30) || ' (a "quoted" system)'} AS request,
                  ['t' || pick(i, j, 40) FOR j IN range(pick(i, 6, 4))] AS tags, pick(i, 7, 500000) / 100 AS millis
           FROM range({rows}) t(i)""",
        "",
    ),
    "weather.csv": (
        30_000_000,
        """SELECT 'St' || left(md5(s::VARCHAR), 3 + s % 14) || s AS station,
                  ((s % 60) - 20 + (pick(i, 2, 400) - 200) / 10)::DECIMAL(4, 1) AS celsius
           FROM (SELECT i, pick(i, 1, 413) AS s FROM range({rows}) t(i))""",
        "",
    ),
    "words.txt": (
        3_000_000,
        """SELECT array_to_string([
                    'w' || hex(floor(pow(1e6, pick(i, j, 1000000) / 1e6))::BIGINT * 7919)
                    FOR j IN range(10)], ' ')
           FROM range({rows}) t(i)""",
        "(FORMAT csv, HEADER false)",
    ),
    "ints.parquet": (20_000_000, "SELECT pick(i, 1, 1::BIGINT << 62) AS k FROM range({rows}) t(i)", ""),
    "tera.parquet": (
        10_000_000,
        """SELECT left(to_base64(unhex(md5(i::VARCHAR))), 10) AS k,
                  printf('%032X', i) || md5('a' || i) || repeat(chr(65 + (i % 26)::INT), 26) AS payload
           FROM range({rows}) t(i)""",
        "",
    ),
    "urls.parquet": (
        5_000_000,
        """SELECT 'https://www.example.com/catalog/' || pick(i, 1, 40) || '/items/'
                  || left(md5(i::VARCHAR), 6 + i % 20) AS url, i AS id
           FROM range({rows}) t(i)""",
        "",
    ),
    "skew.parquet": (
        10_000_000,
        """SELECT CASE WHEN pick(i, 1, 10) < 6 THEN 500000 ELSE pick(i, 2, 1000000) END AS k,
                  i AS id, md5(i::VARCHAR) AS payload
           FROM range({rows}) t(i)""",
        "",
    ),
    "shapes.parquet": (
        10_000_000,
        """SELECT i AS rising, {rows} - i AS falling,
                  CASE WHEN pick(i, 1, 10) > 2 THEN pick(i, 2, 100000) END AS sparse,
                  CASE WHEN pick(i, 3, 10) > 2 THEN 'tag' || pick(i, 4, 300) END AS tag,
                  (pick(i, 5, 1::BIGINT << 50) / (1::BIGINT << 49) - 1) * pow(10, pick(i, 6, 9)) AS reading,
                  (pick(i, 7, 10000000) / 100)::DECIMAL(12, 2) AS amount,
                  floor(pow({rows}, pick(i, 8, 1000000007) / 1000000007))::BIGINT AS zipf,
                  left(md5(i::VARCHAR), 4 + i % 14) AS name
           FROM range({rows}) t(i)""",
        "",
    ),
    "zstd.parquet": (10_000_000, GROUPS, "(COMPRESSION zstd)"),
    "hundred.parquet": (500_000, f"SELECT {HUNDRED_COLUMNS} FROM range({{rows}}) t(i)", ""),
    "hundred.csv": (500_000, "FROM '{hundred.parquet}'", ""),
    "quoted.csv": (
        4_000_000,
        """SELECT i AS id, 'Town ' || pick(i, 1, 5000) || ', Region ' || pick(i, 2, 9) AS place,
                  CASE pick(i, 3, 20) WHEN 0 THEN 'a "quoted" word ' WHEN 1 THEN 'two' || chr(10) || 'lines '
                                      ELSE 'plain words ' END || md5(i::VARCHAR) AS remark,
                  pick(i, 4, 1000) AS score
           FROM range({rows}) t(i)""",
        "(FORCE_QUOTE (place, remark))",
    ),
    "shards.parquet": (5_000_000, SHARDS, "(FORMAT parquet, PARTITION_BY (shard))"),
    "shards.csv": (5_000_000, SHARDS, "(FORMAT csv, PARTITION_BY (shard))"),
    "clicks.parquet": (
        20_000_000,
        """SELECT 3 * pick(i, 1, {rows} // 4) AS visitor, 1700000000 + pick(i, 2, 86400) AS second,
                  pick(i, 3, 10000)::INT AS cents
           FROM range({rows}) t(i)""",
        "",
    ),
    "visitors.parquet": (
        5_000_000,
        """SELECT 3 * i AS visitor, pick(i, 1, 200)::INT AS country, (18 + pick(i, 2, 70))::INT AS age
           FROM range({rows}) t(i) ORDER BY hash(i)""",
        "",
    ),
}

# folder name -> (data set, keys). mrsql writes these folders, and every engine reads the same parts.
SORTED = {
    "sorted_clicks.parquet": ("clicks.parquet", "visitor, second"),
    "sorted_visitors.parquet": ("visitors.parquet", "visitor"),
}


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False})


def ensure(folder: Path, name: str, scale: float, mrsql: str = "mrsql") -> Path:
    """Return the path of the data set `name`, writing it first if it is missing."""
    path = folder / name
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    print(f"writing {name}", file=sys.stderr)
    if path.parent.name == "tpcds":
        standard.write_tpcds(path.parent, scale)
        return path
    if path.suffix == ".parquet" and path.stem in TPCH_TABLES:
        write_tpch(folder, scale)
        return path
    if name in SORTED:
        source, keys = SORTED[name]
        copy = f"COPY (FROM '{ensure(folder, source, scale).name}' ORDER BY {keys}) TO '{name}/' (FORMAT parquet)"
        subprocess.run([mrsql, "-c", copy], check=True, cwd=folder)
        return path
    rows, query, options = RECIPES[name]
    query = re.sub(r"\{(\w+\.\w+)\}", lambda source: str(ensure(folder, source[1], scale)), query)
    partial = folder / f"partial-{name}"
    shutil.rmtree(partial, ignore_errors=True)
    db = connect()
    db.execute(f"SET enable_progress_bar = false; {PICK}; {RARE}")
    db.execute(f"COPY ({query.replace('{rows}', str(int(rows * scale)))}) TO '{partial}' {options}")
    if partial.is_dir():
        flatten(partial)
    partial.rename(path)
    return path


def flatten(folder: Path) -> None:
    """Moves the files out of `shard=n/` folders, which not every engine reads alike."""
    for number, file in enumerate(sorted(folder.glob("*/*"))):
        file.rename(folder / f"{number:04}{file.suffix}")
    for shard in folder.glob("shard=*"):
        shard.rmdir()


def write_tpch(folder: Path, scale: float) -> None:
    partial = folder / "partial-tpch"
    shutil.rmtree(partial, ignore_errors=True)
    generator = Path(sys.executable).with_name("tpchgen-cli")
    command = [str(generator), "parquet", "-s", str(scale), "--output-dir", str(partial)]
    subprocess.run(command, check=True, capture_output=True)
    for table in partial.iterdir():
        table.rename(folder / table.name)
    partial.rmdir()
