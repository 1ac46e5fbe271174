//! Hive's functions of arrays, maps and structs.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;

use crate::data::Value;
use crate::data::types::{self, TEXT};
use crate::error::{Error, Result};
use crate::expr::args::{Args, check_items};
use crate::expr::calendar::{Interval, add_interval, interval};
use crate::expr::coerce::{cast, compare};
use crate::expr::function::builtin::{Builtin, Call, function, integer, null};
use crate::expr::function::list::{bind_alike, bind_with_item, validity};
use crate::expr::function::list_search::Searcher;
use crate::expr::function::record::struct_pack;
use crate::expr::limit;
use crate::expr::order::comparator;
use crate::expr::regex::{Groups, Options, Pattern};
use crate::expr::tree::{Comparison, Expr};
use crate::expr::word::primitive;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("size(whole LIST|MAP) -> INTEGER").aliases(&["array_size"])
        .about("The number of items or entries. That of NULL is NULL, as in Spark 4, where Hive gives -1.", "size([4, 5])", "2")
        .binds(|Call { args, call, data_type, .. }| {
            let items = if let DataType::Map(..) = args[0].data_type() { vec![call("map_keys", args)?] } else { args };
            cast(call("length", items)?, &data_type, false)
        }),
    function("get(list LIST, index BIGINT) -> ANY").about("Hive's `list[index]`: the item at an index from 0, or NULL.", "get([4, 5], 0)", "4")
        .binds(|call| {
            let item = types::item_type(&call.type_of(0));
            call.returns(item)
        })
        .shares_lists().runs(|args| {
            let (lists, indexes) = (args.lists(0), args.values::<i64>(1));
            args.pick(lists.items(), &mut |row| lists.at(row).nth(indexes.at(row).try_into().ok()?))
        }),
    function("slice(list LIST, start BIGINT, length BIGINT) -> list")
        .about("So many items from `start`, which counts from 1, or from the end if it is negative.", "slice([4, 5, 6], 2, 5)", "[5, 6]").tries(slice),
    function("sort_array(list LIST, ascends? BOOLEAN) -> list").about("Sorts, with NULL as the least value.", "sort_array([2, NULL, 1])", "[NULL, 1, 2]")
        .binds(|mut call| {
            let ascends = if call.args.len() > 1 { call.constant(1)? } else { Value::Boolean(true) };
            let [order, nulls] = match ascends {
                Value::Null => return Ok(null(call.data_type)),
                Value::Boolean(true) => ["ASC", "NULLS FIRST"],
                _ => ["DESC", "NULLS LAST"],
            };
            (call.call)("list_sort", vec![call.args.remove(0), Expr::text(order), Expr::text(nulls)])
        }),
    function("array_min(list LIST) -> ANY").about("`list_min(list)`.", "array_min([2, 1])", "1").binds(|call| call.delegate("list_min")),
    function("array_max(list LIST) -> ANY").about("`list_max(list)`.", "array_max([2, 1])", "2").binds(|call| call.delegate("list_max")),
    function("array_join(list LIST, separator VARCHAR, for_null? VARCHAR) -> VARCHAR")
        .about("Joins the items as text. NULLs are skipped, or written as `for_null`.", "array_join([1, NULL], '-', '?')", "1-?")
        .binds(|mut call| call.coerce(0, &types::list(TEXT)).and_then(|()| call.finish()))
        .runs(|args| {
            let (lists, separators, for_null) = (args.lists(0), args.texts(1), (args.count() > 2).then(|| args.texts(2)));
            let (items, is_valid) = (lists.items().as_string_view(), validity(lists.items()));
            args.try_write(&mut |row, out| {
                let texts = lists.at(row).filter_map(|at| if is_valid(&at) { Some(items.value(at)) } else { Some(for_null?.at(row)) });
                for (at, text) in texts.enumerate() {
                    out.extend([if at > 0 { separators.at(row) } else { "" }, text]);
                    limit::check(out.len())?;
                }
                Ok(true)
            })
        }),
    function("array_compact(list LIST) -> list").about("The list without its NULLs.", "array_compact([1, NULL])", "[1]").runs(|args| {
        let (lists, is_valid) = (args.lists(0), validity(args.lists(0).items()));
        args.gather(lists.items(), &mut |row, out| out.extend(lists.at(row).filter(&is_valid).map(|at| at as u32)))
    }),
    function("array_remove(list LIST, item ANY) -> list").about("The list without the items that equal this one.", "array_remove([1, 2, 1], 1)", "[2]")
        .binds(|call| match bind_with_item(call)? {
            Expr::Call { name, args, .. } => Ok(Expr::Call { name, data_type: args[0].data_type(), args }),
            other => Ok(other),
        })
        .runs(|args| {
            let (lists, unwanted) = (args.lists(0), args.any(1));
            let order = comparator(lists.items(), unwanted.column)?;
            args.gather(lists.items(), &mut |row, out| {
                out.extend(lists.at(row).filter(|&at| order(at, unwanted.index(row)).is_ne()).map(|at| at as u32));
            })
        }),
    function("array_except(list LIST, items LIST) -> list")
        .about("The distinct items of the first list that the second lacks. NULL is an item like any other.", "array_except([1, 2, 1], [2])", "[1]")
        .binds(bind_alike).runs(except),
    function("array_union(list LIST, items LIST) -> list").about("The distinct items of both lists.", "array_union([1, 2], [2, NULL])", "[1, 2, NULL]")
        .binds(|Call { args, call, .. }| call("array_except", vec![call("||", args)?, call("list_value", Vec::new())?])),
    function("arrays_overlap(list LIST, items LIST) -> BOOLEAN")
        .about("Whether the lists share an item. It is NULL if only a NULL among them might be shared.", "arrays_overlap([1], [2, NULL])", "NULL")
        .binds(|Call { args, call, .. }| {
            let lengths = args.iter().map(|list| call("length", vec![list.clone()])).collect::<Result<Vec<_>>>()?;
            let all = call("||", args.clone())?;
            let has_null = compare(Comparison::Less, call("list_count", vec![all.clone()])?, call("length", vec![all])?)?;
            let have_items = compare(Comparison::Greater, call("least", lengths)?, integer(0))?;
            Ok(Expr::Or(vec![call("list_has_any", args)?, Expr::And(vec![has_null, have_items, null(DataType::Boolean)])]))
        }),
    function("array_repeat(item ANY, count BIGINT) -> LIST").about("A list with the item so many times.", "array_repeat('a', 2)", "[a, a]")
        .binds(|Call { mut args, call, .. }| {
            let (count, list) = (args.remove(1), call("list_value", args)?);
            call("repeat", vec![list, count])
        }),
    function("sequence(start BIGINT, stop BIGINT, step? BIGINT) -> BIGINT[]; sequence(start DATE, stop DATE, step? INTERVAL) -> DATE[]; \
              sequence(start TIMESTAMP, stop TIMESTAMP, step? INTERVAL) -> TIMESTAMP[]")
        .about("The values from `start` to `stop`, both included. The default step is 1, or a day, toward `stop`.", "sequence(3, 1)", "[3, 2, 1]")
        .binds(bind_sequence).tries(sequence),
    function("named_struct(names_and_values... ANY) -> STRUCT").about("A struct of constant names and values in turn.", "named_struct('a', 1)", "{'a': 1}")
        .binds(|mut call| {
            let fields = (0..call.args.len()).step_by(2).map(|at| match (call.constant(at)?, call.args.get(at + 1)) {
                (Value::Text(name), Some(value)) => Ok((name, value.clone())),
                _ => Err(Error::invalid("named_struct takes a name, as text, and a value for each field")),
            });
            struct_pack(fields.collect::<Result<_>>()?)
        }),
    function("map_from_arrays(keys LIST, values LIST) -> MAP").about("`map(keys, values)`.", "map_from_arrays(['a'], [1])", "{a=1}")
        .binds(|call| call.delegate("map")),
    function("map_contains_key(map MAP, key ANY) -> BOOLEAN").about("`map_contains(map, key)`.", "map_contains_key(MAP {'a': 1}, 'a')", "true")
        .binds(|call| call.delegate("map_contains")),
    function("str_to_map(text VARCHAR, between_entries? VARCHAR, after_key? VARCHAR) -> MAP")
        .about("Cuts text at two regular expressions, by default `,` and `:`. A key's last value counts, and one with none has NULL.", "str_to_map('a:1,b')", "{a=1, b=NULL}")
        .binds(|Call { function, mut args, call, .. }| {
            args.extend([",", ":"].into_iter().skip(args.len() - 1).map(Expr::text));
            let after_key = args.remove(2);
            let entries = call("regexp_split_to_array", args.clone())?;
            let entries = call("nvl2", vec![args.remove(1), entries, null(DataType::Null)])?;
            Call { function, args: vec![entries, after_key], data_type: types::map(TEXT, TEXT), call }.finish()
        })
        .tries(entries_to_map),
];

fn slice(args: &Args) -> Result<ArrayRef> {
    let (lists, starts, lengths) = (args.lists(0), args.values::<i64>(1), args.values::<i64>(2));
    args.try_for_each(|row, valid| match valid && (starts.at(row) == 0 || lengths.at(row) < 0) {
        true => {
            Err(args.out_of_range("slice", row).with_hint("the start counts from 1, and the length cannot be negative"))
        }
        false => Ok(valid),
    })?;
    args.gather(lists.items(), &mut |row, out| {
        let start = if starts.at(row) < 0 { lists.at(row).len() as i64 + starts.at(row) } else { starts.at(row) - 1 };
        let positions = lists.at(row).skip(usize::try_from(start).unwrap_or(usize::MAX));
        out.extend(positions.take(lengths.at(row) as usize).map(|at| at as u32));
    })
}

fn except(args: &Args) -> Result<ArrayRef> {
    let (lists, others) = (args.lists(0), args.lists(1));
    let (mut own, mut other) =
        (Searcher::new(lists.items(), lists.items())?, Searcher::new(others.items(), lists.items())?);
    args.gather(lists.items(), &mut |row, out| {
        let list = lists.at(row);
        let is_kept = |&at: &usize| {
            own.find(list.clone(), at) == Some(at - list.start) && other.find(others.at(row), at).is_none()
        };
        out.extend(list.clone().filter(is_kept).map(|at| at as u32));
    })
}

/// Leaves a series of integers to `generate_series`, and timestamps for any other.
fn bind_sequence(mut bound: Call) -> Result<Expr> {
    let (call, to) = (bound.call, bound.data_type.clone());
    let counts = types::item_type(&to).is_integer();
    if bound.args.len() == 2 {
        let ascends = compare(Comparison::LessOrEqual, bound.args[0].clone(), bound.args[1].clone())?;
        let step = call("if", vec![ascends, integer(1), integer(-1)])?;
        bound.args.push(if counts { step } else { call("to_days", vec![step])? });
    }
    if counts {
        return bound.delegate("generate_series");
    }
    (0..2).try_for_each(|at| bound.coerce(at, &types::TIMESTAMP))?;
    cast(bound.returns(types::list(types::TIMESTAMP))?, &to, false)
}

/// Each value is a multiple of the step after the start, so that a short month does not move the later days.
fn sequence(args: &Args) -> Result<ArrayRef> {
    let (starts, stops, steps, mut items) =
        (args.values::<i64>(0), args.values::<i64>(1), args.values::<Interval>(2), Vec::new());
    let ends = args.list_ends(&mut |row| {
        let (start, stop, step) = (starts.at(row), stops.at(row), steps.at(row));
        let after = |count: i64| {
            let micros = (step.nanoseconds / 1000).checked_mul(count)?;
            add_interval(start, interval(i64::from(step.months) * count, i64::from(step.days) * count, micros)?)
        };
        let direction = start.cmp(&after(1).unwrap_or(start));
        if start != stop && start.cmp(&stop) != direction {
            return Err(args
                .out_of_range("sequence", row)
                .with_hint("the step must lead from the start toward the stop"));
        }
        let count = if start == stop { 1 } else { i64::from(i32::MAX) };
        for moment in (0..count).map_while(after).take_while(|moment| *moment == stop || moment.cmp(&stop) == direction)
        {
            check_items(items.len())?;
            items.push(moment);
        }
        Ok(items.len())
    })?;
    ends.of(primitive(items, None, &types::TIMESTAMP))
}

/// The arguments are the entries, and the pattern that ends a key.
fn entries_to_map(args: &Args) -> Result<ArrayRef> {
    let (lists, separators, mut groups, mut last) = (args.lists(0), args.texts(1), Groups::default(), None::<Pattern>);
    let texts = lists.items().as_string_view();
    args.values_of(args.to, &mut |row| {
        let known = last.take().filter(|last| last.text == separators.at(row));
        let pattern = last.insert(known.map_or_else(|| Pattern::new(separators.at(row), Options::default()), Ok)?);
        let (mut entries, mut places) = (Vec::new(), std::collections::HashMap::new());
        for text in lists.at(row).map(|at| texts.value(at)) {
            let (key, value) = match pattern.search(text, 0, &mut groups, false) {
                Some(found) => (&text[..found.start], Value::Text(text[found.end..].into())),
                None => (text, Value::Null),
            };
            let entry = Value::Nested(vec![Value::Text(key.into()), value]);
            match *places.entry(key).or_insert(entries.len()) {
                at if at < entries.len() => entries[at] = entry,
                _ => entries.push(entry),
            }
        }
        Ok(Value::Nested(entries))
    })
}
