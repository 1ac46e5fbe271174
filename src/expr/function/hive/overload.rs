//! DuckDB's names with arguments that only Hive's functions of those names take.
//!
//! One is tried only when DuckDB's function has refused the arguments, so it changes no query that ran without it.

use super::time::on_date;
use crate::error::Error;
use crate::expr::function::builtin::{Builtin, Call, function};
use crate::expr::function::signature;
use crate::expr::tree::Expr;

/// None has a kernel, since a bound call is known by its name alone.
#[rustfmt::skip]
pub const OVERLOADS: &[Builtin] = &[
    function("date_add(x VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, days BIGINT) -> DATE").about("The date so many days later.", "date_add('2024-02-28', 2)", "2024-03-01")
        .binds(|call| call.delegate("dateadd")),
    function("date_sub(x VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, days BIGINT) -> DATE").about("The date so many days earlier.", "date_sub('2024-03-01', 2)", "2024-02-28")
        .binds(|call| on_date(call)?.delegate("-")),
    function("datediff(end VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, start VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ) -> BIGINT").aliases(&["date_diff"])
        .about("The days from the date of `start` to that of `end`.", "datediff('2024-03-01', '2024-02-28')", "2")
        .binds(|Call { args, call, .. }| call("-", args.into_iter().map(|x| call("to_date", vec![x])).collect::<Result<_, _>>()?)),
    function("trunc(x VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, unit VARCHAR) -> DATE")
        .about("The first day of the `YEAR` (`YYYY`, `YY`), `QUARTER`, `MONTH` (`MON`, `MM`) or `WEEK`.", "trunc(DATE '2024-03-09', 'MM')", "2024-03-01")
        .binds(|call| on_date(call)?.delegate("hive trunc")),
    function("to_timestamp(x VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, pattern? VARCHAR) -> TIMESTAMP")
        .about("`try_to_timestamp(x, pattern)`.", "to_timestamp('09.03.2024', 'dd.MM.yyyy')", "2024-03-09 00:00:00")
        .binds(|call| call.delegate("try_to_timestamp")),
    function("map(key ANY, value ANY, others... ANY) -> MAP").about("A map of keys and values in turn.", "map('a', 1, 'b', 2)", "{a=1, b=2}")
        .binds(|Call { args, call, .. }| {
            if args.len() % 2 == 1 {
                return Err(Error::invalid("map needs a value for each key"));
            }
            let side = |first: usize| call("list_value", args.iter().skip(first).step_by(2).cloned().collect());
            call("map", vec![side(0)?, side(1)?])
        }),
    function("element_at(list LIST, index BIGINT) -> ANY").about("`list[index]`.", "element_at([4, 5], -1)", "5").binds(|call| call.delegate("list_extract")),
    function("cardinality(list LIST) -> INTEGER").about("The number of items.", "cardinality([4, 5])", "2").binds(|call| call.delegate("size")),
    function("reverse(list LIST) -> list").about("The items in reverse.", "reverse([4, 5])", "[5, 4]").binds(|call| call.delegate("list_reverse")),
    function("replace(text VARCHAR, old VARCHAR) -> VARCHAR").about("Removes every `old`.", "replace('a-b', '-')", "ab")
        .binds(|call| call.delegate_with("replace", Expr::text(""))),
    function("base64(text VARCHAR) -> VARCHAR").about("The text's UTF-8 bytes in Base64.", "base64(upper('a'))", "QQ==")
        .binds(|Call { args, call, .. }| call("to_base64", vec![call("encode", args)?])),
];

/// Hive's function of this name in lower case, if it has one that takes these arguments.
pub fn overload(name: &str, args: &[Expr]) -> Option<&'static Builtin> {
    let is_named = |function: &&Builtin| function.about.name == name || function.about.aliases.contains(&name);
    OVERLOADS.iter().find(is_named).filter(|function| signature::resolve(function.about.signature, args).is_some())
}
