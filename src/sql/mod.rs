//! Parses SQL and binds it: names, types and meaning.
