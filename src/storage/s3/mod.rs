//! Amazon S3, and servers that speak its protocol.
//!
//! Requests run as [`Task`]s on threads of their own, which start when the first address is used.
//! The engine's threads only wait for them, and stop waiting when the statement is cancelled.

mod bucket;
mod config;
mod failure;
mod file;
mod list;
mod mark;
mod read;
mod task;
mod upload;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use bucket::{Bucket, Entry, Upload};
pub use file::claim_file;
pub use list::{COMMITTING, check_whole, find};
pub use mark::{Mark, Watch, random_name};
pub use read::{Object, ObjectReader};
pub use task::{Task, for_all};
pub use upload::{ATTEMPTS, Uploads, discard_all_uploads};

use crate::error::{Error, Result};

/// Hadoop's `s3a://` is another name for `s3://`.
pub fn is_address(path: &str) -> bool {
    path.starts_with("s3://") || path.starts_with("s3a://")
}

/// A bucket, and in it a key, a prefix or a glob.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Address {
    pub bucket: String,
    pub key: String,
}

impl Address {
    pub fn parse(path: &str) -> Result<Self> {
        let rest = path.split_once("://").map_or(path, |(_, rest)| rest);
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        // Not quoted, since this is where some tools take keys.
        if bucket.is_empty() || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)) {
            return Err(Error::invalid(
                "an s3:// path must start with a bucket's name: letters, digits, dots and hyphens",
            )
            .with_hint("write s3://bucket/key, and give keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
        }
        let address = Self { bucket: bucket.into(), key: key.into() };
        if key.starts_with('/') || object_store::path::Path::parse(key).is_err() {
            return Err(Error::unsupported(format!(
                "a key with '//', '.' or '..' for a folder, or a control character, as in '{address}',"
            )));
        }
        Ok(address)
    }

    /// What the keys begin with if this is a folder.
    pub fn prefix(&self) -> String {
        if self.key.is_empty() || self.key.ends_with('/') { self.key.clone() } else { format!("{}/", self.key) }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_in_an_address_are_refused_and_not_repeated() {
        let refusal = Address::parse("s3://AKIA:hunter2@bucket/x.csv").unwrap_err().to_string();
        assert!(refusal.contains("bucket's name") && !refusal.contains("hunter2"));
    }

    #[test]
    fn a_key_is_taken_as_typed_or_refused() {
        assert_eq!(Address::parse("s3a://b/k=a%2Fb/é ?#.csv").unwrap().to_string(), "s3://b/k=a%2Fb/é ?#.csv");
        assert!(["s3://b//x", "s3://b/a//x", "s3://b/../x", "s3://"].iter().all(|path| Address::parse(path).is_err()));
    }
}
