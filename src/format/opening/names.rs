//! Matches the columns of a table's files by name, whatever their case.

use std::collections::{HashMap, HashSet};

use super::Opening;
use crate::error::{Error, Result};
use crate::format::text::cells::excerpt;

/// The columns of all files so far, in the order in which they first appear.
#[derive(Default)]
pub struct Names {
    names: Vec<String>,
    positions: HashMap<String, usize>,
    first_file: String,
    /// How the first file that differs in its columns does so.
    difference: Option<String>,
}

impl Names {
    /// Takes a file's [`unique_names`], and gives the position among them of each of the table's columns.
    pub fn add(&mut self, file: &str, names: &[String], opening: &Opening) -> Result<Vec<Option<usize>>> {
        let known = self.names.len();
        let mut fields = vec![None; known];
        for (field, name) in names.iter().enumerate() {
            let column = *self.positions.entry(name.to_lowercase()).or_insert(self.names.len());
            if column == self.names.len() {
                self.names.push(name.clone());
                fields.push(None);
            }
            fields[column] = Some(field);
        }
        if known == 0 {
            self.first_file = file.into();
            return Ok(fields);
        }
        let first = self.first_file.as_str();
        if fields[..known].iter().all(Option::is_none) && opening.options.union_by_name != Some(true) {
            return Err(Error::data(format!("'{file}' has none of the columns of '{first}'"))
                .with_hint("leave it out, or set header = false or union_by_name = true"));
        }
        let missing = fields.iter().position(Option::is_none).map(|column| (file, column));
        if let Some((file, column)) = missing.or((fields.len() > known).then_some((first, known))) {
            let name = excerpt(self.names[column].as_bytes());
            self.difference
                .get_or_insert_with(|| format!("'{file}' lacks the column \"{name}\", which other files have"));
        }
        Ok(fields)
    }

    pub fn finish(self, opening: &Opening) -> Result<Vec<String>> {
        match (self.difference, opening.options.union_by_name) {
            (Some(difference), Some(false)) => {
                return Err(Error::data(difference).with_hint("union_by_name = true fills it with NULL"));
            }
            (Some(difference), None) => opening.context.notice(format!("{difference}; it is NULL there")),
            _ => {}
        }
        Ok(self.names)
    }
}

/// Makes up names for those that are empty or repeated. No name that is made up displaces a real one.
pub fn unique_names(names: &[String]) -> Vec<String> {
    let mut taken = HashSet::new();
    let is_real: Vec<_> = names.iter().map(|name| !name.is_empty() && taken.insert(name.to_lowercase())).collect();
    let digits = names.len().saturating_sub(1).to_string().len();
    let mut suffixes = HashMap::new();
    let unique = |(at, name): (usize, &String)| {
        let stem = if name.is_empty() { format!("column{at:0digits$}") } else { name.clone() };
        let mut unique = stem.clone();
        while !is_real[at] && !taken.insert(unique.to_lowercase()) {
            let suffix = suffixes.entry(stem.to_lowercase()).or_insert(0);
            *suffix += 1;
            unique = format!("{stem}_{suffix}");
        }
        unique
    };
    names.iter().enumerate().map(unique).collect()
}
