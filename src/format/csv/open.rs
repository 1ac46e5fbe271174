//! Settles a CSV table's columns: the names from every file's header, and the types from a [`Survey`].

use super::detect::{Detector, Preamble};
use super::survey::Survey;
use super::{Csv, Layout};
use crate::data::Column;
use crate::data::types::TEXT;
use crate::error::{Error, Result};
use crate::format::opening::{
    Cause, Guesses, Names, Opening, Schema, extension, is_job_part, match_names, unique_names,
};
use crate::format::text::blocks::{Surveyed, Surveyor, TextFile};
use crate::format::text::cells::{Formats, Guess, Reading};
use crate::memory::KIB;
use crate::storage::Input;

pub fn open(inputs: &[Input], opening: &Opening) -> Result<(Csv, Surveyed)> {
    let options = opening.options;
    if opening.lessons.escapes && options.escape.is_none() {
        return open_escaped(inputs, opening);
    }
    let mut table = Table::new(opening)?;
    let files = opening.each_input(inputs, &mut |input| table.add(input))?;
    if table.layouts.is_empty() && !options.names_all {
        let names = if options.names.is_empty() { &["column0".to_owned()][..] } else { &options.names };
        table.names.add(&inputs.first().map_or_else(String::new, |input| input.name().into()), names, opening)?;
    }
    let Table { formats, names, layouts, in_order, .. } = table;
    let names = names.finish(opening)?;
    let declared = options.declared_types(&names)?;
    let mut survey = Survey::new(&layouts, &formats, &declared);
    let extent = opening.survey(&files, &mut survey, in_order)?;
    if survey.needs_escape {
        return open_escaped(inputs, opening);
    }
    // A spreadsheet saves a blank row so, but mrsql writes a row of NULLs the same way.
    if survey.has_empty_rows && !options.has_manifest {
        let name =
            inputs.first().filter(|_| inputs.len() == 1).map_or("a file".into(), |it| format!("'{}'", it.name()));
        opening.context.notice(format!("{name} has rows with nothing but delimiters; they count as rows of NULLs"));
    }
    for (name, value) in &opening.lessons.values {
        if let Some(column) = names.iter().position(|known| known == name) {
            survey.tallies[column].add(value.as_bytes(), &formats);
        }
    }
    Guess::share_marks(&mut survey.tallies.iter_mut().map(|tally| &mut tally.guess).collect::<Vec<_>>());

    let (mut columns, mut readings) = (Vec::new(), Vec::new());
    let mut guesses = Guesses { is_provisional: !extent.is_whole && survey.is_undecided(), ..Guesses::default() };
    for (((name, declared), tally), spot) in names.into_iter().zip(declared).zip(&survey.tallies).zip(survey.spots) {
        let (is_guess, has_values) = (declared.is_none(), tally.guess.has_values());
        let mut reading = Reading::new(tally.guess, declared, &formats);
        if is_guess {
            guesses.remarks.extend(tally.doubt().map(|doubt| (name.clone(), doubt)));
            let cause = |(value, is_surprising)| Cause { column: name.clone(), value, spot, is_surprising };
            guesses.causes.extend(tally.cause().map(cause));
        }
        if is_guess && (!has_values || (tally.has_markers && reading.data_type != TEXT)) {
            guesses.ambiguous.push(name.clone());
            reading = match (opening.lessons.other_readings.contains(&name), has_values) {
                (true, true) => Reading::new(tally.guess, Some(TEXT), &formats),
                (true, false) => Reading::untyped(tally.guess, &formats),
                (false, _) => reading,
            };
        }
        columns.push(Column::new(&name, reading.data_type.clone()));
        readings.push((name, reading));
    }
    let text_bytes = survey.text_bytes.iter().map(|&bytes| bytes as f64 / survey.rows.max(1) as f64);
    let statistics = extent.statistics(&files, columns.iter().zip(text_bytes));
    let schema = Schema { columns, statistics, guesses };
    Ok((Csv { columns: readings, layouts, spelling: options.spelling.clone() }, Surveyed { files, extent, schema }))
}

/// Opens files in which a backslash escapes a quote, as it does in Spark's.
fn open_escaped(inputs: &[Input], opening: &Opening) -> Result<(Csv, Surveyed)> {
    let mut options = opening.options.clone();
    options.escape = Some(Some('\\'));
    open(inputs, &Opening { options: &options, ..*opening })
}

/// The files that have been looked at so far.
struct Table<'a> {
    opening: &'a Opening<'a>,
    formats: Formats,
    names: Names,
    layouts: Vec<Layout>,
    /// The last file's bytes before its first row, and its layout.
    last: Option<(Vec<u8>, usize)>,
    has_header: Option<bool>,
    /// The first file's header, whose order the names in an option follow.
    first_header: Option<Vec<String>>,
    in_order: bool,
}

impl<'a> Table<'a> {
    fn new(opening: &'a Opening<'a>) -> Result<Self> {
        let (options, mut names) = (opening.options, Names::default());
        if options.names_all && !options.normalize_names {
            names.add("the option columns", &options.names, opening)?;
        }
        Ok(Self {
            opening,
            formats: Formats::new(&options.spelling)?,
            names,
            layouts: Vec::new(),
            last: None,
            has_header: options.header,
            first_header: None,
            in_order: false,
        })
    }

    fn add(&mut self, input: &Input) -> Result<TextFile> {
        let (options, context) = (self.opening.options, self.opening.context);
        let mut file = TextFile::new(input, self.opening)?;
        // Most files of a table begin with the same bytes, and need no detection.
        if let Some((before, layout)) = self.last.as_ref().filter(|(before, _)| before.len() as u64 > file.start)
            && let head = file.head(before.len() + 2 * KIB, context)?.0
            && head.starts_with(before)
            && let Layout { dialect, width, .. } = &self.layouts[*layout]
            && dialect.row(&head, before.len(), &mut Vec::new()).is_none_or(|first| first.width != width + 1)
        {
            (file.start, file.layout) = (before.len() as u64, *layout);
            return Ok(file);
        }
        let known = self.last.as_ref().map(|(_, layout)| self.layouts[*layout].dialect.delimiter());
        let by_name = if ["tsv", "tab"].contains(&extension(input.name()).as_str()) { "\t" } else { "," };
        let usual_delimiter = known.unwrap_or(by_name);
        let (header, is_job_part) = (self.has_header, is_job_part(input.name()));
        let is_named_csv = ["csv", "tsv", "tab", "psv"].contains(&extension(input.name()).as_str());
        let detector = Detector { options, formats: &self.formats, usual_delimiter, header, is_job_part, is_named_csv };
        let mut size = 32 * KIB;
        let (mut head, preamble) = loop {
            let (head, whole) = file.head(size, context)?;
            let preamble = detector.detect(&head, file.start as usize, whole);
            if let Some(preamble) = preamble.map_err(|error| error.within(format_args!("'{}'", input.name())))? {
                break (head, preamble);
            }
            options.admit_row(size, context).map_err(|error| file.on_line(error, 0))?;
            size *= 4;
        };
        file.check_head(&head[..preamble.start.max(head.len().min(256))], preamble.start)?;
        preamble.remarks.iter().for_each(|remark| context.notice(format!("'{}': {remark}", input.name())));
        if preamble.width == 0 && options.names.is_empty() {
            file.is_empty = true;
            return Ok(file);
        }
        if preamble.width > 0 {
            self.has_header = Some(preamble.header.is_some());
        }
        self.in_order |= preamble.has_long_quotes;
        let names = self.field_names(&preamble).map_err(|error| error.within(format_args!("'{}'", input.name())))?;
        let fields = self.names.add(input.name(), &names, self.opening)?;
        let (dialect, pads) = (preamble.dialect, options.null_padding);
        let may_escape = options.detects && options.escape.is_none() && dialect.escape().is_none();
        let has_spare_field = preamble.trailing_width == Some(names.len() + 1) && !options.has_manifest;
        let width = names.len() + usize::from(has_spare_field);
        let layout = Layout { dialect, width, has_spare_field, pads, may_escape, fields };
        file.start = preamble.start as u64;
        file.layout = self.layouts.iter().position(|known| *known == layout).unwrap_or(self.layouts.len());
        if file.layout == self.layouts.len() {
            self.layouts.push(layout);
        }
        head.truncate(if preamble.header.is_some() { preamble.start } else { 0 });
        self.last = Some((head, file.layout));
        Ok(file)
    }

    /// The header's names, with those that an option gives in their place.
    fn field_names(&mut self, preamble: &Preamble) -> Result<Vec<String>> {
        let options = self.opening.options;
        let (given, mut names) = (&options.names, preamble.header.clone().unwrap_or_default());
        if options.may_lack_columns {
            let leading = || given.iter().take(preamble.width.max(1)).cloned().collect();
            return Ok(if names.is_empty() { leading() } else { unique_names(&names) });
        }
        let is_other_width = given.len() > preamble.width || (options.names_all && given.len() < preamble.width);
        if is_other_width && preamble.header.is_some() && !options.null_padding {
            let counts = format!("the header has {} fields, and the options name {}", preamble.width, given.len());
            return Err(Error::invalid(counts).with_hint("check delim, or give each field a name"));
        }
        // A header with just the declared names tells their order.
        let is_given = |name: &String| given.iter().any(|given| given.eq_ignore_ascii_case(name));
        if !(options.names_all && names.len() == given.len() && names.iter().all(is_given)) {
            names.resize(if options.names_all { given.len() } else { preamble.width.max(given.len()) }, String::new());
            let order = preamble.header.as_ref().filter(|_| !given.is_empty()).and_then(|header| {
                reordering(self.first_header.get_or_insert_with(|| header.clone()), header)
                    .filter(|order| order.len() == names.len())
            });
            for (at, name) in given.iter().enumerate() {
                names[order.as_ref().map_or(at, |order| order[at])].clone_from(name);
            }
        }
        if options.normalize_names {
            names.iter_mut().for_each(|name| *name = normalize(name));
        }
        Ok(names)
    }
}

/// Where each name of `first` is in `header`, if the two differ in nothing but their order.
fn reordering(first: &[String], header: &[String]) -> Option<Vec<usize>> {
    match_names(first, header).into_iter().collect::<Option<_>>().filter(|_| first.len() == header.len())
}

/// A name that needs no quotes: words in lower case, joined by `_`.
fn normalize(name: &str) -> String {
    let kept: String = name.chars().filter(|&it| it.is_alphanumeric() || it.is_whitespace() || it == '_').collect();
    let joined = kept.to_lowercase().split_whitespace().collect::<Vec<_>>().join("_");
    if joined.starts_with(char::is_numeric) { format!("_{joined}") } else { joined }
}
