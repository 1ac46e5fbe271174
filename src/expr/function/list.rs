//! Functions of lists. Indexes count from 1, and negative ones from the end.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::datatypes::DataType;

use super::builtin::{Builtin, Call, function, integer, null};
use super::chars::{chars_between, count_chars};
use super::list_search::Searcher;
use super::session::is_special;
use crate::data::Value;
use crate::data::types::{self, TEXT, item_type};
use crate::error::{Error, Result};
use crate::expr::args::{Args, check_items};
use crate::expr::calendar::Interval;
use crate::expr::coerce::{adapted, cast, common_type, unify};
use crate::expr::gather::chain;
use crate::expr::limit;
use crate::expr::order::comparator;
use crate::expr::tree::Expr;
use crate::expr::word::primitive;
use crate::expr::zone::Zone;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("list_value(items... ANY) -> LIST").aliases(&["list_pack", "array_value", "unpivot_list"])
        .about("A list of these items, also written `[a, b]`.", "list_value(1, 2)", "[1, 2]")
        .binds(|call| {
            let args = unify(call.args)?;
            Call { data_type: types::list(args.first().map_or(DataType::Null, Expr::data_type)), args, ..call }.finish()
        })
        .sees_nulls().runs(list_value),
    function("list_extract(whole ANY, index ANY) -> ANY").aliases(&["list_element", "array_extract"])
        .about("`whole[index]`: an item or NULL, a character, a field or a map's value.", "[4, 5, 6][-1]", "6")
        .binds(bind_extract).shares_lists().runs(extract),
    function("list_slice(whole LIST|VARCHAR, first BIGINT, last BIGINT, step? BIGINT) -> whole").aliases(&["array_slice"])
        .about("`whole[first:last]`, with both ends included.", "[4, 5, 6][2:3]", "[5, 6]")
        .binds(|mut call| match call.args.len() {
            4 if call.data_type == TEXT => Err(call.mismatch()),
            4 if call.constant(3)? == Value::Integer(0) => Err(Error::invalid("the step of a slice cannot be 0")),
            _ => call.finish(),
        })
        .shares_lists().runs(slice),
    function("list_transform(list LIST, lambda ANY) -> LIST").aliases(&["list_apply", "array_transform", "array_apply", "apply"])
        .about("The lambda's value for each item. A second parameter is the index.", "list_transform([1, 2], lambda x: 10 * x)", "[10, 20]")
        .binds(|call| {
            let item = call.type_of(1);
            call.returns(types::list(item))
        })
        .sees_nulls(),
    function("list_filter(list LIST, lambda ANY) -> list").aliases(&["array_filter", "filter"])
        .about("The items for which the lambda is true.", "list_filter([4, 5, 6], lambda x, i: i > 1)", "[5, 6]").sees_nulls(),
    function("list_reduce(list LIST, lambda ANY, initial? ANY) -> ANY").aliases(&["array_reduce", "reduce"])
        .about("Folds the list. The lambda takes the result so far, an item and its index.", "list_reduce([1, 2, 3], lambda a, x: 10 * a + x)", "123")
        .binds(|call| Err(call.mismatch())).sees_nulls().fails_if(|_, _| true),
    function("array_length(list LIST|VARCHAR, dimension? BIGINT) -> BIGINT").about("The number of items. The only dimension is 1.", "array_length([4, 5], 1)", "2")
        .binds(|mut call| match (call.args.len() > 1).then(|| call.constant(1)).transpose()? {
            None | Some(Value::Integer(1)) => (call.call)("length", vec![call.args.remove(0)]),
            Some(Value::Null) => Ok(null(call.data_type)),
            Some(_) => Err(Error::unsupported("array_length for any dimension but 1")),
        }),
    function("generate_subscripts(list LIST, dimension BIGINT) -> BIGINT").about("A row for each index, as `unnest` gives one for each item.", "generate_subscripts([4, 5], 1)", "1, 2")
        .binds(is_special),
    function("list_first(list LIST) -> ANY").about("The first item.", "list_first([4, 5])", "4")
        .binds(|call| call.delegate_with("list_extract", integer(1))),
    function("list_last(list LIST) -> ANY").about("The last item.", "list_last([4, 5])", "5")
        .binds(|call| call.delegate_with("list_extract", integer(-1))),
    function("list_contains(list LIST, item ANY) -> BOOLEAN").aliases(&["list_has", "array_contains", "array_has"])
        .about("Whether the list holds the item.", "list_contains([1, 2], 2)", "true")
        .binds(bind_contains).sees_nulls().shares_lists().runs(|args| {
            let (mut position, lists) = (position(args)?, args.lists(0));
            // As with IN, nothing is in an empty list, not even NULL.
            let is_known = |row: usize| !args.is_null(0, row) && (!args.is_null(1, row) || lists.at(row).is_empty());
            let answers = (0..args.rows).map(|row| is_known(row).then(|| position(row).is_some()));
            Ok(Arc::new(answers.collect::<BooleanArray>()))
        }),
    function("list_position(list LIST, item ANY) -> INTEGER").aliases(&["list_indexof", "array_position", "array_indexof"])
        .about("Where the item first is, or NULL.", "list_position([4, 5], 5)", "2")
        .binds(bind_with_item).sees_nulls().shares_lists().runs(|args| {
            let mut position = position(args)?;
            args.only(0..1).try_map(|row| Ok(position(row).map(|at| at as i32 + 1)))
        }),
    function("list_has_any(list LIST, items LIST) -> BOOLEAN").aliases(&["array_has_any", "&&"])
        .about("Whether the lists share an item.", "list_has_any([1, 2], [2, 3])", "true")
        .binds(|call| bind_lists(call)?.finish()).runs(|args| overlap(args, false)),
    function("list_has_all(list LIST, items LIST) -> BOOLEAN").aliases(&["array_has_all", "@>"])
        .about("Whether the list holds all of `items` that are not NULL.", "list_has_all([1, 2], [2, 3])", "false")
        .binds(|call| bind_lists(call)?.finish()).runs(|args| overlap(args, true)),
    function("list_concat(list LIST, others... LIST) -> list").aliases(&["list_cat", "array_concat", "array_cat"])
        .about("Joins lists, and skips NULL ones.", "list_concat([1], NULL, [2])", "[1, 2]")
        .binds(bind_alike).sees_nulls().runs(|args| concat(&args.only(0..0), args)),
    function("list_append(list LIST, item ANY) -> list").aliases(&["array_append", "array_push_back"])
        .about("The list with an item at its end.", "list_append([1], 2)", "[1, 2]")
        .binds(|Call { mut args, call, .. }| call("list_concat", vec![args.remove(0), call("list_value", args)?])),
    function("list_prepend(item ANY, list LIST) -> list").aliases(&["array_prepend"])
        .about("The list with an item at its start.", "list_prepend(0, [1])", "[0, 1]")
        .binds(|Call { mut args, call, .. }| call("list_concat", vec![call("list_value", vec![args.remove(0)])?, args.remove(0)])),
    function("array_push_front(list LIST, item ANY) -> list").about("The same, with the list first.", "array_push_front([1], 0)", "[0, 1]")
        .binds(|Call { args, call, .. }| call("list_prepend", args.into_iter().rev().collect())),
    function("array_pop_front(list LIST) -> list").about("The list without its first item.", "array_pop_front([1, 2])", "[2]")
        .binds(|Call { mut args, call, .. }| call("list_slice", vec![args.remove(0), integer(2), integer(-1)])),
    function("array_pop_back(list LIST) -> list").about("The list without its last item.", "array_pop_back([1, 2])", "[1]")
        .binds(|Call { mut args, call, .. }| call("list_slice", vec![args.remove(0), integer(1), integer(-2)])),
    function("list_reverse(list LIST) -> list").aliases(&["array_reverse"])
        .about("The items in reverse.", "list_reverse([1, 2])", "[2, 1]").runs(|args| {
            let lists = args.lists(0);
            args.gather(lists.items(), &mut |row, out| out.extend(lists.at(row).rev().map(|at| at as u32)))
        }),
    function("list_sort(list LIST, order? VARCHAR, nulls? VARCHAR) -> list").aliases(&["array_sort"])
        .about("Sorts `'ASC'` or `'DESC'`, with `'NULLS LAST'` or `'NULLS FIRST'`.", "list_sort([2, NULL, 1])", "[1, 2, NULL]")
        .binds(bind_sort).runs(|args| args.gather(args.lists(0).items(), &mut sorter(args)?)),
    function("list_grade_up(list LIST, order? VARCHAR, nulls? VARCHAR) -> BIGINT[]").aliases(&["array_grade_up", "grade_up"])
        .about("The indexes of the items, in the items' sorted order.", "list_grade_up([5, 6, 4])", "[3, 1, 2]")
        .binds(bind_sort).runs(|args| {
            let (lists, sort, mut positions, mut indexes) = (args.lists(0), sorter(args)?, Vec::new(), Vec::new());
            let ends = args.list_ends(&mut |row| {
                sort(row, &mut positions);
                indexes.extend(positions.drain(..).map(|at| i64::from(at) - lists.at(row).start as i64 + 1));
                Ok(indexes.len())
            })?;
            ends.of(primitive(indexes, None, &DataType::Int64))
        }),
    function("list_reverse_sort(list LIST, nulls? VARCHAR) -> list").aliases(&["array_reverse_sort"])
        .about("Sorts in descending order.", "list_reverse_sort([1, 2])", "[2, 1]")
        .binds(|Call { mut args, call, .. }| {
            args.insert(1, Expr::text("DESC"));
            call("list_sort", args)
        }),
    function("list_distinct(list LIST) -> list").aliases(&["array_distinct"])
        .about("The first of each item, without NULLs.", "list_distinct([2, 1, 2, NULL])", "[2, 1]").runs(distinct),
    function("list_unique(list LIST) -> UBIGINT").aliases(&["array_unique"])
        .about("How many distinct items are not NULL.", "list_unique([2, 1, 2])", "2")
        .binds(|Call { args, data_type, call, .. }| cast(call("length", vec![call("list_distinct", args)?])?, &data_type, false)),
    function("list_intersect(list LIST, items LIST) -> list").aliases(&["array_intersect"])
        .about("The distinct items that both lists hold.", "list_intersect([1, 2, 2], [2, 3])", "[2]")
        .binds(|mut bound| {
            bound.args[0] = (bound.call)("list_distinct", vec![bound.args[0].clone()])?;
            bind_alike(bound)
        })
        .runs(|args| {
            let (lists, others) = (args.lists(0), args.lists(1));
            let mut searcher = Searcher::new(others.items(), lists.items())?;
            args.gather(lists.items(), &mut |row, out| {
                out.extend(lists.at(row).filter(|&at| searcher.find(others.at(row), at).is_some()).map(|at| at as u32));
            })
        }),
    function("flatten(lists LIST) -> LIST").about("Joins a list's lists.", "flatten([[1], [2, 3]])", "[1, 2, 3]")
        .binds(|mut call| match item_type(&call.type_of(0)) {
            inner @ DataType::List(_) => call.returns(inner),
            DataType::Null => {
                call.coerce(0, &types::list(types::list(DataType::Null)))?;
                call.returns(types::list(DataType::Null))
            }
            _ => Err(call.mismatch()),
        })
        .runs(|args| {
            let outer = args.lists(0);
            let inner = Args { columns: std::slice::from_ref(outer.items()), ..*args }.lists(0);
            args.gather(inner.items(), &mut |row, out| out.extend(outer.at(row).flat_map(|at| inner.at(at)).map(|at| at as u32)))
        }),
    function("array_to_string(list LIST, separator VARCHAR) -> VARCHAR").aliases(&["list_string_agg"])
        .about("Joins the items that are not NULL, as text.", "array_to_string([1, NULL, 2], '-')", "1-2")
        .binds(|mut call| call.coerce(0, &types::list(TEXT)).and_then(|()| call.finish()))
        .runs(|args| {
            let (lists, separators) = (args.lists(0), args.texts(1));
            let items = Args { columns: std::slice::from_ref(lists.items()), ..*args }.texts(0);
            args.try_write(&mut |row, out| {
                let mut valid = lists.at(row).filter(|&at| items.column.is_valid(at)).map(|at| items.at(at));
                let Some(first) = valid.next() else { return Ok(lists.at(row).is_empty()) };
                out.push_str(first);
                valid.try_for_each(|item| {
                    out.extend([separators.at(row), item]);
                    limit::check(out.len())
                })?;
                Ok(true)
            })
        }),
    function("array_to_string_comma_default(list LIST, separator? VARCHAR) -> VARCHAR")
        .about("The same, by default with commas.", "array_to_string_comma_default([1, 2])", "1,2")
        .binds(|call| if call.args.len() > 1 { call.delegate("array_to_string") } else { call.delegate_with("array_to_string", Expr::text(",")) }),
    function("range(stop BIGINT) -> BIGINT[]; range(start BIGINT, stop BIGINT, step? BIGINT) -> BIGINT[]; \
              range(start TIMESTAMP, stop TIMESTAMP, step INTERVAL) -> TIMESTAMP[]; \
              range(start TIMESTAMPTZ, stop TIMESTAMPTZ, step INTERVAL) -> TIMESTAMPTZ[]")
        .about("The values from `start`, or 0, up to but not including `stop`.", "range(1, 7, 2)", "[1, 3, 5]")
        .binds(Call::in_zone).tries(|args| range(args, false)),
    function("generate_series(stop BIGINT) -> BIGINT[]; generate_series(start BIGINT, stop BIGINT, step? BIGINT) -> BIGINT[]; \
              generate_series(start TIMESTAMP, stop TIMESTAMP, step INTERVAL) -> TIMESTAMP[]; \
              generate_series(start TIMESTAMPTZ, stop TIMESTAMPTZ, step INTERVAL) -> TIMESTAMPTZ[]")
        .about("The same, but including `stop`.", "generate_series(1, 3)", "[1, 2, 3]")
        .binds(Call::in_zone).tries(|args| range(args, true)),
];

/// Gives all the lists one type.
fn bind_lists(call: Call) -> Result<Call> {
    let to = call.args.iter().try_fold(DataType::Null, |common, arg| common_type(&common, &arg.data_type()));
    let to = to.ok_or_else(|| call.mismatch())?;
    call.coerce_all(&to)
}

/// For a function of lists of one type that returns another.
pub fn bind_alike(call: Call) -> Result<Expr> {
    let call = bind_lists(call)?;
    let to = call.type_of(0);
    call.returns(to)
}

/// A constant list is a set, as after `IN`.
fn bind_contains(call: Call) -> Result<Expr> {
    let mut bound = bind_with_item(call)?;
    if let Expr::Call { args, .. } = &mut bound
        && let Expr::Literal(list) = args[0].clone().fold()
    {
        let mut values: Vec<_> = list.value.items().iter().filter(|item| **item != Value::Null).cloned().collect();
        values.sort_unstable();
        values.dedup();
        if !values.is_empty() {
            return Ok(Expr::InList { input: args.remove(1).into(), values: values.into() });
        }
    }
    Ok(bound)
}

pub fn bind_with_item(mut call: Call) -> Result<Expr> {
    let item = item_type(&call.type_of(0));
    let to = common_type(&item, &adapted(&call.args[1], &item)).ok_or_else(|| call.mismatch())?;
    call.coerce(0, &types::list(to.clone()))?;
    call.coerce(1, &to)?;
    call.finish()
}

fn bind_extract(mut bound: Call) -> Result<Expr> {
    let is_index = crate::expr::coerce::is_implicit(&bound.type_of(1), &DataType::Int64);
    let to = match bound.type_of(0) {
        json if types::is_json(&json) => return bound.delegate("->"),
        DataType::Struct(_) => return bound.delegate("struct_extract"),
        DataType::Map(..) => return bound.delegate("map_extract_value"),
        DataType::Null => return Ok(bound.args.remove(0)),
        TEXT if !is_index => return bound.delegate("->"),
        TEXT => TEXT,
        DataType::List(item) if is_index || bound.args[1].as_text().is_some() => item.data_type().clone(),
        _ => return Err(bound.mismatch()),
    };
    bound.coerce(1, &DataType::Int64)?;
    bound.returns(to)
}

fn list_value(args: &Args) -> Result<ArrayRef> {
    let (items, starts) = match args.columns {
        [] => (arrow::array::new_empty_array(&DataType::Null), Vec::new()),
        columns => chain(columns)?,
    };
    args.only(0..0).gather(&items, &mut |row, out| {
        out.extend(starts.iter().enumerate().map(|(at, start)| (start + args.any(at).index(row)) as u32));
    })
}

/// An index as a position from 0, which may be outside the `length`.
fn from_zero(index: i64, length: i64) -> i64 {
    if index < 0 { length + index } else { index - 1 }
}

fn extract(args: &Args) -> Result<ArrayRef> {
    let indexes = args.values::<i64>(1);
    if *args.data_type(0) == TEXT {
        return args.cut(|row, text| {
            let at = from_zero(indexes.at(row), count_chars(text));
            chars_between(text, at, at.saturating_add(1))
        });
    }
    let lists = args.lists(0);
    args.pick(lists.items(), &mut |row| {
        lists.at(row).nth(from_zero(indexes.at(row), lists.at(row).len() as i64).try_into().ok()?)
    })
}

fn slice(args: &Args) -> Result<ArrayRef> {
    let (firsts, lasts, steps) = (args.values::<i64>(1), args.values::<i64>(2), args.integers_or(3, 1));
    let span = |row: usize, length: i64| {
        let (first, last) = (from_zero(firsts.at(row), length), from_zero(lasts.at(row), length));
        let (first, last) = if steps.at(row) < 0 { (last, first) } else { (first, last) };
        (first.clamp(0, length), last.saturating_add(1).clamp(0, length))
    };
    if *args.data_type(0) == TEXT {
        return args.cut(|row, text| {
            let (start, end) = span(row, count_chars(text));
            chars_between(text, start, end)
        });
    }
    let lists = args.lists(0);
    args.gather(lists.items(), &mut |row, out| {
        let (list, step) = (lists.at(row), steps.at(row));
        let (start, end) = span(row, list.len() as i64);
        let positions = (start..end).map(|at| (list.start as i64 + at) as u32);
        let stride = step.unsigned_abs() as usize;
        if step < 0 { out.extend(positions.rev().step_by(stride)) } else { out.extend(positions.step_by(stride)) }
    })
}

/// Where in each row's list its item is.
fn position<'a>(args: &Args<'a>) -> Result<impl FnMut(usize) -> Option<usize> + use<'a>> {
    let (lists, wanted) = (args.lists(0), args.any(1));
    let mut searcher = Searcher::new(lists.items(), wanted.column)?;
    Ok(move |row| searcher.find(lists.at(row), wanted.index(row)))
}

/// Tells whether an item is not NULL, in a column of untyped NULLs too.
pub fn validity(items: &ArrayRef) -> impl Fn(&usize) -> bool + use<> {
    let nulls = items.logical_nulls();
    move |&at| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at))
}

fn overlap(args: &Args, needs_all: bool) -> Result<ArrayRef> {
    let (lists, wanted) = (args.lists(0), args.lists(1));
    let (mut searcher, is_valid) = (Searcher::new(lists.items(), wanted.items())?, validity(wanted.items()));
    args.test(|row| {
        let mut found = wanted.at(row).filter(&is_valid).map(|item| searcher.find(lists.at(row), item).is_some());
        if needs_all { found.all(|found| found) } else { found.any(|found| found) }
    })
}

/// Joins the lists of `args`, in the rows where `strict` has no NULL.
pub fn concat(strict: &Args, args: &Args) -> Result<ArrayRef> {
    let lists: Vec<_> = (0..args.count()).map(|at| args.lists(at)).collect();
    let (items, starts) = chain(&lists.iter().map(|lists| lists.items().clone()).collect::<Vec<_>>())?;
    strict.gather(&items, &mut |row, out| {
        lists.iter().zip(&starts).for_each(|(lists, start)| out.extend(lists.at(row).map(|at| (start + at) as u32)));
    })
}

fn bind_sort(mut call: Call) -> Result<Expr> {
    for (at, words) in [(1, ["ASC", "DESC"]), (2, ["NULLS LAST", "NULLS FIRST"])].into_iter().take(call.args.len() - 1)
    {
        call.constant(at)?;
        let word =
            words.iter().find(|word| call.args[at].as_text().is_some_and(|given| given.eq_ignore_ascii_case(word)));
        call.args[at] =
            Expr::text(word.ok_or_else(|| Error::invalid(format!("expected '{}' or '{}'", words[0], words[1])))?);
    }
    call.finish()
}

/// Appends the positions of a row's items in their order.
fn sorter<'a>(args: &Args<'a>) -> Result<impl Fn(usize, &mut Vec<u32>) + use<'a>> {
    let lists = args.lists(0);
    let (descending, nulls_first) = (args.texts_or(1, "")(0) == "DESC", args.texts_or(2, "")(0) == "NULLS FIRST");
    let (order, is_valid) = (comparator(lists.items(), lists.items())?, validity(lists.items()));
    Ok(move |row, out: &mut Vec<u32>| {
        let start = out.len();
        out.extend(lists.at(row).map(|at| at as u32));
        out[start..].sort_by(|&a, &b| {
            let (a, b) = (a as usize, b as usize);
            if if is_valid(&a) && is_valid(&b) { descending } else { nulls_first } { order(b, a) } else { order(a, b) }
        });
    })
}

fn distinct(args: &Args) -> Result<ArrayRef> {
    let (lists, mut kept) = (args.lists(0), Vec::new());
    let (order, is_valid) = (comparator(lists.items(), lists.items())?, validity(lists.items()));
    args.gather(lists.items(), &mut |row, out| {
        kept.extend(lists.at(row).filter(&is_valid));
        kept.sort_by(|&a, &b| order(a, b));
        kept.dedup_by(|a, b| order(*a, *b).is_eq());
        kept.sort_unstable();
        out.extend(kept.drain(..).map(|at| at as u32));
    })
}

fn range(args: &Args, includes_stop: bool) -> Result<ArrayRef> {
    let zone = Zone::of(args.data_type(0));
    let spans = args.data_type(0).is_temporal().then(|| args.values::<Interval>(2));
    let (starts, stops) = (args.values::<i64>(0), args.values::<i64>(args.count().min(2) - 1));
    let (steps, mut items) = (args.only(0..args.count() - usize::from(spans.is_some())).integers_or(2, 1), Vec::new());
    let ends = args.list_ends(&mut |row| {
        let start = if args.count() == 1 { 0 } else { starts.at(row) };
        let after = |&at: &i64| {
            spans.as_ref().map_or(at.checked_add(steps.at(row)), |spans| zone.add_interval(at, spans.at(row)))
        };
        let direction =
            if spans.is_some() { start.cmp(&after(&start).unwrap_or(start)) } else { 0.cmp(&steps.at(row)) };
        let goes_on = |at: &i64| match at.cmp(&stops.at(row)) {
            Ordering::Equal => includes_stop && direction.is_ne(),
            side => side == direction,
        };
        let too_long = |error: Error| error.with_hint("a range in FROM is a table, which may be of any length");
        if spans.is_none() && goes_on(&start) {
            let (distance, step) = (stops.at(row).abs_diff(start), steps.at(row));
            let count = ((distance - u64::from(!includes_stop)) / step.unsigned_abs()).saturating_add(1) as usize;
            check_items(items.len().saturating_add(count)).map_err(too_long)?;
            items.extend((0..count as i64).map(|at| start.wrapping_add(at.wrapping_mul(step))));
        } else {
            for moment in std::iter::successors(Some(start), after).take_while(goes_on) {
                check_items(items.len()).map_err(too_long)?;
                items.push(moment);
            }
        }
        Ok(items.len())
    })?;
    ends.of(primitive(items, None, &item_type(args.to)))
}
