//! Runs the examples of the README and the manual, each page in a folder of its own.
//!
//! - A `sql` block must succeed. A `csv` or `text` block right after it is its output, as CSV or as a table.
//! - In a `console` block, each `$ ` line is run, and the lines up to the next are what it prints.
//! - In any output, `...` stands for anything. A block with another tag, such as `sql sketch`, is not run.
//!
//! With `UPDATE=1`, an output that differs is replaced by what was printed.

use std::path::Path;

use crate::support::{Scratch, check_outputs, project, project_files};

/// Each output that the page shows, as a slice of the page, and what was really printed.
fn outputs(page: &str) -> Vec<(&str, String)> {
    let scratch = Scratch::with_samples();
    // Prose and blocks alternate.
    let stretches: Vec<_> = page.split("```").collect();
    let mut outputs = Vec::new();
    for (at, block) in stretches.iter().enumerate().skip(1).step_by(2) {
        if let Some(sql) = block.strip_prefix("sql\n") {
            let next = stretches.get(at + 2).filter(|_| stretches[at + 1].trim().is_empty());
            let shown = next.and_then(|block| block.split_once('\n')).filter(|(tag, _)| ["csv", "text"].contains(tag));
            let format = if matches!(shown, Some(("text", _))) { "table" } else { "csv" };
            let run = scratch.mrsql(&["--format", format, "-c", sql]);
            assert_eq!(run.status, Some(0), "{sql}{}", run.stderr);
            outputs.extend(shown.map(|(_, shown)| (shown, run.stdout)));
        } else if let Some(mut session) = block.strip_prefix("console\n") {
            while let Some(exchange) = session.strip_prefix("$ ") {
                let (command, rest) = exchange.split_at(command_length(exchange));
                let shown_lines = rest.split_inclusive('\n').take_while(|line| !line.starts_with("$ "));
                let shown;
                (shown, session) = rest.split_at(shown_lines.map(str::len).sum());
                outputs.push((shown, scratch.shell(&format!("exec 2>&1; {command}")).stdout));
            }
        }
    }
    outputs
}

/// A command goes on past a backslash, and inside double quotes.
fn command_length(exchange: &str) -> usize {
    let ends = |head: &str| head.matches('"').count().is_multiple_of(2) && !head.ends_with('\\');
    exchange.match_indices('\n').find(|(at, _)| ends(&exchange[..*at])).unwrap().0 + 1
}

fn pages() -> impl Iterator<Item = (std::path::PathBuf, String)> {
    let paths = project_files("docs", "md").into_iter().chain([project("README.md"), project("testdata/README.md")]);
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
}

#[test]
fn every_example_prints_what_its_page_shows() {
    let wrong: Vec<_> = pages().flat_map(|(path, page)| check_outputs(&path, &page, &outputs(&page))).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_link_leads_to_a_file() {
    let link = regex::Regex::new(r"\]\(([\w./-]+)[#)]").unwrap();
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let targets = link.captures_iter(&page).map(|found| path.with_file_name(Path::new(&found[1])));
        broken.extend(targets.filter(|target| !target.exists()));
    }
    assert!(broken.is_empty(), "{broken:?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = std::fs::read_to_string(project("README.md")).unwrap();
    for page in project_files("docs", "md") {
        assert!(readme.contains(&format!("(docs/{})", page.file_name().unwrap().display())), "{}", page.display());
    }
}
