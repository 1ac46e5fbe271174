//! Reads JSON objects as rows: one on each line, one after another, or in one array. Where no row is an
//! object, each is the value of one column.

mod rows;
mod shape;
mod skeleton;
mod table;
mod values;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::data::json::parts;
use crate::data::types;
use crate::data::{Batch, Column, Emit};
use crate::error::{Error, Result};
use crate::format::opening::{Cause, Guesses, Opening, Schema, unique_names};
use crate::format::text::blocks::{
    BadRows, Block, Extent, Fault, Look, Misfits, Parser, Request, Spot, Surveyed, Surveyor, TextFile,
};
use crate::format::text::cells::{Formats, Spelling, excerpt};
use crate::storage::Input;
use rows::{ARRAY, LINES, Row, SEQUENCE};
use shape::{Members, Shape};
use table::{BAD_ROW_HINT, Table};
use values::{Decoder, NULL, flaw};

const MOST_COLUMNS: usize = 10_000;
/// The column of rows that have no keys.
const WHOLE_ROW: &str = "json";

/// How a table's objects are read.
#[derive(Debug, Serialize, Deserialize)]
pub struct Json {
    columns: Vec<JsonColumn>,
    /// Whether the columns were declared, so that any other key is unwanted.
    is_closed: bool,
    /// Whether each row is the value of the only column.
    is_bare: bool,
    spelling: Spelling,
}

#[derive(Debug, Serialize, Deserialize)]
struct JsonColumn {
    key: String,
    decoder: Decoder,
    /// What the type rests on, unless it was declared.
    shape: Option<Shape>,
}

pub fn open(inputs: &[Input], opening: &Opening) -> Result<(Json, Surveyed)> {
    let options = opening.options;
    let files = opening.each_input(inputs, &mut |input| {
        let mut file = TextFile::new(input, opening)?;
        let (head, _) = file.head(4096, opening.context)?;
        file.check_head(&head, 0)?;
        file.layout = rows::layout(&head[file.start as usize..]);
        Ok(file)
    })?;
    let in_order = files.iter().any(|file| file.layout != LINES);
    let spelling = Spelling { nulls: Vec::new(), ..options.spelling.clone() };
    let formats = Formats::new(&spelling)?;
    let wants_keys = opening.lessons.looks_further;
    let (members, rows, causes) = Default::default();
    let mut survey = Survey {
        formats: &formats,
        members,
        has_objects: false,
        bare: Shape::Unknown,
        causes,
        rows,
        wants_keys,
        has_whole_rows: options.has_whole_rows,
    };
    let extent = opening.survey(&files, &mut survey, in_order)?;
    let Survey { mut members, has_objects, bare, mut causes, .. } = survey;
    let is_bare = !has_objects
        && (options.has_whole_rows || bare != Shape::Unknown)
        && (!options.names_all || options.names.len() == 1);
    if is_bare {
        *members.get(options.names.first().map_or(WHOLE_ROW, String::as_str)) = bare;
    }
    for (key, value) in &opening.lessons.values {
        causes.extend(add(members.get(key), key, value, &formats));
    }
    if members.list.len() > MOST_COLUMNS && !options.names_all {
        return Err(Error::data(format!("the objects have more than {MOST_COLUMNS} keys, which is the limit"))
            .with_hint("name the wanted ones with columns = {'key': 'TYPE', …}"));
    }
    let mut keys: Vec<_> = members.list.iter().map(|(key, _)| key.clone()).collect();
    if options.names_all || keys.is_empty() {
        keys = if options.names_all { options.names.clone() } else { vec![WHOLE_ROW.into()] };
    }
    let names = unique_names(&keys);
    let (mut columns, mut read) = (Vec::new(), Vec::new());
    let mut guesses = Guesses { causes, is_provisional: !extent.is_whole && !options.names_all, ..Guesses::default() };
    for ((key, name), declared) in keys.into_iter().zip(&names).zip(options.declared_types(&names)?) {
        let mut shape = members.get(&key).clone();
        options.most_depth.into_iter().for_each(|depth| shape.cut(depth.saturating_sub(usize::from(!is_bare))));
        let mut decoder = Decoder::new(&shape, declared.as_ref(), &formats);
        if declared.is_some() {
            guesses.causes.retain(|cause| cause.column != key);
        } else if shape == Shape::Unknown {
            guesses.ambiguous.push(name.clone());
            decoder = if opening.lessons.other_readings.contains(name) { Decoder::Null } else { decoder };
        }
        guesses.remarks.extend(shape.doubt().filter(|_| declared.is_none()).map(|doubt| (name.clone(), doubt.into())));
        columns.push(Column::new(name, decoder.data_type()));
        read.push(JsonColumn { key, decoder, shape: declared.is_none().then_some(shape) });
    }
    let long_bytes = extent.row_bytes() / columns.len() as f64;
    let statistics = extent.statistics(&files, columns.iter().map(|column| (column, long_bytes)));
    let json = Json { columns: read, is_closed: options.names_all, is_bare, spelling };
    let schema = Schema { columns, statistics, guesses };
    Ok((json, Surveyed { files, extent, schema }))
}

/// Adds a value to its column's shape. If that leaves the column without a type of its own, it is the cause.
fn add(shape: &mut Shape, key: &str, value: &str, formats: &Formats) -> Option<Cause> {
    let is_typed = |shape: &Shape| match shape {
        Shape::Text(guess) => guess.has_values() && !guess.is_text(),
        _ => matches!(shape, Shape::Boolean | Shape::Number(_)),
    };
    let (was_new, was_typed) = (*shape == Shape::Unknown, is_typed(shape));
    shape.add(value, formats, 0);
    let is_cause = !is_typed(shape) && (was_typed || (was_new && value.starts_with('"')));
    is_cause.then(|| Cause {
        column: key.into(),
        value: excerpt(value.as_bytes()),
        spot: None,
        is_surprising: was_typed,
    })
}

struct Survey<'a> {
    formats: &'a Formats,
    members: Members,
    has_objects: bool,
    /// That of the rows that are no objects.
    bare: Shape,
    causes: Vec<Cause>,
    rows: Vec<Row>,
    /// Whether a key is being looked for, which any row may have.
    wants_keys: bool,
    has_whole_rows: bool,
}

impl Surveyor for Survey<'_> {
    fn take(&mut self, block: Block, file: &TextFile, offset: u64, _: Look) -> Extent {
        let bytes = rows::find(block.text(), file.layout, &mut self.rows);
        for row in &self.rows {
            let (mut pairs, Ok(text)) = (Vec::new(), str::from_utf8(&block.bytes[row.clone()])) else { continue };
            if self.has_whole_rows || !text.trim_start().starts_with('{') {
                parts::document(text).into_iter().for_each(|value| self.bare.add(value, self.formats, 0));
                continue;
            }
            self.has_objects = true;
            if parts::members(text, &mut |key, value| pairs.push((key, value))).is_ok()
                && self.members.list.len() <= MOST_COLUMNS
            {
                for (key, value) in pairs {
                    let key = parts::unquote(key).unwrap_or_default();
                    let spot = || Some(Spot(file.clone(), offset + row.start as u64));
                    let cause = add(self.members.get(&key), &key, value, self.formats);
                    self.causes.extend(cause.map(|cause| Cause { spot: spot(), ..cause }));
                }
            }
        }
        Extent { rows: self.rows.len(), bytes, ..Extent::default() }
    }

    fn is_undecided(&self) -> bool {
        self.wants_keys || self.members.list.iter().any(|(_, shape)| *shape == Shape::Unknown)
    }
}

pub struct JsonParser<'a> {
    json: &'a Json,
    request: &'a Request,
    formats: Formats,
    positions: HashMap<&'a str, usize>,
    rows: Vec<Row>,
}

impl<'a> JsonParser<'a> {
    pub fn new(json: &'a Json, request: &'a Request) -> Result<Self> {
        let keys = request.columns.iter().map(|&column| json.columns[column].key.as_str());
        Ok(Self {
            json,
            request,
            formats: Formats::new(&json.spelling)?,
            positions: keys.zip(0..).collect(),
            rows: Vec::new(),
        })
    }

    fn batch(&self, block: &Block, rows: &[Row]) -> Result<Batch, Fault> {
        let Self { json, request, formats, .. } = self;
        let keys: Vec<_> = request.columns.iter().map(|&column| json.columns[column].key.as_str()).collect();

        // Only a query that reads every column can be one for all that there are.
        let wants_all = !json.is_closed && keys.len() == json.columns.len() && request.bad_rows != BadRows::Ignore;
        let (mut table, mut misfits) = (Table::new(&keys, &self.positions, rows.len(), wants_all), Misfits::default());
        let (start, end) = (rows.first().map_or(0, |row| row.start), rows.last().map_or(0, |row| row.end));
        let all = simdutf8::basic::from_utf8(&block.bytes[start..end]).unwrap_or_default();
        for (row, span) in rows.iter().enumerate() {
            let text = all.get(span.start - start..span.end - start);
            let text = text.or_else(|| simdutf8::basic::from_utf8(&block.bytes[span.clone()]).ok());
            let text = text.filter(|_| !block.is_decoded || block.is_text(span.clone()));
            let mut stranger = |key: &str, value: &str| {
                if value != NULL {
                    misfits.refuse(row, || late_key(key));
                    misfits.teach(key, value.as_bytes());
                }
            };
            match text
                .map(|text| if json.is_bare { table.add_bare(row, text) } else { table.add(row, text, &mut stranger) })
            {
                Some(Ok(())) => {}
                _ if request.bad_rows != BadRows::Refuse => misfits.skip(row),
                Some(Err(error)) => return Err(Fault::at(span.start, error)),
                None => block.check_text(span.clone())?,
            }
        }
        let mut columns = Vec::new();
        for (&column, values) in request.columns.iter().zip(&table.columns) {
            let JsonColumn { key, decoder, shape } = &json.columns[column];
            let (converted, mut widest) = (decoder.convert(values, formats)?, shape.clone());
            for row in converted.misfits {
                let wider = widest.clone().map(|mut wider| {
                    wider.add(values[row], formats, 0);
                    wider
                });
                let is_bad = wider
                    .as_ref()
                    .is_none_or(|wider| matches!(Decoder::new(wider, None, formats), Decoder::Text | Decoder::Json(_)))
                    || flaw(values[row], 0).is_some();
                if request.bad_rows == BadRows::Ignore || (request.bad_rows == BadRows::Skip && is_bad) {
                    misfits.skip(row);
                    continue;
                }
                misfits.refuse(row, || misfit(key, values[row], decoder, shape.is_some()));
                if wider != widest {
                    misfits.teach(key, values[row].as_bytes());
                    widest = wider;
                }
            }
            columns.push(converted.column);
        }
        misfits.settle(Batch::new(columns, rows.len()), request, &|row| rows[row].start)
    }
}

impl Parser for JsonParser<'_> {
    fn parse(&mut self, block: Block, layout: usize, emit: &mut Emit) -> Result<usize, Fault> {
        let bytes = rows::find(block.text(), layout, &mut self.rows);
        for rows in self.request.batches(self.rows.len(), bytes) {
            emit(self.batch(&block, &self.rows[rows])?)?;
        }
        Ok(bytes)
    }

    fn whole_rows(&mut self, block: &Block, layout: usize) -> usize {
        match layout {
            ARRAY | SEQUENCE => rows::find(block.text(), layout, &mut self.rows),
            _ => crate::format::text::blocks::whole_lines(block.text()),
        }
    }

    fn unfinished(&self) -> Error {
        Error::data("the file ends inside an object or its array").with_hint("it may be cut short")
    }
}

fn late_key(key: &str) -> Error {
    Error::data(format!(
        "the key \"{}\" is in none of the rows that the columns were taken from",
        excerpt(key.as_bytes())
    ))
    .with_hint("sample_size = -1 looks at all rows first, and columns = {'key': 'TYPE', …} names the wanted keys")
}

fn misfit(key: &str, value: &str, decoder: &Decoder, is_guess: bool) -> Error {
    let flaw = flaw(value, 0);
    let (key, value, type_name) =
        (excerpt(key.as_bytes()), excerpt(value.as_bytes()), types::name(&decoder.data_type()));
    if let Some(flaw) = flaw {
        return Error::data(format!("column \"{key}\" holds {value}, which has {flaw}")).with_hint(BAD_ROW_HINT);
    }
    let (basis, hint) = match is_guess {
        true => (
            "the type guessed from other rows",
            "sample_size = -1 looks at all rows first, and types = {…} declares one",
        ),
        false => ("its declared type", "declare a wider type, or skip such rows with ignore_errors = true"),
    };
    Error::data(format!("column \"{key}\" holds {value}, which does not fit {type_name}, {basis}")).with_hint(hint)
}
