//! The names of a job's files. In name order, they keep the order of its rows.

use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::existing::is_hidden;
use super::target::Mode;
use crate::error::{Error, Result};

const UUIDS: [&str; 3] = ["{uuid}", "{uuidv4}", "{uuidv7}"];

/// Every process of a job has the same.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileNames {
    /// `FILENAME_PATTERN`. With none, names are Hadoop's, such as `part-r-00000.csv.gz`.
    pattern: Option<String>,
    /// With its dot.
    extension: String,
    mode: Mode,
    /// Whether a reducer may write several files.
    is_split: bool,
    started_micros: i64,
    random: [u64; 2],
}

/// Which of a job's files in one partition.
#[derive(Debug, Clone, Copy)]
pub struct FileNumber {
    pub is_map_only: bool,
    pub reducer: usize,
    pub reducers: usize,
    /// Among the files of that reducer.
    pub file: usize,
}

pub fn check_pattern(pattern: &str, mode: Mode) -> Result<()> {
    if pattern.contains('/') || pattern.contains(char::is_control) || pattern.starts_with('_') || is_hidden(pattern) {
        return Err(Error::invalid("FILENAME_PATTERN cannot hold a / or a control character, nor begin with _ or .")
            .with_hint("give the name of a file that readers will not pass over, such as 'orders_{i}'"));
    }
    if mode == Mode::Append && !UUIDS.iter().any(|label| pattern.contains(label)) {
        return Err(Error::invalid("with APPEND, FILENAME_PATTERN needs {uuid}, so that no two jobs write one name"));
    }
    Ok(())
}

impl FileNames {
    pub fn new(pattern: Option<&str>, extension: String, mode: Mode, is_split: bool) -> Self {
        let is_unique = |pattern: &str| pattern.contains("{i}") || UUIDS.iter().any(|label| pattern.contains(label));
        let pattern =
            pattern.map(|pattern| if is_unique(pattern) { pattern.into() } else { format!("{pattern}{{i}}") });
        let random = [0, 1].map(|salt| RandomState::new().hash_one(salt));
        Self { pattern, extension, mode, is_split, started_micros: Timestamp::now().as_microsecond(), random }
    }

    /// A name that needs no knowledge of the job's other files.
    pub fn name(&self, number: FileNumber) -> String {
        let FileNumber { is_map_only, reducer, reducers, file } = number;
        // Past five digits, a letter keeps the order.
        let file = if file < 100_000 { format!("{file:05}") } else { format!("z{file:012}") };
        if self.pattern.is_some() {
            let index = match (self.is_split, reducers) {
                (false, _) => self.index(reducer, reducers),
                (true, 1) if self.mode == Mode::OverwriteFiles => number.file.to_string(),
                (true, 1) => file,
                (true, _) => format!("{}-{file}", self.index(reducer, reducers)),
            };
            return self.fill((reducer as u64) << 28 | number.file as u64, &index);
        }
        // The time puts a job's files after those of earlier jobs, and `t` after Hadoop's names.
        let job = match Timestamp::from_microsecond(self.started_micros).ok().filter(|_| self.mode == Mode::Append) {
            Some(time) => format!("t{}-{:08x}-", time.strftime("%Y%m%d-%H%M%S-%6f"), self.random[0] as u32),
            None => String::new(),
        };
        let (phase, digits) = (if is_map_only { 'm' } else { 'r' }, digits(reducers).max(5));
        let file = if self.is_split { format!("-c{file}") } else { String::new() };
        format!("part-{job}{phase}-{reducer:0digits$}{file}{}", self.extension)
    }

    /// If the pattern has `{i}`, the name in which that counts a partition's `count` files from 0, as DuckDB's does.
    pub fn counted_name(&self, index: usize, count: usize) -> Option<String> {
        let pattern = self.pattern.as_ref().filter(|pattern| pattern.contains("{i}"));
        pattern.map(|_| self.fill(index as u64, &self.index(index, count)))
    }

    /// Zeros keep the names in order, but would keep a job from writing the names of an earlier one again.
    fn index(&self, index: usize, count: usize) -> String {
        format!("{index:0width$}", width = if self.mode == Mode::OverwriteFiles { 1 } else { digits(count) })
    }

    fn fill(&self, count: u64, index: &str) -> String {
        // A job's UUIDs differ only in their last 48 bits, which count its files.
        let uuid = |head: u64, version: u64| {
            let middle = self.random[1];
            let (third, fourth) = (version << 12 | middle & 0xfff, 0x8000 | middle >> 50);
            format!("{:08x}-{:04x}-{third:04x}-{fourth:04x}-{count:012x}", head >> 16, head & 0xffff)
        };
        let (random, timed) = (uuid(self.random[0] >> 16, 4), uuid(self.started_micros as u64 / 1000, 7));
        let name = self.pattern.as_deref().unwrap_or_default().replace("{i}", index);
        UUIDS.iter().zip([&random, &random, &timed]).fold(name, |name, (label, uuid)| name.replace(label, uuid))
            + &self.extension
    }
}

/// Enough for the numbers below `count`.
fn digits(count: usize) -> usize {
    count.saturating_sub(1).to_string().len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_sort_as_their_rows_do() {
        let patterns = [None, Some("x"), Some("{i}_x"), Some("{uuid}"), Some("{uuidv7}")];
        for (pattern, reducers) in patterns.into_iter().flat_map(|pattern| [(pattern, 1), (pattern, 11)]) {
            let names = FileNames::new(pattern, ".csv".into(), Mode::Create, true);
            let name = |reducer, file| names.name(FileNumber { is_map_only: false, reducer, reducers, file });
            let all = (0..reducers).flat_map(|reducer| [0, 9, 10, 99_999, 100_000].map(|file| name(reducer, file)));
            assert!(all.is_sorted_by(|one, next| one < next), "{pattern:?}");
        }
    }
}
