//! Takes columns apart into leaves, and records their NULLs and nesting as levels.

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::compute::{filter, take};
use arrow::datatypes::DataType;

use super::schema::Depth;
use crate::data::json;
use crate::error::Result;
use crate::format::parquet::encoding::{bits, hybrid};

/// Where a leaf's values, which hold no NULL, stand in their rows.
#[derive(Clone, Copy)]
pub enum Shape<'a> {
    Flat { rows: usize, nulls: Option<&'a NullBuffer> },
    Nested(&'a [Slot]),
}

/// A value, or a NULL or empty list on the way to one.
#[derive(Clone, Copy)]
pub struct Slot {
    /// The place in the array at this depth, unless the way has ended above.
    index: Option<u32>,
    levels: Depth,
}

type Visit<'a> = dyn FnMut(Shape, &ArrayRef) -> Result<()> + 'a;

/// Calls `visit` for each leaf of `column`, in the schema's order.
pub fn shred(column: &ArrayRef, visit: &mut Visit) -> Result<()> {
    let (rows, column) = (column.len(), &json::unwrap(column));
    if matches!(column.data_type(), DataType::List(_) | DataType::Map(..) | DataType::Struct(_)) {
        let slots = (0..rows as u32).map(|row| Slot { index: Some(row), levels: Depth::default() });
        return descend(column, optional(column, slots.collect()), 0, visit);
    }
    // A coded column has its NULLs in its keys.
    let nulls = if column.data_type().is_null() { column.logical_nulls() } else { column.nulls().cloned() };
    let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
    let values = match &nulls {
        Some(nulls) => &filter(column, &nulls.inner().clone().into())?,
        None => column,
    };
    visit(Shape::Flat { rows, nulls: nulls.as_ref() }, values)
}

/// Ends the slots that are NULL in `array`, and takes the others a level down.
fn optional(array: &ArrayRef, mut slots: Vec<Slot>) -> Vec<Slot> {
    let nulls = array.logical_nulls();
    for slot in &mut slots {
        slot.index = slot.index.filter(|&index| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index as usize)));
        slot.levels.definition += u32::from(slot.index.is_some());
    }
    slots
}

/// The slots of the items of lists that are inside `lists` others.
fn repeated(offsets: &[i32], slots: &[Slot], lists: u32) -> Vec<Slot> {
    let mut items = Vec::with_capacity(slots.len());
    for &Slot { index, levels } in slots {
        let span = index.map_or(0..0, |index| offsets[index as usize] as u32..offsets[index as usize + 1] as u32);
        if span.is_empty() {
            items.push(Slot { index: None, levels });
        }
        items.extend(span.clone().map(|item| {
            let repetition = if item == span.start { levels.repetition } else { lists + 1 };
            Slot { index: Some(item), levels: Depth { definition: levels.definition + 1, repetition } }
        }));
    }
    items
}

fn descend(array: &ArrayRef, slots: Vec<Slot>, lists: u32, visit: &mut Visit) -> Result<()> {
    let array = &json::unwrap(array);
    match array.data_type() {
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            descend(
                list.values(),
                optional(list.values(), repeated(list.value_offsets(), &slots, lists)),
                lists + 1,
                visit,
            )
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let entries = repeated(map.value_offsets(), &slots, lists);
            descend(map.keys(), entries.clone(), lists + 1, visit)?;
            descend(map.values(), optional(map.values(), entries), lists + 1, visit)
        }
        DataType::Struct(_) => {
            let mut members = array.as_struct().columns().iter();
            members.try_for_each(|member| descend(member, optional(member, slots.clone()), lists, visit))
        }
        _ => {
            let present = UInt32Array::from(Vec::from_iter(slots.iter().filter_map(|slot| slot.index)));
            visit(Shape::Nested(&slots), &take(array, &present, None)?)
        }
    }
}

/// The levels of a leaf's open page.
pub struct Levels {
    most: Depth,
    /// A flat column has only `valid`, and a nested one only the other two.
    valid: NullBufferBuilder,
    definitions: Vec<u32>,
    repetitions: Vec<u32>,
}

impl Levels {
    pub fn new(most: Depth) -> Self {
        Self { most, valid: NullBufferBuilder::new(0), definitions: Vec::new(), repetitions: Vec::new() }
    }

    pub fn push(&mut self, shape: Shape) {
        match shape {
            Shape::Flat { nulls: Some(nulls), .. } => self.valid.append_buffer(nulls),
            Shape::Flat { rows, .. } => self.valid.append_n_non_nulls(rows),
            Shape::Nested(slots) => {
                self.definitions.extend(slots.iter().map(|slot| slot.levels.definition));
                self.repetitions.extend(slots.iter().map(|slot| slot.levels.repetition));
            }
        }
    }

    pub fn count(&self) -> usize {
        self.valid.len() + self.definitions.len()
    }

    pub fn held_bytes(&self) -> usize {
        self.valid.len() / 8 + 8 * self.definitions.len()
    }

    /// Takes the levels, as a page begins with them.
    pub fn take(&mut self) -> Vec<u8> {
        let (mut out, rows) = (Vec::new(), self.valid.len());
        let mut with_length = |encode: &mut dyn FnMut(&mut Vec<u8>)| {
            let start = out.len() + 4;
            out.resize(start, 0);
            encode(&mut out);
            let length = (out.len() - start) as u32;
            out[start - 4..start].copy_from_slice(&length.to_le_bytes());
        };
        if rows > 0 {
            with_length(&mut |out| match self.valid.finish() {
                Some(valid) => hybrid::encode_bits(valid.validity(), rows, out),
                None => hybrid::write_repeated(1, rows, 1, out),
            });
        }
        for (levels, most) in
            [(&mut self.repetitions, self.most.repetition), (&mut self.definitions, self.most.definition)]
        {
            if most > 0 && rows == 0 {
                with_length(&mut |out| hybrid::encode(levels, bits::width(most.into()), out));
            }
            super::values::recycle(levels);
        }
        out
    }
}
