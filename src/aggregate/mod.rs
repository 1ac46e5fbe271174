//! Aggregate functions as columnar states, and the calls of aggregate and window functions.

pub mod accumulator;
pub mod bind;
mod bins;
pub mod call;
mod collect;
mod custom;
mod decomposition;
pub mod deviation;
mod extreme;
mod formula;
mod hive;
mod holistic;
mod moments;
mod pick;
mod sketch;
mod state;
mod table;
#[cfg(test)]
mod tests;
mod totals;
mod window_call;
mod words;

pub use accumulator::Accumulator;
pub use bind::{call, custom_call};
pub use call::{AggregateCall, AggregateFunction, Quantiles};
pub use custom::{Aggregate, CustomAggregate, register};
pub use formula::{Formula, formula};
pub use holistic::SortedValues;
pub use table::{EXAMPLE_ROWS, functions, is_aggregate, window_function, window_functions};
pub use window_call::{Frame, FrameBound, FrameExclusion, FrameUnit, WindowCall, WindowFunction};
