//! The scalar function that a Rust program can supply.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::args::Args;
use super::cast::conform;
use super::gather::broadcast;
use super::tree::Expr;
use crate::data::Registered;
use crate::data::foreign::{self, ArrowTypes};
use crate::error::{Error, Result};

/// A function of each row's values, computed a batch at a time. Several threads call it at once.
pub trait ScalarFunction: Send + Sync {
    /// The result's type for arguments of these types, or an error if they do not suit.
    fn result_type(&self, args: &[DataType]) -> Result<DataType>;

    /// One value for each of the `rows` rows of `args`, NULLs included. It is cast to the result's type.
    fn evaluate(&self, args: &[ArrayRef], rows: usize) -> Result<ArrayRef>;

    /// Whether equal arguments may give different results. If not, a result may be used for several rows.
    fn is_volatile(&self) -> bool {
        false
    }

    /// The types in which it is given its arguments.
    fn arrow_types(&self) -> ArrowTypes {
        ArrowTypes::Views
    }
}

pub type CustomFunction = Registered<dyn ScalarFunction>;

pub fn custom_call(function: &CustomFunction, args: Vec<Expr>) -> Result<Expr> {
    let exported = |arg: &Expr| foreign::exported_type(&arg.data_type(), function.code.arrow_types());
    let data_type = function.code.result_type(&args.iter().map(exported).collect::<Vec<_>>());
    let data_type = data_type.and_then(|it| foreign::sql_type(&it)).map_err(|error| error.within(&function.name))?;
    Ok(Expr::Custom { function: function.clone(), args, data_type })
}

pub fn evaluate(function: &CustomFunction, args: &Args) -> Result<ArrayRef> {
    let export = |column: &ArrayRef| {
        foreign::export_column(
            &broadcast(column, args.rows)?,
            &foreign::exported_type(column.data_type(), function.code.arrow_types()),
        )
    };
    let result = function.code.evaluate(&args.columns.iter().map(export).collect::<Result<Vec<_>>>()?, args.rows)?;
    if result.len() != args.rows {
        return Err(Error::data(format!("{} gave {} values for {} rows", function.name, result.len(), args.rows)));
    }
    conform(&result, args.to).map_err(|error| error.within(format_args!("the result of {}", function.name)))
}
