//! Code that a Rust program has registered, as a part of a plan.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Known by its name. It exists in one process only, so a job that holds it refuses to be serialized.
pub struct Registered<T: ?Sized> {
    pub name: String,
    pub code: Arc<T>,
}

impl<T: ?Sized> Clone for Registered<T> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), code: self.code.clone() }
    }
}

impl<T: ?Sized> fmt::Debug for Registered<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl<T: ?Sized> PartialEq for Registered<T> {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl<T: ?Sized> Eq for Registered<T> {}

impl<T: ?Sized> Hash for Registered<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl<T: ?Sized> Serialize for Registered<T> {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom(format!(
            "'{}' is registered from Rust, and cannot leave this process",
            self.name
        )))
    }
}

impl<'de, T: ?Sized> Deserialize<'de> for Registered<T> {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(serde::de::Error::custom("code that is registered from Rust cannot be deserialized"))
    }
}
