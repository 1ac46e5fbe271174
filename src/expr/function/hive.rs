//! The functions of Hive and Spark SQL that DuckDB lacks.

use super::builtin::{Builtin, function};
use super::general::TASK;
use crate::error::Result;
use crate::expr::tree::Expr;

pub const PARTITION_ID: &str = "spark_partition_id";

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("spark_partition_id() -> INTEGER")
        .about("The number of the reducer that has the row, or of its map task.", "spark_partition_id()", "0")
        .volatile().runs(|args| args.map(|_| TASK.get() as i32)),
];

/// Binds a call that has a name of DuckDB's, with arguments that only Hive's function of that name takes.
pub fn hive_overload(_name: &str, _args: &[Expr]) -> Option<Result<Expr>> {
    None
}
