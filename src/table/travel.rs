//! A table as a part of a job that is sent to a cluster's tasks.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::files::FileTable;
use super::range::RangeTable;
use super::source::Table;

impl Serialize for dyn Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stays = || ser::Error::custom(format!("the table '{}' cannot leave this process", self.name()));
        let (kind, state) = self.portable().ok_or_else(stays)?.pack();
        (kind, state.map_err(ser::Error::custom)?).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Box<dyn Table> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (kind, state) = <(String, String)>::deserialize(deserializer)?;
        match kind.as_str() {
            FileTable::KIND => unpack::<FileTable>(&state),
            RangeTable::KIND => unpack::<RangeTable>(&state),
            _ => Err(de::Error::custom(format!("there is no kind of table named '{kind}'"))),
        }
        .map_err(de::Error::custom)
    }
}

fn unpack<T: Table + de::DeserializeOwned>(state: &str) -> serde_json::Result<Box<dyn Table>> {
    Ok(Box::new(serde_json::from_str::<T>(state)?))
}
