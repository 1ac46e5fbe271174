//! The settings that `SET`, `RESET` and the command's flags change.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::data::zone_names;
use crate::error::{Error, Result};
use crate::memory::{self, MIB};

/// The most reducers that a statement may have.
pub(crate) const MAX_REDUCERS: usize = 100_000;
const MAX_THREADS: usize = 4096;

/// Every setting's name, in the manual's order.
pub(crate) const NAMES: [&str; 9] = [
    "threads",
    "memory_limit",
    "temp_directory",
    "TimeZone",
    "reducers",
    "combiner",
    "partition_hash",
    "merge_factor",
    "durable",
];

/// The hash that places a key in a reducer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PartitionHash {
    Fast,
    /// That of Hadoop's `HashPartitioner`.
    Hadoop,
}

/// A session's settings, read and changed by the names that `SET` uses.
#[derive(Debug, Clone)]
pub struct Settings {
    pub(crate) threads: usize,
    pub(crate) memory_limit_bytes: usize,
    pub(crate) temp_directory: PathBuf,
    /// The IANA name of the zone in which a TIMESTAMPTZ is read and shown.
    pub(crate) time_zone: String,
    pub(crate) reducers: Option<usize>,
    pub(crate) combiner: bool,
    pub(crate) partition_hash: PartitionHash,
    pub(crate) merge_factor: Option<usize>,
    /// Whether output is synced before its commit. Unless this says, it is if it replaces or adds to stored data.
    pub(crate) durable: Option<bool>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            memory_limit_bytes: memory::default_limit_bytes(),
            temp_directory: std::env::temp_dir(),
            time_zone: "UTC".into(),
            reducers: None,
            combiner: true,
            partition_hash: PartitionHash::Fast,
            merge_factor: None,
            durable: None,
        }
    }
}

impl Settings {
    /// Does what `SET name = 'value'` does.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let name = known(name)?;
        let refuse = |wanted: &str| Error::invalid(format!("{name} must be {wanted}, not '{value}'"));
        let count = |least: usize, most: usize| {
            let number = value.trim().parse().ok().filter(|number| (least..=most).contains(number));
            number.ok_or_else(|| refuse(&format!("a whole number from {least} to {most}")))
        };
        match (name, value.to_ascii_lowercase().as_str()) {
            ("threads", _) => self.threads = count(1, MAX_THREADS)?,
            ("memory_limit", _) => {
                let bytes = memory::parse_size(value).filter(|&bytes| bytes >= MIB);
                self.memory_limit_bytes =
                    bytes.ok_or_else(|| refuse("a size of 1MiB or more, such as 512MiB or 2GB"))?;
            }
            ("temp_directory", "") => return Err(refuse("the path of a folder")),
            ("temp_directory", _) => {
                let in_home = value.strip_prefix("~/").zip(std::env::home_dir());
                self.temp_directory = in_home.map_or(value.into(), |(rest, home)| home.join(rest));
            }
            ("TimeZone", _) => self.time_zone = zone_names::canonical(value)?,
            ("reducers", "auto") => self.reducers = None,
            ("reducers", _) => self.reducers = Some(count(1, MAX_REDUCERS)?),
            ("combiner", "true" | "on" | "1") => self.combiner = true,
            ("combiner", "false" | "off" | "0") => self.combiner = false,
            ("combiner", _) => return Err(refuse("true or false")),
            ("partition_hash", "fast") => self.partition_hash = PartitionHash::Fast,
            ("partition_hash", "hadoop") => self.partition_hash = PartitionHash::Hadoop,
            ("partition_hash", _) => return Err(refuse("'fast' or 'hadoop'")),
            ("durable", "auto") => self.durable = None,
            ("durable", "true" | "on" | "1") => self.durable = Some(true),
            ("durable", "false" | "off" | "0") => self.durable = Some(false),
            ("durable", _) => return Err(refuse("true, false or 'auto'")),
            (_, "auto") => self.merge_factor = None,
            _ => self.merge_factor = Some(count(2, u32::MAX as usize)?),
        }
        Ok(())
    }

    /// Does what `RESET name` does.
    pub fn reset(&mut self, name: &str) -> Result<()> {
        self.set(name, &Self::default().get(name)?)
    }

    /// A setting's value, spelled as [`Settings::set`] takes it.
    pub fn get(&self, name: &str) -> Result<String> {
        let count = |value: Option<usize>| value.map_or("auto".into(), |count| count.to_string());
        Ok(match known(name)? {
            "threads" => self.threads.to_string(),
            "memory_limit" if self.memory_limit_bytes.is_multiple_of(MIB) => {
                format!("{}MiB", self.memory_limit_bytes / MIB)
            }
            "memory_limit" => format!("{}B", self.memory_limit_bytes),
            "temp_directory" => self.temp_directory.display().to_string(),
            "TimeZone" => self.time_zone.clone(),
            "reducers" => count(self.reducers),
            "combiner" => self.combiner.to_string(),
            "partition_hash" => format!("{:?}", self.partition_hash).to_lowercase(),
            "durable" => self.durable.map_or("auto".into(), |durable| durable.to_string()),
            _ => count(self.merge_factor),
        })
    }
}

fn known(name: &str) -> Result<&'static str> {
    NAMES.into_iter().find(|known| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
        Error::invalid(format!("there is no setting '{name}'"))
            .with_hint(format!("the settings are {}", NAMES.join(", ")))
    })
}
