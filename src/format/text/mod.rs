//! What the text formats share: blocks of lines, cells and their types, and writing.

pub mod blocks;
pub mod cells;
pub mod encode;
pub mod lines;
