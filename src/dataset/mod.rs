//! Folders of parts: the manifest, Hive partitions and the commit.

pub mod committer;
pub mod existing;
pub mod hive;
pub mod local;
pub mod manifest;
#[cfg(feature = "s3")]
pub mod s3;
