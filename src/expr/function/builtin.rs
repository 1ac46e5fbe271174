//! One entry of the table of functions, and a call of it that is being bound.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::signature;
use crate::data::{Value, types};
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::coerce::{coerce, relabel, zoned_value};
use crate::expr::format;
use crate::expr::statement::in_session_zone;
use crate::expr::tree::Expr;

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
    pub about: Function,
    /// Finishes what the signature cannot say.
    bind: fn(Call) -> Result<Expr>,
    run: Run,
    /// Whether some value makes it fail, given its arguments and its type.
    can_fail: fn(&[Expr], &DataType) -> bool,
    /// Whether a NULL argument makes it NULL.
    pub is_strict: bool,
    pub is_volatile: bool,
    /// Whether it costs a row several times what looking its text up in a hash table does.
    pub is_costly: bool,
    /// Whether its first argument may be a shared list, of which it reads only a part.
    pub shares_lists: bool,
}

#[derive(Clone, Copy)]
enum Run {
    /// The binder turns it into something else.
    Never,
    Directly(fn(&Args) -> Result<ArrayRef>),
    /// After work that its constant arguments let it do once.
    Prepared(fn(&[Expr]) -> Result<Kernel>),
}

/// Starts an entry. See [`signature`](super::signature) for the notation.
pub const fn function(signature: &'static str) -> Builtin {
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
        is_costly: false,
        shares_lists: false,
    }
}

impl Builtin {
    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { about: Function { aliases, ..self.about }, ..self }
    }

    pub const fn about(self, description: &'static str, example: &'static str, result: &'static str) -> Self {
        Self { about: Function { description, example, result, ..self.about }, ..self }
    }

    pub const fn binds(self, bind: fn(Call) -> Result<Expr>) -> Self {
        Self { bind, ..self }
    }

    /// A kernel that no value makes fail.
    pub const fn runs(self, kernel: fn(&Args) -> Result<ArrayRef>) -> Self {
        Self { run: Run::Directly(kernel), ..self }
    }

    /// A kernel that some values make fail.
    pub const fn tries(self, kernel: fn(&Args) -> Result<ArrayRef>) -> Self {
        self.runs(kernel).fails_if(|_, _| true)
    }

    /// A kernel that is made from the arguments, and that some values make fail.
    pub const fn prepares(self, prepare: fn(&[Expr]) -> Result<Kernel>) -> Self {
        Self { run: Run::Prepared(prepare), ..self }.fails_if(|_, _| true)
    }

    pub const fn fails_if(self, can_fail: fn(&[Expr], &DataType) -> bool) -> Self {
        Self { can_fail, ..self }
    }

    pub const fn sees_nulls(self) -> Self {
        Self { is_strict: false, ..self }
    }

    pub const fn volatile(self) -> Self {
        Self { is_volatile: true, ..self }
    }

    pub const fn costly(self) -> Self {
        Self { is_costly: true, ..self }
    }

    pub const fn shares_lists(self) -> Self {
        Self { shares_lists: true, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.about.name
    }

    pub fn can_fail(&self, args: &[Expr], data_type: &DataType) -> bool {
        (self.can_fail)(args, data_type)
    }

    pub fn bind(&'static self, args: Vec<Expr>, call: BindByName) -> Result<Expr> {
        let (parameters, data_type) =
            signature::resolve(self.about.signature, &args).ok_or_else(|| mismatch(&self.about, &args))?;
        let args = args.into_iter().zip(&parameters).map(|(arg, to)| coerce(arg, to)).collect::<Result<_>>()?;
        let bound = (self.bind)(Call { function: self, args, data_type, call })?;
        // A bad constant pattern or format is reported now, at its place in the statement.
        if let (Run::Prepared(prepare), Expr::Call { name, args, .. }) = (self.run, &bound)
            && name == self.about.name
        {
            drop(prepare(args)?);
        }
        Ok(bound)
    }

    pub fn kernel(&self, args: &[Expr]) -> Result<Kernel> {
        match self.run {
            Run::Never => Err(Error::internal(format!("{} was not bound", self.about.name))),
            Run::Directly(kernel) => Ok(Box::new(kernel)),
            Run::Prepared(prepare) => prepare(args),
        }
    }
}

/// Binds a call of any function in the table.
pub type BindByName = fn(&str, Vec<Expr>) -> Result<Expr>;

/// A call that is being bound, and that fits its signature.
pub struct Call {
    pub function: &'static Builtin,
    pub args: Vec<Expr>,
    pub data_type: DataType,
    /// For a function that is defined by others.
    pub call: BindByName,
}

impl Call {
    pub fn type_of(&self, at: usize) -> DataType {
        self.args[at].data_type()
    }

    pub fn coerce(&mut self, at: usize, to: &DataType) -> Result<()> {
        let arg = std::mem::replace(&mut self.args[at], Expr::And(Vec::new()));
        self.args[at] = coerce(arg, to)?;
        Ok(())
    }

    pub fn coerce_all(mut self, to: &DataType) -> Result<Self> {
        (0..self.args.len()).try_for_each(|at| self.coerce(at, to))?;
        Ok(self)
    }

    /// Makes a literal of an argument that must be constant.
    pub fn constant(&mut self, at: usize) -> Result<Value> {
        if !self.args[at].is_constant() {
            let name = self.function.about.name;
            return Err(Error::invalid(format!("argument {} of {name} must be a constant", at + 1)));
        }
        let scalar = self.args[at].constant()?;
        self.args[at] = Expr::Literal(scalar.clone());
        Ok(scalar.value)
    }

    /// As [`Self::finish`], for a kernel that reads or makes a TIMESTAMPTZ on the clocks of the session's zone.
    pub fn in_zone(self) -> Result<Expr> {
        let (to, args) = (self.data_type, self.args.into_iter().map(zoned_value).collect());
        Ok(relabel(Self { args, data_type: in_session_zone(&to), ..self }.finish()?, &to))
    }

    /// The call of another function with the same arguments.
    pub fn delegate(self, name: &str) -> Result<Expr> {
        (self.call)(name, self.args)
    }

    /// The same, with one more argument.
    pub fn delegate_with(mut self, name: &str, last: Expr) -> Result<Expr> {
        self.args.push(last);
        self.delegate(name)
    }

    pub fn returns(self, data_type: DataType) -> Result<Expr> {
        Self { data_type, ..self }.finish()
    }

    pub fn finish(self) -> Result<Expr> {
        Ok(Expr::Call { name: self.function.about.name.into(), args: self.args, data_type: self.data_type })
    }

    pub fn mismatch(&self) -> Error {
        mismatch(&self.function.about, &self.args)
    }
}

pub fn mismatch(function: &Function, args: &[Expr]) -> Error {
    let types: Vec<_> = args.iter().map(|arg| types::name(&arg.data_type())).collect();
    let error = Error::invalid(format!("cannot compute {}", format::call::call(function.name, &types)));
    if function.name.starts_with(char::is_alphabetic) {
        error.with_hint(format!("cast the arguments to fit {}", function.signature))
    } else {
        error.with_hint("cast an operand to another type, as in CAST(x AS DOUBLE)")
    }
}

pub fn integer(number: i64) -> Expr {
    Expr::literal(Value::Integer(number.into()), DataType::Int64)
}

pub fn null(data_type: DataType) -> Expr {
    Expr::literal(Value::Null, data_type)
}
