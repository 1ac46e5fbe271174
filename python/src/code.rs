//! A Python function as a scalar function, a map step or a reduce step.
//!
//! All three hand some rows to an adapter of the Python layer, with the ends of their groups. It calls the user's
//! function, and yields Arrow streams.

use std::sync::{Arc, Mutex};

use mrsql::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_empty_array};
use mrsql::arrow::compute::concat;
use mrsql::arrow::datatypes::{DataType, Field, Schema};
use mrsql::{ArrowTypes, EmitRows, Mapper, Reducer, Result, ScalarFunction};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::job::{call_python, lock};
use crate::rows::Rows;
use crate::stream::Foreign;

/// Groups of fewer rows than this spend their time in the interpreter, not in kernels that release the GIL.
const SMALL_GROUP_ROWS: usize = 2048;

pub struct Code {
    adapter: Py<PyAny>,
    /// Workers take turns at small groups, since passing the GIL to and fro would cost more than the calls do.
    turn: Mutex<()>,
    /// The one process that may lock `turn`, which a fork could have copied while it was locked.
    process: u32,
}

pub struct Function {
    pub code: Code,
    pub returns: DataType,
    pub is_volatile: bool,
}

impl Code {
    pub fn new(adapter: Py<PyAny>) -> Self {
        Self { adapter, turn: Mutex::default(), process: std::process::id() }
    }

    fn call(&self, rows: RecordBatch, ends: &[usize], emit: &mut EmitRows) -> Result<()> {
        let takes_turns =
            ends.len() > 1 && rows.num_rows() < ends.len() * SMALL_GROUP_ROWS && self.process == std::process::id();
        let mut rows = Some(Rows::new(rows.schema(), vec![rows]));
        let mut results: Option<Py<PyIterator>> = None;
        loop {
            let turn = takes_turns.then(|| lock(&self.turn));
            let made = call_python(|py| {
                let iterator = match results.take() {
                    Some(iterator) => iterator.into_bound(py),
                    None => self.adapter.bind(py).call1((rows.take(), ends))?.try_iter()?,
                };
                let Some(made) = advance(&iterator)? else { return Ok(None) };
                results = Some(iterator.unbind());
                Foreign::open(&made).map(Some)
            })?;
            drop(turn);
            let Some(made) = made else { return Ok(()) };
            // Even with no rows, the engine gets its chance to stop the calls.
            emit(RecordBatch::new_empty(made.schema()))?;
            made.into_iter().try_for_each(|batch| emit(batch?))?;
        }
    }
}

/// The next item, which runs the user's function.
///
/// An interpreter that is exiting ends any other thread that wants the GIL, by unwinding it. Rust's frames would then
/// release objects without the GIL, so the thread stops here instead, until the process ends.
fn advance<'py>(iterator: &Bound<'py, PyIterator>) -> PyResult<Option<Bound<'py, PyAny>>> {
    struct StopForGood;
    impl Drop for StopForGood {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }
    unsafe extern "C-unwind" {
        fn PyIter_Next(iterator: *mut ffi::PyObject) -> *mut ffi::PyObject;
    }
    // PyO3 declares that the same function never unwinds, which the optimizer must not learn.
    let next: unsafe extern "C-unwind" fn(_) -> _ = std::hint::black_box(PyIter_Next);
    let guard = StopForGood;
    // SAFETY: the GIL is held, and the object is an iterator. The result is a new reference, or null.
    let item = unsafe { Bound::from_owned_ptr_or_opt(iterator.py(), next(iterator.as_ptr())) };
    std::mem::forget(guard);
    item.map_or_else(|| PyErr::take(iterator.py()).map_or(Ok(None), Err), |item| Ok(Some(item)))
}

impl Mapper for Code {
    fn map(&self, rows: RecordBatch, emit: &mut EmitRows) -> Result<()> {
        self.reduce(rows, emit)
    }

    fn arrow_types(&self) -> ArrowTypes {
        ArrowTypes::Classic
    }
}

impl Reducer for Code {
    fn reduce(&self, group: RecordBatch, emit: &mut EmitRows) -> Result<()> {
        let end = group.num_rows();
        self.call(group, &[end], emit)
    }

    fn reduce_each(&self, rows: RecordBatch, ends: &[usize], emit: &mut EmitRows) -> Result<()> {
        self.call(rows, ends, emit)
    }

    fn arrow_types(&self) -> ArrowTypes {
        ArrowTypes::Classic
    }
}

impl ScalarFunction for Function {
    fn result_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn evaluate(&self, args: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let mut parts = Vec::new();
        if rows > 0 {
            let fields =
                args.iter().enumerate().map(|(at, arg)| Field::new(at.to_string(), arg.data_type().clone(), true));
            let (schema, options) =
                (Schema::new(fields.collect::<Vec<_>>()), RecordBatchOptions::new().with_row_count(Some(rows)));
            let args = RecordBatch::try_new_with_options(Arc::new(schema), args.to_vec(), &options)?;
            self.code.reduce(args, &mut |made| {
                parts.extend(made.columns().iter().filter(|part| !part.is_empty()).cloned());
                Ok(())
            })?;
        }
        Ok(match &parts[..] {
            [] => new_empty_array(&self.returns),
            [only] => only.clone(),
            _ => concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        })
    }

    fn is_volatile(&self) -> bool {
        self.is_volatile
    }

    fn arrow_types(&self) -> ArrowTypes {
        ArrowTypes::Classic
    }
}
