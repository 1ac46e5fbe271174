//! Whether a job's files can be read together with a folder's, and the manifest of both.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::DataType;

use super::hive;
use super::manifest::{Job, Manifest, PartFormat, Schema};
use crate::data::{Column, types};
use crate::error::{Error, Result};
use crate::expr;

/// Fails unless the files of `job` can stand beside those of `folder`.
pub fn check(folder: &Manifest, job: &Manifest) -> Result<()> {
    if folder.format != job.format {
        return Err(other_format(folder.format, job.format));
    }
    if let Some(dialect) = folder.csv.as_ref().filter(|_| folder.csv != job.csv) {
        let literal = |text: &str| format!("'{}'", text.replace('\'', "''").replace('\t', r"\t"));
        let mut options = format!(
            "HEADER {}, DELIMITER {}, NULL {}",
            dialect.header,
            literal(&dialect.delimiter),
            literal(&dialect.null)
        );
        for (name, character) in [("QUOTE", dialect.quote), ("ESCAPE", dialect.escape)] {
            options.extend(character.map(|character| format!(", {name} {}", literal(&character.to_string()))));
        }
        return Err(Error::invalid("its files are in another dialect").with_hint(format!("give the options {options}")));
    }
    check_keys(&folder.partition_by, &job.partition_by)?;
    let Schema(stored) = &job.schemas[0];
    if folder.csv.as_ref().is_some_and(|dialect| !dialect.header) {
        let mut pairs = folder.schemas.iter().flat_map(|schema| schema.0.iter().zip(stored));
        if let Some((theirs, ours)) = pairs.find(|(theirs, ours)| theirs.name != ours.name) {
            return Err(Error::invalid(format!(
                "the query has \"{}\" where its files have \"{}\"",
                ours.name, theirs.name
            ))
            .with_hint("files with no header must have their columns in one order, so put a new column last"));
        }
    }
    widen_columns(&mut folder.columns.clone(), stored)
}

pub fn other_format(folder: PartFormat, job: PartFormat) -> Error {
    let [folder, job] = [folder, job].map(|format| format!("{format:?}").to_lowercase());
    Error::invalid(format!("its files have the format {folder}, and the job would write {job}"))
        .with_hint(format!("give the option FORMAT {folder}, or choose another path"))
}

pub fn check_keys(folder: &[String], job: &[String]) -> Result<()> {
    if folder == job {
        return Ok(());
    }
    let say = |keys: &[String]| match keys {
        [] => "no partition keys".into(),
        _ => format!("the partition keys ({})", keys.join(", ")),
    };
    let hint = if folder.is_empty() { "leave PARTITION_BY out" } else { "name the folder's keys in PARTITION_BY" };
    Err(Error::invalid(format!("it has {}, and the job has {}", say(folder), say(job)))
        .with_hint(format!("{hint}, or choose another path")))
}

pub fn other_key_type(key: &str, text: Option<&str>, data_type: &DataType) -> Error {
    let (text, name) = (text.unwrap_or_default().escape_debug(), types::name(data_type));
    Error::invalid(format!("the partition '{key}={text}' does not fit the key's type, {name}"))
        .with_hint(format!("give \"{key}\" one type in the folder and in the query"))
}

/// A type for the values of both, unless they are of different kinds. Readers would make text of numbers beside
/// text, but one careless night should not do that to a whole folder.
fn widen(old: &DataType, new: &DataType) -> Option<DataType> {
    let common = expr::common_type(old, new)?;
    match common {
        _ if old == new || old.is_null() || new.is_null() => Some(common),
        _ if [old, new].contains(&&DataType::Boolean) => None,
        DataType::Float32 => Some(DataType::Float64),
        _ => Some(common),
    }
}

/// Makes `columns` hold `others` too, matched by name.
pub fn widen_columns(columns: &mut Vec<Column>, others: &[Column]) -> Result<()> {
    for other in others {
        let Some(column) = columns.iter_mut().find(|column| column.name.eq_ignore_ascii_case(&other.name)) else {
            columns.push(other.clone());
            continue;
        };
        column.data_type = widen(&column.data_type, &other.data_type).ok_or_else(|| {
            let (name, old, new) = (&other.name, types::name(&column.data_type), types::name(&other.data_type));
            Error::invalid(format!("its column \"{name}\" is {old}, and the query's is {new}"))
                .with_hint(format!("cast it to {old} in the query, or give it another name"))
        })?;
    }
    Ok(())
}

/// Gives the job's partition keys the folder's types where its values fit them, as `'2024-03-01'` does a DATE,
/// and otherwise wider ones. `partition` leads to the job's target.
pub fn adopt_key_types(folder: &Manifest, job: &mut Manifest, partition: &str) -> Result<()> {
    let paths = job.parts.iter().map(|part| &*part.path).chain([partition]);
    let values: BTreeSet<_> = paths.flat_map(hive::keys).collect();
    for column in job.columns.iter_mut().filter(|column| folder.partition_by.contains(&column.name)) {
        let Some(Column { name, data_type }) = folder.column(&column.name) else { continue };
        let misfit = |data_type: &DataType| {
            let mut texts = values.iter().filter(|(key, _)| key == name).map(|(_, text)| text.as_deref());
            texts.find(|text| hive::value(*text, data_type).is_none())
        };
        column.data_type = match misfit(data_type) {
            None => data_type.clone(),
            Some(text) => widen(data_type, &column.data_type)
                .filter(|wider| misfit(wider).is_none())
                .ok_or_else(|| other_key_type(name, text, data_type))?,
        };
    }
    Ok(())
}

/// Adds the job to a manifest that lists only the parts that stay. Jobs, schemas and columns that no part has any
/// longer are dropped.
pub fn merge(mut folder: Manifest, mut job: Manifest) -> Result<Manifest> {
    if job.parts.is_empty() && !folder.parts.is_empty() {
        job.jobs.clear();
    }
    let (mut jobs, mut schemas, mut numbers) = (Vec::new(), Vec::<Schema>::new(), BTreeMap::new());
    let mut add_job = |job: &Job, schema: &Schema| {
        let known = schemas.iter().position(|known| known == schema);
        jobs.push(Job { schema: known.unwrap_or(schemas.len()), ..job.clone() });
        schemas.extend(known.is_none().then(|| schema.clone()));
        jobs.len() - 1
    };
    for part in &mut folder.parts {
        let old = &folder.jobs[part.job];
        part.job = *numbers.entry(part.job).or_insert_with(|| add_job(old, &folder.schemas[old.schema]));
    }
    if let Some(new) = job.jobs.first() {
        let number = add_job(new, &job.schemas[0]);
        job.parts.iter_mut().for_each(|part| part.job = number);
    }

    let is_key = |column: &&Column| job.partition_by.contains(&column.name);
    let mut columns: Vec<_> = job.columns.iter().filter(is_key).cloned().collect();
    schemas.iter().try_for_each(|schema| widen_columns(&mut columns, &schema.0))?;
    columns.sort_by_cached_key(|column| {
        folder.columns.iter().chain(&job.columns).position(|known| known.name == column.name)
    });
    folder.parts.append(&mut job.parts);
    let mut manifest = Manifest { compression: job.compression, columns, schemas, jobs, ..folder };
    manifest.summarize();
    Ok(manifest)
}
