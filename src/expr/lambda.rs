//! Functions that apply an expression to each item of a list.
//!
//! A call's arguments are the list, the body, and how many lambdas are around it. The body reads
//! the item and its index through calls of [`PARAMETER`], so that a plan never sees them as columns.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::datatypes::DataType;

use super::args::{Args, broadcast, take};
use super::word::primitive;
use super::{Expr, Program, call, cast};
use crate::data::{Batch, Value, plain};
use crate::error::{Error, Result};

/// Its arguments are the depth of its lambda, and 0 for the item or 1 for the index.
const PARAMETER: &str = "lambda parameter";

fn number(number: usize) -> Expr {
    Expr::literal(Value::Integer(number as i128), DataType::Int64)
}

/// Binds `name(list, lambda item, index: …)` inside `depth` other lambdas. `body` binds what
/// follows the colon, given the two parameters.
pub fn call_with_lambda(
    name: &str,
    list: Expr,
    depth: usize,
    body: impl FnOnce([Expr; 2]) -> Result<Expr>,
) -> Result<Expr> {
    let parameter =
        |at: usize, data_type| Expr::Call { name: PARAMETER.into(), args: vec![number(depth), number(at)], data_type };
    let body = body([parameter(0, super::function::item_type(&list.data_type())), parameter(1, DataType::Int64)])?;
    let mut bound = call(name, vec![list, body])?;
    match &mut bound {
        Expr::Call { name, args, .. } if takes_lambda(name) => {
            if name == "list_filter" {
                args[1] = cast(args[1].clone(), &DataType::Boolean, false)?;
            }
            args.push(number(depth));
            Ok(bound)
        }
        _ => Err(Error::invalid(format!("{name} does not take a lambda"))),
    }
}

pub fn takes_lambda(name: &str) -> bool {
    matches!(name, "list_transform" | "list_filter")
}

pub fn is_parameter(name: &str) -> bool {
    name == PARAMETER
}

/// A compiled body. It runs once for all the items of a batch.
pub struct Lambda {
    /// It reads the item, the index, and then the `captured` columns.
    body: Program,
    captured: Vec<usize>,
    filters: bool,
}

impl Lambda {
    pub fn new(name: &str, args: &[Expr]) -> Result<Self> {
        let [_, body, depth] = args else {
            return Err(Error::invalid(format!("{name} needs a lambda, such as lambda x: x + 1")));
        };
        let (mut body, mut captured) = (body.clone(), Vec::new());
        body.replace_columns(&mut |column, data_type| {
            captured.push(column);
            Some(Expr::Column(captured.len() + 1, data_type.clone()))
        });
        read_parameters(&mut body, depth);
        Ok(Self { body: Program::new(&body)?, captured, filters: name == "list_filter" })
    }

    pub fn apply(&self, lists: &ArrayRef, batch: &Batch) -> Result<ArrayRef> {
        let columns = [broadcast(lists, batch.rows)?];
        let args = Args { columns: &columns, rows: batch.rows, to: &DataType::Null };
        let (lists, mut positions, mut rows, mut indexes) = (args.lists(0), Vec::new(), Vec::new(), Vec::new());
        let ends = args.list_ends(&mut |row| {
            positions.extend(lists.at(row).map(|at| at as u32));
            indexes.extend(1..=lists.at(row).len() as i64);
            rows.resize(positions.len(), row as u32);
            Ok(positions.len())
        })?;
        let (items, rows) = (take(lists.items(), &positions.into())?, UInt32Array::from(rows));
        let mut columns = vec![items.clone(), primitive(indexes, None, &DataType::Int64)];
        for &column in &self.captured {
            columns.push(take(&batch.columns[column], &rows)?);
        }
        let batch = Batch::new(columns, rows.len());
        if !self.filters {
            return ends.of(plain(&self.body.evaluate(&batch)?));
        }
        let kept = self.body.select(&batch)?;
        args.gather(&items, &mut |row, out| {
            out.extend((ends.offsets[row] as u32..ends.offsets[row + 1] as u32).filter(|&at| kept.value(at as usize)));
        })
    }
}

/// Makes columns of the parameters of the lambda at `depth`.
fn read_parameters(expr: &mut Expr, depth: &Expr) {
    match expr {
        Expr::Call { name, args, data_type } if is_parameter(name) && args[0] == *depth => {
            *expr = Expr::Column(usize::from(args[1] == number(1)), data_type.clone());
        }
        // A rewrite may put one lambda inside another of the same depth.
        Expr::Call { name, args, .. } if takes_lambda(name) && args.last() == Some(depth) => {
            read_parameters(&mut args[0], depth);
        }
        _ => expr.children_mut().into_iter().for_each(|child| read_parameters(child, depth)),
    }
}
