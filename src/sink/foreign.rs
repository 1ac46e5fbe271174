//! Whether a job's files can stand beside those of another tool, which no manifest describes.
//!
//! Only the start or the footer of the first and the last file is read, so the check costs the same in any folder.

use std::io::Read;

use super::options::CopyOptions;
use crate::context::Context;
use crate::dataset::existing::Existing;
use crate::dataset::manifest::{Manifest, PartFormat, Schema};
use crate::dataset::{self, Mode};
use crate::error::{Error, Result};
use crate::format::opening::{Lessons, Opening, Options};
use crate::format::parquet::Footer;
use crate::format::text::blocks::{TextFile, is_parquet};
use crate::format::text::encode::CsvDialect;
use crate::memory::MIB;
use crate::storage::{Input, Store, read_error};

/// Hive leaves empty files, so a few are tried from each end.
const MOST_TRIES: usize = 8;

pub fn check(options: &CopyOptions, existing: &Existing, job: &Manifest, context: &Context) -> Result<()> {
    // All of them will be replaced.
    if options.mode == Mode::OverwritePartitions && options.partition_by.is_empty() {
        return Ok(());
    }
    let folder = options.path.trim_end_matches('/');
    let (first, last) = (existing.parts().take(MOST_TRIES), existing.parts().rev().take(MOST_TRIES));
    for entries in [first.collect::<Vec<_>>(), last.collect()] {
        // A file that has gone was replaced by another job, which has made this check too.
        let listed =
            entries.iter().filter_map(|entry| Store::default().list(&format!("{folder}/{}", entry.path), context).ok());
        if let Some(input) = listed.flat_map(|listing| listing.inputs).find(|input| input.size() > Some(0)) {
            check_file(&input, job, context)
                .map_err(|error| error.within(format_args!("cannot add to '{}'", options.path)))?;
        }
    }
    Ok(())
}

fn check_file(input: &Input, job: &Manifest, context: &Context) -> Result<()> {
    let (Schema(columns), mut magic) = (&job.schemas[0], Vec::new());
    let read = input.reader(context)?.take(5).read_to_end(&mut magic);
    read.map_err(|cause| read_error(input.name(), &cause))?;
    let (format, line) = match is_parquet(&magic) {
        true => (PartFormat::Parquet, String::new()),
        false => {
            let opening = Opening { options: &Options::default(), lessons: &Lessons::new(""), context };
            let file = TextFile::new(input, &opening)?;
            let head = file.head(MIB, context)?.0;
            let line =
                String::from_utf8_lossy(&head[file.start as usize..]).lines().next().unwrap_or_default().to_owned();
            let by_content = if line.starts_with("{\"") { PartFormat::Json } else { PartFormat::Csv };
            (PartFormat::of_name(input.name()).filter(|it| *it != PartFormat::Parquet).unwrap_or(by_content), line)
        }
    };
    if !format.is_like(job.format) {
        return Err(dataset::other_format(format, job.format));
    }
    match &job.csv {
        Some(dialect) if !line.is_empty() => check_first_line(input.name(), &line, dialect, job),
        None if format == PartFormat::Parquet => {
            let footer = Footer::read(&input.to_file(context)?.open()?, context)?;
            dataset::widen_columns(&mut footer.columns.clone(), columns)
        }
        _ => Ok(()),
    }
}

/// With a header, readers match columns by name. Without one, they must line up.
fn check_first_line(name: &str, line: &str, dialect: &CsvDialect, job: &Manifest) -> Result<()> {
    let (Schema(columns), quote) = (&job.schemas[0], dialect.quote.unwrap_or('\n'));
    let is_column =
        |field: &str| columns.iter().any(|column| column.name.eq_ignore_ascii_case(field.trim_matches(quote)));
    let has_names = line.split(&dialect.delimiter).any(is_column);
    let unquoted: String = line.split(quote).step_by(2).collect();
    let fields = unquoted.split(&dialect.delimiter).count();
    let fault = match dialect.header {
        true if !has_names => "names none of the query's columns".into(),
        false if line.split(&dialect.delimiter).all(is_column) => "is a header, and the job writes none".into(),
        false if fields != columns.len() => {
            format!("has {fields} fields, and the query has {} to store", columns.len())
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("the first line of '{name}' {fault}"))
        .with_hint("give the HEADER and the DELIMITER that its files have, and select their columns"))
}
