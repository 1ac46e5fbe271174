//! Runs a job's stages on this machine.

mod collect;
mod compare;
mod cuts;
mod flow;
mod group;
mod join;
mod map;
mod meter;
mod number;
mod output;
mod reduce;
mod sample;
mod scheduler;
mod sequencer;
mod steps;
mod survey;
mod top;
mod window;

pub use compare::compare;
pub use flow::{Feed, OneTask, Opened, Reading, Runs, Runtime};
pub use map::MapOutput;
pub use meter::Meter;
pub use output::run;
pub use survey::Survey;
