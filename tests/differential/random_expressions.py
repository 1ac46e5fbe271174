"""Random scalar expressions, built from typed templates.

In a template, `<kind>` is any expression of that kind, `<T>` one of the template's own kind, `<U>`
one of a kind drawn once for the template, and `<a|b>` one of the choices.
"""

import re
from dataclasses import dataclass, field
from random import Random

from sample_tables import SQL_TYPES, Column, quote, value

KINDS = list(SQL_TYPES)
COMPARE = "<=|!=|‹|‹=|›|›=|IS DISTINCT FROM|IS NOT DISTINCT FROM>"
UNIT = "<'year'|'quarter'|'month'|'week'|'day'|'hour'|'minute'|'second'|'millisecond'|'decade'|'century'>"
FIELD = "<year|quarter|month|week|day|dow|isodow|doy|isoyear|yearweek|hour|minute|second|microsecond|century|decade>"
PATTERN = r"<'a'|'^a'|'\d+'|'[a-c]+'|'(\w)(\W)?'|'b*'|'\s¦x'|'.$'|'(a¦b)+'>"
FEW = "<-2|-1|0|1|2|3|7>"


def table(text: str) -> dict[str, list[str]]:
    """Templates by the kind of their result, from lines of `kind: template ; template`."""
    templates: dict[str, list[str]] = {kind: [] for kind in KINDS}
    for line in text.strip().splitlines():
        kinds, rest = line.split(": ", 1)
        for kind in KINDS if kinds == "any" else kinds.split():
            templates[kind] += rest.split(" ; ")
    return templates


# These never fail, have exactly their kind's type, and give the same for -0.0 as for 0.0. So
# neither the order of evaluation nor the choice between equal values can change a query's result.
TOTAL = table(f"""
any: CASE WHEN <bool> THEN <T> ELSE <T> END ; CASE WHEN <bool> THEN <T> WHEN <bool> THEN <T> END
any: coalesce(<T>, <T>) ; nullif(<T>, <T>) ; CASE <U> WHEN <U> THEN <T> ELSE <T> END
small int big dec wide dbl text date ts: <least|greatest>(<T>, <T>)
bool: <U> {COMPARE} <U> ; <U> {COMPARE} <U> ; <int> {COMPARE} <int> ; <text> {COMPARE} <text> ; <U> IS <|NOT> NULL
bool: <int> {COMPARE} <big> ; <dec> {COMPARE} <int> ; <dbl> {COMPARE} <small> ; <date> {COMPARE} <ts>
bool: <wide> {COMPARE} <dec> ; <int> {COMPARE} <0|2|2.5|-1.5|3000000000> ; <dbl> {COMPARE} <0|0.5|'nan'>
bool: <bool> AND <bool> ; <bool> OR <bool> ; <bool> AND <bool> ; <bool> OR <bool> ; NOT <bool>
bool: <bool> IS <|NOT> <TRUE|FALSE> ; <U> <|NOT> BETWEEN <U> AND <U> ; <U> <|NOT> IN (<U>, <U>)
bool: <int> <|NOT> IN (0, 1, 2, 5, 8, <13|NULL>) ; <text> <|NOT> IN ('a', 'b', '', '12', 'ab', <'Abc'|NULL>)
bool: <text> <|NOT> <LIKE|ILIKE> <'a%'|'%b'|'%a%'|'_'|'a_%'|'%'|'%a%b%'|''> ; <starts_with|ends_with|contains>(<text>, <text>)
bool: regexp_matches(<text>, {PATTERN}) ; list_contains(<list>, <int>) ; isnan(<dbl>)
small: CAST(<int> % 100 AS SMALLINT) ; TRY_CAST(<big> AS SMALLINT)
int: <int> % <2|3|10> ; <int> // <2|7> ; (<int> % 1000) <+|-|*> (<int> % 1000) ; CAST(<small> AS INTEGER) ; TRY_CAST(<dec> AS INTEGER)
int: CAST(<bool> AS INTEGER) ; TRY_CAST(<text> AS INTEGER) ; <list>[{FEW}]
big: CAST(<int> AS BIGINT) <+|-|*> <int> ; <big> % <5|1000> ; length(<text>) ; len(<list>) ; strpos(<text>, <text>)
big: <year|month|day>(<date>) ; <date> - <date> ; hour(<ts>)
dec: TRY_CAST(<dec> <+|-> <dec> AS DECIMAL(12,2)) ; TRY_CAST(<int> AS DECIMAL(12,2)) ; TRY_CAST(<wide> AS DECIMAL(12,2))
wide: CAST(<dec> AS DECIMAL(30,4)) ; TRY_CAST(CAST(<dec> AS DECIMAL(20,2)) * <dec> AS DECIMAL(30,4))
dbl: <dbl> <+|-|*> <dbl> ; abs(<dbl>) ; <floor|ceil|round>(<dbl>) ; CAST(<int> AS DOUBLE) ; <int> / 4
text: <lower|upper|trim|reverse>(<text>) ; <left|right>(<text>, {FEW}) ; <text> ¦¦ <text> ; concat(<text>, <int>)
text: substring(<text>, <1|2|5>, <0|1|3|20>) ; CAST(<int> AS VARCHAR) ; CAST(<date> AS VARCHAR) ; split_part(<text>, ' ', <1|2>)
date: CAST(<ts> AS DATE) ; <date> + <int> % 50
ts: CAST(<date> AS TIMESTAMP) ; date_trunc({UNIT}, <ts>) ; <ts> + INTERVAL <1|13> <MONTH|DAY|HOUR>
time: CAST(<ts> AS TIME)
byte: TRY_CAST(<int> AS UTINYINT)
ubig: TRY_CAST(<big> AS UBIGINT)
real: CAST(<small> AS FLOAT) ; <real> <+|*> <real>
blob: encode(<text>)
pair: {{'a': <int>, 'b': <text>}}
span: to_days(<int> % 100)
list: [<int>, <int>] ; list_sort(<list>) ; <list>[<1|2>:<2|3>]
""")

# These may fail or widen, so they appear only where every row is computed.
PARTIAL = table(f"""
small int big: <T> <+|-|*|//|%> <T> ; <T> <+|-|*|//|%> <small> ; <T> <+|-|*> {FEW} ; - <T> ; abs(<T>) ; <T> <&|¦> <T> ; xor(<T>, <T>)
small int big: ~ <T> ; <T> ›› <0|1|5> ; round(<T>, <-2|-1|0|1>) ; sign(<T>)
small: <|TRY_>CAST(<num> AS <SMALLINT|TINYINT>)
int: <|TRY_>CAST(<num> AS INTEGER) ; <ascii|unicode>(<text>) ; list_position(<list>, <int>) ; list_<min|max>(<list>)
big: <|TRY_>CAST(<num> AS <BIGINT|UINTEGER>) ; <strlen|bit_length>(<text>) ; gcd(CAST(<int> AS BIGINT), <int>) ; bit_count(<big>)
big: extract({FIELD} FROM <date>) ; extract({FIELD} FROM <ts>) ; date_<diff|sub>({UNIT}, <ts>, <ts>) ; date_diff({UNIT}, <date>, <date>)
big: extract(<hour|minute|second|millisecond> FROM <time>) ; extract(<year|month|day|hour|minute|quarter> FROM <span>)
big: epoch_<ms|us>(<ts>) ; list_count(<list>) ; len(string_split(<text>, <text>))
dec wide: <T> <+|-|*|%> <dec> ; <T> <+|-|*> <int> ; <T> <+|*> <1.5|0.001|100> ; - <T> ; <abs|floor|ceil|round|trunc>(<T>)
dec wide: <round|trunc>(<T>, <-1|0|1|3>)
dec: <|TRY_>CAST(<num> AS DECIMAL(<4,1|9,3|18,0>)) ; TRY_CAST(<text> AS DECIMAL(6,1))
wide: <|TRY_>CAST(<big> AS DECIMAL(<20,2|38,10>)) ; CAST(list_sum(<list>) AS DECIMAL(30,4))
dbl: <num> / <num> ; <dbl> % <dbl> ; - <dbl> ; <dbl> <+|*> <num> ; CAST(<num> AS DOUBLE) ; TRY_CAST(<text> AS DOUBLE) ; round(<dbl>, {FEW})
dbl: <sqrt|ln|log2|log10|exp|atan|cbrt|trunc|even>(<dbl>) ; pow(<dbl>, {FEW}) ; epoch(<ts>) ; epoch(<span>) ; list_avg(<list>)
bool: <num> {COMPARE} <num> ; TRY_CAST(<text> AS BOOLEAN) ; CAST(<num> AS BOOLEAN) ; <text> LIKE <text> ; <isinf|isfinite>(<dbl>)
bool: regexp_full_match(<text>, {PATTERN}) ; list_has_<any|all>(<list>, <list>) ; (<int>, <text>) {COMPARE} (<int>, <text>)
text: replace(CAST(<U> AS VARCHAR), '-nan', 'nan') ; <ltrim|rtrim|trim>(<text>, <text>) ; <lpad|rpad>(<text>, {FEW}, <'*'|'é-'>)
text: substring(<text>, {FEW}<|, 2|, -1|, 0>) ; <text>[{FEW}] ; <text>[{FEW}:{FEW}] ; repeat(<text>, {FEW}) ; md5(<text>) ; hex(<text>)
text: <replace|translate>(<text>, <text>, <text>) ; concat_ws(<text>, <text>, <date>, <dec>) ; split_part(<text>, <text>, {FEW})
text: regexp_extract(<text>, {PATTERN}<|, 1>) ; regexp_replace(<text>, {PATTERN}, <'-'|''|'[\\0]'><|, 'g'|, 'gi'>)
text: CAST(<regexp_extract_all|string_split_regex>(<text>, {PATTERN}) AS VARCHAR) ; CAST(string_split(<text>, <text>) AS VARCHAR)
text: strftime(<ts>, <'%Y-%m-%d %H:%M:%S.%f'|'%a %-d %b %y %I%p'|'%j %U %W %V %u %w'>) ; <dayname|monthname>(<date>)
text: printf('%5d¦%-4s¦%.2f', <int>, <text>, <dec>) ; format('{{}} {{:›6}} {{:,}}', <text>, <bool>, <big>) ; url_encode(<text>)
text: to_base64(encode(<text>)) ; array_to_string(<list>, '-') ; CAST({{'a': <int>, 'b': <text>}} AS VARCHAR)
text: CAST(to_json({{'a': <list>, 'b': <text>, 'c': <date>}}) AS VARCHAR) ; json_object('k', <text>, 'n', <list>) -›› <'k'|'$.n[1]'|'n'>
date: TRY_CAST(<text> AS DATE) ; last_day(<date>) ; <date> <+|-> {FEW} ; make_date(2000 + <int> % 30, <1|2|12>, <1|28>)
date: time_bucket(INTERVAL <'1 week'|'3 days'|'5 months'>, <date>)
ts: <ts> <+|-> <span> ; <date> <+|-> <span> ; <date> + <time> ; TRY_CAST(<text> AS TIMESTAMP) ; date_trunc({UNIT}, <date>)
ts: time_bucket(INTERVAL <'15 minutes'|'7 hours'|'2 months'>, <ts>) ; try_strptime(<text>, '%Y-%m-%d') ; epoch_ms(CAST(<int> AS BIGINT))
time: <time> <+|-> <span>
byte ubig: <T> <+|-|*|//|%> <T> ; <T> <+|*> <1|2|200>
real: <real> <+|-|*|/> <small> ; <abs|floor|round>(<real>) ; TRY_CAST(<num> AS FLOAT)
int: struct_extract(<pair>, 'a')
span: <ts> - <ts> ; age(<ts>, <ts>) ; <span> <+|-> <span> ; <span> * {FEW} ; <span> / <2|7> ; - <span> ; to_<months|hours|minutes>(<int> % 1000)
list: <list> ¦¦ <list> ; list_<reverse|reverse_sort>(<list>) ; list_sort(list_distinct(<list>)) ; <list>[{FEW}:{FEW}] ; list_append(<list>, <int>)
""")

HOLE = re.compile(r"<([^<>]*)>")
# Characters that a template cannot hold as they are.
STAND_INS = str.maketrans("‹›¦", "<>|")


@dataclass
class Expressions:
    """Draws expressions over `columns`, whose names are SQL."""

    rng: Random
    columns: list[Column]
    may_fail: bool = False
    # Every expression drawn so far, parts before wholes.
    drawn: list[str] = field(default_factory=list)

    def any_kind(self) -> str:
        return self.rng.choice(KINDS if self.may_fail else [column.kind for column in self.columns] or ["int"])

    def literal(self, kind: str) -> str:
        if self.rng.random() < 0.06:
            return f"CAST(NULL AS {SQL_TYPES[kind]})"
        text = value(self.rng, kind, 12, 0.1)
        if kind == "bool" or kind == "int" and len(text) < 6:
            return f"({text})" if text.startswith("-") else text
        return f"CAST({quote(text)} AS {SQL_TYPES[kind]})"

    def draw(self, kind: str, depth: int) -> str:
        names = [column.name for column in self.columns if column.kind == kind]
        # A kind that no column has is reached by one more step.
        if depth < 0 or depth == 0 and names or self.rng.random() < (0.1 if kind == "bool" else 0.3) and names:
            return self.rng.choice(names) if names and self.rng.random() < 0.8 else self.literal(kind)
        templates = PARTIAL if self.may_fail and PARTIAL[kind] and self.rng.random() < 0.65 else TOTAL
        self.drawn.append(f"({self.fill(self.rng.choice(templates[kind]), kind, depth - 1)})")
        return self.drawn[-1]

    def fill(self, template: str, kind: str, depth: int) -> str:
        aliases = {"T": kind, "U": self.any_kind()}

        def hole(match: re.Match[str]) -> str:
            name = match[1]
            if "|" in name:
                return self.rng.choice(name.split("|"))
            if name == "num":
                name = self.rng.choice(["small", "int", "big", "dec", "wide", "dbl", "byte", "ubig"])
            return self.draw(aliases.get(name, name), depth)

        return HOLE.sub(hole, template).translate(STAND_INS)
