//! Functions of any type, and those that read the clock or draw random numbers.

use std::cell::{Cell, RefCell};
use std::cmp::Ordering;
use std::hash::{BuildHasher, RandomState};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::builtin::{Builtin, Call, function, null};
use crate::data::Value;
use crate::data::hash::hash_rows;
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::calendar;
use crate::expr::coerce::{cast, compare, unify};
use crate::expr::gather::{broadcast, chain};
use crate::expr::order::comparator;
use crate::expr::statement::{now, session_zone};
use crate::expr::tree::{Comparison, Expr};
use crate::expr::word::primitive;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("coalesce(value ANY, others... ANY) -> ANY").aliases(&["ifnull"])
        .about("The first value that is not NULL. Later ones are not computed.", "coalesce(NULL, 2, 3)", "2")
        .binds(|call| Ok(Expr::Coalesce(unify(call.args)?))),
    function("nullif(value ANY, other ANY) -> value")
        .about("NULL if the two are equal, else `value`.", "nullif(0, 0)", "NULL")
        .binds(|Call { mut args, data_type, .. }| {
            let equal = compare(Comparison::Equal, args[0].clone(), args.remove(1))?;
            Ok(Expr::Case { branches: vec![(equal, Expr::literal(Value::Null, data_type))], otherwise: args.remove(0).into() })
        }),
    function("if(condition ANY, then ANY, otherwise ANY) -> ANY")
        .about("`CASE WHEN condition THEN then ELSE otherwise END`.", "if(1 > 2, 'a', 'b')", "b")
        .binds(|Call { mut args, .. }| {
            let condition = cast(args.remove(0), &DataType::Boolean, false)?;
            let mut results = unify(args)?;
            Ok(Expr::Case { branches: vec![(condition, results.remove(0))], otherwise: results.remove(0).into() })
        }),
    function("try(value ANY) -> value").about("The value, or NULL in the rows where it fails.", "try(1 // 0)", "NULL"),
    function("greatest(value ANY, others... ANY) -> ANY")
        .about("The greatest of the values that are not NULL.", "greatest(1, NULL, 3)", "3")
        .binds(bind_alike).sees_nulls().runs(|args| extreme(args, Ordering::Greater)),
    function("least(value ANY, others... ANY) -> ANY")
        .about("The least of the values that are not NULL.", "least('b', 'a')", "a")
        .binds(bind_alike).sees_nulls().runs(|args| extreme(args, Ordering::Less)),
    function("constant_or_null(value ANY, other ANY, others... ANY) -> value")
        .about("The value, or NULL if any of the others is.", "constant_or_null(1, 2, NULL)", "NULL")
        .binds(|Call { mut args, data_type, .. }| {
            let has_null = Expr::Or(args.drain(1..).map(|other| Expr::IsNull(other.into())).collect());
            Ok(Expr::Case { branches: vec![(has_null, null(data_type))], otherwise: args.remove(0).into() })
        }),
    function("switch(key ANY, cases MAP, otherwise? ANY) -> ANY; switch(cases MAP, otherwise? ANY) -> ANY")
        .about("`CASE`, with its branches written as a map. With no key, the map's keys are conditions.", "switch(2, MAP {1: 'a', 2: 'b'}, 'c')", "b")
        .binds(bind_switch),
    function("invoke(lambda ANY, values... ANY) -> ANY").about("The lambda's value for these arguments.", "invoke(lambda a, b: a + b, 1, 2)", "3")
        .binds(|call| Err(call.mismatch())),
    function("hash(value ANY, others... ANY) -> UBIGINT")
        .about("A fast hash. It is not DuckDB's, and may change between releases.", "hash(0.0e0) = hash(-0.0e0)", "true")
        .sees_nulls().runs(|args| {
            let keys = args.columns.iter().map(|column| broadcast(column, args.rows)).collect::<Result<Vec<_>>>()?;
            let mut hashes = Vec::new();
            hash_rows(&keys, args.rows, &mut hashes);
            Ok(primitive(hashes, None, args.to))
        }),
    function("error(message VARCHAR) -> ANY")
        .about("Stops the query with this message.", "if(1 < 2, 'fine', error('impossible'))", "fine")
        .volatile().tries(|args| {
            args.try_for_each(|row, valid| if valid { Err(Error::data(args.texts(0).at(row))) } else { Ok(false) })?;
            Ok(arrow::array::new_null_array(args.to, 1))
        }),
    function("assert_true(condition BOOLEAN, message? VARCHAR) -> ANY")
        .about("NULL if the condition is true. If it is false or NULL, it stops the query.", "assert_true(1 < 2, 'impossible')", "NULL")
        .binds(|Call { mut args, call, .. }| {
            let condition = args.remove(0);
            let detail = args.pop().map(|message| call("||", vec![Expr::text(": "), message])).transpose()?;
            let message = call("concat", [Expr::text("an assertion failed")].into_iter().chain(detail).collect())?;
            call("if", vec![condition, Expr::literal(Value::Null, DataType::Null), call("error", vec![message])?])
        }),
    function("random() -> DOUBLE").about("A random number from 0 up to 1.", "random() < 1", "true")
        .volatile().runs(|args| args.map(|_| fraction(next_random()))),
    function("now() -> TIMESTAMPTZ").aliases(&["current_timestamp", "get_current_timestamp", "transaction_timestamp"])
        .about("When the statement began.", "now() > DATE '2020-01-01'", "true")
        .binds(|call| Ok(Expr::literal(Value::Integer(now().into()), call.data_type))),
    function("localtimestamp() -> TIMESTAMP").aliases(&["current_localtimestamp"])
        .about("When the statement began, on the clocks of the session's zone.", "localtimestamp = now()", "true")
        .binds(|call| Ok(Expr::literal(Value::Integer(local_now().into()), call.data_type))),
    function("today() -> DATE").aliases(&["current_date"])
        .about("The day on which the statement began, in the session's zone.", "today() = now()::DATE", "true")
        .binds(|call| Ok(Expr::literal(Value::Integer(calendar::split(local_now()).0.into()), call.data_type))),
    function("localtime() -> TIME").aliases(&["current_time", "get_current_time", "current_localtime"])
        .about("The time of day at which the statement began, in the session's zone.", "hour(localtime) < 24", "true")
        .binds(|call| Ok(Expr::literal(Value::Integer(calendar::split(local_now()).1.into()), call.data_type))),
    function("version() -> VARCHAR").about("The version of mrsql.", "version() LIKE 'v%'", "true")
        .binds(|_| Ok(Expr::text(concat!("v", env!("CARGO_PKG_VERSION"))))),
];

pub const INTERNAL: &[Builtin] =
    &[function("collate(text VARCHAR, name VARCHAR) -> VARCHAR").runs(|args| Ok(args.columns[0].clone()))];

/// What each draw adds to the state of a sequence.
const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;

thread_local! {
    pub static TASK: Cell<usize> = const { Cell::new(0) };
    /// The sequences of the seeds that this task has drawn from.
    static SEEDED: RefCell<Vec<(u64, u64)>> = const { RefCell::new(Vec::new()) };
    static RANDOM: Cell<u64> = Cell::new(RandomState::new().hash_one(0));
}

/// Also restarts this thread's `random()` sequence, so that a task that runs twice gives the same rows.
pub fn begin_task(task: usize, seed: u64) {
    TASK.set(task);
    SEEDED.with_borrow_mut(Vec::clear);
    RANDOM.set(mix(seed.wrapping_add(task as u64)));
}

/// SplitMix64.
pub fn next_random() -> u64 {
    RANDOM.set(RANDOM.get().wrapping_add(STRIDE));
    mix(RANDOM.get())
}

/// The same, from a sequence that depends only on the seed and the task.
pub fn next_seeded(seed: u64) -> u64 {
    SEEDED.with_borrow_mut(|sequences| {
        let at = sequences.iter().position(|known| known.0 == seed).unwrap_or_else(|| {
            sequences.push((seed, mix(mix(seed).wrapping_add(TASK.get() as u64))));
            sequences.len() - 1
        });
        sequences[at].1 = sequences[at].1.wrapping_add(STRIDE);
        mix(sequences[at].1)
    })
}

/// Random bits as a number from 0 up to 1.
pub fn fraction(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

fn mix(bits: u64) -> u64 {
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

fn local_now() -> i64 {
    session_zone().to_local(now()).unwrap_or_default()
}

fn bind_switch(mut bound: Call) -> Result<Expr> {
    let key = (!matches!(bound.type_of(0), DataType::Map(..))).then(|| bound.args.remove(0));
    let (tests, mut results) = match bound.args.remove(0) {
        Expr::Call { ref name, ref args, .. }
            if name == "map"
                && let [Expr::Call { name: a, args: tests, .. }, Expr::Call { name: b, args: results, .. }] =
                    &args[..]
                && [a, b] == ["list_value"; 2]
                && tests.len() == results.len() =>
        {
            (tests.clone(), results.clone())
        }
        _ => return Err(Error::invalid("the cases of switch must be written out, as in MAP {1: 'a', 2: 'b'}")),
    };
    results.push(bound.args.pop().unwrap_or(null(DataType::Null)));
    let mut results = unify(results)?;
    let otherwise = results.remove(tests.len());
    let test = |test| match &key {
        Some(key) => compare(Comparison::Equal, key.clone(), test),
        None => cast(test, &DataType::Boolean, false),
    };
    let branches: Vec<_> =
        tests.into_iter().zip(results).map(|(when, then)| Ok((test(when)?, then))).collect::<Result<_>>()?;
    Ok(if branches.is_empty() { otherwise } else { Expr::Case { branches, otherwise: otherwise.into() } })
}

fn bind_alike(call: Call) -> Result<Expr> {
    let args = unify(call.args)?;
    Call { data_type: args[0].data_type(), args, ..call }.finish()
}

fn extreme(args: &Args, wanted: Ordering) -> Result<ArrayRef> {
    let (all, starts) = chain(args.columns)?;
    let order = comparator(&all, &all)?;
    args.only(0..0).pick(&all, &mut |row| {
        let candidates = starts.iter().enumerate().map(|(at, start)| start + args.any(at).index(row));
        candidates
            .filter(|&at| all.is_valid(at))
            .reduce(|best, next| if order(next, best) == wanted { next } else { best })
    })
}
