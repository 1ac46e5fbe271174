//! What every format is given to open a table with, and what it finds.

mod names;
mod options;

use std::collections::VecDeque;

use crate::context::Context;
use crate::data::Column;
use crate::error::{Result, Revision};
use crate::format::statistics::Statistics;
use crate::storage::Input;
pub use names::{Names, unique_names};
pub use options::{Options, admit_row};

/// The formats that a table can be read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Format {
    Csv,
    Parquet,
    Json,
    Lines,
}

/// What earlier attempts at a statement found out about one table.
#[derive(Debug, Clone)]
pub struct Lessons {
    /// What a [`Revision`] calls the table.
    pub key: String,
    /// Values that a guessed type did not hold, each after its column's name.
    pub values: Vec<(String, String)>,
    pub in_order: bool,
    pub escapes: bool,
    /// Whether the statement did not bind to a provisional [`Schema`].
    pub looks_further: bool,
}

/// What every format is given to open its files with.
pub struct Opening<'a> {
    pub options: &'a Options,
    pub lessons: &'a Lessons,
    pub context: &'a Context,
}

/// A table without the columns of its paths.
pub struct Schema {
    pub columns: Vec<Column>,
    pub statistics: Statistics,
    /// Columns that are text where a user may expect another type, and why.
    pub doubts: Vec<(String, String)>,
    /// Whether rows past the sample may well give a column its type, or add one.
    pub is_provisional: bool,
}

impl Lessons {
    pub fn new(key: &str) -> Self {
        Self { key: key.into(), values: Vec::new(), in_order: false, escapes: false, looks_further: false }
    }

    /// False if there is nothing new in it.
    pub fn learn(&mut self, revision: &Revision) -> bool {
        let values = match revision {
            Revision::Widen { values, .. } => values,
            Revision::ReadInOrder { .. } => return !std::mem::replace(&mut self.in_order, true),
            Revision::Unescape { .. } => return !std::mem::replace(&mut self.escapes, true),
        };
        let new: Vec<_> = values.iter().filter(|value| !self.values.contains(value)).cloned().collect();
        self.values.extend_from_slice(&new);
        !new.is_empty()
    }
}

impl Opening<'_> {
    pub fn each_input<T>(&self, inputs: &[Input], open: &mut dyn FnMut(&Input) -> Result<T>) -> Result<Vec<T>> {
        // An object store takes long to answer, so the next few files are asked for meanwhile.
        let mut prepared = inputs.iter().map(Input::prepare);
        let mut ahead: VecDeque<_> = prepared.by_ref().take(16).collect();
        let open = |input| {
            ahead.extend(prepared.next());
            let _held = ahead.pop_front();
            self.context.check_cancelled().and_then(|()| open(input))
        };
        inputs.iter().map(open).collect()
    }
}

/// In lower case, and before any that stands for compression.
pub fn extension(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
    let bare = [".gz", ".gzip", ".zst", ".zstd"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
    bare.rsplit_once('.').map_or("", |(_, extension)| extension).into()
}
