//! What sets the text formats apart: their punctuation, and how they escape a value.

use arrow::buffer::NullBuffer;
use serde::{Deserialize, Serialize};

use super::cells::{Cells, Separator};
use crate::data::Column;
use crate::error::{Error, Result};
use crate::expr::format::json;

/// Appends a cell as a syntax spells it.
type Escape<'a> = dyn Fn(&[u8], &mut Vec<u8>) -> Result<()> + 'a;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Syntax {
    /// CSV, TSV and Hadoop's text.
    Delimited {
        dialect: CsvDialect,
        crlf: bool,
        /// The columns whose values are quoted even where they need not be.
        force_quote: Vec<String>,
        /// The columns whose values are written as they are, whatever they hold.
        verbatim: Vec<String>,
    },
    /// An object for each row: on lines of their own, or with `array`, in one array.
    Json {
        array: bool,
    },
    Markdown {
        header: bool,
    },
}

impl Syntax {
    pub fn delimited(dialect: CsvDialect) -> Self {
        Self::Delimited { dialect, crlf: false, force_quote: Vec::new(), verbatim: Vec::new() }
    }
}

/// How delimited text is spelled.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsvDialect {
    pub header: bool,
    pub delimiter: String,
    /// With none, a value that would need quotes is an error.
    pub quote: Option<char>,
    /// What comes before a quote, or itself, inside quotes.
    pub escape: Option<char>,
    pub null: String,
}

impl CsvDialect {
    pub fn csv(delimiter: &str, header: bool) -> Self {
        Self { header, delimiter: delimiter.into(), quote: Some('"'), escape: Some('"'), null: String::new() }
    }

    pub fn hadoop_text() -> Self {
        Self { header: false, delimiter: "\t".into(), quote: None, escape: None, null: r"\N".into() }
    }
}

/// All of a file but its values.
pub struct Punctuation {
    pub header: Vec<u8>,
    /// What starts a row, and then what follows each column.
    pub separators: Vec<Separator>,
    /// The end of a row's last separator that the file's last row leaves out.
    pub joint: &'static [u8],
    pub footer: &'static [u8],
}

impl Punctuation {
    pub fn row_bytes(&self) -> usize {
        self.separators.iter().map(|separator| separator.length).sum()
    }
}

pub struct Escaper {
    syntax: Syntax,
    /// The bytes that delimited text cannot hold outside quotes.
    specials: [u8; 4],
}

impl Escaper {
    pub fn new(syntax: &Syntax) -> Self {
        let mut specials = [b'\n', b'\r', b'\n', b'\n'];
        if let Syntax::Delimited { dialect, .. } = syntax {
            specials[2] = dialect.delimiter.as_bytes()[0];
            specials[3] = dialect.quote.map_or(b'\n', |quote| quote as u8);
        }
        Self { syntax: syntax.clone(), specials }
    }

    pub fn punctuation(&self, columns: &[Column]) -> Result<Punctuation> {
        let mut names = vec![Vec::new(); columns.len()];
        let line = |start: &str, between: &str, end: &str, cells: &[Vec<u8>]| {
            [start.as_bytes(), &cells.join(between.as_bytes()), end.as_bytes()].concat()
        };
        let alike = |start: &str, between: &str, end: &str| {
            let texts = [start].into_iter().chain(columns.iter().skip(1).map(|_| between)).chain([end]);
            texts.map(|text| Separator::new(text.as_bytes())).collect()
        };
        let (mut header, mut joint, mut footer) = (Vec::new(), "", "");
        let separators = match &self.syntax {
            Syntax::Delimited { dialect, crlf, .. } => {
                let end = if *crlf { "\r\n" } else { "\n" };
                if dialect.header {
                    for (column, name) in columns.iter().zip(&mut names) {
                        self.delimit(dialect, column.name.as_bytes(), false, name)
                            .map_err(|e| e.within("the header"))?;
                    }
                    header = line("", &dialect.delimiter, end, &names);
                }
                alike("", &dialect.delimiter, end)
            }
            Syntax::Json { array } => {
                for (at, (column, name)) in columns.iter().zip(&mut names).enumerate() {
                    name.push(if at == 0 { b'{' } else { b',' });
                    json::write_string(column.name.as_bytes(), name);
                    name.push(b':');
                }
                if *array {
                    (header, joint, footer) = ("[\n".into(), ",\n", "\n]\n");
                }
                names.push(if *array { "},\n" } else { "}\n" }.into());
                names.iter().map(|text| Separator::new(text)).collect()
            }
            Syntax::Markdown { header: wanted } => {
                if *wanted {
                    columns.iter().zip(&mut names).for_each(|(column, name)| markdown(column.name.as_bytes(), name));
                    let rule = |column: &Column| if column.data_type.is_numeric() { "--:" } else { "---" }.into();
                    header = line("| ", " | ", " |\n", &names);
                    header.extend(line("|", "|", "|\n", &columns.iter().map(rule).collect::<Vec<_>>()));
                }
                alike("| ", " | ", " |\n")
            }
        };
        Ok(Punctuation { header, separators, joint: joint.as_bytes(), footer: footer.as_bytes() })
    }

    /// Turns a column's spelled values into the format's own, NULLs included.
    pub fn escape_column(
        &self,
        column: &Column,
        nulls: Option<&NullBuffer>,
        cells: &mut Cells,
        scratch: &mut Cells,
    ) -> Result<()> {
        let null_count = nulls.map_or(0, NullBuffer::null_count);
        let mut rewrite = |cells: &mut Cells, null: &str, escape: &Escape| {
            scratch.clear();
            for (row, cell) in cells.iter().enumerate() {
                if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                    scratch.text.extend(null.as_bytes());
                } else {
                    escape(cell, &mut scratch.text)
                        .map_err(|error| error.within(format!("column \"{}\"", column.name)))?;
                }
                scratch.end_cell();
            }
            // Copied, since a swap would in time make every column's buffer as large as the widest needs.
            cells.text.clone_from(&scratch.text);
            cells.bounds.clone_from(&scratch.bounds);
            Ok(())
        };
        match &self.syntax {
            Syntax::Delimited { dialect, verbatim, .. } if verbatim.contains(&column.name) => match null_count {
                0 => Ok(()),
                _ => rewrite(cells, &dialect.null, &|cell, out| {
                    out.extend_from_slice(cell);
                    Ok(())
                }),
            },
            Syntax::Delimited { dialect, force_quote, .. } => {
                let forced = force_quote.contains(&column.name);
                let null_is_in_doubt = match dialect.null.len() {
                    0 => false,
                    length => null_count > 0 || cells.count_of_length(length) > 0,
                };
                if forced || null_is_in_doubt || cells.count_of_length(0) > null_count || self.has_special(cells.all())
                {
                    return rewrite(cells, &dialect.null, &|cell, out| self.delimit(dialect, cell, forced, out));
                }
                Ok(())
            }
            Syntax::Json { .. } => {
                let is_string = json::is_string(&column.data_type);
                if !is_string && null_count == 0 {
                    return Ok(());
                }
                let escapes = is_string && has_any(cells.all(), json::needs_escape);
                let quote: &[u8] = if is_string { b"\"" } else { b"" };
                rewrite(cells, "null", &|cell, out| {
                    if escapes {
                        json::write_string(cell, out);
                    } else {
                        [quote, cell, quote].iter().for_each(|text| out.extend_from_slice(text));
                    }
                    Ok(())
                })
            }
            Syntax::Markdown { .. } => rewrite(cells, "NULL", &|cell, out| {
                markdown(cell, out);
                Ok(())
            }),
        }
    }

    fn has_special(&self, text: &[u8]) -> bool {
        let [a, b, c, d] = self.specials;
        has_any(text, |byte| (byte == a) | (byte == b) | (byte == c) | (byte == d))
    }

    /// Appends one field of delimited text.
    fn delimit(&self, dialect: &CsvDialect, text: &[u8], forced: bool, out: &mut Vec<u8>) -> Result<()> {
        let (special, like_null) = (self.has_special(text), text == dialect.null.as_bytes());
        match (dialect.quote, dialect.escape) {
            (Some(quote), Some(escape)) if forced || special || like_null || text.is_empty() => {
                let (quote, escape) = (quote as u8, escape as u8);
                out.push(quote);
                let mut done = 0;
                for at in memchr::memchr2_iter(quote, escape, text) {
                    out.extend_from_slice(&text[done..at]);
                    out.push(escape);
                    done = at;
                }
                out.extend_from_slice(&text[done..]);
                out.push(quote);
            }
            (None, _) if special && would_split(text, &dialect.delimiter) => {
                let delimiter = if dialect.delimiter == "\t" { "a tab" } else { "the delimiter" };
                return Err(refusal(
                    text,
                    &format!("holds {delimiter} or a line break, and this format has no quotes"),
                )
                .with_hint("write FORMAT csv, which quotes such values, or take the character out with replace()"));
            }
            (None, _) if like_null && !text.is_empty() => {
                return Err(refusal(text, "would be read back as NULL, and this format has no quotes")
                    .with_hint("write FORMAT csv, or choose another text for NULL with the NULL option"));
            }
            _ => out.extend_from_slice(text),
        }
        Ok(())
    }
}

/// Whether a reader would end the field early. A long delimiter may start inside it and end in the true one.
fn would_split(text: &[u8], delimiter: &str) -> bool {
    let field = [text, delimiter.as_bytes()].concat();
    memchr::memchr2(b'\n', b'\r', text).is_some()
        || memchr::memmem::find(&field, delimiter.as_bytes()) < Some(text.len())
}

fn refusal(text: &[u8], fault: &str) -> Error {
    let start: String = String::from_utf8_lossy(text).chars().take(60).flat_map(char::escape_debug).collect();
    Error::data(format!("the value '{start}' {fault}"))
}

/// With no early exit, the search compiles to vector instructions.
fn has_any(text: &[u8], wanted: impl Fn(u8) -> bool) -> bool {
    text.iter().fold(0, |found, &byte| found | u8::from(wanted(byte))) != 0
}

/// Appends text that renders as itself inside a table's cell.
fn markdown(text: &[u8], out: &mut Vec<u8>) {
    for (at, &byte) in text.iter().enumerate() {
        let (before, after) = (at.checked_sub(1).map(|at| &text[at]), text.get(at + 1));
        let in_word = [before, after].iter().all(|byte| byte.is_some_and(u8::is_ascii_alphanumeric));
        match byte {
            b'\r' if after == Some(&b'\n') => {}
            b'\r' | b'\n' => out.extend(b"<br>"),
            0..0x20 | 0x7f => out.extend(format!("&#{byte};").as_bytes()),
            b'|' | b'\\' | b'<' | b'*' | b'`' | b'~' => out.extend([b'\\', byte]),
            b'_' if !in_word => out.extend(br"\_"),
            b'(' if before == Some(&b']') => out.extend(br"\("),
            b'&' if text[at..].iter().take(32).take_while(|&&byte| byte != b' ').any(|&byte| byte == b';') => {
                out.extend(br"\&");
            }
            _ => out.push(byte),
        }
    }
}
