//! Matches the columns of a table's files by name: the same spelling first, and then any case.

use std::collections::{HashMap, HashSet};

use super::Opening;
use crate::error::{Error, Result};
use crate::format::text::cells::excerpt;

/// The columns of all files so far, in the order in which they first appear.
#[derive(Default)]
pub struct Names {
    /// As the first file that has each spells it, and made unique.
    spellings: Vec<String>,
    names: Vec<String>,
    first_file: String,
    /// How the first file that differs in its columns does so.
    difference: Option<String>,
}

impl Names {
    /// Takes a file's names as it spells them, and gives the position among them of each of the table's columns.
    pub fn add(&mut self, file: &str, names: &[String], opening: &Opening) -> Result<Vec<Option<usize>>> {
        let known = self.names.len();
        let fields = if self.spellings == names { (0..known).map(Some).collect() } else { self.extend(names) };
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

    fn extend(&mut self, names: &[String]) -> Vec<Option<usize>> {
        let (mut fields, unique) = (match_names(&self.spellings, names), unique_names(names));
        let matched: HashSet<_> = fields.iter().flatten().copied().collect();
        for field in (0..names.len()).filter(|field| !matched.contains(field)) {
            self.spellings.push(names[field].clone());
            self.names.push(unique[field].clone());
            fields.push(Some(field));
        }
        self.names = unique_names(&self.names);
        fields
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

/// The position in `names` of each of `known`. Names that are repeated, or differ only by case, pair off in order.
pub fn match_names(known: &[String], names: &[String]) -> Vec<Option<usize>> {
    let (mut fields, mut is_taken) = (vec![None; known.len()], vec![false; names.len()]);
    let lower = |names: &[String]| names.iter().map(|name| name.to_lowercase()).collect::<Vec<_>>();
    let made_up = |names: &[String]| lower(&unique_names(names));
    for spell in [&<[String]>::to_vec as &dyn Fn(&[String]) -> Vec<String>, &lower, &made_up] {
        let mut free: HashMap<_, Vec<_>> = HashMap::new();
        for (field, name) in spell(names).into_iter().enumerate().rev().filter(|(field, _)| !is_taken[*field]) {
            free.entry(name).or_default().push(field);
        }
        for (field, name) in
            fields.iter_mut().zip(spell(known)).filter(|(field, name)| field.is_none() && !name.is_empty())
        {
            *field = free.get_mut(&name).and_then(Vec::pop).inspect(|&field| is_taken[field] = true);
        }
    }
    fields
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
