//! `mrsql._native`: the engine's sessions and relations for the Python layer, which alone is public.
//!
//! Two rules keep it from hanging. Whatever runs SQL does so on a [`job`]'s thread, which takes the GIL only
//! to call the user's code. And a thread that holds the GIL waits for nothing.

mod code;
mod error;
mod frames;
mod job;
mod rows;
mod session;
mod stream;
mod tuples;

use mrsql::cli::binding::Allocator;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use mrsql::cli::binding;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::job::{is_called_back, stop_jobs};
    #[pymodule_export]
    use crate::rows::{Rows, Stream};
    #[pymodule_export]
    use crate::session::{Answer, Relation, Schema, Session};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command, and ends the process.
    #[pyfunction]
    fn main(py: Python, args: Vec<OsString>, program: PathBuf) {
        py.detach(|| binding::main(args, program));
    }

    #[pyfunction]
    fn may_change_session(script: &str) -> bool {
        binding::may_change_session(script)
    }

    #[pyfunction]
    fn number_placeholders(script: &str) -> (String, usize) {
        binding::number_placeholders(script)
    }
}
