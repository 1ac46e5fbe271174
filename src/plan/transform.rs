//! A user's own code as a step of a job: a script, or a [`Mapper`] or [`Reducer`] of a Rust program.
//!
//! No rewrite sees through one. It gets the rows, the order and the partitions that the query spells out.

use std::path::PathBuf;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize, Serializer};

use crate::data::foreign::ArrowTypes;
use crate::data::{Column, Order, Registered};
use crate::error::Result;

/// Takes the rows that a [`Mapper`] or a [`Reducer`] makes. Its error must be returned as it is.
///
/// Columns are matched to the declared ones by name, or else by position, and are cast to their types.
pub type EmitRows<'a> = dyn FnMut(RecordBatch) -> Result<()> + 'a;

/// A map step. Several threads call it at once, and the results keep the input's order.
pub trait Mapper: Send + Sync {
    /// Turns some rows into any number of others.
    fn map(&self, rows: RecordBatch, emit: &mut EmitRows) -> Result<()>;

    /// The types in which it is given its rows.
    fn arrow_types(&self) -> ArrowTypes {
        ArrowTypes::Views
    }
}

/// A reduce step. Several threads call it at once, each with groups of its own.
pub trait Reducer: Send + Sync {
    /// Turns all rows of one group, in order, into any number of others.
    fn reduce(&self, group: RecordBatch, emit: &mut EmitRows) -> Result<()>;

    /// Reduces neighbouring groups, which end at these rows. Code with a high cost for each call can replace it.
    fn reduce_each(&self, rows: RecordBatch, ends: &[usize], emit: &mut EmitRows) -> Result<()> {
        let starts = std::iter::once(&0).chain(ends);
        starts.zip(ends).try_for_each(|(&start, &end)| self.reduce(rows.slice(start, end - start), emit))
    }

    /// The types in which it is given its rows.
    fn arrow_types(&self) -> ArrowTypes {
        ArrowTypes::Views
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Transform {
    pub inputs: Vec<Column>,
    pub outputs: Vec<Column>,
    pub code: Code,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Code {
    Script(Command),
    Map(Registered<dyn Mapper>),
    /// Both kinds of key are positions among the inputs.
    Reduce {
        reducer: Registered<dyn Reducer>,
        keys: Vec<usize>,
        order_by: Vec<(usize, Order)>,
    },
}

/// What `TRANSFORM … USING` runs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Command {
    /// For `sh -c`.
    pub text: String,
    pub environment: Vec<(String, String)>,
    pub files: Vec<AddedFile>,
    /// Between the fields that go in, and between those that come out.
    pub delimiters: [u8; 2],
    /// What stands for NULL, each way.
    pub nulls: [String; 2],
    /// Whether the last input is the rest of a line of text, so that its tabs are its own.
    pub takes_rest_of_line: bool,
    /// The same of the last output.
    pub gives_rest_of_line: bool,
}

/// From `ADD FILE`. It reaches another process as its bytes.
#[derive(Debug, Clone, Deserialize)]
#[serde(from = "(String, Vec<u8>)")]
pub struct AddedFile {
    pub name: String,
    pub content: FileContent,
}

#[derive(Debug, Clone)]
pub enum FileContent {
    Here(PathBuf),
    Shipped(Vec<u8>),
}

impl From<(String, Vec<u8>)> for AddedFile {
    fn from((name, bytes): (String, Vec<u8>)) -> Self {
        Self { name, content: FileContent::Shipped(bytes) }
    }
}

impl Serialize for AddedFile {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.content {
            FileContent::Shipped(bytes) => (&self.name, bytes).serialize(serializer),
            FileContent::Here(path) => {
                let failed = |cause| serde::ser::Error::custom(format!("cannot read '{}': {cause}", path.display()));
                (&self.name, std::fs::read(path).map_err(failed)?).serialize(serializer)
            }
        }
    }
}

impl Transform {
    /// Whether it is a script whose only input is lines of text.
    pub fn reads_lines(&self) -> bool {
        matches!(&self.code, Code::Script(command) if command.takes_rest_of_line && self.inputs.len() == 1)
    }

    /// What plans and errors call it.
    pub fn name(&self) -> String {
        match &self.code {
            Code::Script(command) => format!("the script '{}'", command.text),
            Code::Map(mapper) => format!("the mapper {}", mapper.name),
            Code::Reduce { reducer, .. } => format!("the reducer {}", reducer.name),
        }
    }
}
