//! Sessions and relations as values that never change. Every call works on a fork, so none waits for another.

use std::sync::Arc;

use mrsql::arrow::array::{ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, NullArray, StringArray};
use mrsql::arrow::compute::SortOptions;
use mrsql::arrow::datatypes::SchemaRef;
use mrsql::cli::binding;
use mrsql::{ArrowTypes, Error, ErrorKind};
use pyo3::prelude::*;

use crate::code::{Code, Function};
use crate::error::{OrRaise, invalid, to_python};
use crate::job::{self, Job, Stop, call_python};
use crate::rows::{Ending, Rows, Stream, ending};
use crate::stream::{Foreign, import_schema};

#[pyclass(frozen, module = "mrsql._native")]
pub struct Session(mrsql::Session);

#[pyclass(frozen, module = "mrsql._native")]
pub struct Relation(mrsql::Relation);

#[pyclass(frozen, module = "mrsql._native")]
pub struct Schema(SchemaRef);

/// What a script has left. Its statements up to a failure keep their effect.
#[pyclass(frozen, get_all, module = "mrsql._native")]
pub struct Answer {
    session: Py<Session>,
    failure: Option<Py<PyAny>>,
    relation: Option<Py<Relation>>,
    /// What goes under the rows of a statement that has run. `None` for a query.
    remarks: Option<String>,
    ending: Ending,
}

#[derive(FromPyObject)]
enum Parameter {
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    /// The name of a type, and a value in JSON.
    Other(String, String),
}

/// Each column's name and SQL type.
pub fn columns(schema: &SchemaRef) -> Vec<(String, String)> {
    schema.fields().iter().map(|field| (field.name().clone(), binding::type_name(field.data_type()))).collect()
}

fn arrow_types(is_classic: bool) -> ArrowTypes {
    if is_classic { ArrowTypes::Classic } else { ArrowTypes::Views }
}

fn value_of(parameter: Option<Parameter>) -> mrsql::Result<ArrayRef> {
    Ok(match parameter {
        None => Arc::new(NullArray::new(1)),
        Some(Parameter::Boolean(truth)) => Arc::new(BooleanArray::from(vec![truth])),
        Some(Parameter::Integer(number)) => match i32::try_from(number) {
            Ok(small) => Arc::new(Int32Array::from(vec![small])),
            Err(_) => Arc::new(Int64Array::from(vec![number])),
        },
        Some(Parameter::Float(number)) => Arc::new(Float64Array::from(vec![number])),
        Some(Parameter::Text(text)) => Arc::new(StringArray::from(vec![text])),
        Some(Parameter::Other(type_name, json)) => {
            let mut session = mrsql::Session::new();
            session.set_param("json", &json);
            let cast = session.query(&format!("SELECT CAST($json::JSON AS {type_name})")).map(|mut rows| rows.next());
            let batch = cast.and_then(|batch| batch.unwrap_or_else(|| Err(invalid("it has no value"))));
            let refusal = |cause: Error| {
                Error::new(cause.kind(), format!("cannot pass a {type_name} as a parameter: {}", cause.message()))
            };
            batch.map_err(refusal)?.column(0).clone()
        }
    })
}

impl Session {
    fn with(&self, change: impl FnOnce(&mut mrsql::Session)) -> Self {
        let mut fork = self.0.fork();
        change(&mut fork);
        Self(fork)
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python, settings: Vec<(String, String)>, allow_scripts: bool) -> PyResult<Self> {
        let mut session = mrsql::Session::new();
        settings.iter().try_for_each(|(name, value)| session.set(name, value)).or_raise(py)?;
        if allow_scripts {
            session.allow_scripts();
        }
        Ok(Self(session))
    }

    /// The settings, and no names.
    fn emptied(&self) -> Self {
        Self(mrsql::Session::with_settings(self.0.settings()))
    }

    fn with_path(&self, name: &str, path: &str) -> Self {
        self.with(|session| session.register_table(name, path))
    }

    fn with_relation(&self, name: &str, relation: &Relation) -> Self {
        self.with(|session| session.register(name, relation.0.clone()))
    }

    fn without(&self, name: &str) -> Self {
        self.with(|session| session.unregister(name))
    }

    fn with_function(&self, name: &str, adapter: Py<PyAny>, returns: &Schema, is_volatile: bool) -> PyResult<Self> {
        let [returns] = &returns.0.fields()[..] else {
            return Err(pyo3::exceptions::PyValueError::new_err("a function returns one type"));
        };
        let function = Function { code: Code::new(adapter), returns: returns.data_type().clone(), is_volatile };
        Ok(self.with(|session| session.register_function(name, function)))
    }

    fn run(
        &self,
        py: Python,
        script: String,
        parameters: Vec<(String, Option<Parameter>)>,
        resolver: Py<PyAny>,
        show: Option<Bound<PyAny>>,
    ) -> PyResult<Answer> {
        let resolve = move |name: &str| {
            call_python(|py| {
                let found: Option<Bound<Relation>> = resolver.bind(py).call1((name,))?.extract()?;
                Ok(found.map(|relation| relation.get().0.clone()))
            })
        };
        let mut job = Job::start(py, self.0.fork(), move |mut session, sender| {
            let bound =
                parameters.into_iter().try_for_each(|(name, value)| session.set_typed_param(&name, &value_of(value)?));
            let answer = bound.and_then(|()| session.sql_with(&script, resolve));
            session.clear_params();
            let _ = sender.send((session, answer));
        })?;
        let (session, answer) = match job.next(py, show.as_ref()) {
            Ok((session, answer)) => (session, answer.map_err(|error| to_python(py, &error))),
            Err(Stop::Interrupted(exception)) => match job.interrupt(py) {
                Some((session, _)) => (session, Err(exception)),
                None => return Err(exception),
            },
            Err(Stop::Failed(_)) => {
                return Err(Error::new(ErrorKind::Internal, "the job's thread has died")).or_raise(py);
            }
        };
        let (answer, failure) = match answer {
            Ok(answer) => (answer, None),
            Err(exception) => (mrsql::Answer::default(), Some(exception.into_value(py).into_any())),
        };
        Ok(Answer {
            failure,
            remarks: binding::remarks(&answer),
            ending: ending(answer.profile.as_ref(), session.notices()),
            relation: answer.relation.map(|relation| Py::new(py, Relation(relation))).transpose()?,
            session: Py::new(py, Self(session))?,
        })
    }

    fn collect(
        &self,
        py: Python,
        relation: &Relation,
        is_classic: bool,
        show: Option<Bound<PyAny>>,
    ) -> PyResult<(Rows, Ending)> {
        let relation = relation.0.clone();
        job::run(py, self.0.fork(), show.as_ref(), move |mut session| {
            let all = session.collect(&relation, arrow_types(is_classic))?;
            Ok((Rows::new(all.schema, all.batches), ending(Some(&all.profile), session.notices())))
        })
    }

    fn stream(
        &self,
        relation: &Relation,
        is_classic: bool,
        show: Option<Bound<PyAny>>,
        on_end: Bound<PyAny>,
    ) -> PyResult<Stream> {
        Stream::start(self.0.fork(), relation.0.clone(), arrow_types(is_classic), show.as_ref(), on_end)
    }

    fn explain(&self, py: Python, relation: &Relation) -> PyResult<String> {
        let relation = relation.0.clone();
        job::run(py, self.0.fork(), None, move |mut session| session.explain(&relation))
    }

    /// The columns, the first rows and one more as text, and the command's table of them.
    fn preview(
        &self,
        py: Python,
        relation: &Relation,
        most_rows: usize,
        show: Option<Bound<PyAny>>,
    ) -> PyResult<Preview> {
        let relation = relation.0.head(most_rows as u64 + 1).or_raise(py)?;
        job::run(py, self.0.fork(), show.as_ref(), move |mut session| {
            let head = session.collect(&relation, ArrowTypes::Views)?;
            let (cells, table) = binding::draw(&head, most_rows, &session)?;
            Ok((columns(&head.schema), cells, table))
        })
    }
}

type Preview = (Vec<(String, String)>, Vec<Vec<Option<String>>>, String);

#[pymethods]
impl Relation {
    /// With `is_held`, the stream's batches are in memory already, so all are taken at once.
    #[new]
    fn new(py: Python, source: &Bound<PyAny>, is_held: bool) -> PyResult<Self> {
        let stream = Foreign::open(source)?;
        let relation = py.detach(|| {
            if is_held {
                mrsql::Relation::from_batches(&stream.schema(), stream.collect::<mrsql::Result<_>>()?)
            } else {
                mrsql::Relation::from_reader(stream.into_reader())
            }
        });
        relation.map(Self).or_raise(py)
    }

    fn columns(&self) -> Vec<(String, String)> {
        columns(&self.0.schema())
    }

    fn head(&self, py: Python, rows: u64) -> PyResult<Self> {
        self.0.head(rows).map(Self).or_raise(py)
    }

    fn map(&self, py: Python, name: &str, schema: &Schema, adapter: Py<PyAny>) -> PyResult<Self> {
        self.0.map(name, &schema.0, Code::new(adapter)).map(Self).or_raise(py)
    }

    /// Each of `order_by` is a name, whether it descends, and whether its NULLs come first.
    fn reduce(
        &self,
        py: Python,
        name: &str,
        keys: Vec<String>,
        order_by: Vec<(String, bool, bool)>,
        schema: &Schema,
        adapter: Py<PyAny>,
    ) -> PyResult<Self> {
        let keys: Vec<_> = keys.iter().map(String::as_str).collect();
        let order_by: Vec<_> = order_by
            .iter()
            .map(|(name, descending, nulls_first)| (name.as_str(), SortOptions::new(*descending, *nulls_first)))
            .collect();
        self.0.reduce(name, &keys, &order_by, &schema.0, Code::new(adapter)).map(Self).or_raise(py)
    }
}

#[pymethods]
impl Schema {
    #[new]
    fn new(py: Python, source: &Bound<PyAny>) -> PyResult<Self> {
        match source.extract::<&str>() {
            Ok(text) => mrsql::parse_schema(text).map(Self).or_raise(py),
            Err(_) => Ok(Self(Arc::new(import_schema(source)?))),
        }
    }
}
