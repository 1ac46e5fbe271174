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
pub use output::run;
