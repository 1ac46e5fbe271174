//! The engine's types as a Parquet schema.

use arrow::datatypes::{DataType, TimeUnit};
use parquet::basic::{ConvertedType, Repetition, Type};

use crate::data::{Column, types};
use crate::error::{Error, Result};
use crate::format::parquet::thrift::{self, Fields};

#[derive(Default)]
pub struct Schema {
    /// Thrift's `SchemaElement`s, depth first, and their count.
    pub elements: Vec<u8>,
    pub element_count: usize,
    pub leaves: Vec<Leaf>,
}

pub struct Leaf {
    /// The top-level column that it is part of.
    pub column: usize,
    pub path: Vec<String>,
    pub data_type: DataType,
    pub physical: Type,
    pub depth: Depth,
}

/// The greatest definition and repetition levels at a place in the schema.
#[derive(Debug, Clone, Copy, Default)]
pub struct Depth {
    pub definition: u32,
    pub repetition: u32,
}

/// A field of the schema, and the way to it.
#[derive(Clone)]
struct Place {
    column: usize,
    path: Vec<String>,
    repetition: Repetition,
    depth: Depth,
}

impl Place {
    fn child(&self, name: &str, repetition: Repetition) -> Self {
        let depth = Depth {
            definition: self.depth.definition + u32::from(repetition != Repetition::REQUIRED),
            repetition: self.depth.repetition + u32::from(repetition == Repetition::REPEATED),
        };
        Self { column: self.column, path: [&self.path[..], &[name.into()]].concat(), repetition, depth }
    }

    fn write(&self, fields: &mut Fields) {
        if !self.path.is_empty() {
            fields.i32(3, self.repetition as i32);
        }
        fields.binary(4, self.path.last().map_or("schema", String::as_str).as_bytes());
    }
}

impl Schema {
    pub fn new(columns: &[Column]) -> Result<Self> {
        let mut schema = Self::default();
        let mut root = Place { column: 0, path: Vec::new(), repetition: Repetition::REQUIRED, depth: Depth::default() };
        schema.group(&root, columns.len(), None);
        for column in columns {
            let added = schema.add(root.child(&column.name, Repetition::OPTIONAL), &column.data_type);
            added.map_err(|error| error.within(format_args!("cannot write column '{}'", column.name)))?;
            root.column += 1;
        }
        Ok(schema)
    }

    /// The only leaf of a column that is not nested.
    pub fn flat_leaf(&self, column: usize) -> Option<usize> {
        self.leaves.iter().position(|leaf| leaf.column == column && leaf.path.len() == 1)
    }

    fn element(&mut self, fields: impl FnOnce(&mut Fields)) {
        self.element_count += 1;
        thrift::write_struct(&mut self.elements, fields);
    }

    /// `annotation` is the converted type and the logical type's id.
    fn group(&mut self, place: &Place, children: usize, annotation: Option<(ConvertedType, u8)>) {
        self.element(|fields| {
            place.write(fields);
            fields.i32(5, children as i32);
            if let Some((converted, logical)) = annotation {
                annotate(fields, Some(converted), logical, |_| {});
            }
        });
    }

    fn add(&mut self, place: Place, data_type: &DataType) -> Result<()> {
        use parquet::basic::FieldRepetitionType::*;
        match data_type {
            DataType::List(item) => {
                let items = place.child("list", REPEATED);
                self.group(&place, 1, Some((ConvertedType::LIST, 3)));
                self.group(&items, 1, None);
                self.add(items.child("element", OPTIONAL), item.data_type())
            }
            DataType::Map(entry, _) => {
                let DataType::Struct(pair) = entry.data_type() else {
                    return Err(Error::internal("a map of no pairs"));
                };
                let entries = place.child("key_value", REPEATED);
                self.group(&place, 1, Some((ConvertedType::MAP, 2)));
                self.group(&entries, 2, None);
                self.add(entries.child("key", REQUIRED), pair[0].data_type())?;
                self.add(entries.child("value", OPTIONAL), pair[1].data_type())
            }
            DataType::Struct(members) if !members.is_empty() && !types::is_json(data_type) => {
                self.group(&place, members.len(), None);
                members.iter().try_for_each(|member| self.add(place.child(member.name(), OPTIONAL), member.data_type()))
            }
            _ => self.add_leaf(place, data_type),
        }
    }

    fn add_leaf(&mut self, place: Place, data_type: &DataType) -> Result<()> {
        use DataType::*;
        let stored = types::without_json(data_type);
        let physical = match stored {
            Boolean => Type::BOOLEAN,
            Null | Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 | Date32 => Type::INT32,
            Int64 | UInt64 | Decimal64(..) | Time64(_) | Timestamp(..) => Type::INT64,
            Float32 => Type::FLOAT,
            Float64 => Type::DOUBLE,
            Utf8View | BinaryView => Type::BYTE_ARRAY,
            Decimal128(..) | Interval(_) => Type::FIXED_LEN_BYTE_ARRAY,
            _ => return Err(Error::unsupported(format_args!("{} in Parquet", types::name(data_type)))),
        };
        self.element(|fields| {
            fields.i32(1, physical as i32);
            if physical == Type::FIXED_LEN_BYTE_ARRAY {
                fields.i32(2, if matches!(data_type, Interval(_)) { 12 } else { 16 });
            }
            place.write(fields);
            annotate_leaf(fields, data_type);
        });
        let Place { column, path, depth, .. } = place;
        self.leaves.push(Leaf { column, path, data_type: stored, physical, depth });
        Ok(())
    }
}

/// Writes both the older annotation and the newer, which is the member `logical` of Thrift's `LogicalType`.
fn annotate(fields: &mut Fields, converted: Option<ConvertedType>, logical: u8, details: impl FnOnce(&mut Fields)) {
    if let Some(converted) = converted {
        fields.i32(6, converted as i32);
    }
    fields.nested(10, |union| union.nested(logical, details));
}

fn annotate_leaf(fields: &mut Fields, data_type: &DataType) {
    use {ConvertedType::*, DataType::*};
    let integer = |fields: &mut Fields, converted, bits| {
        annotate(fields, Some(converted), 10, |integer| {
            integer.byte(1, bits);
            integer.boolean(2, data_type.is_signed_integer());
        });
    };
    let clock = |is_utc: bool, unit: u8| {
        move |clock: &mut Fields| {
            clock.boolean(1, is_utc);
            clock.nested(2, |union| union.nested(unit, |_| {}));
        }
    };
    match *data_type {
        Null => annotate(fields, None, 11, |_| {}),
        Utf8View => annotate(fields, Some(UTF8), 1, |_| {}),
        Struct(_) => annotate(fields, Some(JSON), 12, |_| {}),
        Date32 => annotate(fields, Some(DATE), 6, |_| {}),
        Int8 => integer(fields, INT_8, 8),
        Int16 => integer(fields, INT_16, 16),
        UInt8 => integer(fields, UINT_8, 8),
        UInt16 => integer(fields, UINT_16, 16),
        UInt32 => integer(fields, UINT_32, 32),
        UInt64 => integer(fields, UINT_64, 64),
        Time64(_) => annotate(fields, Some(TIME_MICROS), 7, clock(false, 2)),
        Timestamp(TimeUnit::Nanosecond, ref zone) => annotate(fields, None, 8, clock(zone.is_some(), 3)),
        Timestamp(_, ref zone) => annotate(fields, Some(TIMESTAMP_MICROS), 8, clock(zone.is_some(), 2)),
        Interval(_) => fields.i32(6, INTERVAL as i32),
        Decimal64(precision, scale) | Decimal128(precision, scale) => {
            fields.i32(6, DECIMAL as i32);
            fields.i32(7, scale.into());
            fields.i32(8, precision.into());
            annotate(fields, None, 5, |decimal| {
                decimal.i32(1, scale.into());
                decimal.i32(2, precision.into());
            });
        }
        _ => {}
    }
}
