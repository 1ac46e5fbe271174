//! Works out each row's reducer, where a rule decides it and not the shuffle's own buckets.

use arrow::array::{ArrayRef, AsArray, Int32Array};
use arrow::datatypes::{DataType, Int64Type};

use super::steps::{evaluate, programs};
use crate::data::hash::{hash_rows, share};
use crate::data::{Batch, Value, plain};
use crate::error::{Error, Result};
use crate::expr::{Program, cast_column};
use crate::job::{Exchange, Partition, Rule};
use crate::settings::PartitionHash;
use crate::shuffle::{Keys, hadoop_partitions, partition_point};

pub struct RowPartitioner<'a> {
    rule: &'a Rule,
    args: Vec<Program>,
    reducers: usize,
    /// Those of [`Rule::Splits`].
    bounds: Keys,
}

impl<'a> RowPartitioner<'a> {
    /// `None` unless the exchange's rows are numbered.
    pub fn of(exchange: &'a Exchange) -> Result<Option<Self>> {
        let Partition::Numbered { rule, args } = &exchange.partition else { return Ok(None) };
        let bounds = match rule {
            Rule::Splits { bounds, order } => {
                let column = Value::column(&bounds.iter().collect::<Vec<_>>(), &args[0].data_type())?;
                Keys::of(&Batch::new(vec![column], bounds.len()), &[(0, *order)])
            }
            _ => Keys(Vec::new()),
        };
        Ok(Some(Self { rule, args: programs(args)?, reducers: exchange.reducers, bounds }))
    }

    pub fn numbers(&self, batch: &Batch) -> Result<Int32Array> {
        let args = evaluate(&self.args, batch)?;
        Ok(match self.rule {
            Rule::Hash(PartitionHash::Fast) => {
                let mut hashes = Vec::new();
                hash_rows(&args, batch.rows, &mut hashes);
                Int32Array::from_iter_values(hashes.into_iter().map(|hash| share(hash, self.reducers) as i32))
            }
            Rule::Hash(PartitionHash::Hadoop) => hadoop_partitions(&args, batch.rows, self.reducers).into(),
            Rule::Splits { order, .. } => {
                let keys = Keys::of(&Batch::new(args, batch.rows), &[(0, *order)]);
                let number =
                    |row| partition_point(0..self.reducers - 1, |at| self.bounds.compare(at, &keys, row).is_le());
                Int32Array::from_iter_values((0..batch.rows).map(|row| number(row) as i32))
            }
            Rule::Given => {
                let numbers = cast_column(&args[0], &DataType::Int64)?;
                self.checked(
                    "reducer(…)",
                    numbers.as_primitive::<Int64Type>().iter().map(|number| number.map(i128::from)),
                )?
            }
            Rule::Custom(partitioner) => {
                let args: Vec<ArrayRef> = args.iter().map(plain).collect();
                let (name, numbers) = (&partitioner.name, partitioner.code.partition(&args, self.reducers)?);
                if numbers.len() != batch.rows {
                    let (numbers, rows) = (numbers.len(), batch.rows);
                    return Err(Error::invalid(format!(
                        "the partitioner {name} gave {numbers} numbers for {rows} rows"
                    )));
                }
                self.checked(&format!("{name}(…)"), numbers.into_iter().map(|number| Some(number as i128)))?
            }
        })
    }

    fn checked(&self, source: &str, numbers: impl Iterator<Item = Option<i128>>) -> Result<Int32Array> {
        let reducers = self.reducers;
        let check = |number: Option<i128>| match number {
            Some(number) if (0..reducers as i128).contains(&number) => Ok(number as i32),
            _ => {
                let number = number.map_or("NULL".into(), |number| number.to_string());
                Err(Error::data(format!("illegal partition {number} from {source}: reducers is {reducers}"))
                    .with_hint(format!("give each row a number from 0 to {}, or raise reducers", reducers - 1)))
            }
        };
        Ok(numbers.map(check).collect::<Result<Vec<_>>>()?.into())
    }

    /// The first `width` columns, and then the numbers.
    pub fn append(&self, mut batch: Batch, width: usize) -> Result<(Batch, Int32Array)> {
        let numbers = self.numbers(&batch)?;
        batch.columns.truncate(width);
        batch.columns.push(std::sync::Arc::new(numbers.clone()));
        debug_assert_eq!(numbers.len(), batch.rows);
        Ok((batch, numbers))
    }
}
