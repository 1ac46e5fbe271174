//! The output of a `COPY`.

use crate::data::Scalar;
use crate::sink::CopyOptions;

/// Where and how a `COPY` writes.
pub struct Target {
    pub options: CopyOptions,
    pub splits: Option<Vec<Scalar>>,
    pub split_ties: bool,
}
