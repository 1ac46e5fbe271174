//! Settles a CSV table's columns: the names from every file's header, and the types from a sample.

use arrow::datatypes::DataType;

use super::detect::{Detector, Preamble};
use super::index::Index;
use super::{Csv, Layout};
use crate::data::Column;
use crate::data::types::TEXT;
use crate::error::{Error, Result};
use crate::io::blocks::{Block, Extent, Look, Surveyed, Surveyor, TextFile};
use crate::io::cells::{Formats, Guess, Reading, Tally};
use crate::io::opening::{Names, Opening, Schema, extension, unique_names};
use crate::io::store::Input;
use crate::memory::KIB;

pub fn open(inputs: &[Input], opening: &Opening) -> Result<(Csv, Surveyed)> {
    let options = opening.options;
    let mut table = Table {
        opening,
        formats: Formats::new(&options.spelling)?,
        names: Names::default(),
        layouts: Vec::new(),
        last: None,
        has_header: options.header,
        in_order: false,
    };
    if options.names_all && !options.normalize_names {
        table.names.add("the option columns", &unique_names(&options.names), opening)?;
    }
    let files = opening.each_input(inputs, &mut |input| table.add(input))?;
    if table.layouts.is_empty() && !options.names_all {
        let names = if options.names.is_empty() { &["column0".to_owned()][..] } else { &options.names };
        table.names.add(&inputs.first().map_or_else(String::new, |input| input.name().into()), names, opening)?;
    }
    let Table { formats, names, layouts, in_order, .. } = table;
    let names = names.finish(opening)?;
    let declared = options.declared_types(&names)?;
    let either_mark = layouts.iter().any(|layout| layout.dialect.delimiter == ";");
    let tally = |declared: &Option<DataType>| match declared {
        Some(DataType::Utf8View) => Tally::new(Guess::default()),
        _ => Tally::new(Guess::new(&formats, either_mark)),
    };
    let mut survey = Survey {
        layouts: &layouts,
        formats: &formats,
        index: Index::default(),
        tallies: declared.iter().map(tally).collect(),
        text_bytes: vec![0; names.len()],
        rows: 0,
        has_empty_rows: false,
    };
    let extent = opening.survey(&files, &mut survey, in_order)?;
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

    let (mut columns, mut readings, mut doubts) = (Vec::new(), Vec::new(), Vec::new());
    for ((name, declared), tally) in names.into_iter().zip(declared).zip(&survey.tallies) {
        doubts.extend(tally.doubt().filter(|_| declared.is_none()).map(|doubt| (name.clone(), doubt)));
        let reading = Reading::new(tally.guess, declared, &formats);
        columns.push(Column::new(&name, reading.data_type.clone()));
        readings.push((name, reading));
    }
    let text_bytes = survey.text_bytes.iter().map(|&bytes| bytes as f64 / survey.rows.max(1) as f64);
    let estimate = extent.estimate(&files, columns.iter().zip(text_bytes));
    let csv = Csv { columns: readings, layouts, spelling: options.spelling.clone() };
    Ok((csv, Surveyed { files, extent, schema: Schema { columns, estimate, doubts } }))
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
    in_order: bool,
}

impl Table<'_> {
    fn add(&mut self, input: &Input) -> Result<TextFile> {
        let (options, context) = (self.opening.options, self.opening.context);
        let mut file = TextFile::new(input, self.opening)?;
        // Most files of a table begin with the same bytes, and need no detection.
        if let Some((before, layout)) = self.last.as_ref().filter(|(before, _)| before.len() as u64 > file.start)
            && file.head(before.len(), context)?.0.starts_with(before)
        {
            (file.start, file.layout) = (before.len() as u64, *layout);
            return Ok(file);
        }
        let known = self.last.as_ref().map(|(_, layout)| self.layouts[*layout].dialect.delimiter.as_str());
        let by_name = if ["tsv", "tab"].contains(&extension(input.name()).as_str()) { "\t" } else { "," };
        let usual_delimiter = known.unwrap_or(by_name);
        let detector = Detector { options, formats: &self.formats, usual_delimiter, header: self.has_header };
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
        let layout = Layout { dialect: preamble.dialect, width: names.len(), pads: options.null_padding, fields };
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
    fn field_names(&self, preamble: &Preamble) -> Result<Vec<String>> {
        let options = self.opening.options;
        let (given, mut names) = (&options.names, preamble.header.clone().unwrap_or_default());
        let is_other_width = given.len() > preamble.width || (options.names_all && given.len() < preamble.width);
        if is_other_width && preamble.header.is_some() && !options.null_padding {
            let counts = format!("the header has {} fields, and the options name {}", preamble.width, given.len());
            return Err(Error::invalid(counts).with_hint("check delim, or give each field a name"));
        }
        // A header with just the declared names tells their order.
        let is_given = |name: &String| given.iter().any(|given| given.eq_ignore_ascii_case(name));
        if !(options.names_all && names.len() == given.len() && names.iter().all(is_given)) {
            names.resize(if options.names_all { given.len() } else { preamble.width.max(given.len()) }, String::new());
            names[..given.len()].clone_from_slice(given);
        }
        if options.normalize_names {
            names.iter_mut().for_each(|name| *name = normalize(name));
        }
        Ok(unique_names(&names))
    }
}

/// A name that needs no quotes: words in lower case, joined by `_`.
fn normalize(name: &str) -> String {
    let kept: String = name.chars().filter(|&it| it.is_alphanumeric() || it.is_whitespace() || it == '_').collect();
    let joined = kept.to_lowercase().split_whitespace().collect::<Vec<_>>().join("_");
    if joined.starts_with(char::is_numeric) { format!("_{joined}") } else { joined }
}

struct Survey<'a> {
    layouts: &'a [Layout],
    formats: &'a Formats,
    index: Index,
    tallies: Vec<Tally>,
    /// For each column, the bytes of the long texts among the first `rows` rows.
    text_bytes: Vec<usize>,
    rows: usize,
    has_empty_rows: bool,
}

impl Surveyor for Survey<'_> {
    fn take(&mut self, mut block: Block, layout: usize, look: Look) -> Extent {
        let layout = &self.layouts[layout];
        let Ok(indexed) = self.index.build(&mut block, layout, true) else { return Extent::default() };
        // A window of bad rows only may well lie inside a quoted field.
        let in_order = look == Look::Window && layout.dialect.quote.is_some() && indexed.skipped > indexed.rows;
        let extent =
            Extent { rows: indexed.rows + indexed.skipped, bytes: indexed.bytes, in_order, ..Extent::default() };
        if indexed.rows == 0 || (look == Look::Window && indexed.skipped > 0) {
            return extent;
        }
        if layout.width > 1 && !self.has_empty_rows {
            let empty = format!("\n{}", layout.dialect.delimiter.repeat(layout.width - 1));
            let ends_row = |at| b"\r\n".contains(&block.bytes[at + empty.len()]);
            self.has_empty_rows = memchr::memmem::find_iter(&block.bytes[..indexed.bytes], &empty).any(ends_row);
        }
        let measured = if self.rows < 1000 { indexed.rows.min(200) } else { 0 };
        self.rows += measured;
        for (column, field) in layout.fields.iter().enumerate() {
            let (tally, Some(field)) = (&mut self.tallies[column], *field) else { continue };
            let wants = |tally: &Tally| if look == Look::Deeper { tally.is_undecided() } else { tally.is_open() };
            let rows = if wants(tally) { indexed.rows } else { measured };
            let cells = self.index.cells(block.bytes, layout, field, 0..rows);
            let lengths = (0..measured).map(|row| cells.span(row).1);
            self.text_bytes[column] += lengths.filter(|&length| length > 12).sum::<usize>();
            if wants(tally) {
                tally.add_all(cells, self.formats);
            }
        }
        extent
    }

    fn guess_row_start(&self, window: &[u8], layout: usize) -> Option<usize> {
        let layout = &self.layouts[layout];
        layout.dialect.guess_row_start(window, layout.width)
    }

    fn is_undecided(&self) -> bool {
        self.tallies
            .iter()
            .any(|tally| tally.is_undecided() && tally.guess.data_type() == TEXT && !tally.guess.is_text())
    }
}
