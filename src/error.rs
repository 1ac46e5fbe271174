//! The one error type: what failed, where, and what to try.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A result whose failure is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed statement. Its text names the cause and the place, and ends with a remedy if one is known.
#[derive(Debug, Clone)]
pub struct Error(pub(crate) Box<Details>);

/// An error as it travels between processes. Its form is no part of the API.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Details {
    kind: ErrorKind,
    message: String,
    position: Option<Position>,
    excerpt: Option<String>,
    hint: Option<String>,
    revision: Option<Revision>,
    obstacle: Option<Obstacle>,
    #[serde(skip)]
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// What kept a statement from being bound, where a session may have a way around it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Obstacle {
    NoColumn,
    /// The statement is only checked, and depends on what earlier ones would have done.
    Unchecked,
}

/// The broad cause of an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not SQL.
    Syntax,
    /// The statement or a setting is wrong: an unknown name, mismatched types, a bad option.
    Invalid,
    /// Valid SQL that mrsql does not run.
    Unsupported,
    /// A value or a file's content is wrong: a bad cast, an overflow, a damaged file.
    Data,
    /// The system refused a read or a write.
    Io,
    /// Something that cannot be divided does not fit the memory limit.
    Memory,
    /// The statement was cancelled.
    Cancelled,
    /// Whoever was reading the rows wants no more of them.
    Closed,
    /// A fault in mrsql or in a library.
    Internal,
}

/// A place in SQL text. Both numbers start at 1, and columns count characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub line: usize,
    pub column: usize,
}

/// A guess about a table that proved wrong. The statement may succeed if it is bound again with this.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Revision {
    /// Columns of the named table need types that also hold these values: pairs of a name and a text.
    Widen { table: String, values: Vec<(String, String)> },
    /// A guessed split point of the named table fell inside a quoted field.
    ReadInOrder { table: String },
    /// The named table has backslashes before the quotes in its fields.
    Unescape { table: String },
    /// A Parquet DECIMAL of more than 38 digits needs them all.
    KeepDigits,
    /// The files of the named table that were not opened for its schema do not agree with it.
    OpenAll { table: String },
    /// A file of the named table is not in the order that it records.
    Shuffle { table: String },
    /// The statement names this column, which files have only on request.
    AddColumn(String),
}

impl Revision {
    /// The table that it is about, unless it is about all.
    pub fn table(&self) -> Option<&str> {
        match self {
            Self::Widen { table, .. }
            | Self::ReadInOrder { table }
            | Self::Unescape { table }
            | Self::OpenAll { table }
            | Self::Shuffle { table } => Some(table),
            Self::KeepDigits | Self::AddColumn(_) => None,
        }
    }
}

impl Error {
    /// An error with this cause and text, as a custom partitioner or aggregate may return.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details {
            kind,
            message,
            position: None,
            excerpt: None,
            hint: None,
            revision: None,
            obstacle: None,
            source: None,
        }))
    }

    /// The failure of a program's own code. The statement's error has it as its [source](std::error::Error::source).
    pub fn external(source: impl std::error::Error + Send + Sync + 'static) -> Self {
        let mut error = Self::data(source.to_string());
        error.0.source = Some(Arc::new(source));
        error
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What failed, without the SQL excerpt or the hint.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to try.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Refuses `feature` by name.
    pub(crate) fn unsupported(feature: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, format!("{feature} is not supported"))
    }

    pub(crate) fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    /// `action` completes "cannot …", as in `read 'x.csv'`.
    pub(crate) fn io(action: impl fmt::Display, cause: &std::io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action}: {cause}"))
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the reader of the rows has gone")
    }

    pub(crate) fn internal(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, format!("internal error: {message}"))
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Puts `context`, such as a file's name, before the message.
    pub(crate) fn within(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Points at a place in the statement, unless a more exact one is already set.
    pub(crate) fn at(mut self, position: Position) -> Self {
        self.0.position.get_or_insert(position);
        self
    }

    pub(crate) fn position(&self) -> Option<Position> {
        self.0.position
    }

    /// Adds the lines that show the place in the SQL.
    pub(crate) fn with_excerpt(mut self, excerpt: String) -> Self {
        self.0.excerpt = Some(excerpt);
        self
    }

    pub(crate) fn with_revision(mut self, revision: Revision) -> Self {
        self.0.revision = Some(revision);
        self
    }

    pub(crate) fn with_obstacle(mut self, obstacle: Obstacle) -> Self {
        self.0.obstacle = Some(obstacle);
        self
    }

    pub(crate) fn obstacle(&self) -> Option<&Obstacle> {
        self.0.obstacle.as_ref()
    }

    /// `reason` completes "it …", as in `reads 'x.csv'`.
    pub(crate) fn unchecked(reason: impl fmt::Display) -> Self {
        Self::invalid(format!("it {reason}")).with_obstacle(Obstacle::Unchecked)
    }

    pub(crate) fn is_unchecked(&self) -> bool {
        self.obstacle() == Some(&Obstacle::Unchecked)
    }

    pub(crate) fn revision(&self) -> Option<&Revision> {
        self.0.revision.as_ref()
    }
}

/// Turns a panic, ours or a library's, into an error.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::internal(text.unwrap_or("a panic")))
    })
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if let Some(excerpt) = &self.0.excerpt {
            write!(f, "\n{excerpt}")?;
        }
        if let Some(hint) = &self.0.hint {
            write!(f, "\nhint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

// A source is only ever read.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

impl From<arrow::error::ArrowError> for Error {
    fn from(cause: arrow::error::ArrowError) -> Self {
        Self::data(cause.to_string())
    }
}
