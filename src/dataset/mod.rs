//! Folders of parts.

pub mod manifest;
