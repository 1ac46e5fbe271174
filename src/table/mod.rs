//! The tables that a query reads.

mod files;
mod range;
mod selection;
pub mod source;
mod tables;

pub use tables::Tables;
