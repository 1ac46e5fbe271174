//! Functions that apply an expression to each item of a list.
//!
//! A call's arguments are the list, the body, and how many lambdas are around it. The body reads
//! the item and its index through calls of [`PARAMETER`], so that a plan never sees them as columns.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::datatypes::DataType;

use super::args::{Args, check_items};
use super::cast::cast_column;
use super::coerce::{cast, common_type};
use super::gather::{broadcast, chain, share, take};
use super::tree::Expr;
use super::word::primitive;
use crate::data::{Batch, Value, plain, types};
use crate::error::{Error, Result};

/// Its arguments are the depth of its lambda, and one of the three numbers below.
const PARAMETER: &str = "lambda parameter";
const ITEM: usize = 0;
const INDEX: usize = 1;
/// The result so far, in `list_reduce`.
const STATE: usize = 2;

/// Binds what follows a lambda's colon, given its parameters.
pub type Body<'a> = dyn FnMut(Vec<Expr>) -> Result<Expr> + 'a;

fn number(number: usize) -> Expr {
    Expr::literal(Value::Integer(number as i128), DataType::Int64)
}

fn parameter(depth: usize, which: usize, data_type: DataType) -> Expr {
    Expr::Call { name: PARAMETER.into(), args: vec![number(depth), number(which)], data_type }
}

/// Binds a function that is given a lambda, by its own name. `call` binds any other.
pub fn bind(
    name: &str,
    mut args: Vec<Expr>,
    depth: usize,
    body: &mut Body,
    call: fn(&str, Vec<Expr>) -> Result<Expr>,
) -> Result<Expr> {
    let list = match &args[..] {
        _ if !takes_lambda(name) => return Err(Error::invalid(format!("{name} does not take a lambda"))),
        [list] => list,
        [list, _] if name == "list_reduce" => list,
        _ => return Err(Error::invalid(format!("{name} takes a list, and then a lambda"))),
    };
    let item = parameter(depth, ITEM, types::item_type(&list.data_type()));
    let index = parameter(depth, INDEX, DataType::Int64);
    if name == "list_reduce" {
        return bind_reduce(args, depth, [item, index], body, call);
    }
    let body = body(vec![item, index])?;
    args.push(if name == "list_filter" { cast(body, &DataType::Boolean, false)? } else { body });
    let mut bound = call(name, args)?;
    if let Expr::Call { args, .. } = &mut bound {
        args.push(number(depth));
    }
    Ok(bound)
}

/// The call's first argument is a row of the list and any initial value.
fn bind_reduce(
    mut args: Vec<Expr>,
    depth: usize,
    [item, index]: [Expr; 2],
    body: &mut Body,
    call: fn(&str, Vec<Expr>) -> Result<Expr>,
) -> Result<Expr> {
    let DataType::List(_) = args[0].data_type() else { return Err(Error::invalid("list_reduce takes a list")) };
    let mut step = |state: &DataType| body(vec![parameter(depth, STATE, state.clone()), item.clone(), index.clone()]);
    let first = args.get(1).unwrap_or(&item).data_type();
    let mut next = step(&first)?;
    let data_type = common_type(&first, &next.data_type()).unwrap_or(next.data_type());
    if data_type != first {
        next = step(&data_type)?;
    }
    if let Some(initial) = args.get_mut(1) {
        *initial = cast(initial.clone(), &data_type, false)?;
    }
    let args = vec![call("row", args)?, cast(next, &data_type, false)?, number(depth)];
    Ok(Expr::Call { name: "list_reduce".into(), args, data_type })
}

pub fn takes_lambda(name: &str) -> bool {
    matches!(name, "list_transform" | "list_filter" | "list_reduce")
}

/// What a plan calls a lambda's parameter, given the arguments of its call.
pub fn parameter_name(args: &[Expr]) -> String {
    format!("{}{}", ['x', 'i', 's'][position(&args[1])], position(&args[0]))
}

fn position(literal: &Expr) -> usize {
    if let Some(Value::Integer(number)) = literal.as_value() { *number as usize } else { 0 }
}

pub fn is_parameter(name: &str) -> bool {
    name == PARAMETER
}

/// Evaluates a [`Lambda::body`] for each row.
pub type Evaluate<'a> = &'a dyn Fn(&Batch) -> Result<ArrayRef>;

/// How a body is fed. It runs once for all the items of a batch, or to reduce, once for each position in its lists.
pub struct Lambda {
    /// It reads the three parameters, and then the `captured` columns.
    pub body: Expr,
    captured: Vec<usize>,
    name: String,
    data_type: DataType,
}

impl Lambda {
    pub fn new(name: &str, args: &[Expr]) -> Result<Self> {
        let [_, body, depth] = args else {
            return Err(Error::invalid(format!("{name} needs a lambda, such as lambda x: x + 1")));
        };
        let (mut body, mut captured) = (body.clone(), Vec::new());
        body.replace_columns(&mut |column, data_type| {
            let at = captured.iter().position(|&known| known == column).unwrap_or(captured.len());
            captured.extend((at == captured.len()).then_some(column));
            Some(Expr::Column(STATE + 1 + at, data_type.clone()))
        });
        read_parameters(&mut body, depth);
        Ok(Self { captured, name: name.into(), data_type: body.data_type(), body: body.fold() })
    }

    pub fn apply(&self, lists: &ArrayRef, batch: &Batch, body: Evaluate) -> Result<ArrayRef> {
        let columns = [broadcast(lists, batch.rows)?];
        if self.name == "list_reduce" {
            return self.reduce(columns[0].as_struct().columns(), batch, body);
        }
        let args = Args { columns: &columns, rows: batch.rows, to: &DataType::Null };
        let (lists, mut positions, mut rows, mut indexes) = (args.lists(0), Vec::new(), Vec::new(), Vec::new());
        let ends = args.list_ends(&mut |row| {
            // Each item also has its index and its row.
            check_items(2 * (positions.len() + lists.at(row).len()))?;
            positions.extend(lists.at(row).map(|at| at as u32));
            indexes.extend(1..=lists.at(row).len() as i64);
            rows.resize(positions.len(), row as u32);
            Ok(positions.len())
        })?;
        let (items, rows) = (take(lists.items(), &positions.into())?, UInt32Array::from(rows));
        let batch =
            self.input([items.clone(), primitive(indexes, None, &DataType::Int64), items.clone()], batch, &rows)?;
        if self.name == "list_transform" {
            return ends.of(plain(&body(&batch)?));
        }
        let kept = body(&batch)?;
        let is_kept = |at: usize| kept.is_valid(at) && kept.as_boolean().value(at);
        args.gather(&items, &mut |row, out| {
            out.extend((ends.offsets[row] as u32..ends.offsets[row + 1] as u32).filter(|&at| is_kept(at as usize)));
        })
    }

    /// What the body reads, for items that come from these `rows` of the batch.
    fn input(&self, parameters: [ArrayRef; 3], batch: &Batch, rows: &UInt32Array) -> Result<Batch> {
        let captured = self.captured.iter().map(|&column| share(&batch.columns[column], rows));
        Ok(Batch::new(parameters.into_iter().map(Ok).chain(captured).collect::<Result<_>>()?, rows.len()))
    }

    /// `columns` are the lists and any initial values.
    fn reduce(&self, columns: &[ArrayRef], batch: &Batch, body: Evaluate) -> Result<ArrayRef> {
        let args = Args { columns: &columns[..1], rows: batch.rows, to: &self.data_type };
        let lists = args.lists(0);
        let (mut states, skipped) = match columns.get(1) {
            Some(initial) => (initial.clone(), 0),
            None if (0..batch.rows).any(|row| !args.is_null(0, row) && lists.at(row).is_empty()) => {
                return Err(Error::data("list_reduce needs an initial value for an empty list"));
            }
            None => (cast_column(&args.pick(lists.items(), &mut |row| lists.at(row).next())?, args.to)?, 1),
        };
        // `open` has the row of each state. A state whose list has ended moves to `results`.
        let mut open: Vec<_> = (0..batch.rows as u32).collect();
        let (mut results, mut places, mut ended) = (Vec::new(), vec![0; batch.rows], 0);
        for step in skipped.. {
            let (going, ending): (Vec<_>, Vec<_>) =
                (0..open.len() as u32).partition(|&at| step < lists.at(open[at as usize] as usize).len());
            for &at in &ending {
                places[open[at as usize] as usize] = ended;
                ended += 1;
            }
            if !ending.is_empty() {
                results.push(arrow::compute::take(&states, &UInt32Array::from(ending), None)?);
            }
            if going.is_empty() {
                break;
            }
            open = going.iter().map(|&at| open[at as usize]).collect();
            let positions: UInt32Array = open.iter().map(|&row| (lists.at(row as usize).start + step) as u32).collect();
            let indexes = primitive(vec![step as i64 + 1; open.len()], None, &DataType::Int64);
            let parameters = [take(lists.items(), &positions)?, indexes, take(&states, &going.into())?];
            states = plain(&body(&self.input(parameters, batch, &open.clone().into())?)?);
        }
        args.pick(&chain(&results)?.0, &mut |row| Some(places[row]))
    }
}

/// Makes columns of the parameters of the lambda at `depth`.
fn read_parameters(expr: &mut Expr, depth: &Expr) {
    match expr {
        Expr::Call { name, args, data_type } if is_parameter(name) && args[0] == *depth => {
            *expr = Expr::Column(position(&args[1]), data_type.clone());
        }
        // A rewrite may put one lambda inside another of the same depth.
        Expr::Call { name, args, .. } if takes_lambda(name) && args.last() == Some(depth) => {
            read_parameters(&mut args[0], depth);
        }
        _ => expr.children_mut().into_iter().for_each(|child| read_parameters(child, depth)),
    }
}
