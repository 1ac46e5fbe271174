//! Reads JSON objects as rows: one on each line, one after another, or in one array.

mod rows;
mod shape;
mod values;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::data::json::parts;
use crate::data::types;
use crate::data::{Batch, Column, Emit};
use crate::error::{Error, Result};
use crate::format::opening::{Opening, Schema, unique_names};
use crate::format::text::blocks::{
    BadRows, Block, Extent, Fault, Look, Misfits, Parser, Request, Surveyed, Surveyor, TextFile,
};
use crate::format::text::cells::{Formats, Spelling, excerpt};
use crate::storage::Input;
use rows::{ARRAY, LINES, Row, SEQUENCE};
use shape::{Members, Shape};
use values::{BAD_ROW_HINT, Decoder, NULL, Table, flaw};

const MOST_COLUMNS: usize = 10_000;

/// How a table's objects are read.
#[derive(Debug, Serialize, Deserialize)]
pub struct Json {
    columns: Vec<JsonColumn>,
    /// Whether the columns were declared, so that any other key is unwanted.
    is_closed: bool,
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
    let mut survey = Survey { formats: &formats, members: Members::default(), rows: Vec::new(), wants_keys };
    let extent = opening.survey(&files, &mut survey, in_order)?;
    let mut members = survey.members;
    for (key, value) in &opening.lessons.values {
        members.get(key).add(value, &formats, 0);
    }
    if members.list.len() > MOST_COLUMNS && !options.names_all {
        return Err(Error::data(format!("the objects have more than {MOST_COLUMNS} keys, which is the limit"))
            .with_hint("name the wanted ones with columns = {'key': 'TYPE', …}"));
    }
    let mut keys: Vec<_> = members.list.iter().map(|(key, _)| key.clone()).collect();
    if options.names_all || keys.is_empty() {
        keys = if options.names_all { options.names.clone() } else { vec!["json".into()] };
    }
    let names = unique_names(&keys);
    let (mut columns, mut read, mut doubts) = (Vec::new(), Vec::new(), Vec::new());
    for ((key, name), declared) in keys.into_iter().zip(&names).zip(options.declared_types(&names)?) {
        let shape = members.get(&key).clone();
        let decoder = Decoder::new(&shape, declared.as_ref(), &formats);
        doubts.extend(shape.doubt().filter(|_| declared.is_none()).map(|doubt| (name.clone(), doubt.into())));
        columns.push(Column::new(name, decoder.data_type()));
        read.push(JsonColumn { key, decoder, shape: declared.is_none().then_some(shape) });
    }
    let long_bytes = extent.row_bytes() / columns.len() as f64;
    let statistics = extent.statistics(&files, columns.iter().map(|column| (column, long_bytes)));
    let json = Json { columns: read, is_closed: options.names_all, spelling };
    let schema = Schema { columns, statistics, doubts, is_provisional: !extent.is_whole && !options.names_all };
    Ok((json, Surveyed { files, extent, schema }))
}

struct Survey<'a> {
    formats: &'a Formats,
    members: Members,
    rows: Vec<Row>,
    /// Whether a key is being looked for, which any row may have.
    wants_keys: bool,
}

impl Surveyor for Survey<'_> {
    fn take(&mut self, block: Block, layout: usize, _: Look) -> Extent {
        let bytes = rows::find(block.text(), layout, &mut self.rows);
        for row in &self.rows {
            let mut pairs = Vec::new();
            if let Ok(text) = str::from_utf8(&block.bytes[row.clone()])
                && parts::members(text, &mut |key, value| pairs.push((key, value))).is_ok()
                && self.members.list.len() <= MOST_COLUMNS
            {
                for (key, value) in pairs {
                    self.members.get(&parts::unquote(key).unwrap_or_default()).add(value, self.formats, 0);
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
        let (mut table, mut misfits) = (Table::new(&keys, &self.positions, rows.len()), Misfits::default());
        // Only a query that reads every column can be one for all that there are.
        let wants_all = !json.is_closed && keys.len() == json.columns.len() && request.bad_rows != BadRows::Ignore;
        for (row, span) in rows.iter().enumerate() {
            let text = simdutf8::basic::from_utf8(&block.bytes[span.clone()]).ok();
            let text = text.filter(|_| !block.is_decoded || block.is_text(span.clone()));
            let mut stranger = |key: &str, value: &str| {
                if wants_all && value != NULL {
                    misfits.refuse(row, || late_key(key));
                    misfits.teach(key, value.as_bytes());
                }
            };
            match text.map(|text| table.add(row, text, &mut stranger)) {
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
