//! Runs a job's stages on this machine.

mod compare;
mod cuts;
mod group;
mod join;
mod map;
mod materialize;
mod metrics;
mod output;
mod part_statistics;
mod partitioner;
mod pipeline;
mod reduce;
mod sample;
mod scheduler;
mod sequencer;
mod steps;
mod top;
mod window;

pub use compare::compare;
pub use map::OutputCollector;
pub use metrics::StageMetrics;
pub use output::run;
pub use part_statistics::PartStatistics;
pub use pipeline::{Feed, OneTask, Opened, Reading, Runs, Runtime};
