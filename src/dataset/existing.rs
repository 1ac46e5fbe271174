//! What a job may replace: an earlier job's folder, and nothing else.

use super::manifest::{FILE_NAME, SUCCESS};
use crate::error::{Error, Result};

/// Where a job writes.
#[derive(Clone)]
pub struct Target {
    pub path: String,
    pub overwrite: Option<bool>,
}

/// What a folder that is not empty holds.
pub enum Occupant {
    Job,
    /// No job's manifest.
    Foreign,
    /// A job's output, and this path.
    Stranger(String),
}

/// Whether a job, or a tool's bookkeeping, makes files of this name.
pub fn is_jobs_file(name: &str) -> bool {
    ["part-r-", "part-m-"].iter().any(|start| name.starts_with(start))
        || [FILE_NAME, SUCCESS, ".DS_Store"].contains(&name)
}

pub fn is_jobs_folder(name: &str) -> bool {
    name.contains('=')
}

impl Occupant {
    /// Fails unless the options let a job replace this.
    pub fn give_way(self, options: &Target) -> Result<()> {
        let name = &options.path;
        let obstacle = match self {
            Self::Job if options.overwrite == Some(true) => return Ok(()),
            Self::Job => {
                let message = format!("the folder '{name}' is not empty: it holds an earlier job's output");
                return Err(Error::invalid(message)
                    .with_hint("add the option OVERWRITE true to replace it, or choose another path"));
            }
            Self::Foreign => format!("it has no {FILE_NAME} that a job wrote"),
            Self::Stranger(path) => format!("it holds '{path}', which no job wrote"),
        };
        Err(Error::invalid(format!("the folder '{name}' is not empty, and OVERWRITE will not replace it: {obstacle}"))
            .with_hint("choose another path, or empty the folder yourself"))
    }
}
