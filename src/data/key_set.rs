//! The keys that a join has a use for, as its scans see them.

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;

pub trait KeySet: std::fmt::Debug + Send + Sync {
    /// Which of the `keys` it has.
    fn contains(&self, keys: &ArrayRef) -> BooleanBuffer;
}
