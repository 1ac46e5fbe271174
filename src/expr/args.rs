//! The arguments of a kernel, and the loops that kernels share.
//!
//! A column of one row stands for that value in every row, so a constant is never repeated.
//! No text here is coded, and only a kernel that asks for it gets a [shared](super::gather) list.
//! Unless a loop says otherwise, a row with a NULL argument is NULL, and
//! the kernel's closure does not see it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Field, Int32Type};

use super::gather::take;
use super::word::{Word, native, primitive, words};
use super::{format, limit};
use crate::data::views::Substrings;
use crate::data::{Value, json};
use crate::error::{Error, Result};

/// What a list's item takes while it is chosen. A wider one is measured when it is taken.
const ITEM_BYTES: usize = 8;

#[derive(Clone, Copy)]
pub struct Args<'a> {
    /// Each has `rows` rows, or one.
    pub columns: &'a [ArrayRef],
    /// Never zero.
    pub rows: usize,
    /// The type of the result.
    pub to: &'a DataType,
}

/// An argument that can be read at any row.
#[derive(Clone, Copy)]
pub struct Arg<C> {
    pub column: C,
    /// Zero for a constant, so that every row reads the first with no branch.
    mask: usize,
}

pub type Texts<'a> = Arg<&'a StringViewArray>;

#[derive(Clone, Copy)]
pub struct Lists<'a> {
    lists: Arg<&'a ListArray>,
    /// Each row's list, if they are shared.
    codes: Option<&'a [i32]>,
}

impl<C> Arg<C> {
    pub fn index(&self, row: usize) -> usize {
        row & self.mask
    }
}

impl<T: ArrowNativeType> Arg<ScalarBuffer<T>> {
    pub fn at(&self, row: usize) -> T {
        self.column[self.index(row)]
    }
}

impl<'a> Texts<'a> {
    #[inline]
    pub fn at(&self, row: usize) -> &'a str {
        self.column.value(self.index(row))
    }
}

impl<'a> Lists<'a> {
    /// The positions of a row's list among [`Self::items`]. A NULL list has none.
    pub fn at(&self, row: usize) -> Range<usize> {
        let (row, lists) = (self.lists.index(row), self.lists.column);
        let (row, offsets) = (self.codes.map_or(row, |codes| codes[row] as usize), lists.value_offsets());
        if lists.is_null(row) { 0..0 } else { offsets[row] as usize..offsets[row + 1] as usize }
    }

    pub fn items(&self) -> &'a ArrayRef {
        self.lists.column.values()
    }
}

impl<'a> Args<'a> {
    /// A call with one argument.
    pub fn of(column: &'a ArrayRef, to: &'a DataType) -> Self {
        Self { columns: std::slice::from_ref(column), rows: column.len(), to }
    }

    pub fn count(&self) -> usize {
        self.columns.len()
    }

    pub fn data_type(&self, at: usize) -> &'a DataType {
        self.columns[at].data_type()
    }

    /// The same call with only these arguments, hence only their NULLs.
    pub fn only(&self, range: Range<usize>) -> Self {
        Self { columns: &self.columns[range], ..*self }
    }

    fn arg<C>(&self, at: usize, column: C) -> Arg<C> {
        Arg { column, mask: if self.columns[at].len() == 1 { 0 } else { usize::MAX } }
    }

    pub fn any(&self, at: usize) -> Arg<&'a ArrayRef> {
        self.arg(at, &self.columns[at])
    }

    pub fn values<T: ArrowNativeType>(&self, at: usize) -> Arg<ScalarBuffer<T>> {
        self.arg(at, native(&self.columns[at]))
    }

    pub fn words<W: Word>(&self, at: usize) -> Arg<ScalarBuffer<W>> {
        self.arg(at, words(&self.columns[at]))
    }

    /// A BIGINT argument that may be left out.
    pub fn integers_or(&self, at: usize, default: i64) -> Arg<ScalarBuffer<i64>> {
        if at < self.count() { self.values(at) } else { Arg { column: vec![default].into(), mask: 0 } }
    }

    /// A BOOLEAN argument, which is false if it is left out.
    pub fn flags(&self, at: usize) -> impl Fn(usize) -> bool + use<'a> {
        let flags = self.columns.get(at).map(|column| self.arg(at, column.as_boolean()));
        move |row| flags.is_some_and(|flags| flags.column.value(flags.index(row)))
    }

    /// A VARCHAR argument, or the documents of a JSON one.
    pub fn texts(&self, at: usize) -> Texts<'a> {
        let column = &self.columns[at];
        self.arg(at, json::documents(column).unwrap_or_else(|| column.as_string_view()))
    }

    /// A text argument that may be left out.
    pub fn texts_or(&self, at: usize, default: &'static str) -> impl Fn(usize) -> &'a str + use<'a> {
        let texts = (at < self.count()).then(|| self.texts(at));
        move |row| texts.map_or(default, |texts| texts.at(row))
    }

    /// The bytes of a text or BLOB argument.
    pub fn bytes(&self, at: usize) -> impl Fn(usize) -> &'a [u8] + use<'a> {
        let (column, arg) = (&self.columns[at], self.any(at));
        let blobs = column.as_binary_view_opt();
        move |row| match blobs {
            Some(blobs) => blobs.value(arg.index(row)),
            None => column.as_string_view().value(arg.index(row)).as_bytes(),
        }
    }

    pub fn lists(&self, at: usize) -> Lists<'a> {
        let shared = self.columns[at].as_dictionary_opt::<Int32Type>();
        let lists = shared.map_or(&self.columns[at], |shared| shared.values()).as_list();
        Lists { lists: self.arg(at, lists), codes: shared.map(|shared| &shared.keys().values()[..]) }
    }

    pub fn is_null(&self, at: usize, row: usize) -> bool {
        self.columns[at].is_null(self.any(at).index(row)) || self.data_type(at).is_null()
    }

    /// An argument's value, for a message.
    pub fn show(&self, at: usize, row: usize) -> String {
        format::excerpt(&self.columns[at], self.any(at).index(row))
    }

    /// The rows in which any argument is NULL.
    pub fn nulls(&self) -> Option<NullBuffer> {
        let each = self.columns.iter().filter_map(|column| column.logical_nulls());
        each.filter(|nulls| nulls.null_count() > 0)
            .map(|nulls| if nulls.len() == self.rows { nulls } else { NullBuffer::new_null(self.rows) })
            .reduce(|all, nulls| NullBuffer::new(all.inner() & nulls.inner()))
    }

    /// Calls `visit` for each row in order, with whether its arguments are all valid.
    #[inline]
    fn for_each(&self, mut visit: impl FnMut(usize, bool)) -> Option<NullBuffer> {
        let nulls = self.nulls();
        (0..self.rows).for_each(|row| visit(row, nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))));
        nulls
    }

    /// As [`Self::for_each`], for a `visit` that can fail and says whether the result is valid.
    #[inline]
    pub fn try_for_each(&self, mut visit: impl FnMut(usize, bool) -> Result<bool>) -> Result<Option<NullBuffer>> {
        let (nulls, mut valid) = (self.nulls(), NullBufferBuilder::new(self.rows));
        for row in 0..self.rows {
            valid.append(visit(row, nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)))?);
        }
        Ok(valid.finish())
    }

    pub fn map<T: ArrowNativeType>(&self, mut value: impl FnMut(usize) -> T) -> Result<ArrayRef> {
        let mut values = Vec::with_capacity(self.rows);
        let nulls = self.for_each(|row, valid| values.push(if valid { value(row) } else { T::default() }));
        Ok(primitive(values, nulls, self.to))
    }

    /// `None` is NULL, and must be rare: finding those rows takes a second pass.
    #[inline]
    pub fn map_or_null<T: ArrowNativeType>(&self, value: impl Fn(usize) -> Option<T>) -> Result<ArrayRef> {
        let mut has_none = false;
        let column = self.map(|row| {
            let value = value(row);
            has_none |= value.is_none();
            value.unwrap_or_default()
        });
        if has_none { self.try_map(|row| Ok(value(row))) } else { column }
    }

    /// `None` is NULL.
    pub fn try_map<T: ArrowNativeType>(&self, mut value: impl FnMut(usize) -> Result<Option<T>>) -> Result<ArrayRef> {
        let mut values = Vec::with_capacity(self.rows);
        let nulls = self.try_for_each(|row, valid| {
            let value = if valid { value(row)? } else { None };
            values.push(value.unwrap_or_default());
            Ok(value.is_some())
        })?;
        Ok(primitive(values, nulls, self.to))
    }

    /// `None` is an error: the call of `name` is out of range.
    pub fn checked<T: ArrowNativeType>(&self, name: &str, value: impl Fn(usize) -> Option<T>) -> Result<ArrayRef> {
        self.try_map(|row| value(row).map(Some).ok_or_else(|| self.out_of_range(name, row)))
    }

    pub fn out_of_range(&self, name: &str, row: usize) -> Error {
        let values: Vec<_> = (0..self.count()).map(|at| self.show(at, row)).collect();
        Error::data(format!("{} is out of range", format::call::call(name, &values)))
    }

    /// `holds` also sees the rows that are NULL.
    pub fn test(&self, holds: impl FnMut(usize) -> bool) -> Result<ArrayRef> {
        Ok(Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(self.rows, holds), self.nulls())))
    }

    pub fn try_test(&self, holds: &mut dyn FnMut(usize) -> Result<bool>) -> Result<ArrayRef> {
        let mut bits = BooleanBufferBuilder::new(self.rows);
        let nulls = self.try_for_each(|row, valid| {
            bits.append(valid && holds(row)?);
            Ok(valid)
        })?;
        Ok(Arc::new(BooleanArray::new(bits.finish(), nulls)))
    }

    /// A part of each text of the first argument, with no copy.
    pub fn cut(&self, mut part: impl FnMut(usize, &str) -> Range<usize>) -> Result<ArrayRef> {
        let texts = self.texts(0);
        let mut slices = Substrings::new(texts.column, self.rows);
        let nulls = self.for_each(|row, valid| {
            let source = slices.whole(texts.index(row));
            slices.push(&source, if valid { part(row, source.text()) } else { 0..0 });
        });
        Ok(slices.finish(nulls))
    }

    /// New text or JSON, which `write` appends to an empty string.
    pub fn write(&self, write: &mut dyn FnMut(usize, &mut String)) -> Result<ArrayRef> {
        self.try_write(&mut |row, out| {
            write(row, out);
            Ok(true)
        })
    }

    /// As [`Self::write`]; false is NULL.
    pub fn try_write(&self, write: &mut dyn FnMut(usize, &mut String) -> Result<bool>) -> Result<ArrayRef> {
        let (mut texts, mut text) = (StringViewBuilder::with_capacity(self.rows), String::new());
        let mut bytes = 0;
        self.try_for_each(|row, valid| {
            text.clear();
            if valid && write(row, &mut text)? {
                bytes += text.len();
                limit::check(bytes)?;
                texts.try_append_value(&text)?;
            } else {
                texts.append_null();
            }
            Ok(true)
        })?;
        Ok(json::wrap(texts.finish(), self.to))
    }

    /// New BLOBs.
    pub fn blobs(&self, blob: &dyn Fn(usize) -> Result<Vec<u8>>) -> Result<ArrayRef> {
        let (mut blobs, mut bytes) = (BinaryViewBuilder::with_capacity(self.rows), 0);
        self.try_for_each(|row, valid| {
            let blob = valid.then(|| blob(row)).transpose()?;
            bytes += blob.as_ref().map_or(0, Vec::len);
            limit::check(bytes)?;
            blobs.append_option(blob);
            Ok(true)
        })?;
        Ok(Arc::new(blobs.finish()))
    }

    /// A column of any type, built a value at a time, which is slow.
    pub fn values_of(&self, data_type: &DataType, value: &mut dyn FnMut(usize) -> Result<Value>) -> Result<ArrayRef> {
        let (mut values, mut bytes) = (Vec::with_capacity(self.rows), 0);
        self.try_for_each(|row, valid| {
            let value = if valid { value(row)? } else { Value::Null };
            bytes += value.bytes();
            limit::check(bytes)?;
            values.push(value);
            Ok(true)
        })?;
        Value::column(&Vec::from_iter(&values), data_type)
    }

    /// For each row, the one of `items` that `choose` gives, or NULL.
    pub fn pick(&self, items: &dyn Array, choose: &mut dyn FnMut(usize) -> Option<usize>) -> Result<ArrayRef> {
        let positions = Args { to: &DataType::UInt32, ..*self }.try_map(|row| Ok(choose(row).map(|at| at as u32)))?;
        take(items, positions.as_primitive())
    }

    /// The rows' lists, as the end of each among their items. `fill` adds a row's items and returns
    /// how many there are in all.
    pub fn list_ends(&self, fill: &mut dyn FnMut(usize) -> Result<usize>) -> Result<ListEnds> {
        let mut offsets = Vec::with_capacity(self.rows + 1);
        let mut end = 0;
        offsets.push(end);
        let nulls = self.try_for_each(|row, valid| {
            if valid {
                let items = fill(row)?;
                check_items(items)?;
                end = items as i32;
            }
            offsets.push(end);
            Ok(valid)
        })?;
        Ok(ListEnds { offsets: OffsetBuffer::new(offsets.into()), nulls })
    }

    /// For each row, a list of the `items` at the positions that `choose` appends.
    pub fn gather(&self, items: &dyn Array, choose: &mut dyn FnMut(usize, &mut Vec<u32>)) -> Result<ArrayRef> {
        let mut positions = Vec::new();
        let ends = self.list_ends(&mut |row| {
            choose(row, &mut positions);
            Ok(positions.len())
        })?;
        ends.of(take(items, &positions.into())?)
    }
}

/// A list column that lacks only its items.
pub struct ListEnds {
    pub offsets: OffsetBuffer<i32>,
    pub nulls: Option<NullBuffer>,
}

impl ListEnds {
    pub fn of(self, items: ArrayRef) -> Result<ArrayRef> {
        let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(field, self.offsets, items, self.nulls)?))
    }
}

/// Fails if lists with this many items are too large. Those that pass have offsets of 32 bits.
#[inline]
pub fn check_items(items: usize) -> Result<()> {
    limit::check(items.saturating_mul(ITEM_BYTES))
}
