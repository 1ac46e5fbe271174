//! Functions that line the items of a list up with another list's, or with a length.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, UInt32Array};
use arrow::datatypes::{DataType, Field, Int64Type};

use super::builtin::{Builtin, Call, function};
use crate::data::types::item_type;
use crate::data::{Value, types};
use crate::error::{Error, Result};
use crate::expr::args::{Args, ListEnds};
use crate::expr::gather::{chain, take};
use crate::expr::limit;
use crate::expr::tree::Expr;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("list_zip(list LIST, others... LIST|BOOLEAN) -> LIST").aliases(&["array_zip"])
        .about("A row for each index, with NULLs past a list's end. A last `true` stops at the shortest list.",
            "list_zip([1, 2], ['a'])", "[(1, a), (2, NULL)]")
        .binds(bind_zip).sees_nulls().runs(zip),
    function("list_select(list LIST, indexes BIGINT[]) -> list").aliases(&["array_select"])
        .about("The items at these indexes.", "list_select([4, 5, 6], [3, 1])", "[6, 4]").runs(|args| {
            let (lists, indexes) = (args.lists(0), args.lists(1));
            let numbers = indexes.items().as_primitive::<Int64Type>();
            gather_or_null(args, lists.items(), &mut |row, out| {
                let item = |at: usize| lists.at(row).nth(usize::try_from(numbers.value(at)).ok()?.checked_sub(1)?);
                out.extend(indexes.at(row).map(|at| item(at).filter(|_| numbers.is_valid(at))));
                Ok(())
            })
        }),
    function("list_where(list LIST, mask BOOLEAN[]) -> list").aliases(&["array_where"])
        .about("The items at which the mask is true.", "list_where([4, 5], [false, true])", "[5]").tries(|args| {
            let (lists, masks) = (args.lists(0), args.lists(1));
            let flags = masks.items().as_boolean();
            gather_or_null(args, lists.items(), &mut |row, out| {
                if masks.at(row).any(|at| flags.is_null(at)) {
                    return Err(Error::data(format!("the mask {} has a NULL", args.show(1, row))));
                }
                out.extend(masks.at(row).enumerate().filter(|&(_, at)| flags.value(at)).map(|(index, _)| lists.at(row).nth(index)));
                Ok(())
            })
        }),
    function("list_resize(list LIST, length BIGINT, fill? ANY) -> list").aliases(&["array_resize"])
        .about("Cuts the list, or fills it with `fill` or NULL.", "list_resize([1], 3, 0)", "[1, 0, 0]")
        .binds(|mut call| {
            call.args.resize(3, Expr::literal(Value::Null, DataType::Null));
            call.coerce(2, &item_type(&call.type_of(0)))?;
            call.finish()
        })
        .sees_nulls().tries(resize),
];

type Choose<'a> = dyn FnMut(usize, &mut Vec<Option<usize>>) -> Result<()> + 'a;

/// The lists' ends, and the `items` at the positions that `choose` appends, where `None` is NULL.
fn choose_items(args: &Args, items: &dyn Array, choose: &mut Choose) -> Result<(ListEnds, ArrayRef)> {
    let mut positions = Vec::new();
    let ends = args.list_ends(&mut |row| choose(row, &mut positions).map(|()| positions.len()))?;
    let positions: UInt32Array = positions.into_iter().map(|at| at.map(|at| at as u32)).collect();
    Ok((ends, take(items, &positions)?))
}

fn gather_or_null(args: &Args, items: &dyn Array, choose: &mut Choose) -> Result<ArrayRef> {
    choose_items(args, items, choose).and_then(|(ends, items)| ends.of(items))
}

/// Leaves the flag as the last argument.
fn bind_zip(mut call: Call) -> Result<Expr> {
    let flag = call.args.pop_if(|last| last.data_type() == DataType::Boolean);
    if call.args.iter().any(|arg| arg.data_type() == DataType::Boolean) {
        return Err(call.mismatch());
    }
    let fields = call.args.iter().map(|list| Field::new("", item_type(&list.data_type()), true)).collect();
    call.args.push(flag.unwrap_or(Expr::literal(Value::Boolean(false), DataType::Boolean)));
    call.returns(types::list(DataType::Struct(fields)))
}

fn zip(args: &Args) -> Result<ArrayRef> {
    let lists: Vec<_> = (0..args.count() - 1).map(|at| args.lists(at)).collect();
    let flags = args.any(lists.len());
    let length = |row: usize| {
        let lengths = lists.iter().map(|lists| lists.at(row).len());
        let is_cut = !args.is_null(lists.len(), row) && flags.column.as_boolean().value(flags.index(row));
        if is_cut { lengths.min() } else { lengths.max() }.unwrap_or(0)
    };
    let sides = lists.iter().map(|lists| {
        choose_items(&args.only(0..0), lists.items(), &mut |row, out| {
            out.extend((0..length(row)).map(|index| lists.at(row).nth(index)));
            Ok(())
        })
    });
    let (mut ends, columns): (Vec<_>, Vec<_>) = sides.collect::<Result<_>>()?;
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true)).collect();
    ends.remove(0).of(Arc::new(StructArray::try_new(fields, columns, None)?))
}

fn resize(args: &Args) -> Result<ArrayRef> {
    let (lists, lengths, fills) = (args.lists(0), args.values::<i64>(1), args.any(2));
    let (items, starts) = chain(&[lists.items().clone(), fills.column.clone()])?;
    gather_or_null(&args.only(0..1), &items, &mut |row, out| {
        let length = usize::try_from(if args.is_null(1, row) { 0 } else { lengths.at(row) }).ok();
        let length = length.ok_or_else(|| args.out_of_range("list_resize", row))?;
        limit::check(out.len().saturating_add(length).saturating_mul(size_of::<Option<usize>>()))?;
        let positions = lists.at(row).chain(std::iter::repeat(starts[1] + fills.index(row)));
        out.extend(positions.take(length).map(Some));
        Ok(())
    })
}
