//! Parses SQL and binds it: names, types and meaning.
//!
//! [`split`] cuts a script into statements, and [`bind`] turns one into a [`Statement`]. Both the
//! syntax tree and the plan are walked by recursion, within the limits in [`limits`].

mod aggregate;
mod asof;
mod binder;
mod cast;
mod catalog;
mod clauses;
mod collate;
mod columns;
mod copy;
mod create;
mod deferred;
mod desugar;
mod dialect;
mod fill;
mod function;
mod grouping;
mod hive;
mod identifier;
mod information_schema;
mod insert;
mod inspect;
mod join;
mod limits;
mod literal;
mod location;
mod lookup;
mod macros;
mod named_query;
mod order;
mod ordered_window;
mod parser;
mod pivot;
mod query;
mod query_forms;
mod recursion;
mod recursion_limit;
mod relation;
mod sample;
mod scalar;
mod scope;
mod select;
mod set_operation;
mod setting;
mod split;
mod star;
mod statement;
mod subquery;
mod syntax;
mod table;
mod target;
mod title;
mod token_tree;
mod tokens;
mod transform;
mod window;
mod with;

pub use catalog::{Catalog, Definition, FileView};
pub use lookup::{Lookup, Resolver};
pub use parser::is_query;
pub use relation::{Relation, parse_schema};
pub use split::{Piece, Span, is_complete, spans, split};
pub use statement::{ExplainMode, Statement, bind};
pub use target::Target;
