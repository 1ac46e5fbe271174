//! Which of a folder's files, and of a wildcard's matches, are not data. Local paths and objects follow the same rules.

use glob::Pattern;

/// What jobs leave beside their output: mrsql's, Hadoop's, Spark's and Databricks'.
const JOB_NAMES: [&str; 9] = [
    "_manifest.json",
    "_journal.json",
    "_COMMITTING",
    "_SUCCESS",
    "_temporary",
    "_metadata",
    "_common_metadata",
    "_spark_metadata",
    "_delta_log",
];
const JOB_PREFIXES: [&str; 2] = ["_started_", "_committed_"];
const JOB_SUFFIXES: [&str; 2] = ["._COPYING_", "_$folder$"];

/// Whether a folder's listing passes over this name. `_batch=1` is a partition.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || JOB_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

fn is_a_jobs_own(name: &str) -> bool {
    let is_marker = JOB_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    is_hidden(name) && (is_marker || JOB_NAMES.contains(&name) || JOB_SUFFIXES.iter().any(|end| name.ends_with(end)))
}

/// Narrows the matches of a pattern.
pub struct Wildcard {
    /// The parts that ask for a hidden name: those that are spelled out, or begin with `_`.
    asking: Vec<Pattern>,
    /// A last part of `*` stands for a folder's data. It passes over all hidden names from this part on.
    bare_from: Option<usize>,
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !["", "."].contains(part))
}

impl Wildcard {
    pub fn new(pattern: &str) -> Self {
        let parts: Vec<_> = parts(pattern).collect();
        let asks = |part: &&&str| part.starts_with('_') || !part.contains(['*', '?', '[']);
        let asking = parts.iter().filter(asks).filter_map(|part| Pattern::new(part).ok()).collect();
        let bare_from = parts.split_last().filter(|(last, _)| **last == "*");
        Self { asking, bare_from: bare_from.map(|(_, way)| way.iter().take_while(|part| **part != "**").count()) }
    }

    /// Whether a path that matches the pattern is to be read.
    pub fn keeps(&self, path: &str) -> bool {
        parts(path).enumerate().all(|(at, name)| {
            let is_bare = self.bare_from.is_some_and(|from| at >= from);
            !(if is_bare { is_hidden(name) } else { is_a_jobs_own(name) })
                || self.asking.iter().any(|part| part.matches(name))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_passes_over_a_jobs_own_files_unless_it_asks_for_them() {
        for (pattern, path, is_kept) in [
            ("o/**/*.json*", "o/_manifest.json", false),
            ("o/**/*.csv", "o/_temporary/0/k=1/a.csv", false),
            ("o/*/*.csv", "o/_temporary/a.csv", false),
            ("o/part*", "o/part-0._COPYING_", false),
            ("o/*", "o/_notes", false),
            ("o/*.csv", "o/_notes.csv", true),
            ("o/**/*", "o/_batch=1/a", true),
            ("*/_manifest.json", "o/_manifest.json", true),
            ("o/_*", "o/_SUCCESS", true),
            ("../_temporary/**/*", "../_temporary/0/a", true),
        ] {
            assert_eq!(Wildcard::new(pattern).keeps(path), is_kept, "{pattern} and {path}");
        }
    }
}
