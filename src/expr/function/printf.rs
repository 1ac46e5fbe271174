//! `printf` and `format`.

use std::fmt::Write;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::builtin::{Builtin, Call, function};
use crate::data::Value;
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::format::Formatter;
use crate::expr::parse::Cursor;
use crate::expr::tree::Expr;
use crate::expr::word::is_integer;
use crate::memory::parse_size;

/// A width or a precision has at most this many digits.
const COUNT_DIGITS: usize = 4;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("printf(format VARCHAR, values... ANY) -> VARCHAR")
        .about("Formats as C does, with `%s %d %x %o %b %c %f %e %g`, flags, a width and a precision.", "printf('%s: %,.2f', 'a', 1234.5)", "a: 1,234.50")
        .binds(bind).tries(|args| format(args, '%', percent_field)),
    function("format(format VARCHAR, values... ANY) -> VARCHAR")
        .about("Formats as Python does, with `{}`, `{0}` and `{:>8.2f}`.", "format('{} of {:03d}', 'a', 7)", "a of 007")
        .binds(bind).tries(|args| format(args, '{', brace_field)),
    function("format_bytes(bytes BIGINT) -> VARCHAR").aliases(&["formatreadablesize", "pg_size_pretty"])
        .about("A size in binary units.", "format_bytes(1536)", "1.5 KiB").runs(|args| size(args, 1024, ["KiB", "MiB", "GiB", "TiB", "PiB"])),
    function("formatreadabledecimalsize(bytes BIGINT) -> VARCHAR")
        .about("A size in decimal units.", "formatReadableDecimalSize(1536)", "1.5 kB").runs(|args| size(args, 1000, ["kB", "MB", "GB", "TB", "PB"])),
    function("parse_formatted_bytes(size VARCHAR) -> UBIGINT").about("The bytes of a size in either kind of unit.", "parse_formatted_bytes('1.5 KiB')", "1536")
        .tries(|args| args.try_map(|row| match parse_size(args.texts(0).at(row)) {
            Some(bytes) => Ok(Some(bytes as u64)),
            None => Err(Error::data(format!("{} is not a size", args.show(0, row))).with_hint("write one as 512 MiB or 2GB")),
        })),
    function("bar(x DOUBLE, min DOUBLE, max DOUBLE, width? BIGINT) -> VARCHAR")
        .about("A bar for a chart, `width` or 80 characters long at `max`.", "bar(3, 0, 3, 3)", "███").tries(bar),
];

/// How to write one value.
#[derive(Default)]
struct Field {
    /// Which value, if not the next.
    position: Option<usize>,
    fill: Option<char>,
    align: Option<u8>,
    /// What stands before a number that is not negative.
    plus: &'static str,
    has_zeros: bool,
    separator: Option<char>,
    width: usize,
    precision: Option<usize>,
    style: Option<u8>,
}

fn bind(mut call: Call) -> Result<Expr> {
    for at in 1..call.args.len() {
        if call.type_of(at).is_numeric() && !is_integer(&call.type_of(at)) {
            call.coerce(at, &DataType::Float64)?;
        }
    }
    call.in_zone()
}

impl Field {
    fn read_flags(&mut self, cursor: &mut Cursor, flags: &[u8]) {
        for flag in cursor.take_while(|byte| flags.contains(byte)) {
            match flag {
                b'-' => self.align = Some(b'<'),
                b'+' => self.plus = "+",
                b' ' if self.plus.is_empty() => self.plus = " ",
                b'0' => self.has_zeros = true,
                b',' | b'_' | b'\'' => self.separator = Some(char::from(*flag)),
                _ => {}
            }
        }
    }

    /// Reads the width, a separator and the precision.
    fn read_sizes(&mut self, cursor: &mut Cursor) -> Option<()> {
        self.width = cursor.number(0..=COUNT_DIGITS)? as usize;
        self.read_flags(cursor, b",_'");
        if cursor.eat(b'.') {
            self.precision = Some(cursor.number(0..=COUNT_DIGITS)? as usize);
        }
        Some(())
    }
}

fn percent_field(cursor: &mut Cursor) -> Option<Field> {
    let (mut field, mut ahead) = (Field { align: Some(b'>'), ..Field::default() }, *cursor);
    if let Some(position) = ahead.number(1..=COUNT_DIGITS).filter(|_| ahead.eat(b'$')) {
        (field.position, *cursor) = (Some((position as usize).checked_sub(1)?), ahead);
    }
    field.read_flags(cursor, b"-+ 0,_'");
    field.read_sizes(cursor)?;
    cursor.take_while(|byte| b"hl".contains(byte));
    field.style = Some(cursor.peek().filter(|&style| style.is_ascii_alphabetic() && cursor.eat(style))?);
    Some(field)
}

fn brace_field(cursor: &mut Cursor) -> Option<Field> {
    let mut field = Field { position: cursor.number(1..=COUNT_DIGITS).map(|at| at as usize), ..Field::default() };
    if cursor.eat(b':') {
        let mut chars = str::from_utf8(cursor.0).ok()?.chars();
        if let (Some(fill), Some('<' | '^' | '>')) = (chars.next(), chars.next()) {
            (field.fill, cursor.0) = (Some(fill), &cursor.0[fill.len_utf8()..]);
        }
        field.align = cursor.peek().filter(|&align| b"<^>".contains(&align) && cursor.eat(align));
        field.read_flags(cursor, b"+ 0");
        field.read_sizes(cursor)?;
        field.style = cursor.peek().filter(|&style| style.is_ascii_alphabetic() && cursor.eat(style));
    }
    cursor.expect(b'}').map(|()| field)
}

/// A field starts at `mark`, unless that is doubled.
fn format(args: &Args, mark: char, read: fn(&mut Cursor) -> Option<Field>) -> Result<ArrayRef> {
    let (formatters, mut scratch): (Vec<_>, _) =
        (args.columns.iter().map(|column| Formatter::new(column)).collect(), Vec::new());
    let marks = [mark, if mark == '{' { '}' } else { mark }];
    args.try_write(&mut |row, out| {
        let (mut rest, mut next) = (args.texts(0).at(row), 0);
        let fault = |fault: &str| Error::data(format!("the format {} {fault}", args.show(0, row)));
        while let Some(start) = rest.find(marks) {
            let (found, after) = (&rest[start..=start], &rest[start + 1..]);
            out.push_str(&rest[..start]);
            if let Some(after) = after.strip_prefix(found) {
                out.push_str(found);
                rest = after;
                continue;
            }
            let mut cursor = Cursor(after.as_bytes());
            let field =
                read(&mut cursor).filter(|_| found != "}").ok_or_else(|| fault(&format!("has a stray {found}")))?;
            rest = &after[after.len() - cursor.0.len()..];
            let at = 1 + field.position.unwrap_or(next);
            next += 1;
            let formatter = formatters.get(at).ok_or_else(|| fault("needs more values"))?;
            let index = args.any(at).index(row);
            let number = args.data_type(at).is_numeric().then(|| Value::at(&args.columns[at], index));
            let text = field.text(number.as_ref(), formatter.format(index, &mut scratch));
            field.pad(
                &text.ok_or_else(|| fault(&format!("cannot show {}", args.show(at, row))))?,
                number.is_some(),
                out,
            );
        }
        out.push_str(rest);
        Ok(true)
    })
}

impl Field {
    /// The value before it is padded, if the style suits it.
    fn text(&self, number: Option<&Value>, formatted: &str) -> Option<String> {
        let style = self.style.map(|style| style.to_ascii_lowercase());
        let digits = match (number, style) {
            (None, None | Some(b's')) => {
                return Some(formatted.chars().take(self.precision.unwrap_or(usize::MAX)).collect());
            }
            (Some(Value::Integer(code)), Some(b'c')) => return Some(char::from_u32((*code).try_into().ok()?)?.into()),
            (Some(Value::Integer(n)), None | Some(b'd' | b'i' | b'u' | b's')) => {
                format!("{:01$}", n.unsigned_abs(), self.precision.unwrap_or(0))
            }
            (Some(Value::Integer(n)), Some(b'x')) => format!("{:x}", n.unsigned_abs()),
            (Some(Value::Integer(n)), Some(b'o')) => format!("{:o}", n.unsigned_abs()),
            (Some(Value::Integer(n)), Some(b'b')) => format!("{:b}", n.unsigned_abs()),
            (Some(Value::Integer(n)), _) => float(n.unsigned_abs() as f64, style?, self.precision)?,
            (Some(Value::Float(x)), _)
                if x.get().is_finite() && (style.is_some_and(|s| s != b's') || self.precision.is_some()) =>
            {
                float(x.get().abs(), style.unwrap_or(b'g'), self.precision)?
            }
            (Some(_), _) => formatted.trim_start_matches('-').into(),
            (None, _) => return None,
        };
        let mut digits = if self.style == style { digits } else { digits.to_ascii_uppercase() };
        if let Some(separator) = self.separator {
            let whole = digits.bytes().take_while(u8::is_ascii_digit).count();
            (1..whole.div_ceil(3)).for_each(|group| digits.insert(whole - 3 * group, separator));
        }
        let sign = if formatted.starts_with('-') { "-" } else { self.plus };
        let has_zeros = self.has_zeros && self.align != Some(b'<');
        Some(format!("{sign}{digits:0>0$}", if has_zeros { self.width.saturating_sub(sign.len()) } else { 0 }))
    }

    fn pad(&self, text: &str, is_number: bool, out: &mut String) {
        let missing = self.width.saturating_sub(text.chars().count());
        let before = match self.align.unwrap_or(if is_number { b'>' } else { b'<' }) {
            b'<' => 0,
            b'^' => missing / 2,
            _ => missing,
        };
        let fill = |count: usize| std::iter::repeat_n(self.fill.unwrap_or(' '), count);
        out.extend(fill(before).chain(text.chars()).chain(fill(missing - before)));
    }
}

/// A finite number that is not negative, in C's style `f`, `e` or `g`.
fn float(number: f64, style: u8, precision: Option<usize>) -> Option<String> {
    let precision = precision.unwrap_or(6);
    let places = if style == b'g' { precision.saturating_sub(1) } else { precision };
    let scientific = format!("{number:.places$e}");
    let (mantissa, exponent) = scientific.split_once('e')?;
    let exponent: i64 = exponent.parse().ok()?;
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text.to_string() }
    };
    Some(match style {
        b'f' => format!("{number:.places$}"),
        b'e' => format!("{mantissa}e{exponent:+03}"),
        b'g' if (-4..=places as i64).contains(&exponent) => {
            trimmed(&format!("{number:.0$}", (places as i64 - exponent) as usize))
        }
        b'g' => format!("{}e{exponent:+03}", trimmed(mantissa)),
        _ => return None,
    })
}

/// Each of the `units` is `base` times the one before.
fn size(args: &Args, base: u64, units: [&str; 5]) -> Result<ArrayRef> {
    let sizes = args.values::<i64>(0);
    args.write(&mut |row, out| {
        let (sign, size) = (if sizes.at(row) < 0 { "-" } else { "" }, sizes.at(row).unsigned_abs());
        let _ = match size.max(1).ilog(base).min(5) {
            0 => write!(out, "{sign}{size} byte{}", if size == 1 { "" } else { "s" }),
            power => {
                let tenths = size / base.pow(power - 1) * 10 / base;
                write!(out, "{sign}{}.{} {}", tenths / 10, tenths % 10, units[power as usize - 1])
            }
        };
    })
}

fn bar(args: &Args) -> Result<ArrayRef> {
    let ([x, min, max], widths) = ([0, 1, 2].map(|at| args.values::<f64>(at)), args.integers_or(3, 80));
    args.try_write(&mut |row, out| {
        let width = widths.at(row);
        if !(1..=1000).contains(&width) {
            return Err(args.out_of_range("bar", row));
        }
        let filled = (width as f64 * (x.at(row) - min.at(row)) / (max.at(row) - min.at(row))).clamp(0.0, width as f64);
        let eighths = (8.0 * filled) as usize;
        let cell = |at: usize| [' ', '▏', '▎', '▍', '▌', '▋', '▊', '▉', '█'][eighths.saturating_sub(8 * at).min(8)];
        out.extend((0..width as usize).map(cell));
        Ok(true)
    })
}
