//! Works out from a file's first rows its dialect, its title and whether it has a header.

use super::dialect::{Dialect, Field, MOST_COLUMNS, Marks, Row};
use crate::data::types::TEXT;
use crate::error::{Error, Result};
use crate::format::opening::Options;
use crate::format::text::blocks::{count_lines, next_line};
use crate::format::text::cells::{Formats, Guess, Numeral, excerpt, is_dressed_number};

const DELIMITERS: [&str; 4] = [",", "\t", ";", "|"];
const MOST_ROWS: usize = 64;
/// The columns that have a say in whether there is a header.
const MOST_WEIGHED_COLUMNS: usize = 1000;

/// How a file begins.
pub struct Preamble {
    pub dialect: Dialect,
    /// Where the first row of data starts.
    pub start: usize,
    pub header: Option<Vec<String>>,
    /// 0 if the file has no rows.
    pub width: usize,
    /// The fields of the rows of data, if all have as many and end in an empty one.
    pub trailing_width: Option<usize>,
    /// Whether a quoted field spans many lines, so that the start of a split would be hard to guess.
    pub has_long_quotes: bool,
    /// For standard error, after the file's name.
    pub remarks: Vec<String>,
}

/// The first rows in one dialect, without blank lines and comments.
struct Trial<'a> {
    head: &'a [u8],
    dialect: Dialect,
    rows: Vec<Line>,
    /// How many of them are a title.
    titles: usize,
    /// Whether the head ends inside a row.
    is_cut: bool,
}

/// What a row holds above the columns of values that follow it.
#[derive(Default)]
struct Evidence {
    words: usize,
    /// Values like those below, and values of another kind, as dates above numbers are.
    values: usize,
    strangers: usize,
}

impl Evidence {
    fn is_header(&self) -> bool {
        self.words > 0 || (self.strangers > 0 && self.values == 0)
    }
}

struct Line {
    start: usize,
    row: Row,
    fields: Vec<Field>,
}

pub struct Detector<'a> {
    pub options: &'a Options,
    pub formats: &'a Formats,
    /// What settles a tie, and serves a file of one column.
    pub usual_delimiter: &'a str,
    pub header: Option<bool>,
    /// Whether the file is named as those are that have no header.
    pub is_job_part: bool,
    /// Whether it is named as those are that mostly have one.
    pub is_named_csv: bool,
}

impl Detector<'_> {
    /// `None` if more of the file is needed. `head` ends with a line end if it is the `whole` file.
    pub fn detect(&self, head: &[u8], mut start: usize, whole: bool) -> Result<Option<Preamble>> {
        let options = self.options;
        for _ in 0..options.skip.unwrap_or(0) {
            match next_line(head, start) {
                Some((_, next)) => start = next,
                None if whole => break,
                None => return Ok(None),
            }
        }
        let mut delimiter = options.delimiter.clone();
        // Excel takes the delimiter from such a line.
        if let Some((end, next)) = next_line(head, start)
            && let [b's', b'e', b'p', b'=', named @ (b'\t' | b' '..=b'~')] = head[start..end]
            && Some(char::from(named)) != options.quote.unwrap_or(Some('"'))
            && options.detects
        {
            start = next;
            delimiter.get_or_insert(char::from(named).into());
        }
        let mut trial = match delimiter.as_deref() {
            Some(delimiter) => self.best_quoting(head, start, delimiter)?,
            None if !options.detects => self.best_quoting(head, start, self.usual_delimiter)?,
            None => self.best_delimiter(head, start)?,
        };
        if !whole && trial.rows.len() < trial.titles + 2 && (trial.rows.is_empty() || head.len() < 1 << 20) {
            return Ok(None);
        }
        if trial.rows.is_empty() && trial.is_cut {
            return Err(Error::data("a quote in the first row opens a field and is never closed")
                .with_hint("quote = '' reads quotes as text"));
        }
        if delimiter.is_none() && options.detects && trial.is_spaced() {
            trial.dialect = Marks { spaced: true, ..trial.dialect.into() }.try_into()?;
        }
        self.preamble(trial, start).map(Some)
    }

    fn preamble(&self, trial: Trial, mut start: usize) -> Result<Preamble> {
        let (body, mut remarks) = (&trial.rows[trial.titles..], Vec::new());
        let width = match self.options.null_padding {
            true => body.iter().map(|line| line.row.width).max(),
            false => body.first().map(|line| line.row.width),
        };
        if width > Some(MOST_COLUMNS) {
            return Err(Error::data(format!("it has more than {MOST_COLUMNS} columns, which is the limit")));
        }
        let line_of = |line: &Line| count_lines(&trial.head[..line.start]);
        let mut header = None;
        if let Some(first) = body.first() {
            if trial.titles > 0 {
                let title = excerpt(trial.filled(&trial.rows[0]).next().unwrap_or_default());
                remarks.push(format!("skipped the title above the header on line {}: {title}", line_of(first) + 1));
            }
            if self.header.unwrap_or_else(|| self.options.detects && self.has_header(&trial, body, &mut remarks)) {
                header = Some(trial.names(first));
                start = first.row.next;
            }
            if let Some(line) = self.later_header(&trial, body, header.is_some()).map(line_of) {
                remarks.push(format!("line {} looks like the header; if it is, set skip = {line}", line + 1));
            }
        }
        let spans_lines = |line: &Line| next_line(trial.head, line.start).is_some_and(|(end, _)| end < line.row.end);
        let has_long_quotes = body.iter().any(|line| line.row.end - line.start > 4096 && spans_lines(line));
        let (data, mut width) = (&body[usize::from(header.is_some())..], width.unwrap_or(0));
        let data_width =
            data.first().map(|line| line.row.width).filter(|&it| data.iter().all(|line| line.row.width == it));
        let ends_empty = |line: &Line| line.fields.last().is_some_and(|last| last.start == last.end);
        let trailing_width = data_width.filter(|_| data.iter().all(ends_empty));
        // The header alone ends in a delimiter.
        if let Some(names) = header.as_mut().filter(|_| data_width == Some(width - 1) && !self.options.null_padding) {
            width -= names.pop_if(|name| name.is_empty()).iter().count();
        }
        Ok(Preamble { dialect: trial.dialect, start, header, width, trailing_width, has_long_quotes, remarks })
    }

    fn best_delimiter<'h>(&self, head: &'h [u8], start: usize) -> Result<Trial<'h>> {
        let is_free = |delimiter: &&str| dialect(self.options, delimiter).is_ok();
        let usual = [self.usual_delimiter].into_iter().chain(DELIMITERS).find(is_free).unwrap_or(self.usual_delimiter);
        let mut best = self.best_quoting(head, start, usual)?;
        let seen = &head[start..head.len().min(best.rows.last().map_or(0, |line| line.row.next).max(start + 4096))];
        for delimiter in DELIMITERS.into_iter().filter(is_free).filter(|&delimiter| delimiter != usual) {
            if memchr::memchr(delimiter.as_bytes()[0], seen).is_some() {
                let trial = self.best_quoting(head, start, delimiter)?;
                let (score, least) = (self.score(&trial), self.score(&best));
                let splits_numbers =
                    best.dialect.delimiter() == "," && score[0] >= least[0] && trial.has_commas_in_numbers_only();
                if trial.is_table(self.options.null_padding) && (score > least || splits_numbers) {
                    best = trial;
                }
            }
        }
        Ok(best)
    }

    /// Even rows first, then cells that are values, then width.
    fn score(&self, trial: &Trial) -> [usize; 3] {
        let (width, agreeing) = trial.usual_width();
        let Some(last) = trial.rows.last().filter(|_| width > 1 || trial.rows[0].row.width > 1) else { return [0; 3] };
        let agreeing = if width > 1 { agreeing } else { 1 };
        let typed = trial.filled(last).filter(|cell| self.is_typed(trial, std::iter::once(*cell))).count();
        [1000 * agreeing / trial.rows.len(), 1000 * typed / last.row.width, width]
    }

    /// Double quotes, unless another convention mends rows that they leave broken.
    fn best_quoting<'h>(&self, head: &'h [u8], start: usize, delimiter: &str) -> Result<Trial<'h>> {
        let (options, usual) = (self.options, dialect(self.options, delimiter)?);
        let escaped = usual.with(|marks| marks.escape = Some('\\')).filter(|_| options.escape.is_none());
        let single = usual.with(|marks| marks.quote = Some('\'')).filter(|_| options.quote.is_none());
        let mut best = self.trial(head, start, usual);
        for dialect in [escaped, single].into_iter().flatten() {
            if options.detects && best.faults() > 0 && head.contains(&dialect.escape().unwrap_or(b'\'')) {
                let trial = self.trial(head, start, dialect);
                if trial.faults() == 0 && trial.rows.len() >= best.rows.len() && trial.has_quoted_field() {
                    best = trial;
                }
            }
        }
        Ok(best)
    }

    fn trial<'h>(&self, head: &'h [u8], mut start: usize, dialect: Dialect) -> Trial<'h> {
        let (mut rows, mut fields) = (Vec::new(), Vec::new());
        while rows.len() < MOST_ROWS
            && let Some(row) = dialect.row(head, start, &mut fields)
        {
            if !row.is_blank {
                rows.push(Line { start, row, fields: fields.clone() });
            }
            start = row.next;
        }
        let mut trial = Trial { head, dialect, is_cut: rows.len() < MOST_ROWS && start < head.len(), rows, titles: 0 };
        if self.options.detects && self.options.skip.is_none() && self.header != Some(false) {
            trial.titles = self.titles(&trial);
        }
        trial
    }

    /// The leading rows with one filled field, if a wider header follows them. A `#` line may hold delimiters.
    fn titles(&self, trial: &Trial) -> usize {
        let width = trial.rows.last().map_or(0, |line| line.row.width);
        let is_comment = |line: &Line| trial.head[line.start] == b'#' && line.row.width != width;
        let count = trial.rows.iter().take_while(|line| trial.filled(line).count() <= 1 || is_comment(line)).count();
        let (titles, body) = trial.rows.split_at(count);
        let (Some(title), Some(header)) = (titles.last(), body.first()) else { return 0 };
        // pandas leaves the name of its index column empty.
        if titles[0].row.width == 2 && trial.cell(&titles[0], 0).is_empty() && !trial.cell(&titles[0], 1).is_empty() {
            return 0;
        }
        let evidence = self.evidence(trial, body);
        let (as_header, as_data) = (evidence.is_header(), evidence.values > 0);
        let is_even = body.iter().all(|line| line.row.width == header.row.width);
        let stands_apart = title.row.next < header.start || title.row.width > 1;
        // One word above rows such as `a|b` is the name of a single column.
        let is_name =
            count == 1 && [";", "|"].contains(&trial.dialect.delimiter()) && !trial.cell(title, 0).contains(&b' ');
        let is_plausible = !as_data && is_even && (stands_apart || (body.len() > 1 && !is_name));
        if as_header || is_plausible || (as_data && is_even && has_years(trial, body)) { count } else { 0 }
    }

    fn has_header(&self, trial: &Trial, body: &[Line], remarks: &mut Vec<String>) -> bool {
        let is_declared =
            |name: &[u8]| self.options.names.iter().any(|given| given.as_bytes().eq_ignore_ascii_case(name));
        if has_years(trial, body) || has_pandas_numbers(trial, body) || trial.filled(&body[0]).all(is_declared) {
            return true;
        }
        let evidence = self.evidence(trial, body);
        let is_header = evidence.is_header() || evidence.values == 0;
        // Given names would hide that a row has gone.
        let is_hidden = !evidence.is_header() && (!self.options.names.is_empty() || self.is_job_part);
        // With text above text, only the file's name speaks for a header, and a name that comes again speaks against it.
        let comes_again = |field| body[1..].iter().any(|line| trial.cell(line, field) == trial.cell(&body[0], field));
        let fields = 0..body[0].fields.len().min(MOST_WEIGHED_COLUMNS);
        let is_toss_up = !evidence.is_header()
            && (!self.is_named_csv || fields.filter(|&it| !trial.cell(&body[0], it).is_empty()).any(comes_again));
        if is_header && (is_hidden || is_toss_up || evidence.values > evidence.words) {
            remarks
                .push("took the first row for a header; if it is data, set header = false (--no-input-header)".into());
        }
        is_header
    }

    fn evidence(&self, trial: &Trial, body: &[Line]) -> Evidence {
        let mut found = Evidence::default();
        for field in 0..body[0].fields.len().min(MOST_WEIGHED_COLUMNS) {
            let Some(top) = self.formats.value(trial.cell(&body[0], field)) else { continue };
            let below = || body[1..].iter().take(20).filter_map(|line| self.formats.value(trial.cell(line, field)));
            if !self.is_typed(trial, below()) {
                continue;
            }
            if !self.is_typed(trial, [top].into_iter()) {
                found.words += usize::from(below().next().is_some());
            } else if self.is_typed(trial, below().chain([top])) {
                found.values += 1;
            } else {
                found.strangers += 1;
            }
        }
        found
    }

    /// Whether all the cells are numbers, codes of digits, or values of one other type.
    fn is_typed<'c>(&self, trial: &Trial, cells: impl Iterator<Item = &'c [u8]>) -> bool {
        let (mut guess, mut all_numerals) = (Guess::new(self.formats, trial.dialect.delimiter() == ";"), true);
        for cell in cells {
            guess.add(cell, self.formats);
            all_numerals &= Numeral::scan(cell, b'.').is_some();
            if !all_numerals && guess.is_text() {
                return false;
            }
        }
        all_numerals || guess.data_type() != TEXT || guess.has_ambiguous_dates() || guess.has_ambiguous_mark()
    }

    /// A full row of names below an export's details, which are narrower or mostly empty.
    fn later_header<'t>(&self, trial: &Trial, body: &'t [Line], has_header: bool) -> Option<&'t Line> {
        let (first, width) = (&body[0], body[body.len() - 1].row.width);
        let is_sparse = has_header && width >= 3 && trial.filled(first).count() * 2 <= width + 1;
        if !(is_sparse || first.row.width < width) || self.options.skip.is_some() {
            return None;
        }
        let full = 1 + body[1..].iter().take(32).position(|line| trial.filled(line).count() == width)?;
        self.evidence(trial, &body[full..]).is_header().then_some(&body[full])
    }
}

/// The dialect that the options give, with this delimiter.
fn dialect(options: &Options, delimiter: &str) -> Result<Dialect> {
    let usual = Marks::new(delimiter);
    let (quote, escape) = (options.quote.unwrap_or(usual.quote), options.escape.flatten());
    Marks { quote, escape, comment: options.comment, ..usual }.try_into()
}

/// Whether the first row is `,0,1,…`, as pandas names an index and columns that have no names.
fn has_pandas_numbers(trial: &Trial, body: &[Line]) -> bool {
    let is_numbered = |field: usize| trial.cell(&body[0], field) == (field - 1).to_string().as_bytes();
    trial.cell(&body[0], 0).is_empty()
        && body.len() > 1
        && body[1..].iter().all(|line| !trial.cell(line, 0).is_empty())
        && (1..body[0].fields.len().max(2)).all(is_numbered)
        && (body[0].fields.len() > 2 || trial.cell(&body[1], 0) == b"0")
}

/// Whether the first row's numbers are years in order, above columns that hold no years.
fn has_years(trial: &Trial, body: &[Line]) -> bool {
    let year = |cell: &[u8]| str::from_utf8(cell).ok()?.parse::<u16>().ok().filter(|year| (1800..2200).contains(year));
    let is_number = |field: &usize| Numeral::scan(trial.cell(&body[0], *field), b'.').is_some();
    let fields: Vec<_> = (0..body[0].fields.len()).filter(is_number).collect();
    let years: Option<Vec<_>> = fields.iter().map(|&field| year(trial.cell(&body[0], field))).collect();
    let all_years = |line: &Line| fields.iter().all(|&field| year(trial.cell(line, field)).is_some());
    years.is_some_and(|years| years.len() > 1 && (years.is_sorted_by(|a, b| a < b) || years.is_sorted_by(|a, b| a > b)))
        && body.len() > 1
        && !body[1..].iter().any(all_years)
}

impl Trial<'_> {
    fn cell(&self, line: &Line, field: usize) -> &[u8] {
        line.fields.get(field).map_or(&[], |field| self.head[field.start..field.end].trim_ascii())
    }

    fn filled(&self, line: &Line) -> impl Iterator<Item = &[u8]> {
        (0..line.fields.len()).map(|field| self.cell(line, field)).filter(|cell| !cell.is_empty())
    }

    fn names(&self, line: &Line) -> Vec<String> {
        let name = |field: &Field| {
            let mut text = self.head[field.start..field.end].to_vec();
            let length = if field.has_escapes { self.dialect.unescape(&mut text) } else { text.len() };
            String::from_utf8_lossy(&text[..length]).trim().to_owned()
        };
        line.fields.iter().map(name).collect()
    }

    /// The commonest width below the title, the least of equals, and how many rows have it.
    fn usual_width(&self) -> (usize, usize) {
        let mut widths: Vec<_> = self.rows[self.titles..].iter().map(|line| line.row.width).collect();
        widths.sort_unstable_by(|a, b| b.cmp(a));
        widths.chunk_by(usize::eq).max_by_key(|run| run.len()).map_or((0, 0), |run| (run[0], run.len()))
    }

    /// Whether the delimiter divides the rows, and does not just occur in some values of a single column.
    fn is_table(&self, pads: bool) -> bool {
        let (body, (width, agreeing)) = (&self.rows[self.titles..], self.usual_width());
        let above = body.iter().take_while(|line| line.row.width != width).count();
        match body.first() {
            Some(first) if first.row.width > 1 => width > 1 || pads,
            _ => width > 1 && above > 1 && agreeing > above && above + agreeing == body.len(),
        }
    }

    fn faults(&self) -> usize {
        let strays = self.rows.iter().filter(|line| line.row.has_stray_quote).count();
        let is_unclosed = self.is_cut && self.head.len() < 1 << 15;
        self.rows.len() - self.titles - self.usual_width().1 + strays + usize::from(is_unclosed)
    }

    /// Whether commas occur, and each is a decimal mark or separates thousands.
    fn has_commas_in_numbers_only(&self) -> bool {
        let cells = self.rows[self.titles..].iter().flat_map(|line| self.filled(line));
        let mut with_commas = cells.filter(|cell| cell.contains(&b',')).peekable();
        with_commas.peek().is_some()
            && with_commas.all(|cell| Numeral::scan(cell, b',').is_some() || is_dressed_number(cell))
    }

    fn has_quoted_field(&self) -> bool {
        self.rows.iter().flat_map(|line| &line.fields).any(|field| Some(self.head[field.end]) == self.dialect.quote())
    }

    /// Whether a space follows every delimiter, as in a file that was typed.
    fn is_spaced(&self) -> bool {
        let is_spaced = |field: &Field| {
            Some(self.head[field.end]) == self.dialect.quote()
                || field.start == field.end
                || self.head[field.start] == b' '
        };
        let body = &self.rows[self.titles..];
        let has_space = |field: &Field| match Some(self.head[field.end]) == self.dialect.quote() {
            true => self.head[field.start.saturating_sub(2)] == b' ',
            false => self.head[field.start] == b' ',
        };
        body.first().is_some_and(|first| first.fields.get(1).is_some_and(has_space))
            && body.iter().all(|line| line.fields[1..].iter().all(is_spaced))
    }
}
