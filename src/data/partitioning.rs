//! The kinds of partitioner, as profiles and manifests name them.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartitionerKind {
    /// A map-only stage has none.
    #[default]
    None,
    Single,
    Hash,
    Range,
    Custom,
}

impl PartitionerKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Single => "single",
            Self::Hash => "hash",
            Self::Range => "range",
            Self::Custom => "custom",
        }
    }

    /// Whether sorted partitions, one after another, are sorted.
    pub fn keeps_total_order(self) -> bool {
        matches!(self, Self::Single | Self::Range)
    }
}
