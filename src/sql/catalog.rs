//! What a session has named: tables, views, parameters and registered code.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use sqlparser::tokenizer::TokenWithSpan;

use crate::aggregate::CustomAggregate;
use crate::data::{Column, Registered, Scalar};
use crate::expr::{self, CustomFunction};
use crate::format::Format;
use crate::plan::AddedFile;
use crate::shuffle::Partitioner;
use crate::table::Tables;
use crate::table::source::Table;

/// Every map's key is a name in lower case.
#[derive(Default)]
pub struct Catalog {
    pub files: Tables,
    /// Whether `TRANSFORM` may start a process. No SQL changes it.
    pub allows_scripts: bool,
    pub added_files: Vec<AddedFile>,
    definitions: BTreeMap<String, (String, Definition)>,
    /// Each with its name as it was spelled.
    parameters: HashMap<String, (String, Scalar)>,
    partitioners: HashMap<String, Registered<dyn Partitioner>>,
    aggregates: HashMap<String, CustomAggregate>,
    functions: HashMap<String, CustomFunction>,
}

/// What a table's name stands for.
#[derive(Clone)]
pub enum Definition {
    /// A file, glob or folder, which each statement opens anew.
    Path(String),
    Files(FileView),
    Table(Arc<dyn Table>),
    View(View),
}

/// A path that each statement opens anew, with a reader's options.
#[derive(Clone)]
pub struct FileView {
    pub format: Option<Format>,
    pub path: String,
    pub options: Vec<(String, Scalar)>,
    /// If any are declared.
    pub columns: Vec<Column>,
}

/// A query that each statement binds anew.
#[derive(Clone)]
pub struct View {
    /// Without their places, which are in a statement that has gone.
    pub(super) tokens: Vec<TokenWithSpan>,
    pub(super) columns: Vec<String>,
}

impl Catalog {
    /// The same names, for a session that goes its own way. The rows of tables are shared, not copied.
    pub fn fork(&self) -> Self {
        Self {
            files: self.files.fork(),
            allows_scripts: self.allows_scripts,
            added_files: self.added_files.clone(),
            definitions: self.definitions.clone(),
            parameters: self.parameters.clone(),
            partitioners: self.partitioners.clone(),
            aggregates: self.aggregates.clone(),
            functions: self.functions.clone(),
        }
    }

    /// Replaces whatever had the name.
    pub fn define(&mut self, name: &str, definition: Definition) {
        self.definitions.insert(name.to_ascii_lowercase(), (name.into(), definition));
    }

    pub fn remove(&mut self, name: &str) {
        self.definitions.remove(&name.to_ascii_lowercase());
    }

    /// Those of the tables and views, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.definitions.values().map(|(name, _)| name.as_str())
    }

    /// The tables whose rows the session keeps.
    pub fn stored(&self) -> impl Iterator<Item = &dyn Table> {
        self.definitions
            .values()
            .filter_map(|(_, it)| if let Definition::Table(rows) = it { Some(&**rows) } else { None })
    }

    pub fn set_parameter(&mut self, name: &str, value: &str) {
        self.set_typed_parameter(name, Scalar::new(crate::data::Value::Text(value.into()), crate::data::types::TEXT));
    }

    pub fn set_typed_parameter(&mut self, name: &str, value: Scalar) {
        self.parameters.insert(name.to_ascii_lowercase(), (name.into(), value));
    }

    /// Each parameter's name as it was spelled, and its value as text.
    pub(super) fn parameter_texts(&self) -> impl Iterator<Item = (&str, String)> {
        self.parameters.values().map(|(name, value)| (name.as_str(), expr::format::scalar(value)))
    }

    pub fn register_function(&mut self, function: CustomFunction) {
        self.functions.insert(function.name.to_ascii_lowercase(), function);
    }

    pub(super) fn function(&self, name: &str) -> Option<&CustomFunction> {
        self.functions.get(&name.to_ascii_lowercase())
    }

    pub fn register_partitioner(&mut self, name: &str, code: Arc<dyn Partitioner>) {
        self.partitioners.insert(name.to_ascii_lowercase(), Registered { name: name.into(), code });
    }

    pub fn register_aggregate(&mut self, aggregate: CustomAggregate) {
        self.aggregates.insert(aggregate.name.to_ascii_lowercase(), aggregate);
    }

    pub(super) fn definition(&self, name: &str) -> Option<&Definition> {
        self.definitions.get(&name.to_ascii_lowercase()).map(|(_, definition)| definition)
    }

    pub(super) fn parameter(&self, name: &str) -> Option<&Scalar> {
        self.parameters.get(&name.to_ascii_lowercase()).map(|(_, value)| value)
    }

    pub(super) fn partitioner(&self, name: &str) -> Option<&Registered<dyn Partitioner>> {
        self.partitioners.get(&name.to_ascii_lowercase())
    }

    pub(super) fn aggregate(&self, name: &str) -> Option<&CustomAggregate> {
        self.aggregates.get(&name.to_ascii_lowercase())
    }
}
