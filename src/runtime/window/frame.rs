//! Finds each row's frame.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use super::Page;
use super::boundaries::Boundaries;
use super::buffer::PagedBuffer;
use crate::aggregate::{Frame, FrameBound, FrameExclusion, FrameUnit};
use crate::context::Context;
use crate::data::{Batch, Order};
use crate::error::{Error, Result};
use crate::expr::Program;
use crate::shuffle::{Keys, SortColumn, partition_point};

/// The frames of some rows. An exclusion cuts a frame into as many as three *parts*, in order, and
/// this holds each part's range for every row. A range may be empty, but never ends before it starts.
pub struct Frames<'a>(pub Vec<&'a [Range<usize>]>);

impl Frames<'_> {
    pub fn rows(&self) -> usize {
        self.0[0].len()
    }

    /// The parts of one row's frame.
    pub fn of(&self, row: usize) -> impl DoubleEndedIterator<Item = Range<usize>> + Clone {
        self.0.iter().map(move |part| part[row].clone())
    }

    pub fn size(&self, row: usize) -> usize {
        self.of(row).map(|part| part.len()).sum()
    }

    /// The rows whose frame differs from that of the row before, and for each row, its frame's place among those.
    pub fn distinct(&self) -> (Vec<usize>, Vec<u32>) {
        let mut rows = Vec::new();
        let places = (0..self.rows()).map(|row| {
            if row == 0 || self.0.iter().any(|part| part[row] != part[row - 1]) {
                rows.push(row);
            }
            rows.len() as u32 - 1
        });
        let places = places.collect();
        (rows, places)
    }
}

pub struct Framer {
    pub frame: Frame,
    /// What the start and the end read of each row: the value of the sort key to search for, or a count.
    targets: [Option<Program>; 2],
    keys: Option<RangeKeys>,
}

impl Framer {
    pub fn new(frame: &Frame, key: Option<&SortColumn>, context: &Context, memory_bytes: usize) -> Result<Self> {
        let target = |bound: &FrameBound| match bound {
            FrameBound::Key(value) | FrameBound::Varying { count: value, .. } => Program::new(value).map(Some),
            _ => Ok(None),
        };
        let targets = [target(&frame.start)?, target(&frame.end)?];
        let searches = frame.unit == FrameUnit::Range && targets.iter().any(Option::is_some);
        let keys = key.filter(|_| searches).map(|&(column, order)| RangeKeys {
            column,
            order,
            buffer: PagedBuffer::new(context, memory_bytes),
            lasts: Vec::new(),
        });
        Ok(Self { frame: frame.clone(), targets, keys })
    }

    pub fn push(&mut self, rows: &Batch) -> Result<()> {
        self.keys.as_mut().map_or(Ok(()), |keys| keys.buffer.push(rows.select(&[keys.column])))
    }

    pub fn clear(&mut self) {
        if let Some(keys) = &mut self.keys {
            keys.buffer.clear();
            keys.lasts.clear();
        }
    }

    /// The parts of the page's [`Frames`]. `peers` has just been asked about the page.
    pub fn frames(&mut self, page: &Page, mut peers: Option<&mut Boundaries>) -> Result<Vec<Vec<Range<usize>>>> {
        let (starts, ends) = (self.edges(false, page, peers.as_deref_mut())?, self.edges(true, page, peers)?);
        let whole: Vec<_> = (starts.into_iter().zip(ends).zip(page.partitions))
            .map(|((start, end), all)| {
                let start = start.clamp(all.start, all.end);
                start..end.clamp(start, all.end)
            })
            .collect();
        let current = |row: usize| page.first + row..page.first + row + 1;
        let left_out = |row: usize| match self.frame.exclusion {
            FrameExclusion::CurrentRow => current(row),
            _ => page.peers[row].clone(),
        };
        let within = |range: &dyn Fn(usize) -> Range<usize>| {
            let cut = |at: usize, frame: &Range<usize>| at.clamp(frame.start, frame.end);
            whole
                .iter()
                .enumerate()
                .map(|(row, frame)| cut(range(row).start, frame)..cut(range(row).end, frame))
                .collect()
        };
        let (before, after) = (|row| 0..left_out(row).start, |row| left_out(row).end..usize::MAX);
        Ok(match self.frame.exclusion {
            FrameExclusion::NoOthers => vec![whole],
            FrameExclusion::CurrentRow | FrameExclusion::Group => vec![within(&before), within(&after)],
            FrameExclusion::Ties => vec![within(&before), within(&current), within(&after)],
        })
    }

    /// Where each frame starts, or the position after its end. It may lie outside the partition.
    fn edges(&mut self, is_end: bool, page: &Page, peers: Option<&mut Boundaries>) -> Result<Vec<usize>> {
        let edge = |range: &Range<usize>| if is_end { range.end } else { range.start };
        let target = self.targets[usize::from(is_end)].as_ref();
        Ok(match (if is_end { &self.frame.end } else { &self.frame.start }, self.frame.unit, peers) {
            (FrameBound::Unbounded, ..) => page.partitions.iter().map(edge).collect(),
            (FrameBound::CurrentRow, unit @ FrameUnit::Rows, _) => {
                counted(std::iter::repeat(0), is_end, page, unit, None)?
            }
            (FrameBound::CurrentRow, ..) => page.peers.iter().map(edge).collect(),
            (FrameBound::Offset(offset), unit, peers) => {
                counted(std::iter::repeat(*offset), is_end, page, unit, peers)?
            }
            (FrameBound::Varying { precedes, .. }, unit, peers) => {
                let count = target.ok_or_else(|| Error::internal("a frame's offset was not compiled"))?;
                counted(offsets(count, *precedes, &page.marked.rows)?.into_iter(), is_end, page, unit, peers)?
            }
            (FrameBound::Key(_), ..) => match (target, &mut self.keys) {
                (Some(target), Some(keys)) => keys.search(target, is_end, page)?,
                _ => return Err(Error::internal("a RANGE frame with an offset has no sort key")),
            },
        })
    }
}

/// The edges that lie so many rows, or groups of peers, from each row.
fn counted(
    offsets: impl Iterator<Item = i64>,
    is_end: bool,
    page: &Page,
    unit: FrameUnit,
    peers: Option<&mut Boundaries>,
) -> Result<Vec<usize>> {
    let moved = |from: usize, offset: i64| (from + usize::from(is_end)).saturating_add_signed(offset as isize);
    let Some(peers) = peers.filter(|_| unit == FrameUnit::Groups) else {
        let positions = page.first..page.first + page.marked.rows.rows;
        return Ok(positions.zip(offsets).map(|(at, offset)| moved(at, offset)).collect());
    };
    let (marks, last) = (&page.marked.peer_starts, peers.starts.len() - 1);
    let mut started = peers.passed - marks.count_set_bits();
    let groups = marks.iter().zip(offsets).map(|(is_start, offset)| {
        started += usize::from(is_start);
        moved(started - 1, offset).min(last)
    });
    peers.starts.numbers(&groups.collect::<Vec<_>>())
}

/// Each row's count, negated if it `precedes`.
fn offsets(count: &Program, precedes: bool, rows: &Batch) -> Result<Vec<i64>> {
    let signed = |count: Option<i64>| match count {
        Some(count @ 0..) => Ok(if precedes { -count } else { count }),
        _ => Err(Error::data(FrameBound::BAD_OFFSET)),
    };
    count.evaluate(rows)?.as_primitive::<Int64Type>().iter().map(signed).collect()
}

/// The sort key of a RANGE frame.
struct RangeKeys {
    column: usize,
    order: Order,
    buffer: PagedBuffer,
    /// The last key of each page but the last, so that a search reads only one.
    lasts: Vec<Keys>,
}

impl RangeKeys {
    fn keys(&self, column: &Batch) -> Keys {
        Keys::of(column, &[(0, self.order)])
    }

    /// For each row, the first position in its partition whose key is not before the target, or with
    /// `is_end`, is after it.
    fn search(&mut self, target: &Program, is_end: bool, page: &Page) -> Result<Vec<usize>> {
        while self.lasts.len() + 1 < self.buffer.pages() {
            let (_, keys) = self.buffer.page(self.lasts.len())?;
            self.lasts.push(self.keys(&keys.take(&vec![keys.rows as u32 - 1].into())?));
        }
        let rows = &page.marked.rows;
        let targets = self.keys(&Batch::new(vec![target.evaluate(rows)?], rows.rows));
        let (mut loaded, mut keys) = (0..0, Keys(Vec::new()));
        let mut edges: Vec<usize> = Vec::with_capacity(rows.rows);
        for (row, all) in page.partitions.iter().enumerate() {
            if targets.0[0].column.is_null(row) {
                edges.push(if is_end { page.peers[row].end } else { page.peers[row].start });
                continue;
            }
            let bar = if is_end { Ordering::Equal } else { Ordering::Less };
            let is_before = |keys: &Keys, at: usize| keys.compare(at, &targets, row) <= bar;
            if !(loaded.contains(&all.start) && all.end <= loaded.end) {
                let pages = self.buffer.page_of(all.start)..self.buffer.page_of(all.end - 1);
                let index = partition_point(pages, |index| is_before(&self.lasts[index], 0));
                if self.buffer.positions_of(index) != loaded {
                    let (_, column) = self.buffer.page(index)?;
                    (loaded, keys) = (self.buffer.positions_of(index), self.keys(&column));
                }
            }
            let range = all.start.max(loaded.start)..all.end.min(loaded.end);
            let guess = edges.last().map_or(range.start, |&edge| edge.clamp(range.start, range.end));
            edges.push(gallop(range, guess, |at| is_before(&keys, at - loaded.start)));
        }
        Ok(edges)
    }
}

/// As [`partition_point`], but quick if the answer is at `guess` or shortly after.
fn gallop(range: Range<usize>, guess: usize, is_before: impl Fn(usize) -> bool) -> usize {
    if guess > range.start && !is_before(guess - 1) {
        return partition_point(range.start..guess - 1, is_before);
    }
    let (mut start, mut step) = (guess, 1);
    while start + step <= range.end && is_before(start + step - 1) {
        start += step;
        step *= 2;
    }
    partition_point(start..range.end.min(start + step - 1), is_before)
}
