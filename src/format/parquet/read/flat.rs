//! A column chunk with one value or NULL in each row.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::take;
use arrow::datatypes::Int32Type;
use parquet::basic::{Encoding, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use super::chunk::ChunkReader;
use super::convert::Leaf;
use super::damaged;
use super::index::PageStart;
use super::pages::{Access, Header, Kind, Pages};
use super::selection::Selection;
use super::values::{Values, undecodable};
use crate::data::concat;
use crate::data::cpu::vectorized;
use crate::data::types::TEXT;
use crate::error::Result;
use crate::format::parquet::encoding::hybrid;
use crate::format::parquet::encoding::lookup::{expand, look_up};

/// Holds the dictionary and a piece of one page. Pages and dictionaries that no row needs stay unread.
pub struct FlatReader {
    pages: Pages,
    leaf: Leaf,
    /// Where the data pages are, if they are not to be found header by header.
    starts: Vec<PageStart>,
    /// Whether the chunk is text too large to be held whole.
    is_bulky: bool,
    dictionary_page: Option<Header>,
    /// In the engine's type.
    dictionary: Option<ArrayRef>,
    /// The data page that was found last, and its rows in the group.
    header: Option<Header>,
    rows: Range<usize>,
    open: Option<OpenPage>,
}

struct OpenPage {
    /// Which rows of the page are not NULL, unless all are.
    valid: Option<BooleanBuffer>,
    values: Values,
    /// The rows that were read or skipped.
    done: usize,
}

impl FlatReader {
    pub fn new(chunk: &ColumnChunkMetaData, leaf: Leaf, starts: Vec<PageStart>, access: &Access) -> Self {
        let is_bulky =
            leaf.physical == Type::BYTE_ARRAY && chunk.uncompressed_size() as usize > access.budget.batch_bytes();
        let pages = Pages::new(chunk, access);
        Self {
            pages,
            leaf,
            starts,
            is_bulky,
            dictionary_page: None,
            dictionary: None,
            header: None,
            rows: 0..0,
            open: None,
        }
    }

    /// Moves to the page that holds `row`, without opening it.
    fn find(&mut self, row: usize) -> Result<Header> {
        loop {
            if let Some(header) = self.header.filter(|_| row < self.rows.end) {
                return Ok(header);
            }
            // The dictionary is known once a data page is.
            let start = self.starts[..self.starts.partition_point(|start| start.row <= row)].last();
            if let Some(start) = start.filter(|start| self.header.is_some() && start.row > self.rows.end) {
                self.pages.skip_to(start.position, start.row - self.rows.end);
                self.rows = start.row..start.row;
            }
            let header = self.pages.next_header()?.ok_or_else(|| damaged("the column has too few rows"))?;
            if header.kind != Kind::Dictionary {
                (self.header, self.open) = (Some(header), None);
                self.rows = self.rows.end..self.rows.end + header.values;
            } else if self.dictionary_page.replace(header).is_some() {
                return Err(damaged("the column has two dictionaries in one row group"));
            }
        }
    }

    fn open_page(&mut self, header: &Header) -> Result<OpenPage> {
        if header.is_coded()
            && self.dictionary.is_none()
            && let Some(page) = self.dictionary_page.filter(|page| page.values > 0)
        {
            self.pages.open(&page)?;
            let (body, leaf) = (&mut self.pages.body, &self.leaf);
            body.budget.admit(|| "a dictionary".into(), page.size_bytes + 16 * page.values)?;
            body.peek(body.left())?;
            let values = Values::open(body, Encoding::PLAIN, page.values, leaf)?.read(body, page.values, leaf)?;
            self.dictionary = Some(leaf.convert(values)?);
        }
        self.pages.open(header)?;
        let valid = self.read_levels(header)?;
        let count = valid.as_ref().map_or(header.values, BooleanBuffer::count_set_bits);
        let values = Values::open(&mut self.pages.body, header.encoding, count, &self.leaf)?;
        Ok(OpenPage { valid: valid.filter(|_| count < header.values), values, done: 0 })
    }

    fn read_levels(&mut self, header: &Header) -> Result<Option<BooleanBuffer>> {
        let body = &mut self.pages.body;
        let length = match header.kind {
            Kind::Version2 { definition_bytes, repetition_bytes, .. } => {
                body.take(repetition_bytes).map(|_| definition_bytes)?
            }
            _ if !self.leaf.is_optional => 0,
            Kind::Version1 { definitions: Encoding::RLE, .. } => {
                u32::from_le(bytemuck::pod_read_unaligned(&body.take(4)?)) as usize
            }
            // The oldest writers pack levels from the high bit down.
            _ => {
                let bytes: Buffer =
                    body.take(header.values.div_ceil(8))?.iter().map(|byte| byte.reverse_bits()).collect();
                return Ok(Some(BooleanBuffer::new(bytes, 0, header.values)));
            }
        };
        let levels = body.take(length)?;
        if !self.leaf.is_optional || hybrid::all_ones(&levels, header.values) {
            return Ok(None);
        }
        body.admit(header.values / 8)?;
        hybrid::decode_bits(&levels, header.values).map(Some).ok_or_else(undecodable)
    }

    /// Some `rows` of one page, or those at the `picked` places among them, and whether they are dictionary codes.
    fn read_in_page(&mut self, rows: Range<usize>, picked: Option<Vec<u32>>) -> Result<(ArrayRef, bool)> {
        let header = self.find(rows.start)?;
        let page = match self.open.take() {
            Some(page) => page,
            None => self.open_page(&header)?,
        };
        let (page, body, leaf) = (self.open.insert(page), &mut self.pages.body, &self.leaf);
        let (start, count) = (rows.start - self.rows.start, rows.len());
        let valid_in = |start, count| page.valid.as_ref().map(|valid| NullBuffer::new(valid.slice(start, count)));
        let values_in = |nulls: &Option<NullBuffer>, count| count - nulls.as_ref().map_or(0, NullBuffer::null_count);

        let skipped = values_in(&valid_in(page.done, start - page.done), start - page.done);
        let step = (body.extent.step_bytes / (header.size_bytes / header.values + 1)).clamp(1, 4096);
        page.values.skip(body, skipped, step, leaf)?;
        page.done = start + count;

        let mut nulls = valid_in(start, count).filter(|nulls| nulls.null_count() > 0);
        let (present, wanted) = (values_in(&nulls, count), picked.as_ref().map_or(count, Vec::len));
        let values = match picked {
            _ if present == 0 => None,
            Some(mut places) => {
                nulls = nulls.and_then(|nulls| among_values(&mut places, nulls.inner()));
                Some(page.values.pick(body, present, places, leaf)?)
            }
            None => Some(page.values.read(body, present, leaf)?),
        };
        let Some(values) = values.filter(|values| !values.is_empty()) else {
            return Ok((new_null_array(&leaf.data_type, wanted), false));
        };
        let are_codes = matches!(page.values, Values::Codes(..));
        let values = if are_codes { values } else { leaf.convert(values)? };
        Ok((if let Some(nulls) = nulls { spread(&values, nulls)? } else { values }, are_codes))
    }

    /// What codes stand for. Text stays coded.
    fn look_up(&self, codes: &ArrayRef) -> Result<ArrayRef> {
        let codes = codes.as_primitive::<Int32Type>();
        let greatest = vectorized(
            #[inline(always)]
            || codes.values().iter().fold(0, |greatest, &code| greatest.max(code as u32)),
        );
        let dictionary = self.dictionary.as_ref().filter(|dictionary| (greatest as usize) < dictionary.len());
        let dictionary = dictionary.ok_or_else(|| damaged("a value is missing from its dictionary"))?;
        if self.leaf.data_type != TEXT {
            return gather(dictionary, codes);
        }
        // SAFETY: no code is negative or past the end of the dictionary.
        Ok(Arc::new(unsafe { DictionaryArray::new_unchecked(codes.clone(), dictionary.clone()) }))
    }
}

impl ChunkReader for FlatReader {
    fn needed_bytes(&mut self, start: usize) -> Result<usize> {
        let (header, leaf) = (self.find(start)?, &self.leaf);
        let dictionary = self.dictionary_page.filter(|_| header.is_coded() || self.dictionary.is_some());
        let dictionary_bytes = dictionary.map_or(0, |page| match leaf.data_type.primitive_width() {
            Some(width) => page.values * width,
            None => page.size_bytes + 16 * page.values,
        });
        let decoded_bytes = match header.encoding {
            Encoding::PLAIN => 0,
            Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY => 8 * header.values,
            _ if header.is_coded() => header.size_bytes,
            _ => header.values * leaf.width,
        };
        Ok(dictionary_bytes + self.pages.streaming_bytes(&header) + decoded_bytes + header.values / 8)
    }

    fn rows_within(&mut self, start: usize, bytes: usize) -> Result<usize> {
        if !self.is_bulky {
            return Ok(usize::MAX);
        }
        let header = self.find(start)?;
        Ok((bytes / (header.size_bytes / header.values + 1)).clamp(1, self.rows.end - start))
    }

    fn read(&mut self, mut rows: Range<usize>, keep: Option<&Selection>) -> Result<ArrayRef> {
        let (mut parts, first) = (Vec::new(), rows.start);
        let mut sparse = keep.and_then(|keep| keep.sparse.as_ref()).map(|rows| &rows.values()[..]);
        while !rows.is_empty() {
            self.find(rows.start)?;
            let (offset, end) = ((rows.start - first) as u32, rows.end.min(self.rows.end));
            let picked = sparse.as_mut().map(|rest| {
                let own = rest.split_off(..rest.partition_point(|&row| first + (row as usize) < end));
                Vec::from_iter(own.unwrap_or_default().iter().map(|row| row - offset))
            });
            if picked.as_ref().is_none_or(|picked| !picked.is_empty()) {
                parts.push(self.read_in_page(rows.start..end, picked)?);
            }
            rows.start = end;
        }
        // Codes are looked up last, so that only those of the rows that are kept are.
        let all_codes = parts.iter().all(|&(_, are_codes)| are_codes);
        let parts = parts
            .into_iter()
            .map(|(part, are_codes)| if are_codes && !all_codes { self.look_up(&part) } else { Ok(part) });
        let column = concat(&parts.collect::<Result<Vec<_>>>()?)?;
        let column = if let Some(keep) = keep.filter(|_| sparse.is_none()) { keep.filter(&column)? } else { column };
        if all_codes { self.look_up(&column) } else { Ok(column) }
    }
}

/// The rows of `values`, which has no NULL, at `positions`. Even those that are NULL are in range.
fn gather(values: &ArrayRef, positions: &Int32Array) -> Result<ArrayRef> {
    let data = values.to_data();
    let gathered = match data.data_type().primitive_width() {
        Some(4) => Buffer::from_vec(look_up::<u32>(&data.buffer(0)[..data.len()], positions.values())),
        Some(8) => Buffer::from_vec(look_up::<u64>(&data.buffer(0)[..data.len()], positions.values())),
        _ => return Ok(take(values, positions, None)?),
    };
    let data =
        data.into_builder().offset(0).len(positions.len()).buffers(vec![gathered]).nulls(positions.nulls().cloned());
    Ok(make_array(data.build()?))
}

/// Turns places among rows into places among those that are `valid`, without the others. Gives which those were.
fn among_values(places: &mut Vec<u32>, valid: &BooleanBuffer) -> Option<NullBuffer> {
    let words = Vec::from_iter(valid.bit_chunks().iter_padded());
    let is_valid = |place: u32| words[place as usize / 64] >> (place % 64) & 1 == 1;
    let nulls = NullBuffer::new(BooleanBuffer::collect_bool(places.len(), |at| is_valid(places[at])));
    places.retain(|&place| is_valid(place));
    vectorized(
        #[inline(always)]
        || {
            let (mut counted, mut before) = (0, 0);
            for place in places {
                let word = *place as usize / 64;
                while counted < word {
                    (counted, before) = (counted + 1, before + words[counted].count_ones());
                }
                *place = before + (words[word] & ((1 << (*place % 64)) - 1)).count_ones();
            }
        },
    );
    Some(nulls).filter(|nulls| nulls.null_count() > 0)
}

/// Moves `values`, of which there is at least one, apart to make room for the NULLs.
fn spread(values: &ArrayRef, nulls: NullBuffer) -> Result<ArrayRef> {
    let valid = nulls.inner().sliced();
    let spread = |words: &[u32]| ScalarBuffer::new(Buffer::from_vec(expand(words, &valid)), 0, nulls.len());
    if let Some(codes) = values.as_primitive_opt::<Int32Type>() {
        return Ok(Arc::new(Int32Array::new(spread(bytemuck::cast_slice(codes.values())), Some(nulls))));
    }
    gather(values, &Int32Array::new(spread(&Vec::from_iter(0..values.len() as u32)), Some(nulls)))
}
