//! What the tests share: a scratch folder to run the command in, and results as text.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use mrsql::{Result, Session};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_mrsql");

/// A path inside the project.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The files with this extension in one of the project's folders, in name order.
pub fn project_files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(project(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect();
    paths.sort();
    paths
}

/// A query's rows, with values spelled as in CSV output but unquoted, and `None` for NULL.
pub fn cells(session: &mut Session, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
    let batches = session.query(sql)?.collect::<Result<Vec<_>>>()?;
    Ok(batches.iter().flat_map(|batch| mrsql::cli::spell_rows(batch.columns(), batch.num_rows())).collect())
}

/// A query's rows, each as its values joined by commas, with `NULL` for NULL.
#[track_caller]
pub fn rows(session: &mut Session, sql: &str) -> Vec<String> {
    let line =
        |row: Vec<Option<String>>| row.iter().map(|c| c.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join(",");
    cells(session, sql).unwrap().into_iter().map(line).collect()
}

/// An empty folder, in which the command runs and which is removed afterwards.
pub struct Scratch(TempDir);

/// How a process ended.
#[derive(Debug)]
pub struct Run {
    /// `None` if a signal killed it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder in which `testdata/` and `queries/` are the project's.
    pub fn with_samples() -> Self {
        let scratch = Self::new();
        for folder in ["testdata", "queries"] {
            std::os::unix::fs::symlink(project(folder), scratch.path(folder)).unwrap();
        }
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and any folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The names in a folder, hidden ones too, in order.
    #[track_caller]
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A program that runs in this folder, with `mrsql` on its path.
    pub fn program(&self, program: &str) -> Command {
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.current_dir(self.path("")).env("PATH", path).env("HOME", self.path("")).env_remove("RUST_BACKTRACE");
        command
    }

    pub fn mrsql(&self, args: &[&str]) -> Run {
        Run::of(self.program(BINARY).args(args))
    }

    pub fn sql(&self, sql: &str) -> Run {
        self.mrsql(&["-c", sql])
    }

    /// Runs a line of bash, for pipes and redirections.
    pub fn shell(&self, line: &str) -> Run {
        Run::of(self.program("bash").args(["-c", line]))
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Standard output, of a run that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// Asserts the exit status, and that standard error has each of `words`.
    #[track_caller]
    pub fn fails(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} are not all in: {}", self.stderr);
    }
}

/// Whether `text` is `pattern`, in which `...` stands for anything, line ends included.
fn matches_pattern(pattern: &str, text: &str) -> bool {
    let pieces: Vec<_> = pattern.split("...").map(regex::escape).collect();
    regex::Regex::new(&format!("(?s)^{}$", pieces.join(".*"))).unwrap().is_match(text)
}

/// Compares each output that a file shows, a slice of its `text`, with what was printed, and
/// describes those that differ. With `UPDATE=1` it also mends the file.
pub fn check_outputs(path: &Path, text: &str, outputs: &[(&str, String)]) -> Vec<String> {
    let mut mended = text.to_owned();
    let mut wrong = Vec::new();
    for (shown, printed) in outputs.iter().rev().filter(|(shown, printed)| !matches_pattern(shown, printed)) {
        let start = shown.as_ptr().addr() - text.as_ptr().addr();
        mended.replace_range(start..start + shown.len(), printed);
        let line = text[..start].lines().count() + 1;
        wrong.push(format!("{}:{line} shows\n{shown}but this was printed:\n{printed}", path.display()));
    }
    if !wrong.is_empty() && std::env::var_os("UPDATE").is_some() {
        fs::write(path, mended).unwrap();
    }
    wrong
}
