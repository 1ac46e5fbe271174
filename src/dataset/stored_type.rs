//! Columns and types as a manifest holds them.

use arrow::datatypes::{DataType, Field, Fields};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::data::{Column, types};

#[derive(Serialize, Deserialize)]
struct StoredColumn {
    name: String,
    r#type: StoredType,
}

/// A type's name in SQL, or an object for a nested one, so that no reader needs to parse SQL.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredType {
    List(Box<StoredType>),
    Struct(Vec<StoredColumn>),
    Map {
        key: Box<StoredType>,
        value: Box<StoredType>,
    },
    #[serde(untagged)]
    Named(String),
}

impl StoredType {
    fn new(data_type: &DataType) -> Self {
        let inner = |field: &Field| Box::new(Self::new(field.data_type()));
        match data_type {
            DataType::List(item) => Self::List(inner(item)),
            DataType::Struct(fields) if !types::is_json(data_type) => Self::Struct(
                fields.iter().map(|field| StoredColumn { name: field.name().clone(), r#type: *inner(field) }).collect(),
            ),
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                Self::Map { key: inner(&pair[0]), value: inner(&pair[1]) }
            }
            other => Self::Named(types::name(other)),
        }
    }

    fn data_type(&self) -> Result<DataType, String> {
        Ok(match self {
            Self::List(item) => types::list(item.data_type()?),
            Self::Struct(fields) => {
                let fields = fields.iter().map(|field| Ok(Field::new(&field.name, field.r#type.data_type()?, true)));
                DataType::Struct(fields.collect::<Result<Fields, String>>()?)
            }
            Self::Map { key, value } => types::map(key.data_type()?, value.data_type()?),
            Self::Named(name) => named_type(name).ok_or_else(|| format!("unknown type '{name}'"))?,
        })
    }
}

fn named_type(name: &str) -> Option<DataType> {
    if let Some(digits) = name.strip_prefix("DECIMAL(") {
        let (precision, scale) = digits.strip_suffix(')')?.split_once(',')?;
        let (precision, scale): (u8, u8) = (precision.parse().ok()?, scale.parse().ok()?);
        return ((1..=38).contains(&precision) && scale <= precision).then(|| types::decimal(precision, scale as i8));
    }
    types::simple().find(|known| types::name(known) == name)
}

pub fn serialize<S: Serializer>(columns: &[Column], serializer: S) -> Result<S::Ok, S::Error> {
    let stored =
        |column: &Column| StoredColumn { name: column.name.clone(), r#type: StoredType::new(&column.data_type) };
    serializer.collect_seq(columns.iter().map(stored))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Column>, D::Error> {
    let column =
        |stored: StoredColumn| Ok(Column::new(stored.name, stored.r#type.data_type().map_err(de::Error::custom)?));
    Vec::deserialize(deserializer)?.into_iter().map(column).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nested_type_keeps_its_spelling() {
        let text = r#"{"struct":[{"name":"a, b","type":{"list":"DECIMAL(20,2)"}},{"name":"m","type":{"map":{"key":"VARCHAR","value":"TIMESTAMP WITH TIME ZONE"}}}]}"#;
        let data_type = serde_json::from_str::<StoredType>(text).unwrap().data_type().unwrap();
        assert_eq!(serde_json::to_string(&StoredType::new(&data_type)).unwrap(), text);
    }
}
