//! The map buffer: holds batches, then counting-sorts them by bucket into segments.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Int32Type, IntervalMonthDayNano};
use arrow::row::{RowConverter, SortField};
use serde::{Deserialize, Serialize};

use super::{Codec, HEADER_BYTES, SPARE_BYTES, form, set_field};
use crate::data::cpu::{prefetch, vectorized};
use crate::data::key::natives;
use crate::data::{Batch, plain};
use crate::error::{Error, ErrorKind, Result};

const LINE_BYTES: usize = 64;

/// Where a bucket's bytes end in their map output, and how many rows they hold. They start where those
/// of the bucket before end.
#[derive(Debug, Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Extent {
    pub end: u32,
    pub rows: u32,
}

/// Rows in arrival order, which each segment keeps. It pins [`MapBuffer::held_bytes`].
pub struct MapBuffer {
    codec: Codec,
    columns: Vec<Staged>,
    /// Each row's bucket.
    buckets: Vec<u16>,
    held_bytes: usize,
    /// The addresses of text buffers already counted, since many batches may share one.
    pinned: HashSet<usize>,
    /// A batch's text is copied if it would pin more than this, most of it for other rows.
    most_pinned_bytes: usize,
}

#[derive(Default)]
struct Staged {
    chunks: Vec<(Chunk, Option<NullBuffer>)>,
    /// The least and greatest number, or length of plain text.
    range: Option<(i128, i128)>,
    /// The last dictionary seen, and its codes in the shuffle's dictionary.
    translation: Option<(ArrayRef, Option<Arc<[i32]>>)>,
}

/// One batch's share of a column, bit for bit.
enum Chunk {
    Narrow(ScalarBuffer<i32>),
    Wide(ScalarBuffer<i64>),
    Huge(ScalarBuffer<i128>),
    Text(BinaryViewArray),
    /// A coded column, and its codes' places in the shuffle's dictionary.
    Coded(ArrayRef, Arc<[i32]>),
}

/// How one column is stored in all the segments of a map output.
struct Layout {
    form: u8,
    has_nulls: bool,
    width: usize,
    base: i128,
    base_bytes: usize,
}

impl MapBuffer {
    /// For about `limit_bytes` of rows at a time.
    pub fn new(codec: Codec, limit_bytes: usize) -> Self {
        let columns = codec.types.iter().map(|_| Staged::default()).collect();
        let most_pinned_bytes = limit_bytes / 3;
        Self { codec, columns, buckets: Vec::new(), held_bytes: 0, pinned: HashSet::new(), most_pinned_bytes }
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// Holds `batch`, whose rows go to `buckets`.
    pub fn push(&mut self, batch: &Batch, buckets: &[u16]) -> Result<()> {
        self.buckets.extend_from_slice(buckets);
        self.held_bytes += 2 * batch.rows;
        for (at, column) in batch.columns.iter().enumerate() {
            let mut chunk = self.chunk(at, column)?;
            self.held_bytes += match &mut chunk {
                Chunk::Narrow(_) | Chunk::Coded(..) => 4 * batch.rows,
                Chunk::Wide(_) => 8 * batch.rows,
                Chunk::Huge(_) => 16 * batch.rows,
                Chunk::Text(texts) => 16 * batch.rows + self.pin(texts),
            };
            let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
            self.columns[at].add(chunk, nulls);
        }
        Ok(())
    }

    /// The bytes that holding `texts` adds. A reducer's rows point into all the map outputs that they came from.
    fn pin(&mut self, texts: &mut BinaryViewArray) -> usize {
        let address = |text: &Buffer| text.data_ptr().addr().get();
        let fresh = Vec::from_iter(texts.data_buffers().iter().filter(|text| self.pinned.insert(address(text))));
        let bytes = fresh.iter().map(|text| text.capacity().max(text.len())).sum();
        if bytes <= self.most_pinned_bytes || bytes <= 2 * texts.total_buffer_bytes_used() {
            return bytes;
        }
        fresh.into_iter().for_each(|text| _ = self.pinned.remove(&address(text)));
        *texts = texts.gc();
        texts.total_buffer_bytes_used()
    }

    fn chunk(&mut self, at: usize, column: &ArrayRef) -> Result<Chunk> {
        Ok(match (column.data_type(), column.data_type().primitive_width()) {
            (DataType::Null, _) => Chunk::Narrow(vec![0; column.len()].into()),
            (DataType::Boolean, _) => Chunk::Narrow(column.as_boolean().values().iter().map(i32::from).collect()),
            (DataType::Interval(_), _) => {
                let spans = natives::<IntervalMonthDayNano>(column);
                let pack = |span: &IntervalMonthDayNano| {
                    i128::from(span.months) << 96
                        | i128::from(span.days as u32) << 64
                        | i128::from(span.nanoseconds as u64)
                };
                Chunk::Huge(spans.iter().map(pack).collect())
            }
            (_, Some(1)) => Chunk::Narrow(natives::<i8>(column).iter().map(|&cell| i32::from(cell)).collect()),
            (_, Some(2)) => Chunk::Narrow(natives::<i16>(column).iter().map(|&cell| i32::from(cell)).collect()),
            (_, Some(4)) => Chunk::Narrow(natives(column)),
            (_, Some(8)) => Chunk::Wide(natives(column)),
            (_, Some(_)) => Chunk::Huge(natives(column)),
            (DataType::Utf8View, _) => Chunk::Text(column.as_string_view().clone().to_binary_view()),
            (DataType::BinaryView, _) => Chunk::Text(column.as_binary_view().clone()),
            (DataType::Dictionary(..), _) => match self.translation(at, column.as_dictionary::<Int32Type>().values()) {
                Some(codes) => Chunk::Coded(column.clone(), codes),
                None => self.chunk(at, &plain(column))?,
            },
            (nested, _) => {
                let rows = RowConverter::new(vec![SortField::new(nested.clone())])?;
                Chunk::Text(BinaryViewArray::from(
                    &rows.convert_columns(std::slice::from_ref(column))?.try_into_binary()?,
                ))
            }
        })
    }

    fn translation(&mut self, at: usize, texts: &ArrayRef) -> Option<Arc<[i32]>> {
        let dictionary = &self.codec.dictionaries.as_ref()?[at];
        let last = &mut self.columns[at].translation;
        if !last.as_ref().is_some_and(|(known, _)| Arc::ptr_eq(known, texts)) {
            self.held_bytes += texts.get_buffer_memory_size().min(24 * texts.len());
            *last = Some((texts.clone(), dictionary.translate(texts.as_string_view()).map(Arc::from)));
        }
        last.as_ref()?.1.clone()
    }

    /// Empties the buffer into a segment for each of `bucket_count` buckets that has rows.
    pub fn encode(&mut self, bucket_count: usize) -> Result<(Vec<u8>, Vec<Extent>)> {
        let mut counts = vec![0usize; bucket_count];
        self.buckets.iter().for_each(|&bucket| counts[usize::from(bucket)] += 1);
        let layouts: Vec<_> = self.columns.iter_mut().map(Staged::layout).collect();
        let fixed_bytes =
            HEADER_BYTES + SPARE_BYTES + layouts.iter().map(|layout| 3 + layout.base_bytes).sum::<usize>();
        let row_bytes: usize = layouts.iter().map(|layout| layout.width + usize::from(layout.has_nulls)).sum();
        let mut sizes: Vec<_> =
            counts.iter().map(|&rows| usize::from(rows > 0) * fixed_bytes + rows * row_bytes).collect();
        for (column, _) in self.columns.iter().zip(&layouts).filter(|(_, layout)| layout.form == form::LONG) {
            column.for_each_chunk(&self.buckets, |chunk, _, buckets| {
                let Chunk::Text(texts) = chunk else { return };
                buckets
                    .iter()
                    .zip(texts.lengths())
                    .for_each(|(&bucket, length)| sizes[usize::from(bucket)] += length as usize);
            });
        }
        let total: usize = sizes.iter().sum();
        if total > i32::MAX as usize {
            return Err(Error::new(ErrorKind::Memory, "a few rows take more than 2 GiB, too much to shuffle"));
        }
        let mut out = vec![0; total];
        let mut scatter = Scatter { out: &mut out, cursors: Vec::with_capacity(bucket_count) };
        let (mut extents, mut end) = (Vec::with_capacity(bucket_count), 0);
        for (&size, &rows) in sizes.iter().zip(&counts) {
            scatter.cursors.push((end + HEADER_BYTES) as u32);
            if rows > 0 {
                set_field(&mut scatter.out[end..], 0, size);
                set_field(&mut scatter.out[end..], 1, rows);
            }
            end += size;
            extents.push(Extent { end: end as u32, rows: rows as u32 });
        }
        for (column, layout) in self.columns.iter_mut().zip(&layouts) {
            for bucket in (0..bucket_count).filter(|&bucket| counts[bucket] > 0) {
                scatter.put(bucket as u16, [layout.form, layout.has_nulls.into(), layout.width as u8], 3);
                scatter.put(bucket as u16, layout.base.to_le_bytes(), layout.base_bytes);
            }
            column.scatter(layout, &self.buckets, &mut scatter);
            column.chunks.clear();
            column.range = None;
        }
        self.buckets.clear();
        self.pinned.clear();
        self.held_bytes = 0;
        Ok((out, extents))
    }
}

impl Chunk {
    fn rows(&self) -> usize {
        match self {
            Self::Narrow(cells) => cells.len(),
            Self::Wide(cells) => cells.len(),
            Self::Huge(cells) => cells.len(),
            Self::Text(texts) => texts.len(),
            Self::Coded(column, _) => column.len(),
        }
    }
}

/// The least and greatest `number` of any cell.
fn span<C: Copy, T: Ord + Copy + Into<i128>>(cells: &[C], number: impl Fn(C) -> T) -> Option<(i128, i128)> {
    let first = number(*cells.first()?);
    vectorized(
        #[inline(always)]
        || {
            let (mut least, mut most) = (first, first);
            for &cell in cells {
                (least, most) = (least.min(number(cell)), most.max(number(cell)));
            }
            Some((least.into(), most.into()))
        },
    )
}

impl Staged {
    /// Finds the chunk's range now, while it is in the cache.
    fn add(&mut self, chunk: Chunk, nulls: Option<NullBuffer>) {
        let range = match &chunk {
            Chunk::Narrow(cells) => span(cells, |cell| cell),
            Chunk::Wide(cells) => span(cells, |cell| cell),
            Chunk::Huge(cells) => span(cells, |cell| cell),
            Chunk::Text(texts) => span(texts.views(), |view| view as u32),
            Chunk::Coded(..) => None,
        };
        self.range = self.range.into_iter().chain(range).reduce(|old, new| (old.0.min(new.0), old.1.max(new.1)));
        self.chunks.push((chunk, nulls));
    }

    fn layout(&mut self) -> Layout {
        let has_nulls = self.chunks.iter().any(|(_, nulls)| nulls.is_some());
        let layout = |form, (least, most): (i128, i128), base_bytes| {
            let width = (128 - most.abs_diff(least).leading_zeros()).div_ceil(8) as usize;
            Layout { form, has_nulls, width, base: least, base_bytes }
        };
        if self.range.is_none() {
            let codes = self
                .chunks
                .iter()
                .filter_map(|(chunk, _)| if let Chunk::Coded(_, codes) = chunk { codes.iter().max() } else { None });
            return layout(form::CODE, (0, codes.max().copied().unwrap_or(0).into()), 8);
        }
        for (chunk, nulls) in std::mem::take(&mut self.chunks) {
            match chunk {
                Chunk::Coded(column, _) => {
                    self.add(Chunk::Text(plain(&column).as_string_view().clone().to_binary_view()), nulls)
                }
                chunk => self.chunks.push((chunk, nulls)),
            }
        }
        let range = self.range.unwrap_or_default();
        match self.chunks[0].0 {
            Chunk::Text(_) if range.1 <= 12 => Layout { width: range.1 as usize + 1, ..layout(form::SHORT, (0, 0), 8) },
            Chunk::Text(_) => layout(form::LONG, range, 8),
            Chunk::Huge(_) => layout(form::NUMBER, range, 16),
            _ => layout(form::NUMBER, range, 8),
        }
    }

    fn for_each_chunk(&self, mut buckets: &[u16], mut visit: impl FnMut(&Chunk, Option<&NullBuffer>, &[u16])) {
        for (chunk, nulls) in &self.chunks {
            visit(chunk, nulls.as_ref(), buckets.split_off(..chunk.rows()).expect("each row has a bucket"));
        }
    }

    fn scatter(&self, layout: &Layout, buckets: &[u16], to: &mut Scatter) {
        let &Layout { form, has_nulls, width, base, .. } = layout;
        if has_nulls {
            self.for_each_chunk(buckets, |_, nulls, buckets| match nulls {
                Some(nulls) => to.put_all(buckets, nulls.iter().map(|valid| [u8::from(valid)]), 1),
                None => to.put_all(buckets, std::iter::repeat([1]), 1),
            });
        }
        let number = |cell: i64| cell.wrapping_sub(base as i64).to_le_bytes();
        self.for_each_chunk(buckets, |chunk, _, buckets| match chunk {
            _ if width == 0 => {}
            Chunk::Narrow(cells) => to.put_all(buckets, cells.iter().map(|&cell| number(cell.into())), width),
            Chunk::Wide(cells) => to.put_all(buckets, cells.iter().map(|&cell| number(cell)), width),
            Chunk::Huge(cells) => {
                to.put_all(buckets, cells.iter().map(|cell| cell.wrapping_sub(base).to_le_bytes()), width)
            }
            Chunk::Text(texts) if form == form::SHORT => {
                to.put_all(
                    buckets,
                    texts.views().iter().map(|view| (view >> 32 << 8 | view & 0xff).to_le_bytes()),
                    width,
                );
            }
            Chunk::Text(texts) => to.put_all(buckets, texts.lengths().map(|length| number(length.into())), width),
            Chunk::Coded(column, codes) => {
                let keys = column.as_dictionary::<Int32Type>().keys().values();
                to.put_all(buckets, keys.iter().map(|&key| (codes[key as usize] as u16).to_le_bytes()), width);
            }
        });
        if form == form::LONG {
            self.for_each_chunk(buckets, |chunk, _, buckets| {
                if let Chunk::Text(texts) = chunk {
                    to.put_texts(buckets, texts);
                }
            });
        }
    }
}

/// Copies more than twelve bytes. Up to 32 take four overlapping moves, and no call.
#[inline(always)]
fn copy_text(from: &[u8], to: &mut [u8]) {
    if from.len() > 32 {
        return to.copy_from_slice(from);
    }
    let last = from.len() - 8;
    for at in [0, last.min(8), last.saturating_sub(8), last] {
        to[at..at + 8].copy_from_slice(&from[at..at + 8]);
    }
}

/// A place to write next in each bucket's segment. There are too many for the processor to
/// follow, so each write asks for its bucket's next cache line.
struct Scatter<'a> {
    out: &'a mut [u8],
    cursors: Vec<u32>,
}

impl Scatter<'_> {
    /// Stores all of `cell`, and moves on by `width`.
    #[inline(always)]
    fn put<const N: usize>(&mut self, bucket: u16, cell: [u8; N], width: usize) {
        self.put_all(&[bucket], std::iter::once(cell), width);
    }

    #[inline(always)]
    fn put_all<const N: usize>(&mut self, buckets: &[u16], cells: impl Iterator<Item = [u8; N]>, width: usize) {
        let (out, cursors) = (&mut *self.out, &mut self.cursors[..]);
        for (&bucket, cell) in buckets.iter().zip(cells) {
            let cursor = &mut cursors[usize::from(bucket)];
            let at = *cursor as usize;
            *cursor += width as u32;
            out[at..at + N].copy_from_slice(&cell);
            prefetch(out, at + LINE_BYTES);
        }
    }

    fn put_texts(&mut self, buckets: &[u16], texts: &BinaryViewArray) {
        let (out, cursors, buffers) = (&mut *self.out, &mut self.cursors[..], texts.data_buffers());
        for (&bucket, &view) in buckets.iter().zip(texts.views().iter()) {
            let cursor = &mut cursors[usize::from(bucket)];
            let (at, length) = (*cursor as usize, view as u32 as usize);
            *cursor += length as u32;
            if length <= 12 {
                out[at..at + 16].copy_from_slice(&(view >> 32).to_le_bytes());
            } else {
                let text = &buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..];
                copy_text(&text[..length], &mut out[at..at + length]);
            }
            prefetch(out, at + length + LINE_BYTES);
            prefetch(out, at + length + 2 * LINE_BYTES);
        }
    }
}
