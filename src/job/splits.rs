//! Checks the boundaries that `SPLITS` gives in place of a sample.

use arrow::datatypes::DataType;

use crate::data::{Batch, Scalar, Value, types};
use crate::error::{Error, Result};
use crate::expr::{self, Expr, SortKey, format};
use crate::settings::MAX_REDUCERS;
use crate::shuffle::Keys;

/// The boundaries as values of the key's type, strictly in its order.
pub fn bounds(splits: &[Scalar], key: &SortKey, reducers: Option<usize>, split_ties: bool) -> Result<Vec<Value>> {
    let parts = splits.len() + 1;
    if split_ties {
        return Err(Error::invalid("SPLITS puts equal keys in one part, so it cannot go with SPLIT_TIES")
            .with_hint("leave one of the two out"));
    }
    if parts > MAX_REDUCERS {
        return Err(Error::invalid(format!("SPLITS makes {parts} parts, and the limit is {MAX_REDUCERS}")));
    }
    if let Some(reducers) = reducers.filter(|&reducers| reducers != parts) {
        return Err(Error::invalid(format!("SPLITS makes {parts} parts, but reducers is {reducers}"))
            .with_hint(format!("SET reducers = {parts}, or RESET reducers")));
    }
    let data_type = key.expr.data_type();
    let bounds = splits.iter().map(|split| bound(split, &data_type)).collect::<Result<Vec<_>>>()?;
    let column = Value::column(&bounds.iter().collect::<Vec<_>>(), &data_type)?;
    let keys = Keys::of(&Batch::new(vec![column], bounds.len()), &[(0, key.order)]);
    if let Some(at) = (1..bounds.len()).find(|&at| keys.compare(at - 1, &keys, at).is_ge()) {
        let direction = if key.order.descending { "descending, as the key is" } else { "ascending" };
        let (before, after) = (format::scalar(&splits[at - 1]), format::scalar(&splits[at]));
        return Err(Error::invalid(format!(
            "SPLITS must be sorted, with no repeats, but '{after}' follows '{before}'"
        ))
        .with_hint(format!("list them in strictly {direction} order")));
    }
    Ok(bounds)
}

fn bound(split: &Scalar, key_type: &DataType) -> Result<Value> {
    let convert = |scalar: &Scalar, to: &DataType| expr::cast(Expr::Literal(scalar.clone()), to, false)?.constant();
    let is_text = split.data_type == types::TEXT;
    let is_same_as =
        |converted: &Scalar, finer: &DataType| convert(converted, finer).ok() == convert(split, finer).ok();
    let converted = convert(split, key_type).ok().filter(|converted| match &converted.value {
        Value::Null => false,
        Value::Text(_) => is_text,
        _ if split.data_type == DataType::Boolean => *key_type == DataType::Boolean,
        // A number or a time that the key's type would round is not the boundary that was asked for.
        Value::Integer(_) if !is_text => convert(converted, &split.data_type).is_ok_and(|back| back == *split),
        Value::Integer(_) if key_type.is_numeric() => is_same_as(converted, &DataType::Float64),
        Value::Integer(_) if *key_type == DataType::Date32 => is_same_as(converted, &types::TIMESTAMP),
        _ => true,
    });
    converted.map(|scalar| scalar.value).ok_or_else(|| {
        let (text, name) = (format::scalar(split), types::name(key_type));
        Error::invalid(format!("SPLITS has '{text}', which is not a value of the first ORDER BY key's type, {name}"))
            .with_hint(format!("write each boundary as a {name}"))
    })
}
