"""Random queries that have one right answer.

Every LIMIT, ordered aggregate and ROWS frame has a total order, and a value that is subject to
rounding is only ever output.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from random_expressions import COMPARE, KINDS, Expressions
from sample_tables import SQL_TYPES, Column, Table

# Doubles that add up exactly in any order, or NaN.
ADDEND = "round(<dbl> % 4096 * 8) / 8"
AGGREGATES = [
    *[("big", call) for call in ["count(*)", "count(<U>)", "count(DISTINCT <U>)", "count(*) FILTER (WHERE <bool>)"]],
    ("big", "CAST(sum(<|DISTINCT> <int>) AS BIGINT)"),
    ("big", "CAST(sum(<small>) FILTER (WHERE <bool>) AS BIGINT)"),
    ("big", "CAST(sum(<big>) % 1000000007 AS BIGINT)"),
    ("big", "bit_<and|or|xor>(<big>)"),
    ("wide", "CAST(sum(<|DISTINCT> <dec>) AS DECIMAL(30,4))"),
    ("dbl", f"sum({ADDEND})"),
    ("bool", "bool_<and|or>(<bool>)"),
    ("T", "<min|max>(<T>)"),
    ("T", "<min|max>(<T>)"),
    ("T", "<min|max>(<T>) FILTER (WHERE <bool>)"),
    ("T", "quantile_disc(<T>, <0|0.25|0.5|1>)"),
    ("dbl", "median(<|DISTINCT> <int>)"),
    ("list", "list_sort(list(<|DISTINCT> <int>))[1:20]"),
]
# `ORDER` is a total order of the input.
ORDERED_AGGREGATES = [
    ("T", "<first|last|any_value>(<T> ORDER BY ORDER)"),
    ("text", "md5(string_agg(<text>, ',' ORDER BY ORDER))"),
    ("list", "list(<int> ORDER BY ORDER)[1:20]"),
]
ROUNDED_AGGREGATES = [
    "avg(<|DISTINCT> <int>)",
    "avg(<dec>)",
    "avg(<big>)",
    "<var_samp|var_pop|stddev_samp|stddev_pop>(<small>)",
    "covar_<pop|samp>(<small>, <int> % 100)",
    "quantile_cont(<small>, <0.1|0.75>)",
    "sum(<wide>)",
    "count_if(<bool>)",
]
WINDOW_AGGREGATES = [
    ("big", "count(<*|1>) OVER"),
    ("big", "count(<U>) OVER"),
    ("big", "CAST(sum(<int>) OVER AS BIGINT)"),
    ("big", "CAST(sum(<small>) FILTER (WHERE <bool>) OVER AS BIGINT)"),
    ("dbl", f"sum({ADDEND}) OVER"),
    ("T", "<min|max>(<T>) OVER"),
]
RANKS = [("big", "<rank|dense_rank>() OVER"), ("dbl", "<percent_rank|cume_dist>() OVER")]
POSITIONS = [
    ("big", "row_number() OVER"),
    ("big", "ntile(<1|3|7>) OVER"),
    ("T", "<lag|lead>(<T><|, 2|, 0>) OVER"),
    ("T", "<lag|lead>(<T>, <1|3>, <T>) OVER"),
]
PICKS = [("T", "<first|last>_value(<T><|| IGNORE NULLS>) OVER"), ("T", "nth_value(<T>, <1|2|5>) OVER")]
BOUNDS = ["UNBOUNDED PRECEDING", "5 PRECEDING", "1 PRECEDING", "CURRENT ROW", "2 FOLLOWING", "UNBOUNDED FOLLOWING"]
# A join that could give more rows than this is made on a unique key.
MOST_PAIRS = 20_000


@dataclass
class Relation:
    """`source` is what follows FROM, and `rows` an upper bound."""

    source: str
    columns: list[Column]
    rows: int
    # An integer column that is unique and never NULL.
    key: str | None = None


@dataclass
class Query:
    sql: str
    is_ordered: bool = False
    # Whether every row is computed, so that an overflow in one engine is one in the other.
    is_eager: bool = False
    # Parts of the query, to be tried if it fails.
    simpler: list["Query"] = field(default_factory=list)


class Queries:
    def __init__(self, rng: Random, tables: list[Table]) -> None:
        self.rng, self.tables = rng, tables
        self.aliases = 0
        self.parts: list[Query] = []
        # The outer query's rows, while a subquery that may read them anywhere is drawn.
        self.outer: Relation | None = None

    def draw(self) -> Query:
        self.aliases, self.parts = 0, []
        query = self.rng.choices([self.scalar, self.plain, self.sorted, self.statistics], [6, 9, 4, 1])[0]()
        query.simpler = [part for part in self.parts if part.sql != query.sql]
        return query

    def scalar(self) -> Query:
        table = self.scan(small=self.rng.random() < 0.9)
        expressions = Expressions(self.rng, table.columns, may_fail=True)
        expressions.draw(self.rng.choice([*KINDS, "text", "text", "big", "bool"]), self.rng.randint(1, 3))
        for part in expressions.drawn or [table.columns[1].name]:
            self.parts.append(Query(f"SELECT {table.key}, {part} FROM {table.source}", is_ordered=True, is_eager=True))
        return self.parts.pop()

    def plain(self) -> Query:
        relation = self.derived(self.rng.randint(0, 2))
        return Query(f"SELECT * FROM {relation.source}")

    def sorted(self) -> Query:
        relation = self.relation(self.rng.randint(0, 2))
        columns = self.some(relation.columns, 1, 4)
        names = ", ".join(column.name for column in columns)
        limit = self.limit() if self.chance(0.5) else ""
        return Query(f"SELECT {names} FROM {relation.source} ORDER BY {self.order(columns)}{limit}", is_ordered=True)

    def statistics(self) -> Query:
        relation = self.relation(self.rng.randint(0, 1))
        keys = [column.name for column in self.some(relation.columns, 0, 2)]
        calls = [self.over(relation).fill(call, "int", 0) for call in self.rng.sample(ROUNDED_AGGREGATES, 3)]
        tail = f" GROUP BY ALL ORDER BY {', '.join(keys)}" if keys else ""
        return Query(f"SELECT {', '.join(keys + calls)} FROM {relation.source}{tail}", is_ordered=True)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def some(self, columns: list[Column], least: int, most: int) -> list[Column]:
        return self.rng.sample(columns, min(len(columns), self.rng.randint(least, most)))

    def over(self, *relations: Relation) -> Expressions:
        return Expressions(self.rng, [column for relation in relations for column in relation.columns])

    def alias(self) -> str:
        self.aliases += 1
        return f"r{self.aliases}"

    def order(self, columns: list[Column]) -> str:
        directions = ["", "", " DESC", " NULLS FIRST", " DESC NULLS FIRST"]
        return ", ".join(column.name + self.rng.choice(directions) for column in columns)

    def total_order(self, relation: Relation) -> str:
        """Rows that tie in this order are equal."""
        if relation.key:
            return self.order([*self.some(relation.columns, 0, 2), Column(relation.key, "int")])
        return self.order(self.some(relation.columns, 99, 99))

    def limit(self) -> str:
        return f" LIMIT {self.rng.choice([0, 1, 3, 10, 500])}" + self.rng.choice(["", "", " OFFSET 2"])

    def where(self, *relations: Relation, probability: float = 0.4) -> str:
        if self.outer and self.chance(0.7):
            return f" WHERE {self.link(self.outer, relations[0], rows=1)[0]}"
        return (
            f" WHERE {self.over(*relations).draw('bool', self.rng.randint(1, 2))}" if self.chance(probability) else ""
        )

    def outputs(self, relation: Relation, least: int, most: int) -> list[Column]:
        expressions = self.over(relation)
        kinds = [expressions.any_kind() for _ in range(self.rng.randint(least, most))]
        return [Column(self.varying(relation, kind), kind) for kind in kinds]

    def varying(self, relation: Relation, kind: str) -> str:
        """An expression that is not a bare number, which GROUP BY and ORDER BY would take as a position."""
        expression = self.over(relation).draw(kind, self.rng.choice([0, 0, 1]))
        return f"CAST({expression} AS {SQL_TYPES[kind]})" if expression.strip("(-)").isalnum() else expression

    def select(self, outputs: list[Column], rest: str, rows: int, head: str = "", key: str | None = None) -> Relation:
        """`key` is the input's, which is passed on."""
        outputs = [Column(key, "int"), *outputs] if key else outputs
        items = ", ".join(f"{column.name} AS c{at}" for at, column in enumerate(outputs))
        return self.subquery(f"SELECT {head}{items} FROM {rest}", [column.kind for column in outputs], rows, bool(key))

    def subquery(self, sql: str, kinds: list[str], rows: int, has_key: bool = False) -> Relation:
        self.parts += [] if self.outer else [Query(sql)]
        alias = self.alias()
        columns = [Column(f"{alias}.c{at}", kind) for at, kind in enumerate(kinds)]
        return Relation(f"({sql}) AS {alias}", columns, max(rows, 1), columns[0].name if has_key else None)

    def scan(self, small: bool = False) -> Relation:
        tables = [table for table in self.tables if table.rows < 100 or not (small or self.outer)]
        table = self.rng.choices(tables, [1 if table.rows < 3 else 4 for table in tables])[0]
        alias = self.alias()
        columns = [Column(f"{alias}.{column.name}", column.kind) for column in table.columns]
        return Relation(f"{table.name} AS {alias}", columns, max(table.rows, 1), f"{alias}.id")

    def relation(self, depth: int) -> Relation:
        return self.scan() if depth <= 0 or self.chance(0.2) else self.derived(depth - 1)

    def derived(self, depth: int) -> Relation:
        shapes: dict[Callable[[int], Relation], int] = {
            self.projection: 2,
            self.distinct: 1,
            self.top: 1,
            self.grouping: 5,
            self.join: 6,
            self.nested: 5,
            self.window: 5,
            self.set_operation: 2,
            self.shared: 1,
            self.unnest: 1,
            self.using: 1,
            self.comma_join: 1,
            self.lateral: 0 if self.outer else 3,
        }
        return self.rng.choices(list(shapes), list(shapes.values()))[0](depth)

    def projection(self, depth: int) -> Relation:
        source = self.relation(depth)
        rest = source.source + self.where(source, probability=0.9)
        return self.select(self.outputs(source, 1, 4), rest, source.rows, key=source.key)

    def distinct(self, depth: int) -> Relation:
        source = self.relation(depth)
        if self.chance(0.3):
            key = self.rng.choice(source.columns).name
            rest = f"{source.source} ORDER BY {key}, {self.total_order(source)}"
            return self.select(self.outputs(source, 1, 3), rest, source.rows, f"DISTINCT ON ({key}) ")
        return self.select(self.outputs(source, 1, 3), source.source + self.where(source), source.rows, "DISTINCT ")

    def top(self, depth: int) -> Relation:
        source = self.relation(depth)
        rest = f"{source.source}{self.where(source)} ORDER BY {self.total_order(source)}{self.limit()}"
        return self.select(self.outputs(source, 1, 3), rest, min(source.rows, 500), key=source.key)

    def call(self, templates: list[tuple[str, str]], *relations: Relation) -> Column:
        kind, template = self.rng.choice(templates)
        expressions = self.over(*relations)
        kind = expressions.any_kind() if kind == "T" else kind
        return Column(expressions.fill(template, kind, self.rng.choice([0, 0, 1])), kind)

    def aggregate(self, source: Relation) -> Column:
        if source.key and self.chance(0.08):
            return self.call([("T", f"arg_<min|max>(<T>, {source.key})")], source)
        if self.chance(0.12):
            call = self.call(ORDERED_AGGREGATES, source)
            return Column(call.name.replace("BY ORDER", f"BY {self.total_order(source)}"), call.kind)
        return self.call(AGGREGATES, source)

    def grouping(self, depth: int) -> Relation:
        source = self.relation(depth)
        calls = [self.aggregate(source) for _ in range(self.rng.randint(1, 3))]
        has_sets = self.chance(0.15)
        keys = self.some(source.columns, 1, 3) if has_sets else self.outputs(source, 0, 3)
        names = ", ".join(key.name for key in keys)
        rest = source.source + self.where(source)
        if has_sets:
            sets = [f"ROLLUP ({names})", f"CUBE ({names})", f"GROUPING SETS (({names}), ({keys[-1].name}), ())"]
            rest += f" GROUP BY {self.rng.choice(sets)}"
            calls.append(Column(f"grouping({names})", "big"))
        elif keys:
            rest += f" GROUP BY {names}"
        if self.chance(0.2):
            rest += f" HAVING {Expressions(self.rng, calls).draw('bool', 1)}"
        return self.select(keys + calls, rest, source.rows * (8 if has_sets else 1) if keys else 1)

    def equality(self, left: Relation, right: Relation) -> str:
        shared = [column.kind for column in left.columns if any(other.kind == column.kind for other in right.columns)]
        kinds = [self.rng.choice(shared or ["int"])] * 2
        if self.chance(0.15):
            kinds = self.rng.sample(["small", "int", "big", "dec"], 2)
        operator = self.rng.choice(["="] * 7 + ["IS NOT DISTINCT FROM"])
        return f"{self.varying(left, kinds[0])} {operator} {self.varying(right, kinds[1])}"

    def link(self, left: Relation, right: Relation, rows: int = 0) -> tuple[str, int]:
        """A condition on both, and the most pairs that meet it. `right` must have a key if there are many."""
        rows = rows or left.rows * right.rows
        if rows > MOST_PAIRS:
            conditions, rows = [f"{self.varying(left, 'int')} = {right.key}"], left.rows
        else:
            conditions = [self.equality(left, right) for _ in range(self.rng.choice([0, 1, 1, 1, 1, 2]))]
        if not conditions or self.chance(0.3):
            kind = self.rng.choice(["int", "text", "dbl"])
            inequality = f"{self.varying(left, kind)} {self.over().fill(COMPARE, kind, 0)} {self.varying(right, kind)}"
            conditions.append(inequality if self.chance(0.5) else self.over(left, right).draw("bool", 1))
        return " AND ".join(conditions), rows

    def partner(self, left: Relation, depth: int) -> Relation:
        right = self.relation(depth)
        return right if right.key or left.rows * right.rows <= MOST_PAIRS else self.scan()

    def join(self, depth: int) -> Relation:
        left = self.relation(depth)
        for _ in range(self.rng.choice([1, 1, 1, 2, 3])):
            right = self.partner(left, self.rng.randint(0, depth))
            kind = self.rng.choice(["INNER"] * 3 + ["LEFT"] * 2 + ["RIGHT", "FULL", "SEMI", "ANTI"])
            condition, rows = self.link(left, right)
            source = f"{left.source} {kind} JOIN {right.source} ON {condition}"
            if kind in ("SEMI", "ANTI"):
                left = Relation(source, left.columns, left.rows, left.key)
            else:
                left = Relation(source, left.columns + right.columns, rows + left.rows + right.rows)
        return self.select(self.outputs(left, 2, 5), left.source + self.where(left), left.rows, key=left.key)

    def using(self, depth: int) -> Relation:
        kind = self.rng.choice(["int", "text", "date", "dec"])
        sides = [self.scan(small=True), self.scan(small=True)]
        left, right = (self.select([Column(self.varying(side, kind), kind)], side.source, side.rows) for side in sides)
        join = self.rng.choice(["INNER", "LEFT", "RIGHT", "FULL"])
        rest = f"{left.source} {join} JOIN {right.source} USING (c0){self.where(left, right)}"
        return self.select([Column("c0", kind), *left.columns, *right.columns], rest, (left.rows + 1) * right.rows)

    def comma_join(self, depth: int) -> Relation:
        """The conditions link the tables in another order than that of FROM."""
        tables = [self.scan(small=True) for _ in range(self.rng.randint(2, 4))]
        conditions = [
            f"{self.varying(self.rng.choice(tables[:at]), 'int')} = {tables[at].key}" for at in range(1, len(tables))
        ]
        conditions += [self.over(*tables).draw("bool", 1) for _ in range(self.rng.randint(0, 1))]
        columns, rows = [column for table in tables for column in table.columns], tables[0].rows
        self.rng.shuffle(tables)
        joined = Relation(", ".join(table.source for table in tables), columns, rows)
        return self.select(self.outputs(joined, 2, 4), f"{joined.source} WHERE {' AND '.join(conditions)}", rows)

    def lateral(self, depth: int) -> Relation:
        """A subquery of any shape, which reads the outer row in its filters."""
        self.outer = outer = self.scan(small=True)
        inner = self.derived(0)
        self.outer = None
        outputs = self.outputs(outer, 1, 2)
        if inner.rows > 100 or self.chance(0.4):
            column = self.rng.choice(inner.columns)
            outputs.append(Column(f"(SELECT count({column.name}) FROM {inner.source})", "big"))
            return self.select(outputs, outer.source, outer.rows, key=outer.key)
        rest = f"{outer.source} {self.rng.choice(['INNER', 'LEFT'])} JOIN LATERAL {inner.source} ON true"
        return self.select(outputs + inner.columns, rest, outer.rows * inner.rows)

    def inner_query(self, outer: Relation, depth: int) -> Column:
        """A subquery as an expression, correlated or not."""
        inner = self.partner(outer, depth)
        rest = inner.source + (f" WHERE {self.link(outer, inner)[0]}" if self.chance(0.7) else self.where(inner))
        kind = self.over(inner).any_kind()
        value, member, negation = self.varying(outer, kind), self.varying(inner, kind), self.rng.choice(["", "NOT "])
        # An aggregate that read none of the inner columns would belong to the outer query.
        column = self.rng.choice(inner.columns)
        total = self.rng.choice(
            [Column("count(*)", "big"), Column(f"count(DISTINCT {column.name})", "big")]
            + [Column(f"{name}({column.name})", column.kind) for name in ("min", "max")]
        )
        choices = [
            Column(f"({negation}EXISTS (SELECT 1 FROM {rest}))", "bool"),
            Column(f"(SELECT {total.name} FROM {rest})", total.kind),
            Column(f"(SELECT {column.name} FROM {rest} ORDER BY {self.order([column])} LIMIT 1)", column.kind),
        ]
        if kind != "list":
            quantifier = self.over().fill("<=|!=|‹|›=> <ANY|ALL>", kind, 0)
            choices.append(Column(f"({value} {negation}IN (SELECT {member} FROM {rest}))", "bool"))
            choices.append(Column(f"({value} {quantifier} (SELECT {member} FROM {rest}))", "bool"))
        return self.rng.choice(choices)

    def nested(self, depth: int) -> Relation:
        source = self.relation(depth)
        inner = self.inner_query(source, self.rng.randint(0, depth))
        outputs = self.outputs(source, 1, 2)
        if self.chance(0.4):
            return self.select([*outputs, inner], source.source, source.rows, key=source.key)
        condition = inner.name if inner.kind == "bool" else f"{inner.name} <= {self.varying(source, inner.kind)}"
        if self.chance(0.3):
            condition += f" {self.rng.choice(['AND', 'OR'])} {self.over(source).draw('bool', 1)}"
        return self.select(outputs, f"{source.source} WHERE {condition}", source.rows, key=source.key)

    def frame(self, unit: str, has_offsets: bool) -> str:
        bounds = [bound for bound in BOUNDS if has_offsets or not bound[0].isdigit()]
        start = self.rng.randrange(len(bounds) - 1)
        exclusion = self.rng.choice([""] * 9 + [" EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"])
        return f" {unit} BETWEEN {bounds[start]} AND {self.rng.choice(bounds[max(start, 1) :])}{exclusion}"

    def window_call(self, source: Relation) -> Column:
        keys = ", ".join(column.name for column in self.some(source.columns, 0, 2))
        window = f"PARTITION BY {keys}" if keys else ""
        if source.key and self.chance(0.6):
            templates = self.rng.choice([POSITIONS, PICKS, WINDOW_AGGREGATES])
            window += f" ORDER BY {self.total_order(source)}"
            window += self.frame("ROWS", True) if templates is not POSITIONS and self.chance(0.7) else ""
        else:
            templates = self.rng.choice([RANKS, WINDOW_AGGREGATES, WINDOW_AGGREGATES])
            columns = self.some(source.columns, 0, 2)
            window += f" ORDER BY {self.order(columns)}" if columns else ""
            if columns and templates is not RANKS and self.chance(0.6):
                is_number = len(columns) == 1 and columns[0].kind in ("small", "int", "dec", "dbl")
                window += self.frame("GROUPS", True) if self.chance(0.3) else self.frame("RANGE", is_number)
        call = self.call(templates, source)
        return Column(call.name.replace(" OVER", f" OVER ({window})"), call.kind)

    def window(self, depth: int) -> Relation:
        source = self.relation(depth)
        calls = [self.window_call(source) for _ in range(self.rng.choice([1, 1, 2]))]
        rest = source.source + self.where(source)
        if self.chance(0.25):
            rank = self.rng.choice(["rank", "dense_rank"] + ["row_number"] * 2 * bool(source.key))
            order = self.total_order(source) if rank == "row_number" else self.order(self.some(source.columns, 1, 2))
            key = self.rng.choice(source.columns).name
            rest += f" QUALIFY {rank}() OVER (PARTITION BY {key} ORDER BY {order}) {self.rng.choice(['= 1', '<= 3'])}"
            calls.pop()
        return self.select(self.outputs(source, 1, 2) + calls, rest, source.rows, key=source.key)

    def set_operation(self, depth: int) -> Relation:
        sides = [self.relation(depth), self.relation(self.rng.randint(0, depth))]
        kinds = [column.kind for column in self.some(sides[0].columns, 1, 2)]
        selects = []
        for side in sides:
            items = ", ".join(f"{self.varying(side, kind)} AS c{at}" for at, kind in enumerate(kinds))
            selects.append(f"SELECT {items} FROM {side.source}{self.where(side)}")
        operator = self.over().fill(" <UNION|INTERSECT|EXCEPT> <|ALL> ", "int", 0)
        return self.subquery(operator.join(selects), kinds, sides[0].rows + sides[1].rows)

    def shared(self, depth: int) -> Relation:
        """A WITH query that is read twice."""
        body, name = self.derived(max(depth - 1, 0)), self.alias()
        kinds = [column.kind for column in body.columns]
        at = self.rng.randrange(len(kinds))
        repeats = f"SELECT c{at} FROM {name} GROUP BY ALL HAVING count(*) > 1"
        sql = f"WITH {name} AS (SELECT * FROM {body.source}) SELECT * FROM {name} AS a"
        sql += f" {self.rng.choice(['SEMI', 'ANTI'])} JOIN ({repeats}) AS b ON a.c{at} = b.c{at}"
        return self.subquery(sql, kinds, body.rows, bool(body.key))

    def unnest(self, depth: int) -> Relation:
        source = self.relation(depth)
        item = self.call([("int", "unnest(<list>)"), ("text", "unnest(string_split(<text>, ' '))")], source)
        return self.select([*self.outputs(source, 1, 2), item], source.source + self.where(source), 5 * source.rows)
