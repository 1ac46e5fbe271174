//! Every test that uses mrsql from outside, in one binary so that it links once.

mod command;
#[cfg(target_os = "linux")]
mod commits;
mod datasets;
mod faults;
mod files;
mod library;
mod manual;
mod order;
mod partitions;
mod peak_memory;
mod queries;
mod repl;
mod scripts;
mod shell;
mod slt;
mod statements;
mod support;
mod tpch;
mod writing;
