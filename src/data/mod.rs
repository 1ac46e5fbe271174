//! Types, values and batches of rows: what every layer passes to the next.

mod batch;
pub mod cpu;
pub mod foreign;
pub mod hash;
pub mod json;
pub mod key;
mod key_set;
mod partitioning;
mod registered;
mod tasks;
pub mod type_names;
pub mod types;
mod value;
pub mod views;
pub mod zone_names;

pub use batch::{ARRAY_BYTES, Batch, column_bytes, compact, concat, plain};
pub use key_set::KeySet;
pub use partitioning::PartitionerKind;
pub use registered::Registered;
pub use tasks::{Emit, Operator, Tasks, Worker};
pub use types::{Column, Order};
pub use value::{Float, Scalar, Value};
