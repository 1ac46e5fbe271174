//! Hive's and Spark's spellings, as what the rest of the binder knows. Each is one that DuckDB's SQL gives no meaning.

mod collections;
mod external;
mod generator;
mod insert;
mod operators;
mod respell;
mod settings;
mod statement;
mod storage;
mod types;

pub use external::ExternalTable;
pub use generator::is_generator;
pub use operators::{array_call, distinct_row, integer_divide, is_div, null_safe_equal};
pub use respell::respell;
pub use statement::form_of;
pub use storage::RowFormat;
pub use types::respell_types;
