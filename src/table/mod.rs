//! The tables that a query reads. Each is a [`Table`](source::Table).

mod arrow;
mod files;
mod ipc;
mod listings;
pub mod order;
mod planned;
mod range;
mod readings;
mod selection;
mod session;
pub mod source;
mod stream;
mod tables;
mod travel;

pub use self::arrow::ArrowTable;
pub use listings::{LISTINGS, batch_of};
pub use planned::PlannedTable;
pub use range::RangeTable;
pub use session::SessionTable;
pub use stream::StreamTable;
pub use tables::Tables;
