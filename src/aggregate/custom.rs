//! The aggregate that a Rust program can supply.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewBuilder, BooleanArray};
use arrow::datatypes::DataType;

use super::state::{Rows, State, StateCells};
use crate::data::types::BLOB;
use crate::data::{Batch, Registered};
use crate::error::{Error, Result};

/// An aggregate function that is its own combiner, as in Hadoop.
///
/// Each map task folds its rows into one state for each group. The states are encoded, shuffled
/// and perhaps spilled; a reducer then merges those of a group, in input order, and finishes
/// them. So the result must not depend on how a group's rows are cut into stretches.
///
/// Once registered under a name, it is called like any aggregate: with `GROUP BY`, `DISTINCT`,
/// `FILTER`, `ORDER BY` or `OVER`.
pub trait Aggregate: Send + Sync + 'static {
    /// What is kept for one group. The default is the state of no rows.
    type State: Default + Send;

    /// The result's type for arguments of these types, or an error if they do not suit.
    /// Text is `Utf8View`, here and in every column.
    fn result_type(&self, args: &[DataType]) -> Result<DataType>;

    /// Folds each row `i` of `args`, NULLs included, into `states[groups[i]]`.
    fn update(&self, states: &mut [Self::State], groups: &[usize], args: &[ArrayRef]) -> Result<()>;

    /// Adds `later`, the state of rows that follow those of `state`.
    fn merge(&self, state: &mut Self::State, later: Self::State) -> Result<()>;

    /// One value of `result_type` for each state.
    fn finish(&self, states: Vec<Self::State>, result_type: &DataType) -> Result<ArrayRef>;

    /// The bytes that a state holds on the heap, which count towards the memory limit.
    fn heap_bytes(&self, state: &Self::State) -> usize;

    /// Appends the state to `bytes`.
    fn encode(&self, state: &Self::State, bytes: &mut Vec<u8>);

    /// Reads back what [`Aggregate::encode`] wrote.
    fn decode(&self, bytes: &[u8]) -> Result<Self::State>;
}

/// An [`Aggregate`] whose type of state is hidden, so that a plan can hold it.
pub trait ErasedAggregate: Send + Sync {
    fn result_type(&self, args: &[DataType]) -> Result<DataType>;

    /// A state whose one column holds encoded states.
    fn state(self: Arc<Self>) -> Box<dyn State>;

    fn results(&self, encoded: &ArrayRef, name: &str, promised: &DataType) -> Result<ArrayRef>;
}

impl<A: Aggregate> ErasedAggregate for A {
    fn result_type(&self, args: &[DataType]) -> Result<DataType> {
        Aggregate::result_type(self, args)
    }

    fn state(self: Arc<Self>) -> Box<dyn State> {
        Box::new(Objects { aggregate: self, states: Vec::new(), sizes: Vec::new(), heap_bytes: 0 })
    }

    fn results(&self, encoded: &ArrayRef, name: &str, promised: &DataType) -> Result<ArrayRef> {
        let states = encoded
            .as_binary_view()
            .iter()
            .map(|bytes| bytes.map_or(Ok(A::State::default()), |bytes| self.decode(bytes)));
        let results = self.finish(states.collect::<Result<_>>()?, promised)?;
        if results.len() != encoded.len() || results.data_type() != promised {
            let (given, rows, wanted) = (results.data_type(), results.len(), encoded.len());
            return Err(Error::invalid(format!(
                "{name} finished {wanted} states of {promised} as {rows} values of {given}"
            )));
        }
        Ok(results)
    }
}

/// One [`Aggregate::State`] for each group.
struct Objects<A: Aggregate> {
    aggregate: Arc<A>,
    states: Vec<A::State>,
    /// Each state's heap bytes when it last changed.
    sizes: Vec<usize>,
    heap_bytes: usize,
}

impl<A: Aggregate> Objects<A> {
    fn grow(&mut self, groups: usize) {
        self.states.resize_with(groups, Default::default);
        self.sizes.resize(groups, 0);
    }

    fn measure(&mut self, group: usize) {
        let size = self.aggregate.heap_bytes(&self.states[group]);
        self.heap_bytes = self.heap_bytes + size - std::mem::replace(&mut self.sizes[group], size);
    }
}

impl<A: Aggregate> State for Objects<A> {
    fn types(&self) -> Vec<DataType> {
        vec![BLOB]
    }

    fn is_total(&self) -> bool {
        true
    }

    fn update(&mut self, rows: Rows, args: &[ArrayRef]) -> Result<()> {
        self.grow(rows.cells.groups);
        let mut groups = Vec::with_capacity(rows.ids.len());
        rows.for_each(|_, group| groups.push(group));
        let mut args = Batch::new(args.to_vec(), rows.ids.len());
        if let Some(valid) = rows.valid {
            args = args.filter(&BooleanArray::new(valid, None))?;
        }
        self.aggregate.update(&mut self.states, &groups, &args.plain().columns)?;
        groups.into_iter().for_each(|group| self.measure(group));
        Ok(())
    }

    fn merge(&mut self, rows: Rows, states: &[ArrayRef]) -> Result<()> {
        self.grow(rows.cells.groups);
        for (&id, bytes) in rows.ids.iter().zip(states[0].as_binary_view()) {
            if let Some(bytes) = bytes {
                self.aggregate.merge(&mut self.states[id as usize], self.aggregate.decode(bytes)?)?;
                self.measure(id as usize);
            }
        }
        Ok(())
    }

    fn take(&mut self, cells: StateCells) -> Result<Vec<ArrayRef>> {
        self.grow(cells.groups);
        (self.sizes, self.heap_bytes) = (Vec::new(), 0);
        let (mut encoded, mut bytes) = (BinaryViewBuilder::with_capacity(cells.groups), Vec::new());
        for state in std::mem::take(&mut self.states) {
            bytes.clear();
            self.aggregate.encode(&state, &mut bytes);
            encoded.try_append_value(&bytes)?;
        }
        Ok(vec![Arc::new(encoded.finish())])
    }

    fn bytes(&self) -> usize {
        self.states.len() * (size_of::<A::State>() + size_of::<usize>()) + self.heap_bytes
    }
}

/// What a session keeps of an [`Aggregate`].
pub type CustomAggregate = Registered<dyn ErasedAggregate>;

pub fn register(name: &str, aggregate: impl Aggregate) -> CustomAggregate {
    Registered { name: name.into(), code: Arc::new(aggregate) }
}
