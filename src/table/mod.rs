//! The tables that a query reads. Each is a [`Table`](source::Table).

mod files;
mod range;
mod readings;
mod selection;
mod session;
pub mod source;
mod tables;
mod travel;

pub use range::RangeTable;
pub use session::SessionTable;
pub use tables::Tables;
