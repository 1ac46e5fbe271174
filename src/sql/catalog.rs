//! What a session has named: tables, views, parameters and registered code.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::lookup::Lookup;
use super::parser::Kept;
use super::relation::Relation;
use crate::aggregate::CustomAggregate;
use crate::data::{Registered, Scalar};
use crate::error::{Error, Result};
use crate::expr::{self, CustomFunction};
use crate::format::Format;
use crate::plan::AddedFile;
use crate::shuffle::Partitioner;
use crate::table::Tables;
use crate::table::source::Table;

/// Every map's key is a name in lower case.
#[derive(Default)]
pub struct Catalog {
    pub files: Arc<Tables>,
    /// Set while a statement may become a [`Relation`].
    pub lookup: Option<Lookup>,
    /// Whether `TRANSFORM` may start a process. No SQL changes it.
    pub allows_scripts: bool,
    pub added_files: Vec<AddedFile>,
    definitions: BTreeMap<String, (String, Definition)>,
    /// Of the tables that have any.
    rules: HashMap<String, TableRules>,
    /// Those of tables have names of their own, under `true`.
    macros: HashMap<(String, bool), Macro>,
    /// `None` for one that a statement would have set, had it been run.
    variables: HashMap<String, Option<Scalar>>,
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
    External(Arc<super::hive::ExternalTable>),
    Table(Arc<dyn Table>),
    View(View),
    /// What a statement that could not be checked would have made.
    Unchecked,
    Relation(Relation),
}

/// A path that each statement opens anew, with a reader's options.
#[derive(Clone)]
pub struct FileView {
    pub format: Option<Format>,
    pub path: String,
    pub options: Vec<(String, Scalar)>,
}

/// A query that each statement binds anew.
#[derive(Clone)]
pub struct View {
    pub(super) query: Kept,
    pub(super) columns: Vec<String>,
}

/// What `CREATE TABLE` says of the rows to come.
#[derive(Clone, Default)]
pub struct TableRules {
    /// One for each column, or none.
    pub(super) columns: Vec<ColumnRule>,
    pub(super) checks: Vec<Kept>,
}

#[derive(Clone, Default)]
pub struct ColumnRule {
    pub is_required: bool,
    pub default: Option<Kept>,
}

impl TableRules {
    pub(super) fn default_of(&self, column: usize) -> Option<&Kept> {
        self.columns.get(column)?.default.as_ref()
    }
}

/// Its forms, which differ in their parameters.
pub type Macro = Arc<[MacroForm]>;

pub struct MacroForm {
    pub(super) parameters: Vec<MacroParameter>,
    pub(super) body: Kept,
}

pub struct MacroParameter {
    pub name: String,
    pub data_type: Option<DataType>,
    pub default: Option<Scalar>,
}

impl Catalog {
    /// The same names, for a session that goes its own way. The rows of tables are shared, not copied.
    pub fn fork(&self) -> Self {
        Self {
            files: Arc::new(self.files.fork()),
            lookup: None,
            allows_scripts: self.allows_scripts,
            added_files: self.added_files.clone(),
            definitions: self.definitions.clone(),
            rules: self.rules.clone(),
            macros: self.macros.clone(),
            variables: self.variables.clone(),
            parameters: self.parameters.clone(),
            partitioners: self.partitioners.clone(),
            aggregates: self.aggregates.clone(),
            functions: self.functions.clone(),
        }
    }

    /// A fork with only the tables that the [`Lookup`] has met, so that a relation keeps no others alive.
    pub fn snapshot(&self) -> Self {
        Self { definitions: self.lookup.as_ref().map(Lookup::met).unwrap_or_default(), ..self.fork() }
    }

    /// What a name in `FROM` stands for. One that may be a path is not looked for outside.
    pub(super) fn readable(&self, name: &str, may_be_path: bool) -> Result<Option<Definition>> {
        match (self.definition(name), &self.lookup) {
            (None, Some(lookup)) if !may_be_path => lookup.resolve(name),
            (known, lookup) => Ok(known.inspect(|known| lookup.iter().for_each(|it| it.note(name, known))).cloned()),
        }
    }

    pub(super) fn relations(&self) -> impl Iterator<Item = &Relation> {
        self.definitions
            .values()
            .filter_map(|(_, it)| if let Definition::Relation(rows) = it { Some(rows) } else { None })
    }

    pub fn clear_parameters(&mut self) {
        self.parameters.clear();
    }

    /// Replaces whatever had the name.
    pub fn define(&mut self, name: &str, definition: Definition) {
        self.remove(name);
        self.definitions.insert(name.to_ascii_lowercase(), (name.into(), definition));
    }

    pub fn define_table(&mut self, name: &str, table: Arc<dyn Table>, rules: TableRules) {
        self.define(name, Definition::Table(table));
        self.rules.insert(name.to_ascii_lowercase(), rules);
    }

    pub fn rules(&self, table: &str) -> &TableRules {
        static NONE: TableRules = TableRules { columns: Vec::new(), checks: Vec::new() };
        self.rules.get(&table.to_ascii_lowercase()).unwrap_or(&NONE)
    }

    /// With no macro, it forgets the name.
    pub fn set_macro(&mut self, name: &str, is_table: bool, defined: Option<Macro>) {
        let key = (name.to_ascii_lowercase(), is_table);
        match defined {
            Some(defined) => self.macros.insert(key, defined),
            None => self.macros.remove(&key),
        };
    }

    pub(super) fn named_macro(&self, name: &str, is_table: bool) -> Option<&Macro> {
        self.macros.get(&(name.to_ascii_lowercase(), is_table))
    }

    /// With no value, statements that read it cannot be checked.
    pub fn set_variable(&mut self, name: &str, value: Option<Scalar>) {
        self.variables.insert(name.to_ascii_lowercase(), value);
    }

    pub fn reset_variable(&mut self, name: &str) {
        self.variables.remove(&name.to_ascii_lowercase());
    }

    pub(super) fn variable(&self, name: &str) -> Result<Option<&Scalar>> {
        let unknown = || Error::unchecked(format!("reads the variable {name}, whose value is not known"));
        self.variables.get(&name.to_ascii_lowercase()).map(|value| value.as_ref().ok_or_else(unknown)).transpose()
    }

    pub fn remove(&mut self, name: &str) {
        self.definitions.remove(&name.to_ascii_lowercase());
        self.rules.remove(&name.to_ascii_lowercase());
    }

    /// Those of the tables and views, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.definitions.values().map(|(name, definition)| {
            self.lookup.iter().for_each(|lookup| lookup.note(name, definition));
            name.as_str()
        })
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

    pub fn definition(&self, name: &str) -> Option<&Definition> {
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
