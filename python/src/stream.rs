//! Arrow's C stream interface, in the capsules that Python libraries exchange.

use std::ffi::{CStr, c_int, c_void};

use mrsql::arrow::array::{
    Array, RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader, StructArray,
};
use mrsql::arrow::datatypes::{DataType, Schema, SchemaRef};
use mrsql::arrow::error::ArrowError;
use mrsql::arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use mrsql::arrow::ffi_stream::FFI_ArrowArrayStream;
use mrsql::{Error, ErrorKind};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::OrRaise;
use crate::job::called_back;

const STREAM: &CStr = c"arrow_array_stream";
const SCHEMA: &CStr = c"arrow_schema";

type Callback<T> = unsafe extern "C" fn(*mut FFI_ArrowArrayStream, *mut T) -> c_int;

/// Another library's stream. It is read without the GIL, which its producer takes if it needs it.
pub struct Foreign {
    stream: FFI_ArrowArrayStream,
    schema: SchemaRef,
}

/// The start of the interface's `ArrowArray`, whose fields Arrow keeps private.
#[repr(C)]
struct RawArray {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *mut *const c_void,
    children: *mut *mut RawArray,
}

impl Foreign {
    pub fn open(source: &Bound<PyAny>) -> PyResult<Self> {
        let capsule = source.call_method0("__arrow_c_stream__")?;
        let pointer = capsule.cast::<PyCapsule>()?.pointer_checked(Some(STREAM))?;
        // SAFETY: a capsule of this name holds an ArrowArrayStream. It is left released, as the interface asks.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) };
        let mut foreign = Self { stream, schema: Schema::empty().into() };
        foreign.schema = source
            .py()
            .detach(|| foreign.read_schema())
            .map_err(|cause| refusal("stream", &cause))
            .or_raise(source.py())?;
        Ok(foreign)
    }

    fn read_schema(&mut self) -> Result<SchemaRef, ArrowError> {
        let mut schema = FFI_ArrowSchema::empty();
        self.call(self.stream.get_schema(), &mut schema)?;
        Ok(Schema::try_from(&schema)?.into())
    }

    /// Arrow's own reader would do, but for the columns of NULLs that Polars makes.
    fn read_batch(&mut self) -> Result<Option<RecordBatch>, ArrowError> {
        let mut array = FFI_ArrowArray::empty();
        self.call(self.stream.get_next(), &mut array)?;
        if array.is_released() {
            return Ok(None);
        }
        let rows = DataType::Struct(self.schema.fields().clone());
        // SAFETY: the array is live and ours, and its producer promises that it has the stream's schema.
        let rows = StructArray::from(unsafe {
            mend_nulls((&raw mut array).cast(), &rows);
            from_ffi_and_data_type(array, rows)?
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        RecordBatch::try_new_with_options(self.schema.clone(), rows.into_parts().1, &options).map(Some)
    }

    fn call<T>(&mut self, callback: Option<Callback<T>>, out: &mut T) -> Result<(), ArrowError> {
        let callback = callback.filter(|_| self.stream.release().is_some());
        let callback = callback.ok_or_else(|| ArrowError::CDataInterface("it has been read already".into()))?;
        // SAFETY: the stream is live, and the callbacks are its own. A message stays valid until the next call.
        let message = unsafe {
            if callback(&raw mut self.stream, out) == 0 {
                return Ok(());
            }
            let message = self.stream.get_last_error().map_or(std::ptr::null(), |get| get(&raw mut self.stream));
            if message.is_null() { "its producer has failed".into() } else { CStr::from_ptr(message).to_string_lossy() }
        };
        Err(ArrowError::ExternalError(message.as_ref().into()))
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn into_reader(self) -> impl RecordBatchReader + Send {
        let schema = self.schema();
        RecordBatchIterator::new(
            self.map(|batch| batch.map_err(|error| ArrowError::ExternalError(error.into()))),
            schema,
        )
    }
}

impl Iterator for Foreign {
    type Item = mrsql::Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let failure = |cause| Error::new(ErrorKind::Data, format!("cannot read the Arrow stream: {cause}"));
        called_back(|| self.read_batch().map_err(failure)).transpose()
    }
}

/// Says that each column of the type Null has no buffers, as the format demands. Polars gives it one.
///
/// # Safety
///
/// `array` must point to a live `ArrowArray` that nothing else is using.
unsafe fn mend_nulls(array: *mut RawArray, data_type: &DataType) {
    // SAFETY: as the caller promises.
    let array = unsafe { &mut *array };
    let fields = match data_type {
        DataType::Null => return array.n_buffers = 0,
        DataType::Struct(fields) => fields,
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            std::slice::from_ref(item)
        }
        _ => return,
    };
    for (at, field) in fields.iter().enumerate().take(array.n_children as usize) {
        // SAFETY: an array has this many children, and they live as long as it does.
        unsafe { mend_nulls(*array.children.add(at), field.data_type()) };
    }
}

pub fn import_schema(source: &Bound<PyAny>) -> PyResult<Schema> {
    let capsule = source.call_method0("__arrow_c_schema__")?;
    let pointer = capsule.cast::<PyCapsule>()?.pointer_checked(Some(SCHEMA))?;
    // SAFETY: a capsule of this name holds an ArrowSchema, and it outlives the borrow.
    let schema = unsafe { pointer.cast::<FFI_ArrowSchema>().as_ref() };
    Schema::try_from(schema).map_err(|cause| refusal("schema", &cause)).or_raise(source.py())
}

fn refusal(what: &str, cause: &ArrowError) -> Error {
    Error::new(ErrorKind::Unsupported, format!("the Arrow {what} is not that of a table that mrsql can hold: {cause}"))
}

pub fn export(
    py: Python<'_>,
    schema: SchemaRef,
    batches: impl Iterator<Item = mrsql::Result<RecordBatch>> + Send + 'static,
) -> PyResult<Bound<'_, PyCapsule>> {
    // The message becomes a C string.
    let failure = |error: Error| ArrowError::ExternalError(error.to_string().replace('\0', "\\0").into());
    let reader = RecordBatchIterator::new(batches.map(move |batch| batch.map_err(failure)), schema);
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
}
