//! The plan of one window: the order that its reducer needs, and the calls that it answers.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::aggregate::WindowCall;
use crate::data::Order;
use crate::plan::WindowLimit;

/// Keys and expressions go by position among the input's columns. The reducer takes rows sorted by the
/// partition keys and then the order keys, and appends each call's result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Windowing {
    pub types: Vec<DataType>,
    pub partition_by: Vec<usize>,
    pub order_by: Vec<(usize, Order)>,
    pub calls: Vec<WindowCall>,
    /// The rows of each partition that a combiner must let through.
    pub keep: Option<WindowLimit>,
}
