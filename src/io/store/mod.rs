//! Where files are kept. Every read of a table's bytes, and every listing, goes through here.

mod file;

pub use file::{OpenFile, StoredFile};
