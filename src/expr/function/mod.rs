//! The table of scalar functions and operators.
//!
//! An entry's signature is both what the manual shows and what the binder checks. Binding leaves a
//! call whose arguments have the types that its kernel reads.

mod arithmetic;
mod encoding;
mod general;
mod json;
mod json_nested;
mod json_whole;
mod like;
mod list;
mod list_shape;
mod list_total;
mod number;
mod operators;
mod path;
mod printf;
mod record;
mod regex;
mod signature;
mod text;
mod time;
mod time_arithmetic;
mod time_part;

use std::sync::LazyLock;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use foldhash::HashMap;
pub use general::{seed_random, start_clock, struct_pack};
pub(super) use like::like_prefix;
pub(super) use list::item_type;
pub use list_total::aggregate_named;

use super::Expr;
use super::args::Args;
use super::coerce::coerce;
use crate::data::{Value, types};
use crate::error::{Error, Result};

/// The manual's sections, in order.
const SECTIONS: &[(&str, &[Builtin])] = &[
    ("Operators", operators::TABLE),
    ("General", general::TABLE),
    ("Numbers", number::TABLE),
    ("Text", text::TABLE),
    ("Patterns", like::TABLE),
    ("Regular expressions", regex::TABLE),
    ("Paths", path::TABLE),
    ("Formatting", printf::TABLE),
    ("Encodings", encoding::TABLE),
    ("Dates, times and intervals", time::TABLE),
    ("Parts of dates and times", time_part::TABLE),
    ("Lists", list::TABLE),
    ("Reshaping lists", list_shape::TABLE),
    ("Aggregates of a list", list_total::TABLE),
    ("Structs and maps", record::TABLE),
    ("JSON", json::TABLE),
    ("Whole JSON values", json_whole::TABLE),
    ("JSON as lists and structs", json_nested::TABLE),
];

/// The steps of casts and of table functions, which the manual leaves out.
const INTERNAL: [&[Builtin]; 2] = [json_nested::INTERNAL, encoding::INTERNAL];

/// What users are told of a function.
#[derive(Debug, Clone, Copy)]
pub struct Function {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub signature: &'static str,
    pub description: &'static str,
    /// An expression, which a test holds to `result`.
    pub example: &'static str,
    pub result: &'static str,
}

pub type Kernel = Box<dyn Fn(&Args) -> Result<ArrayRef> + Send + Sync>;

/// A scalar function: how it is described, bound and run.
pub struct Builtin {
    about: Function,
    /// Finishes what the signature cannot say.
    bind: fn(Call) -> Result<Expr>,
    run: Run,
    /// Whether some value makes it fail, given its arguments and its type.
    can_fail: fn(&[Expr], &DataType) -> bool,
    /// Whether a NULL argument makes it NULL.
    pub is_strict: bool,
    pub is_volatile: bool,
}

#[derive(Clone, Copy)]
enum Run {
    /// The binder turns it into something else.
    Never,
    Directly(fn(&Args) -> Result<ArrayRef>),
    /// After work that its constant arguments let it do once.
    Prepared(fn(&[Expr]) -> Result<Kernel>),
}

/// Starts an entry. See [`signature`] for the notation.
const fn function(signature: &'static str) -> Builtin {
    let mut end = 0;
    while signature.as_bytes()[end] != b'(' {
        end += 1;
    }
    let name = signature.split_at(end).0;
    Builtin {
        about: Function { name, aliases: &[], signature, description: "", example: "", result: "" },
        bind: Call::finish,
        run: Run::Never,
        can_fail: |_, _| false,
        is_strict: true,
        is_volatile: false,
    }
}

impl Builtin {
    const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { about: Function { aliases, ..self.about }, ..self }
    }

    const fn about(self, description: &'static str, example: &'static str, result: &'static str) -> Self {
        Self { about: Function { description, example, result, ..self.about }, ..self }
    }

    const fn binds(self, bind: fn(Call) -> Result<Expr>) -> Self {
        Self { bind, ..self }
    }

    /// A kernel that no value makes fail.
    const fn runs(self, kernel: fn(&Args) -> Result<ArrayRef>) -> Self {
        Self { run: Run::Directly(kernel), ..self }
    }

    /// A kernel that some values make fail.
    const fn tries(self, kernel: fn(&Args) -> Result<ArrayRef>) -> Self {
        self.runs(kernel).fails_if(|_, _| true)
    }

    /// A kernel that is made from the arguments, and that some values make fail.
    const fn prepares(self, prepare: fn(&[Expr]) -> Result<Kernel>) -> Self {
        Self { run: Run::Prepared(prepare), ..self }.fails_if(|_, _| true)
    }

    const fn fails_if(self, can_fail: fn(&[Expr], &DataType) -> bool) -> Self {
        Self { can_fail, ..self }
    }

    const fn sees_nulls(self) -> Self {
        Self { is_strict: false, ..self }
    }

    const fn volatile(self) -> Self {
        Self { is_volatile: true, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.about.name
    }

    pub fn can_fail(&self, args: &[Expr], data_type: &DataType) -> bool {
        (self.can_fail)(args, data_type)
    }

    pub fn kernel(&self, args: &[Expr]) -> Result<Kernel> {
        match self.run {
            Run::Never => Err(Error::internal(format!("{} was not bound", self.about.name))),
            Run::Directly(kernel) => Ok(Box::new(kernel)),
            Run::Prepared(prepare) => prepare(args),
        }
    }
}

/// A call that is being bound, and that fits its signature.
struct Call {
    function: &'static Builtin,
    args: Vec<Expr>,
    data_type: DataType,
}

impl Call {
    fn type_of(&self, at: usize) -> DataType {
        self.args[at].data_type()
    }

    fn coerce(&mut self, at: usize, to: &DataType) -> Result<()> {
        let arg = std::mem::replace(&mut self.args[at], Expr::And(Vec::new()));
        self.args[at] = coerce(arg, to)?;
        Ok(())
    }

    fn coerce_all(mut self, to: &DataType) -> Result<Self> {
        (0..self.args.len()).try_for_each(|at| self.coerce(at, to))?;
        Ok(self)
    }

    /// Makes a literal of an argument that must be constant.
    fn constant(&mut self, at: usize) -> Result<Value> {
        if !self.args[at].is_constant() {
            let name = self.function.about.name;
            return Err(Error::invalid(format!("argument {} of {name} must be a constant", at + 1)));
        }
        let scalar = self.args[at].constant()?;
        self.args[at] = Expr::Literal(scalar.clone());
        Ok(scalar.value)
    }

    fn returns(self, data_type: DataType) -> Result<Expr> {
        Self { data_type, ..self }.finish()
    }

    fn finish(self) -> Result<Expr> {
        Ok(Expr::Call { name: self.function.about.name.into(), args: self.args, data_type: self.data_type })
    }

    fn mismatch(&self) -> Error {
        mismatch(&self.function.about, &self.args)
    }
}

fn mismatch(function: &Function, args: &[Expr]) -> Error {
    let types: Vec<_> = args.iter().map(|arg| types::name(&arg.data_type())).collect();
    let error = Error::invalid(format!("cannot compute {}", super::display::call(function.name, &types)));
    if function.name.starts_with(char::is_alphabetic) {
        error.with_hint(format!("cast the arguments to fit {}", function.signature))
    } else {
        error.with_hint("cast an operand to another type, as in CAST(x AS DOUBLE)")
    }
}

fn integer(number: i64) -> Expr {
    Expr::literal(Value::Integer(number.into()), DataType::Int64)
}

fn text(text: &str) -> Expr {
    Expr::literal(Value::Text(text.into()), types::TEXT)
}

fn builtins() -> impl Iterator<Item = &'static Builtin> {
    SECTIONS.iter().flat_map(|(_, table)| *table)
}

static BY_NAME: LazyLock<HashMap<&str, &Builtin>> = LazyLock::new(|| {
    let names = |function: &'static Builtin| function.about.aliases.iter().chain([&function.about.name]);
    builtins()
        .chain(INTERNAL.into_iter().flatten())
        .flat_map(|function| names(function).map(move |&name| (name, function)))
        .collect()
});

/// Every scalar function and operator.
pub fn functions() -> impl Iterator<Item = &'static Function> {
    builtins().map(|function| &function.about)
}

/// The same, under the manual's headings.
#[cfg(test)]
pub fn sections() -> impl Iterator<Item = (&'static str, Vec<&'static Function>)> {
    SECTIONS.iter().map(|(title, table)| (*title, table.iter().map(|function| &function.about).collect()))
}

pub fn is_function(name: &str) -> bool {
    BY_NAME.contains_key(name.to_ascii_lowercase().as_str())
}

/// The function with this name in lower case.
pub fn find(name: &str) -> Result<&'static Builtin> {
    BY_NAME.get(name).copied().ok_or_else(|| Error::invalid(format!("there is no function named {name:?}")))
}

/// Binds a call of a function or an operator, by any of its names in any case.
pub fn call(name: &str, args: Vec<Expr>) -> Result<Expr> {
    let function = find(&name.to_ascii_lowercase())?;
    let (parameters, data_type) =
        signature::resolve(function.about.signature, &args).ok_or_else(|| mismatch(&function.about, &args))?;
    let args = args.into_iter().zip(&parameters).map(|(arg, to)| coerce(arg, to)).collect::<Result<_>>()?;
    let bound = (function.bind)(Call { function, args, data_type })?;
    // A bad constant pattern or format is reported now, at its place in the statement.
    if let (Run::Prepared(prepare), Expr::Call { name, args, .. }) = (function.run, &bound)
        && name == function.about.name
    {
        drop(prepare(args)?);
    }
    Ok(bound)
}
