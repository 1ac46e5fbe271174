//! Values as bytes that sort as they do.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray};
use arrow::compute::SortOptions;
use arrow::row::{RowConverter, SortField};

use super::builtin::{Builtin, Call, function};
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::gather::broadcast;
use crate::expr::order::canonical;
use crate::expr::tree::Expr;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("create_sort_key(value ANY, order VARCHAR, others... ANY) -> BLOB")
        .about("Bytes that sort as the values do, each in an order such as `'DESC NULLS LAST'`. They are not DuckDB's, and may change between releases.",
            "create_sort_key(2, 'DESC NULLS LAST') < create_sort_key(1, 'DESC NULLS LAST')", "true")
        .binds(bind).sees_nulls().runs(encode),
];

fn options(order: &str) -> Option<SortOptions> {
    let order = order.to_ascii_lowercase();
    match order.split([' ', '_']).collect::<Vec<_>>()[..] {
        [direction @ ("asc" | "desc"), "nulls", nulls @ ("first" | "last")] => {
            Some(SortOptions { descending: direction == "desc", nulls_first: nulls == "first" })
        }
        _ => None,
    }
}

fn bind(mut call: Call) -> Result<Expr> {
    for at in (1..=call.args.len()).step_by(2) {
        if at == call.args.len() || call.constant(at).map(|_| call.args[at].as_text().and_then(options))?.is_none() {
            return Err(Error::invalid("create_sort_key takes an order after each value")
                .with_hint("write it as 'ASC NULLS LAST'"));
        }
    }
    call.finish()
}

fn encode(args: &Args) -> Result<ArrayRef> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for at in (0..args.count()).step_by(2) {
        fields.push(SortField::new_with_options(
            args.data_type(at).clone(),
            options(args.texts(at + 1).at(0)).unwrap_or_default(),
        ));
        columns.push(broadcast(&canonical(&args.columns[at])?, args.rows)?);
    }
    let keys = RowConverter::new(fields)?.convert_columns(&columns)?;
    Ok(Arc::new(BinaryViewArray::from_iter_values(keys.iter().map(|key| key.data()))))
}
