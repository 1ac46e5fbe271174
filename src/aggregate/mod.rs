//! Aggregate functions as columnar states, and the calls of aggregate and window functions.

mod call;
mod window_call;

pub use call::{AggregateCall, AggregateFunction};
pub use window_call::{Frame, FrameBound, FrameExclusion, FrameUnit, WindowCall, WindowFunction};
