//! What a session has named: tables, views, parameters and registered code.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use sqlparser::tokenizer::TokenWithSpan;

use crate::aggregate::CustomAggregate;
use crate::data::Registered;
use crate::shuffle::Partitioner;
use crate::table::Tables;
use crate::table::source::Table;

/// Every map's key is a name in lower case.
#[derive(Default)]
pub struct Catalog {
    pub files: Tables,
    definitions: BTreeMap<String, (String, Definition)>,
    parameters: HashMap<String, String>,
    partitioners: HashMap<String, Registered<dyn Partitioner>>,
    aggregates: HashMap<String, CustomAggregate>,
}

/// What a table's name stands for.
pub enum Definition {
    /// A file, glob or folder, which each statement opens anew.
    Path(String),
    Table(Arc<dyn Table>),
    View(View),
}

/// A query that each statement binds anew.
pub struct View {
    /// Without their places, which are in a statement that has gone.
    pub(super) tokens: Vec<TokenWithSpan>,
    pub(super) columns: Vec<String>,
}

impl Catalog {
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
        self.parameters.insert(name.to_ascii_lowercase(), value.into());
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

    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(&name.to_ascii_lowercase()).map(String::as_str)
    }

    pub(super) fn partitioner(&self, name: &str) -> Option<&Registered<dyn Partitioner>> {
        self.partitioners.get(&name.to_ascii_lowercase())
    }

    pub(super) fn aggregate(&self, name: &str) -> Option<&CustomAggregate> {
        self.aggregates.get(&name.to_ascii_lowercase())
    }
}
