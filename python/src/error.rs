//! Exceptions on their way through the engine, and the engine's errors as exceptions.

use std::error::Error as _;

use mrsql::{Error, ErrorKind};
use pyo3::prelude::*;

/// The exception of a user's function. Showing it needs no GIL, as showing a [`PyErr`] would.
#[derive(Debug)]
struct Raised {
    exception: PyErr,
    text: String,
}

impl std::fmt::Display for Raised {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Raised {}

/// An error from which [`to_python`] gets the very exception back.
pub fn from_python(_attached: Python, exception: PyErr) -> Error {
    Error::external(Raised { text: exception.to_string(), exception })
}

pub fn to_python(py: Python, error: &Error) -> PyErr {
    if let Some(raised) = error.source().and_then(|source| source.downcast_ref::<Raised>()) {
        return raised.exception.clone_ref(py);
    }
    let (kind, hint) = (format!("{:?}", error.kind()).to_lowercase(), error.hint());
    let made =
        py.import("mrsql._errors").and_then(|errors| errors.call_method1("of_kind", (kind, error.to_string(), hint)));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

pub fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python) -> PyResult<T>;
}

impl<T> OrRaise<T> for mrsql::Result<T> {
    fn or_raise(self, py: Python) -> PyResult<T> {
        self.map_err(|error| to_python(py, &error))
    }
}
