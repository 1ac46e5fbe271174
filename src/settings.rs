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

/// DuckDB's other names for settings.
const ALIASES: [(&str, &str); 2] = [("max_memory", "memory_limit"), ("worker_threads", "threads")];

/// DuckDB's settings that tune only DuckDB, and change no result. They are taken, and do nothing.
const IDLE: &str = "preserve_insertion_order enable_progress_bar enable_progress_bar_print progress_bar_time \
    enable_object_cache enable_http_metadata_cache enable_external_file_cache parquet_metadata_cache \
    prefetch_all_parquet_files disable_parquet_prefetching autoinstall_known_extensions autoload_known_extensions \
    allow_community_extensions extension_directory home_directory checkpoint_threshold wal_autocheckpoint \
    allocator_background_threads allocator_flush_threshold allocator_bulk_deallocation_flush_threshold \
    external_threads async_threads pin_threads disabled_optimizers enable_optimizer perfect_ht_threshold \
    merge_join_threshold nested_loop_join_threshold asof_loop_join_threshold prefer_range_joins \
    late_materialization_max_rows ordered_aggregate_threshold partitioned_write_flush_threshold \
    partitioned_write_max_open_files streaming_buffer_size max_expression_depth pivot_limit explain_output \
    force_compression arrow_large_buffer_size custom_user_agent http_keep_alive http_retries http_timeout";

/// Those that would change a result, or promise a guard that mrsql does not have, each with what to do in its place.
const REFUSED: [(&str, &str); 7] = [
    ("default_null_order null_order default_order", "write DESC, NULLS FIRST or NULLS LAST in each ORDER BY"),
    ("default_collation", "write COLLATE where text is compared"),
    ("integer_division", "write // for a division of integers"),
    ("binary_as_string", "give read_parquet the option binary_as_string = true"),
    ("enable_profiling profiling_output profile_output", "use EXPLAIN ANALYZE, --stats or --profile"),
    (
        "s3_access_key_id s3_secret_access_key s3_session_token s3_region s3_endpoint s3_url_style s3_use_ssl",
        "set the AWS_* variables of the environment",
    ),
    (
        "max_temp_directory_size enable_external_access lock_configuration max_execution_time file_search_path search_path schema calendar ieee_floating_point_ops scalar_subquery_error_on_multiple_rows preserve_identifier_case",
        "leave the statement out if the script can do without it",
    ),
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
        if is_listed(IDLE, name) {
            return Ok(());
        }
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
        if is_listed(IDLE, name) { Ok(()) } else { self.set(name, &Self::default().get(name)?) }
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

fn is_listed(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed.eq_ignore_ascii_case(name))
}

/// Fails unless `SET` takes the name.
pub(crate) fn check_name(name: &str) -> Result<()> {
    if is_listed(IDLE, name) { Ok(()) } else { known(name).map(drop) }
}

fn known(name: &str) -> Result<&'static str> {
    if let Some((_, hint)) = REFUSED.iter().find(|(names, _)| is_listed(names, name)) {
        return Err(Error::unsupported(format!("the setting {name}")).with_hint(*hint));
    }
    let name = ALIASES.iter().find(|alias| alias.0.eq_ignore_ascii_case(name)).map_or(name, |alias| alias.1);
    NAMES.into_iter().find(|known| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
        Error::invalid(format!("there is no setting '{name}'"))
            .with_hint(format!("the settings are {}", NAMES.join(", ")))
    })
}
