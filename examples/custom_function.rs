//! A scalar function written in Rust, over a table that the program holds as Arrow.
//!
//! Run it with `cargo run --example custom_function`.

use std::sync::Arc;

use mrsql::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use mrsql::arrow::datatypes::{DataType, Int64Type};
use mrsql::{Error, ErrorKind, Relation, Result, ScalarFunction, Session};

struct Vowels;

impl ScalarFunction for Vowels {
    fn result_type(&self, args: &[DataType]) -> Result<DataType> {
        match args {
            [DataType::Utf8View] => Ok(DataType::Int64),
            _ => Err(Error::new(ErrorKind::Invalid, "it takes one VARCHAR")),
        }
    }

    fn evaluate(&self, args: &[ArrayRef], _rows: usize) -> Result<ArrayRef> {
        let count = |word: &str| word.matches(['a', 'e', 'i', 'o', 'u']).count() as i64;
        Ok(Arc::new(args[0].as_string_view().iter().map(|word| word.map(count)).collect::<Int64Array>()))
    }
}

fn counts() -> Result<Vec<Option<i64>>> {
    let words: ArrayRef = Arc::new(StringArray::from(vec![Some("reduce"), None, Some("map")]));
    let batch = RecordBatch::try_from_iter([("word", words)])?;

    let mut session = Session::new();
    session.register("words", Relation::from_batches(&batch.schema(), vec![batch])?);
    session.register_function("vowels", Vowels);

    let mut counts = Vec::new();
    for batch in session.query("SELECT vowels(word) FROM words ORDER BY word")? {
        counts.extend(batch?.column(0).as_primitive::<Int64Type>());
    }
    Ok(counts)
}

fn main() -> Result<()> {
    println!("{:?}", counts()?);
    Ok(())
}

#[test]
fn vowels_are_counted_and_null_stays_null() {
    assert_eq!(counts().unwrap(), [Some(1), Some(3), None]);
}
