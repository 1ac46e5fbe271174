//! Draws each reducer's key range for `EXPLAIN COMPARE`.
//!
//! The axis is the sorted output, from its first row to its last. The `range` plan's reducers
//! tile it, and other plans' keys are placed by where they fall among those.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::screen::{Screen, Style, clip, counted, harmless, padding};
use crate::data::{Scalar, Value};
use crate::expr::format;
use crate::sink::KeyRange;

/// A reducer's rows and key range.
type Reducer = (u64, KeyRange);

const MOST_REDUCERS: usize = 16;

pub fn draw(plans: &[(String, Vec<Reducer>)], screen: Screen) -> String {
    let Some((_, tiles)) = plans.iter().find(|(name, _)| name == "range") else { return String::new() };
    let axis = Axis::new(tiles);
    let largest = plans.iter().flat_map(|(_, reducers)| reducers).map(|(rows, _)| *rows).max().unwrap_or(0);
    let rows_width = counted(largest.max(2), "row").width();
    let room = screen.width.unwrap_or(80).saturating_sub(rows_width + 8);
    let (bar_width, key_width) = ((room / 2).max(8), (room / 4).saturating_sub(2).max(4));
    let key = |key: &[Scalar]| {
        clip(&harmless(&key.iter().map(format::scalar).collect::<Vec<_>>().join(", ")), key_width).into_owned()
    };
    let mut text = String::new();
    for (name, reducers) in plans {
        text += &format!("\n{}\n", screen.paint(Style::Strong, name));
        for (number, (rows, keys)) in reducers.iter().enumerate().take(MOST_REDUCERS) {
            let span = match name.as_str() {
                _ if *rows == 0 => None,
                "range" => Some(axis.tiles[number].1.clone()),
                _ => Some(axis.place(&keys.first, false)..axis.place(&keys.last, true)),
            };
            let rows = counted(*rows, "row");
            text += &format!("{number:>3}  {}{rows} {}", padding(&rows, rows_width), bar(&span, bar_width, screen));
            text += &span.map_or("\n".into(), |_| format!(" {} → {}\n", key(&keys.first), key(&keys.last)));
        }
        if reducers.len() > MOST_REDUCERS {
            text += &format!("     and {} more\n", reducers.len() - MOST_REDUCERS);
        }
    }
    text
}

/// A blank line, and then `text` in lines that fit the screen.
pub fn paragraph(text: &str, screen: Screen) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.width() + word.width() < screen.width.unwrap_or(80)) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.into()),
        }
    }
    format!("\n{}\n", lines.join("\n"))
}

fn bar(span: &Option<Range<f64>>, width: usize, screen: Screen) -> String {
    let cell = |share: f64| (share * width as f64).round() as usize;
    let cells = span.as_ref().map_or(0..0, |span| {
        let start = cell(span.start).min(width - 1);
        start..cell(span.end).clamp(start + 1, width)
    });
    let track = |cells| screen.paint(Style::Faint, &"·".repeat(cells)).into_owned();
    track(cells.start) + &"█".repeat(cells.len()) + &track(width - cells.end)
}

/// The key range of each `range` reducer, and its stretch of 0 to 1.
struct Axis<'a> {
    tiles: Vec<(&'a KeyRange, Range<f64>)>,
}

impl<'a> Axis<'a> {
    fn new(reducers: &'a [Reducer]) -> Self {
        let total = reducers.iter().map(|(rows, _)| rows).sum::<u64>().max(1) as f64;
        let tiles = reducers.iter().scan(0.0, |end, (rows, keys)| {
            let start = std::mem::replace(end, *end + *rows as f64 / total);
            Some((keys, start..*end))
        });
        Self { tiles: tiles.collect() }
    }

    /// Where the rows with this key's first value start, or with `at_end`, where they end.
    fn place(&self, key: &[Scalar], at_end: bool) -> f64 {
        let Some(Scalar { value: key, .. }) = key.first() else { return 0.0 };
        let ends = self
            .tiles
            .iter()
            .filter_map(|(keys, span)| Some((&keys.first.first()?.value, &keys.last.first()?.value, span)));
        let mut ends: Vec<_> = ends.collect();
        if at_end {
            ends.reverse();
        }
        let has_null = |first: &Value, last: &Value| [first, last].contains(&&Value::Null);
        // NULL may sort at either end, so a tile that ends in it takes only the keys that no other does.
        let between = |first, last| !has_null(first, last) && (first < key) != (last < key);
        let tile = ends.iter().find(|(first, last, _)| [*first, *last].contains(&key) || between(*first, *last));
        let tile = tile.or_else(|| ends.iter().find(|(first, last, _)| first != last && has_null(first, last)));
        tile.map_or(f64::from(at_end), |(first, last, span)| {
            span.start + (span.end - span.start) * share_between(first, last, key).unwrap_or(f64::from(at_end))
        })
    }
}

/// How far `key` lies from `first` to `last`, for the types that have a distance.
fn share_between(first: &Value, last: &Value, key: &Value) -> Option<f64> {
    let prefix = match (first, last) {
        (Value::Text(first), Value::Text(last)) => first.bytes().zip(last.bytes()).take_while(|(a, b)| a == b).count(),
        _ => 0,
    };
    let magnitude = |value: &Value| match value {
        Value::Integer(number) => Some(*number as f64),
        Value::Float(number) => Some(number.get()),
        Value::Text(text) => Some(text.bytes().skip(prefix).take(6).rfold(0.0, |sum, b| (sum + f64::from(b)) / 256.0)),
        _ => None,
    };
    let share = (magnitude(key)? - magnitude(first)?) / (magnitude(last)? - magnitude(first)?);
    share.is_finite().then(|| share.clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::DataType;

    use super::*;

    fn reducer(rows: u64, first: i128, last: i128) -> Reducer {
        let key = |number| vec![Scalar::new(Value::Integer(number), DataType::Int64)];
        (rows, KeyRange { first: key(first), last: key(last) })
    }

    #[test]
    fn partial_ranges_overlap_and_total_ones_do_not() {
        let plans = [
            ("partial".into(), vec![reducer(60, 99, 1), reducer(40, 75, 0), Reducer::default()]),
            ("range".into(), vec![reducer(50, 99, 50), reducer(50, 49, 0)]),
        ];
        let expected = "
partial
  0  60 rows ████████████████ 99 → 1
  1  40 rows ····████████████ 75 → 0
  2   0 rows ················

range
  0  50 rows ████████········ 99 → 50
  1  50 rows ········████████ 49 → 0
";
        assert_eq!(draw(&plans, Screen { width: Some(47), colour: false }), expected);
    }
}
