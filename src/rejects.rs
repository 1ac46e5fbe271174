//! The rows that `store_rejects` keeps, on their way from a scan to the session's tables.

use serde::{Deserialize, Serialize};

/// How many a scan keeps. They are in memory until their statement ends, with their texts cut short.
pub const MOST_REJECTS: usize = 20_000;
pub const MOST_REJECTED_TEXT_BYTES: usize = 512;

/// Where a scan's rejects go.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RejectTables {
    pub errors: String,
    pub scans: String,
    pub most_rows: usize,
}

impl Default for RejectTables {
    fn default() -> Self {
        Self { errors: "reject_errors".into(), scans: "reject_scans".into(), most_rows: MOST_REJECTS }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reject {
    /// Among the scan's files.
    pub file: usize,
    /// The row's offset in its block, then in its file, and in the end its line.
    pub place: u64,
    /// The position, from 1, and the name of the column at fault.
    pub column: Option<(usize, String)>,
    /// As DuckDB names the kinds.
    pub kind: &'static str,
    pub text: String,
    pub message: String,
}

impl Reject {
    pub fn new(offset: usize, text: &[u8], column: Option<(usize, String)>, kind: &'static str, message: &str) -> Self {
        let text = String::from_utf8_lossy(&text[..text.len().min(MOST_REJECTED_TEXT_BYTES)]).into();
        Self { file: 0, place: offset as u64, column, kind, text, message: message.into() }
    }
}

/// What one scan has rejected, in order.
#[derive(Debug)]
pub struct Rejects {
    pub tables: RejectTables,
    pub files: Vec<String>,
    pub rows: Vec<Reject>,
}
