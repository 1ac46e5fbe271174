//! A table of Parquet files, whose types widen to hold every file's values.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::sorted::FileOrder;
use super::{Choice, Origin};
use crate::context::{Context, lock};
use crate::data::types::{self, BLOB, TEXT};
use crate::data::{Batch, Column, Emit, Scalar, Tasks, Value, Worker};
use crate::error::{Error, Result, Revision};
use crate::expr::{self, Expr};
use crate::format::opening::{Guesses, Names, Opening, Schema};
use crate::format::parquet::{Conversions, Footer, Reader};
use crate::format::statistics::{ColumnStatistics, Statistic, Statistics};
use crate::storage::{Input, StoredFile};
use crate::table::source::{DynamicFilter, Sample, Scan, ScanOptions, WINDOW_ROWS, WINDOWS};

/// It keeps footers up to a sixteenth of the shared budget, and reads the others again for each scan.
#[derive(Debug, Serialize, Deserialize)]
pub struct ParquetTable {
    key: String,
    conversions: Conversions,
    files: Vec<ParquetFile>,
    /// For each of the table's columns, its position in a file. It may end early if the rest are missing.
    layouts: Vec<Vec<Option<usize>>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct ParquetFile {
    stored: StoredFile,
    layout: usize,
    group_rows: Vec<usize>,
    #[serde(skip)]
    footer: Option<Arc<Footer>>,
    #[serde(skip)]
    order: Option<FileOrder>,
}

/// What the files so far say of one column.
#[derive(Clone)]
struct Summary {
    data_type: DataType,
    /// What the files that have no values in it call it. That counts only if no file has any.
    nominal_type: DataType,
    /// Whether they give it different types.
    is_mixed: bool,
    has_numbers_as_text: bool,
    bytes: f64,
    /// The sum and the greatest of the files' bounds.
    distinct: Option<(u64, u64)>,
    /// The bounds and NULLs of the files that have the column, and their rows.
    known: ColumnStatistics,
    rows: u64,
}

impl Summary {
    fn none() -> Self {
        let known = ColumnStatistics::of_constant(&Value::Null, 0);
        Self {
            data_type: DataType::Null,
            nominal_type: DataType::Null,
            is_mixed: false,
            has_numbers_as_text: false,
            bytes: 0.0,
            distinct: Some((0, 0)),
            known,
            rows: 0,
        }
    }

    fn statistics(self, data_type: &DataType, rows: u64, files: usize) -> ColumnStatistics {
        let mut known = self.known;
        known.add(ColumnStatistics::of_constant(&Value::Null, rows - self.rows));
        // The values of different types cannot be compared.
        if (self.is_mixed && !data_type.is_integer()) || *data_type != self.data_type {
            (known.min, known.max) = (Statistic::Unknown, Statistic::Unknown);
        }
        // Files mostly either share their values or have their own, and few values suggest the former.
        let distinct = self.distinct.map(|(sum, most)| if most * 10 * (files as u64) < rows { most } else { sum });
        ColumnStatistics { row_bytes: self.bytes / rows.max(1) as f64, distinct: distinct.into(), ..known }
    }
}

impl ParquetTable {
    pub fn open(inputs: &[Input], opening: &Opening) -> Result<(Self, Schema)> {
        let (binary_as_text, long_decimals_as_text) = (opening.options.binary_as_text, opening.lessons.keeps_digits);
        Self::open_with(
            inputs,
            opening,
            Conversions { binary_as_text, long_decimals_as_text, ..Conversions::default() },
        )
    }

    fn open_with(inputs: &[Input], opening: &Opening, conversions: Conversions) -> Result<(Self, Schema)> {
        let (context, options) = (opening.context, opening.options);
        let (mut names, mut layouts, mut summaries) = (Names::default(), Vec::new(), Vec::new());
        let (mut rows, mut footer_bytes) = (0, 0);
        // The coarsest and the finest unit of each duration.
        let mut units = BTreeMap::new();
        let load = |input: &Input| {
            let stored = input.to_file(context)?;
            let footer = Footer::read(&stored.open()?, context)?.converted(&conversions)?;
            let known: Vec<_> = (0..footer.columns.len()).map(|field| footer.statistics(field)).collect();
            let durations = if inputs.len() > 1 { footer.durations() } else { Vec::new() };
            Ok((stored, footer, known, durations))
        };
        let files = opening.each_loaded(inputs, &load, &mut |(stored, footer, known, durations)| {
            for (name, unit) in durations {
                let (coarsest, finest) = units.entry(name).or_insert((unit, unit));
                (*coarsest, *finest) = (unit.min(*coarsest), unit.max(*finest));
            }
            let own: Vec<_> = footer.columns.iter().map(|column| column.name.clone()).collect();
            let fields = names.add(&stored.name, &own, opening)?;
            summaries.resize(fields.len(), Summary::none());
            rows += summarize(&footer, known, &fields, &mut summaries)
                .map_err(|e| e.within(format_args!("'{}'", stored.name)))?;
            let layout = layouts.iter().position(|known| *known == fields).unwrap_or(layouts.len());
            layouts.extend((layout == layouts.len()).then_some(fields));
            let (group_rows, is_first) = (footer.group_rows().to_vec(), footer_bytes == 0);
            let order = FileOrder::of(&footer).filter(|_| !opening.lessons.is_unsorted);
            footer_bytes += footer.bytes();
            let footer = (is_first || footer_bytes <= context.budget.shared_bytes / 16).then(|| Arc::new(footer));
            Ok(ParquetFile { stored, layout, group_rows, footer, order })
        })?;
        units.retain(|_, (coarsest, finest)| coarsest != finest);
        if !units.is_empty() && conversions.duration_units.is_empty() {
            let duration_units = units.into_iter().map(|(name, (_, finest))| (name, finest)).collect();
            drop(files);
            return Self::open_with(inputs, opening, Conversions { duration_units, ..conversions });
        }
        if files.is_empty() {
            names.add("", &options.names, opening)?;
            summaries.resize(options.names.len(), Summary { distinct: None, ..Summary::none() });
        }
        let names = names.finish(opening)?;
        let (mut columns, mut guesses) = (Vec::new(), Guesses::default());
        for ((name, declared), summary) in names.iter().zip(options.declared_types(&names)?).zip(&summaries) {
            let is_text = opening.lessons.values.iter().any(|(column, _)| column == name);
            let mut data_type = if is_text { TEXT } else { summary.data_type.clone() };
            let mut remark = |remark: &str| guesses.remarks.push((name.clone(), remark.into()));
            if data_type == TEXT && (is_text || summary.is_mixed) {
                remark("is read as text: the files give it types of which none holds every value");
            } else if summary.has_numbers_as_text {
                remark("is read as text: no DECIMAL holds all of its digits");
            }
            let is_own = |path: &str| {
                path.strip_prefix(&name.to_lowercase()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            if let Some((_, unit)) = conversions.duration_units.iter().find(|(path, _)| is_own(path)) {
                let unit = format!("{unit:?}").to_lowercase();
                remark(&format!("has durations in several units, which are all read as {unit}s"));
            }
            if data_type.is_null() && !summary.nominal_type.is_null() && !options.has_manifest {
                guesses.ambiguous.push(name.clone());
            }
            if data_type.is_null() && !opening.lessons.other_readings.contains(name) {
                data_type = summary.nominal_type.clone();
            }
            columns.push(Column::new(name, declared.filter(|_| data_type.is_null()).unwrap_or(data_type)));
        }
        let known = summaries.into_iter().zip(&columns);
        let known = known.map(|(summary, column)| summary.statistics(&column.data_type, rows, files.len()));
        let statistics = Statistics { rows: Statistic::Exact(rows), columns: known.collect() };
        let table = Self { key: opening.lessons.key.clone(), conversions, files, layouts };
        Ok((table, Schema { columns, statistics, guesses }))
    }

    /// Where a file has one of the table's columns.
    pub fn field(&self, file: usize, column: usize) -> Option<usize> {
        self.layouts[self.files[file].layout].get(column).copied().flatten()
    }

    pub fn file_rows(&self) -> Vec<u64> {
        self.files.iter().map(|file| file.group_rows.iter().sum::<usize>() as u64).collect()
    }

    pub fn count(&self) -> usize {
        self.files.len()
    }

    pub fn describe(&self) -> (&'static str, Option<u64>, String) {
        let groups: usize = self.files.iter().map(|file| file.group_rows.len()).sum();
        let splits = format!("{groups} row group{}", if groups == 1 { "" } else { "s" });
        ("Parquet", Some(self.files.iter().map(|file| file.stored.size).sum()), splits)
    }

    /// Small row groups are joined. A large one is cut, which costs each part a skip to its first row.
    pub fn tasks(self: &Arc<Self>, choice: Choice, scan: &Scan, options: &ScanOptions) -> Box<dyn Tasks> {
        let (groups, budget) = (self.groups(&choice), options.context.budget);
        let total: usize = groups.iter().map(|group| group.rows.len()).sum();
        let least_rows = 8 * budget.batch_rows();
        let task_rows = options.task_units(total as u64, scan.row_bytes(), least_rows as u64) as usize;
        let fitting_rows = (2.0 * options.task_bytes as f64 / scan.row_bytes().max(1.0)) as usize;
        let fair_rows = if groups.len() < 2 * budget.workers { total.div_ceil(budget.workers) } else { total };
        let most_rows = fitting_rows.min(fair_rows.max(least_rows)).max(1);
        let (mut tasks, mut open_rows): (Vec<Vec<Piece>>, _) = (Vec::new(), task_rows);
        for group in groups {
            let rows = group.rows.len();
            let step = rows.div_ceil(rows.div_ceil(most_rows).min(64)).next_multiple_of(64);
            for rows in (0..rows).step_by(step).map(|start| start..rows.min(start + step)) {
                open_rows += rows.len();
                match tasks.last_mut().filter(|_| open_rows <= task_rows) {
                    Some(task) => task.push(Piece { rows, ..group }),
                    None => {
                        open_rows = rows.len();
                        tasks.push(vec![Piece { rows, ..group }]);
                    }
                }
            }
        }
        let (table, scan, options) = (self.clone(), scan.clone(), options.clone());
        Box::new(ParquetTasks {
            table,
            choice,
            scan,
            tasks,
            filters: options.dynamic_filters,
            key_sets: options.key_sets,
            context: options.context,
        })
    }

    /// Where there are enough row groups, a window is the start of one, which is the cheapest to read.
    pub fn sample(self: &Arc<Self>, choice: Choice, scan: &Scan, context: &Context) -> Sample {
        let groups = self.groups(&choice);
        let total: usize = groups.iter().map(|group| group.rows.len()).sum();
        let stride = total.div_ceil(groups.len().clamp(WINDOWS / 4, WINDOWS)).max(WINDOW_ROWS);
        let (mut tasks, mut passed, mut covered) = (Vec::new(), 0, 0);
        for group in groups {
            let rows = group.rows.len();
            let share = match total <= WINDOWS * WINDOW_ROWS / 4 {
                true => rows.div_ceil(WINDOW_ROWS),
                false => (passed + rows + stride / 2) / stride - (passed + stride / 2) / stride,
            };
            for start in (0..share).map(|window| window * rows / share) {
                let rows = start..rows.min(start + WINDOW_ROWS.min(rows.div_ceil(share)));
                covered += rows.len();
                tasks.push(vec![Piece { rows, ..group }]);
            }
            passed += rows;
        }
        let (table, scan, context) = (self.clone(), scan.clone(), context.clone());
        let windows =
            Box::new(ParquetTasks { table, choice, scan, tasks, filters: Vec::new(), key_sets: Vec::new(), context });
        Sample { windows, coverage: (covered.max(1) as f64 / total.max(1) as f64).min(1.0) }
    }

    pub(super) fn order(&self, file: usize) -> Option<&FileOrder> {
        self.files[file].order.as_ref()
    }

    pub(super) fn out_of_order(&self, file: usize) -> Error {
        Error::data(format!("'{}' is not in the order that it records", self.files[file].stored.name))
            .with_hint("write its rows again, with a COPY that has no ORDER BY")
            .with_revision(Revision::Shuffle { table: self.key.clone() })
    }

    /// Emits the rows of `pieces` that pass the scan's filter.
    pub(super) fn read(
        self: &Arc<Self>,
        pieces: Vec<Piece>,
        choice: Choice,
        scan: Scan,
        options: &ScanOptions,
        emit: &mut Emit,
    ) -> Result<()> {
        let (table, filters, context) = (self.clone(), options.dynamic_filters.clone(), options.context.clone());
        let key_sets = options.key_sets.clone();
        ParquetTasks { table, choice, scan, tasks: vec![pieces], filters, key_sets, context }
            .worker()
            .run(0, emit)
            .map(drop)
    }

    pub(super) fn groups(&self, choice: &Choice) -> Vec<Piece> {
        let of_file = |&file: &usize| {
            let groups = self.files[file].group_rows.iter().enumerate();
            groups.filter(|(_, rows)| **rows > 0).map(move |(group, &rows)| Piece { file, group, rows: 0..rows })
        };
        choice.files.iter().flat_map(of_file).collect()
    }
}

/// Adds a file to the summaries, and returns its rows.
fn summarize(
    footer: &Footer,
    mut known: Vec<ColumnStatistics>,
    fields: &[Option<usize>],
    summaries: &mut [Summary],
) -> Result<u64> {
    let rows = footer.group_rows().iter().sum::<usize>() as u64;
    for (summary, field) in summaries.iter_mut().zip(fields).filter_map(|(summary, field)| Some((summary, (*field)?))) {
        let Column { name, data_type } = &footer.columns[field];
        let known = std::mem::take(&mut known[field]);
        if footer.is_all_null(field) {
            summary.nominal_type = widen(&summary.nominal_type, data_type).unwrap_or_else(|| data_type.clone());
        } else {
            summary.is_mixed |= summary.data_type != *data_type && !summary.data_type.is_null() && !data_type.is_null();
            summary.has_numbers_as_text |= footer.has_numbers_as_text(field);
            summary.data_type = widen(&summary.data_type, data_type).ok_or_else(|| {
                let (here, before) = (types::name(data_type), types::name(&summary.data_type));
                Error::data(format!("column \"{name}\" is {here}, and in earlier files {before}; no type holds both"))
            })?;
        }
        (summary.bytes, summary.rows) = (summary.bytes + known.row_bytes * rows as f64, summary.rows + rows);
        summary.distinct =
            summary.distinct.zip(known.distinct.estimate()).map(|((sum, most), own)| (sum + own, most.max(own)));
        summary.known.add(known);
    }
    Ok(rows)
}

fn widen(left: &DataType, right: &DataType) -> Option<DataType> {
    match expr::common_type(left, right) {
        common if left == right || left.is_null() || right.is_null() => common,
        Some(DataType::Float32) => Some(DataType::Float64),
        Some(common) if ![left, right].contains(&&DataType::Boolean) => Some(common),
        _ if types::is_nested(left) || types::is_nested(right) => None,
        _ => Some(if [left, right] == [&BLOB, &TEXT] || [left, right] == [&TEXT, &BLOB] { BLOB } else { TEXT }),
    }
}

/// Some rows of one row group.
#[derive(Clone)]
pub(super) struct Piece {
    pub file: usize,
    pub group: usize,
    pub rows: Range<usize>,
}

struct ParquetTasks {
    table: Arc<ParquetTable>,
    choice: Choice,
    scan: Scan,
    tasks: Vec<Vec<Piece>>,
    filters: Vec<Arc<DynamicFilter>>,
    key_sets: Vec<(Arc<dyn crate::data::KeySet>, Expr)>,
    context: Context,
}

struct ParquetWorker<'a> {
    tasks: &'a ParquetTasks,
    open: Option<OpenPart>,
}

struct OpenPart {
    file: usize,
    footer: Arc<Footer>,
    reader: Reader,
    /// For each emitted column, its one value, unless the reader gives it.
    constants: Vec<Option<Scalar>>,
}

impl Tasks for ParquetTasks {
    fn count(&self) -> Option<usize> {
        Some(self.tasks.len())
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(ParquetWorker { tasks: self, open: None })
    }
}

impl ParquetTasks {
    /// One of the source's columns as a file has it: a column in its own type, or a literal.
    fn in_file(&self, column: usize, file: usize, footer: &Footer) -> Expr {
        let data_type = self.scan.source.columns()[column].data_type.clone();
        let (at, otherwise) = match &self.choice.origins[column] {
            Origin::Path(_, values) => (None, &values[file]),
            Origin::Filled(at, values) => (Some(*at), &values[file]),
            Origin::Content(at) => (Some(*at), &Value::Null),
            Origin::RowNumber => (None, &Value::Null),
        };
        let stored =
            at.and_then(|at| self.table.field(file, at)).map(|field| (field, &footer.columns[field].data_type));
        // A column of NULLs may have any type, even one that cannot be cast to the table's.
        match stored.filter(|&(field, own)| *own == data_type || !footer.is_all_null(field)) {
            Some((field, own)) => Expr::Column(field, own.clone()),
            None => Expr::literal(otherwise.clone(), data_type),
        }
    }

    /// An expression over the source's columns as one over a file's.
    fn translate(&self, mut expr: Expr, file: usize, footer: &Footer) -> Expr {
        expr.replace_columns(&mut |column, to| {
            Some(match self.in_file(column, file, footer) {
                own if own.data_type() == *to => own,
                own => Expr::Cast { input: Box::new(own), to: to.clone(), or_null: false },
            })
        });
        expr
    }

    fn open(&self, file: usize) -> Result<OpenPart> {
        let known = &self.table.files[file];
        let opened = known.stored.open()?;
        let read = || Footer::read(&opened, &self.context)?.converted(&self.table.conversions);
        let footer = known.footer.clone().map_or_else(|| read().map(Arc::new), Ok)?;
        let is_known = |field: &usize| *field < footer.columns.len();
        if footer.group_rows() != known.group_rows || !self.table.layouts[known.layout].iter().flatten().all(is_known) {
            return Err(Error::data(format!("'{}' was changed while the query ran", opened.name)));
        }
        let (mut fields, mut constants) = (Vec::new(), Vec::new());
        for &column in &self.scan.columns {
            let own = self.in_file(column, file, &footer);
            own.for_each_column(&mut |field| fields.push(field));
            constants.push(if let Expr::Literal(scalar) = own { Some(scalar) } else { None });
        }
        let filter = self.scan.filter.clone().map(|filter| self.translate(filter, file, &footer));
        let mut reader = Reader::new(opened, footer.clone(), &fields, filter.as_ref(), &self.context)?;
        for (set, key) in &self.key_sets {
            reader.add_key_set(set.clone(), &self.translate(key.clone(), file, &footer))?;
        }
        Ok(OpenPart { file, footer, reader, constants })
    }

    /// Gives a batch from a file's reader the table's columns and types.
    fn complete(&self, batch: Batch, file: usize, constants: &[Option<Scalar>]) -> Result<Batch> {
        let mut columns = batch.columns;
        for (at, (constant, &column)) in constants.iter().zip(&self.scan.columns).enumerate() {
            let column = &self.scan.source.columns()[column];
            match (constant, columns.get(at).map(|own| own.data_type())) {
                (Some(scalar), _) => columns.insert(at, scalar.repeat(batch.rows)?),
                (_, Some(DataType::Dictionary(..))) if column.data_type == TEXT => {}
                (_, own) if own == Some(&column.data_type) => {}
                _ => {
                    let place = format!("'{}', column \"{}\"", self.table.files[file].stored.name, column.name);
                    columns[at] = self.widened(&columns[at], column).map_err(|error| error.within(place))?;
                }
            }
        }
        Ok(Batch::new(columns, batch.rows))
    }

    /// A file's column in the table's type. If that would change a value, the column has to become text.
    fn widened(&self, own: &ArrayRef, Column { name, data_type }: &Column) -> Result<ArrayRef> {
        let own = crate::data::plain(own);
        // SQL's cast would take a backslash in the text for an escape.
        if let Some(texts) = own.as_string_view_opt().filter(|_| *data_type == BLOB) {
            return Ok(Arc::new(texts.clone().to_binary_view()));
        }
        let is_kept = |wide: &ArrayRef| {
            !may_round(own.data_type(), data_type)
                || expr::cast_column(wide, own.data_type()).is_ok_and(|back| *back == *own)
        };
        expr::cast_column(&own, data_type).ok().filter(is_kept).ok_or_else(|| {
            let values = vec![(name.clone(), String::new())];
            Error::data(format!("a value does not fit {}, the type that other files need", types::name(data_type)))
                .with_hint("read the files apart, cast the column, and join them with UNION ALL")
                .with_revision(Revision::Widen { table: self.table.key.clone(), values })
        })
    }
}

/// Whether a cast to a common type can succeed and yet change a value.
fn may_round(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (List(from), List(to)) | (Map(from, _), Map(to, _)) => may_round(from.data_type(), to.data_type()),
        (Struct(from), Struct(to)) => from.iter().any(|from| {
            let mut namesakes = to.iter().filter(|to| to.name().eq_ignore_ascii_case(from.name()));
            namesakes.any(|to| may_round(from.data_type(), to.data_type()))
        }),
        (Timestamp(from, _), Timestamp(to, _)) => from > to,
        _ => to.is_floating() && !from.is_floating() && !from.is_null(),
    }
}

impl Worker for ParquetWorker<'_> {
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool> {
        let tasks = self.tasks;
        let Some(pieces) = tasks.tasks.get(task) else { return Ok(false) };
        for &Piece { file, group, ref rows } in pieces {
            let open = self.open.take().filter(|open| open.file == file).map_or_else(|| tasks.open(file), Ok)?;
            let OpenPart { footer, reader, constants, .. } = self.open.insert(open);
            let dynamic = || {
                let mut filters: Vec<_> = tasks.filters.iter().filter_map(|filter| lock(filter).clone()).collect();
                let all = if filters.len() > 1 { Expr::And(filters) } else { filters.pop()? };
                Some(tasks.translate(all, file, footer))
            };
            // The reader's batches leave no room for the columns that the file lacks.
            let most_rows = (tasks.context.budget.batch_bytes() / 8 / constants.iter().flatten().count().max(1)).max(1);
            let numbered = tasks.choice.row_number();
            let mut next =
                numbered.map_or(0, |_| (footer.group_rows()[..group].iter().sum::<usize>() + rows.start) as i64);
            let mut emit = |mut batch: Batch| {
                if let Some(at) = numbered {
                    let first = next;
                    next += batch.rows as i64;
                    batch.columns[at] = Arc::new(Int64Array::from_iter_values(first..next));
                }
                emit(batch)
            };
            reader.read(group, rows.clone(), &dynamic, &mut |batch| match batch.rows <= most_rows {
                true => emit(tasks.complete(batch, file, constants)?),
                false => batch.chunks(most_rows).try_for_each(|part| emit(tasks.complete(part, file, constants)?)),
            })?;
        }
        Ok(true)
    }
}
