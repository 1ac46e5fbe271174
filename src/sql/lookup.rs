//! Finds tables outside the catalog, and notes those that one statement reads.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::catalog::Definition;
use super::relation::Relation;
use crate::context::lock;
use crate::error::Result;

/// Gives the table that a name stands for, if it knows one.
pub type Resolver = dyn Fn(&str) -> Result<Option<Relation>> + Send + Sync;

pub struct Lookup {
    resolver: Arc<Resolver>,
    /// By the name in lower case, as in the catalog.
    met: Mutex<BTreeMap<String, (String, Definition)>>,
}

impl Lookup {
    pub fn new(resolver: Arc<Resolver>) -> Self {
        Self { resolver, met: Mutex::default() }
    }

    pub(super) fn note(&self, name: &str, definition: &Definition) {
        lock(&self.met).entry(name.to_ascii_lowercase()).or_insert_with(|| (name.into(), definition.clone()));
    }

    /// The resolver is asked once for each name that it knows.
    pub(super) fn resolve(&self, name: &str) -> Result<Option<Definition>> {
        if let Some((_, known)) = lock(&self.met).get(&name.to_ascii_lowercase()) {
            return Ok(Some(known.clone()));
        }
        Ok((self.resolver)(name)?.map(Definition::Relation).inspect(|found| self.note(name, found)))
    }

    pub(super) fn met(&self) -> BTreeMap<String, (String, Definition)> {
        lock(&self.met).clone()
    }
}
