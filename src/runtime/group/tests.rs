//! Holds grouping to a simple model.
