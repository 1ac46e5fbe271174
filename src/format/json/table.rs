//! Takes objects apart into columns of values that are still text.

use std::collections::HashMap;

use super::skeleton::Skeleton;
use crate::data::json::parts::{document, members, unquote};
use crate::error::{Error, Result};
use crate::format::text::cells::excerpt;

pub const BAD_ROW_HINT: &str = "ignore_errors = true skips such rows, and read_lines gives them as text";
/// What stands for a key that an object does not have.
pub const ABSENT: &str = "";
const MOST_SKELETONS: usize = 3;
/// Skeletons are given up after this many objects had none of them, if that is most.
const PATIENCE: usize = 32;

/// The values of some keys in some objects.
pub struct Table<'k, 'a> {
    keys: &'k [&'k str],
    positions: &'k HashMap<&'k str, usize>,
    /// The last object's keys in order, and their columns. The next object most likely has the same.
    expected: Vec<(&'a str, Option<usize>)>,
    /// Whether any other key is news.
    minds_strangers: bool,
    /// Of some objects so far, and how many had none of those.
    skeletons: Vec<Skeleton>,
    misses: usize,
    pub columns: Vec<Vec<&'a str>>,
}

impl<'k, 'a> Table<'k, 'a> {
    pub fn new(
        keys: &'k [&'k str],
        positions: &'k HashMap<&'k str, usize>,
        rows: usize,
        minds_strangers: bool,
    ) -> Self {
        Self {
            keys,
            positions,
            expected: Vec::new(),
            minds_strangers,
            skeletons: Vec::new(),
            misses: 0,
            columns: vec![vec![ABSENT; rows]; keys.len()],
        }
    }

    /// Takes a row that is itself the value of any column.
    pub fn add_bare(&mut self, row: usize, text: &'a str) -> Result<()> {
        let invalid = |_| Error::data(format!("the row is not valid JSON: {}", excerpt(text.as_bytes())));
        let value = document(text).map_err(|at| invalid(at).with_hint(BAD_ROW_HINT))?;
        self.columns.iter_mut().for_each(|column| column[row] = value);
        Ok(())
    }

    /// `stranger` is given the other keys and their values, if the table minds them.
    #[inline]
    pub fn add(&mut self, row: usize, object: &'a str, stranger: &mut impl FnMut(&str, &str)) -> Result<()> {
        if self.misses > PATIENCE.max(row / 2) {
            self.skeletons.clear();
        }
        for skeleton in &self.skeletons {
            if skeleton.read(object, |column, value| self.columns[column][row] = value).is_some() {
                return Ok(());
            }
            self.columns.iter_mut().for_each(|column| column[row] = ABSENT);
        }
        let mut has_news = false;
        self.parse(row, object, &mut |key, value| {
            has_news = true;
            stranger(key, value);
        })?;
        self.misses += 1;
        // Making one costs as much as parsing, so ever fewer objects give theirs.
        if !has_news && self.misses.is_power_of_two() {
            if self.skeletons.len() == MOST_SKELETONS {
                self.skeletons.remove(0);
            }
            self.skeletons.push(Skeleton::of(object, |member| self.expected[member].1));
        }
        Ok(())
    }

    fn parse(&mut self, row: usize, object: &'a str, stranger: &mut dyn FnMut(&str, &str)) -> Result<()> {
        let (mut at, mut repeated) = (0, None);
        let parsed = members(object, &mut |key, value| {
            if self.expected.get(at).is_none_or(|(expected, _)| *expected != key) {
                self.expected.truncate(at);
                self.expected.push((key, unquote(key).and_then(|key| self.positions.get(&*key).copied())));
            }
            match self.expected[at].1 {
                Some(column) if self.columns[column][row].is_empty() => self.columns[column][row] = value,
                Some(column) => repeated = Some(self.keys[column]),
                None if self.minds_strangers => stranger(&unquote(key).unwrap_or_default(), value),
                None => {}
            }
            at += 1;
        });
        let problem = match (parsed, repeated) {
            (Ok(()), None) => return Ok(()),
            (Ok(()), Some(key)) => format!("an object has the key \"{}\" twice", excerpt(key.as_bytes())),
            (Err(_), _) if !object.trim_start().starts_with('{') => "the row is not a JSON object".into(),
            (Err(at), _) => match &object.as_bytes()[at..] {
                [] => "the row is not valid JSON, as it ends too soon".into(),
                rest => format!("the row is not valid JSON from '{}' on", excerpt(&rest[..rest.len().min(20)])),
            },
        };
        self.columns.iter_mut().for_each(|column| column[row] = ABSENT);
        Err(Error::data(format!("{problem}: {}", excerpt(object.as_bytes()))).with_hint(BAD_ROW_HINT))
    }
}
