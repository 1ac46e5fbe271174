//! Lays cells out as a table that fits the screen.
//!
//! Text is shortened first, from the widest column down. If that is not enough, columns are left
//! out from the middle, or go on in further panels. A number, a date or a time is never shortened,
//! since its start would mislead.

use arrow::datatypes::DataType;
use unicode_width::UnicodeWidthStr;

use super::screen::{Screen, Style, clip, harmless, padding};
use crate::data::{Column, types};

/// Harmless text, or `None` for NULL.
pub type Row = Vec<Option<String>>;

/// Text keeps this many columns before any column is left out.
const LEAST_TEXT_WIDTH: usize = 14;
/// The same, before a column moves to the next panel.
const PANEL_TEXT_WIDTH: usize = 20;
/// A type's name may be cut to this, so that `decimal(38,0)` does not push a column out.
const LEAST_TYPE_WIDTH: usize = 7;
/// Off a terminal, a wider value pushes its neighbours aside and does not widen every row.
const MOST_PADDED_WIDTH: usize = 200;
/// `│ ` before a cell and a space after it.
const CELL_MARGIN: usize = 3;

pub struct Grid {
    screen: Screen,
    lanes: Vec<Lane>,
    /// The names of the columns that do not fit.
    pub hidden: Vec<String>,
}

/// One column on the screen.
#[derive(Clone)]
struct Lane {
    /// `None` for the one that stands for the hidden columns.
    column: Option<usize>,
    name: String,
    type_name: String,
    is_number: bool,
    keeps_whole: bool,
    /// What shows everything, and the least that is of use.
    full_width: usize,
    width: usize,
}

impl Lane {
    fn new(at: usize, column: &Column, rows: &[&Row], least_text_width: usize) -> Self {
        let name = harmless(&column.name).into_owned();
        let type_name = match column.data_type {
            DataType::Timestamp(_, Some(_)) => "timestamptz".into(),
            _ => harmless(&types::name(&column.data_type)).to_lowercase(),
        };
        let cells = rows.iter().map(|row| row[at].as_deref().unwrap_or("NULL").width()).max().unwrap_or(0);
        let full_width = cells.max(name.width()).max(type_name.width());
        let is_number = column.data_type.is_numeric();
        let keeps_whole = is_number || column.data_type.is_temporal();
        let wanted = cells.max(name.width()).max(type_name.width().min(LEAST_TYPE_WIDTH));
        let width = wanted.min(least_text_width).max(if keeps_whole { cells } else { 0 });
        Self { column: Some(at), name, type_name, is_number, keeps_whole, full_width, width }
    }

    fn gap() -> Self {
        let (name, type_name) = ("…".into(), String::new());
        Self { column: None, name, type_name, is_number: false, keeps_whole: false, full_width: 1, width: 1 }
    }
}

impl Grid {
    /// A layout for these rows and others like them.
    pub fn new(columns: &[Column], rows: &[&Row], screen: Screen) -> Self {
        let lanes = columns.iter().enumerate().map(|(at, column)| Lane::new(at, column, rows, LEAST_TEXT_WIDTH));
        let mut grid = Self { screen, lanes: lanes.collect(), hidden: Vec::new() };
        match screen.width {
            Some(width) => grid.fit(width),
            None => grid.lanes.iter_mut().for_each(|lane| lane.width = lane.full_width.min(MOST_PADDED_WIDTH)),
        }
        grid
    }

    /// Layouts that each fit `width`, and together show every column. Each starts with the first
    /// column, which tells the rows apart. `None` if some column has no room beside that one.
    pub fn panels(columns: &[Column], rows: &[&Row], screen: Screen) -> Option<Vec<Self>> {
        let width = screen.width?;
        let mut lanes = columns.iter().enumerate().map(|(at, column)| Lane::new(at, column, rows, PANEL_TEXT_WIDTH));
        let mut first = lanes.next()?;
        first.width = first.width.max(first.full_width.min(width / 3));
        let mut panels: Vec<Self> = Vec::new();
        for lane in lanes {
            match panels.last_mut() {
                Some(panel) if panel.width() + lane.width + CELL_MARGIN <= width => panel.lanes.push(lane),
                _ => panels.push(Self { screen, lanes: vec![first.clone(), lane], hidden: Vec::new() }),
            }
        }
        panels.iter_mut().for_each(|panel| panel.fit(width));
        panels.iter().all(|panel| panel.hidden.is_empty()).then_some(panels)
    }

    fn width(&self) -> usize {
        1 + self.lanes.iter().map(|lane| lane.width + CELL_MARGIN).sum::<usize>()
    }

    fn fit(&mut self, width: usize) {
        if self.width() > width && self.lanes.len() > 1 {
            self.hide_middle(width);
        }
        for _ in self.width()..width {
            let short = self.lanes.iter_mut().filter(|lane| lane.width < lane.full_width);
            // Completing the lane that lacks least leaves the fewest shortened.
            let Some(lane) = short.min_by_key(|lane| lane.full_width - lane.width) else { break };
            lane.width += 1;
        }
    }

    /// Keeps the first column, and then as many as fit, from both ends in turn.
    fn hide_middle(&mut self, width: usize) {
        let cost = |lane: &Lane| lane.width + CELL_MARGIN;
        let mut room = width.saturating_sub(1 + cost(&self.lanes[0]) + cost(&Lane::gap()));
        let (mut start, mut end) = (1, self.lanes.len());
        while start < end {
            let turns = if start > self.lanes.len() - end + 1 { [end - 1, start] } else { [start, end - 1] };
            let Some(next) = turns.into_iter().find(|&at| cost(&self.lanes[at]) <= room) else { break };
            room -= cost(&self.lanes[next]);
            if next == start {
                start += 1;
            } else {
                end -= 1;
            }
        }
        self.hidden = self.lanes.splice(start..end, [Lane::gap()]).map(|lane| lane.name).collect();
    }

    pub fn top(&self, header: bool) -> String {
        let mut text = self.rule(["┌", "┬", "┐"]);
        if header {
            text += &self.line(|lane| (&lane.name, Some(Style::Strong), false));
            text += &self.line(|lane| (&lane.type_name, Some(Style::Faint), false));
            text += &self.rule(["├", "┼", "┤"]);
        }
        text
    }

    pub fn row(&self, row: &Row) -> String {
        self.line(|lane| match lane.column.map(|at| row[at].as_deref()) {
            Some(Some(text)) => (text, None, lane.keeps_whole),
            Some(None) => ("NULL", Some(Style::Faint), true),
            None => ("…", Some(Style::Faint), true),
        })
    }

    /// Stands for the rows that are left out.
    pub fn ellipsis(&self) -> String {
        self.line(|_| ("⋮", Some(Style::Faint), true))
    }

    pub fn bottom(&self) -> String {
        self.rule(["└", "┴", "┘"])
    }

    fn rule(&self, [left, between, right]: [&str; 3]) -> String {
        let spans: Vec<_> = self.lanes.iter().map(|lane| "─".repeat(lane.width + 2)).collect();
        format!("{}\n", self.screen.paint(Style::Faint, &format!("{left}{}{right}", spans.join(between))))
    }

    /// `cell` gives a lane's text, its style, and whether it must stay whole.
    fn line<'a>(&'a self, cell: impl Fn(&'a Lane) -> (&'a str, Option<Style>, bool)) -> String {
        let bar = self.screen.paint(Style::Faint, "│");
        let mut line = bar.to_string();
        for lane in &self.lanes {
            let (text, style, whole) = cell(lane);
            let text = if whole || self.screen.width.is_none() { text.into() } else { clip(text, lane.width) };
            let spaces = padding(&text, lane.width);
            let text = style.map_or(text.as_ref().into(), |style| self.screen.paint(style, &text));
            let (before, after) = if lane.is_number { (&*spaces, "") } else { ("", &*spaces) };
            line.extend([" ", before, &text, after, " ", &bar]);
        }
        line + "\n"
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_line_is_as_wide_as_the_others_and_fits(
            cells in prop::collection::vec(("[a-z東é]{0,30}", prop::option::of("[a-z 東é]{0,90}")), 1..20),
            width in 24..120usize,
        ) {
            let columns: Vec<_> = cells.iter().map(|(name, _)| Column::new(name, types::TEXT)).collect();
            let row: Row = cells.into_iter().map(|(_, cell)| cell).collect();
            let grid = Grid::new(&columns, &[&row], Screen { width: Some(width), colour: false });
            let text = grid.top(true) + &grid.row(&row) + &grid.ellipsis() + &grid.bottom();
            prop_assert!(grid.width() <= width);
            prop_assert!(text.lines().all(|line| line.width() == grid.width()), "{text}");
            if let Some(panels) = Grid::panels(&columns, &[&row], grid.screen) {
                prop_assert!(panels.iter().all(|panel| panel.row(&row).trim_end().width() <= width));
                let later = panels.iter().flat_map(|panel| &panel.lanes[1..]).map(|lane| lane.column.unwrap());
                prop_assert!(later.eq(1..columns.len()));
            }
        }
    }
}
