//! What a session says of itself, and the calls that the binder of SQL handles before it looks in the table.

use super::builtin::{Builtin, Call, function};
use crate::error::{Error, Result};
use crate::expr::coerce::in_list;
use crate::expr::tree::Expr;

/// DuckDB's names for a session's own database and schema, which may stand before a table's name here too.
const DATABASE: &str = "memory";
const SCHEMA: &str = "main";

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("current_setting(name VARCHAR) -> VARCHAR").about("A setting's value.", "current_setting('combiner')", "true").binds(is_special),
    function("getvariable(name VARCHAR) -> ANY").about("The value that `SET VARIABLE` gave the name, or NULL.", "getvariable('unset')", "NULL")
        .binds(is_special),
    function("setseed(seed DOUBLE) -> ANY").about("Makes the later numbers of `random()` the same in each run. The seed is from -1 to 1.", "setseed(0.5)", "NULL")
        .binds(is_special),
    function("current_database() -> VARCHAR").aliases(&["current_catalog"]).about("The name of the one database.", "current_database()", "memory")
        .binds(|_| Ok(Expr::text(DATABASE))),
    function("current_schema() -> VARCHAR").about("The name of the one schema.", "current_schema()", "main").binds(|_| Ok(Expr::text(SCHEMA))),
    function("current_schemas(includes_implicit BOOLEAN) -> VARCHAR[]")
        .about("The schemas in which names are looked up. The only one is implicit.", "current_schemas(true)", "[main]")
        .binds(|Call { mut args, call, .. }| call("list_where", vec![call("list_value", vec![Expr::text(SCHEMA)])?, call("list_value", vec![args.remove(0)])?])),
    function("in_search_path(database VARCHAR, schema VARCHAR) -> BOOLEAN")
        .about("Whether names are looked up in this schema.", "in_search_path('memory', 'main')", "true")
        .binds(|Call { args, call, .. }| {
            let name = call("||", vec![call("||", vec![args[0].clone(), Expr::text(".")])?, args[1].clone()])?;
            in_list(call("lower", vec![name])?, [DATABASE, "temp"].map(|database| Expr::text(&format!("{database}.{SCHEMA}"))).into())
        }),
    function("current_user() -> VARCHAR").aliases(&["user", "session_user", "current_role"])
        .about("The environment's `USER`, or else `mrsql`.", "current_user() IS NOT NULL", "true")
        .binds(|_| Ok(Expr::text(&std::env::var("USER").unwrap_or("mrsql".into())))),
];

/// For an entry that is only reached by a call after a dot.
pub fn is_special(call: Call) -> Result<Expr> {
    Err(Error::unsupported(format!("calling {} after a dot", call.function.name())))
}
