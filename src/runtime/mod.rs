//! Runs jobs. [`driver`] loops over the stages, and [`local`] says what each kind does on one machine.

mod compare;
mod cuts;
pub mod driver;
mod filters;
mod group;
mod in_place;
mod join;
mod limit;
mod local;
mod map;
mod materialize;
mod metrics;
mod output;
mod part_statistics;
mod partitioner;
mod reduce;
mod sample;
mod scheduler;
mod sequencer;
mod steps;
mod tasks;
mod top;
mod transform;
mod turnstile;
mod union;
mod window;

pub use compare::compare;
pub use local::{Feed, Runtime};
pub use map::{OutputCollector, map_into};
pub use metrics::StageMetrics;
pub use output::run;
pub use part_statistics::PartStatistics;
pub use sample::sample;
pub use tasks::{FnWorker, OneTask, Opened, Reading};
