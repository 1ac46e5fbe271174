//! The command's flags.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, ValueEnum, ValueHint};

use super::output::Format;
use super::screen::harmless;
use crate::data::{Scalar, Value, types};
use crate::format::Format as FileFormat;
use crate::settings::Settings;
use crate::sql::FileView;
use crate::storage::is_standard_input;

const STDIN: &str = "/dev/stdin";
const EXAMPLES: &str = "\
Examples:
  mrsql sales.csv
      Open the REPL, with the file as the table sales
  mrsql -c \"SELECT city, sum(price) FROM 'sales.csv' GROUP BY city\"
      Print a result
  cat log.csv | mrsql --memory 256MiB -c \"FROM '/dev/stdin' ORDER BY time\"
      Sort a pipe of any length
  mrsql --reducers 8 -c \"COPY (FROM 'in/*.parquet' ORDER BY id) TO 'out/'\"
      Write eight sorted parts

Exit status:
  0 success, or the reader closed the pipe; 1 a statement or a write failed;
  2 a wrong call; 130 Ctrl-C; 143 SIGTERM";

/// SQL over CSV and Parquet files, compiled to MapReduce stages.
/// With neither -c nor -f, mrsql opens the REPL on a terminal, and otherwise runs
/// the script on standard input.
#[derive(Debug, Parser)]
#[command(name = "mrsql", version, after_help = EXAMPLES, args_override_self = true, next_line_help = true)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// Files, globs or folders to open as tables, each named after its file
    #[arg(value_name = "PATH", value_hint = ValueHint::AnyPath)]
    paths: Vec<String>,
    /// Run these statements; -c and -f repeat, and run in order
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,
    /// Run the statements in this file; - is standard input
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    file: Vec<PathBuf>,
    /// Name a file, glob or folder as a table
    #[arg(long, value_name = "NAME=PATH", value_parser = name_and_value)]
    table: Vec<(String, String)>,
    /// Bind $NAME as a value
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub param: Vec<(String, String)>,

    /// Only bind and plan the statements: write nothing, and start no script
    #[arg(long, conflicts_with = "profile")]
    pub check: bool,

    /// Read the tables of this call as lines, csv, tsv, json or text
    #[arg(long, help_heading = "Input", value_name = "FORMAT", ignore_case = true, hide_possible_values = true)]
    input: Option<InputFormat>,

    /// Take the first line of those tables as a row
    #[arg(long, help_heading = "Input")]
    no_input_header: bool,

    /// table, csv, tsv, json, ndjson, markdown, line, raw or arrow
    /// [default: table on a terminal, else csv]
    #[arg(long, help_heading = "Output", ignore_case = true, hide_possible_values = true, verbatim_doc_comment)]
    pub format: Option<Format>,
    /// Leave out the column names
    #[arg(long, help_heading = "Output")]
    pub no_header: bool,
    /// Print each query's counters on standard error
    #[arg(long, help_heading = "Output")]
    pub stats: bool,
    /// Write each query's counters to this file as JSON
    #[arg(long, help_heading = "Output", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub profile: Option<PathBuf>,

    /// Worker threads [default: all cores]
    #[arg(long, help_heading = "Settings", value_name = "N")]
    threads: Option<String>,
    /// The memory limit, as 512MiB or 2GB [default: half of the machine's]
    #[arg(long, help_heading = "Settings", value_name = "SIZE")]
    memory: Option<String>,
    /// Where spills go [default: the system's]
    #[arg(long, help_heading = "Settings", value_name = "DIR", value_hint = ValueHint::DirPath)]
    temp_dir: Option<String>,
    /// Partitions of the last shuffle [default: from the input's size]
    #[arg(long, help_heading = "Settings", value_name = "N")]
    reducers: Option<String>,

    /// Run the stages on a Spark master, as local[4] or spark://host:7077
    #[arg(long, help_heading = "Cluster", value_name = "MASTER")]
    pub cluster: Option<String>,
    /// Pass a setting to Spark
    #[arg(long, help_heading = "Cluster", value_name = "KEY=VALUE", value_parser = name_and_value, requires = "cluster")]
    pub spark_conf: Vec<(String, String)>,

    /// Print the completion script for bash, zsh, fish, elvish or powershell
    #[arg(long, help_heading = "Shell", value_name = "SHELL", exclusive = true, hide_possible_values = true)]
    pub completions: Option<clap_complete::Shell>,
    /// Print the man page
    #[arg(long, help_heading = "Shell", exclusive = true)]
    pub man: bool,

    /// Every `-c` and `-f`, in order.
    #[arg(skip)]
    pub inputs: Vec<Input>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum InputFormat {
    Lines,
    Csv,
    Tsv,
    #[value(aliases = ["jsonl", "ndjson"])]
    Json,
    // Hadoop's: tabs, no header and no quotes.
    Text,
}

#[derive(Debug)]
pub enum Input {
    Sql(String),
    File(PathBuf),
}

impl Args {
    /// Reads the process's arguments, and exits if they are wrong or only ask for help.
    pub fn read(given: Vec<std::ffi::OsString>) -> Self {
        let matches = Self::command().get_matches_from(given);
        let mut args = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let places = |flag| matches.indices_of(flag).into_iter().flatten();
        let commands = places("command").zip(args.command.drain(..).map(Input::Sql));
        let mut inputs: Vec<_> = commands.chain(places("file").zip(args.file.drain(..).map(Input::File))).collect();
        inputs.sort_by_key(|(place, _)| *place);
        args.inputs = inputs.into_iter().map(|(_, input)| input).collect();
        args
    }

    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        for (flag, name, value) in [
            ("--threads", "threads", &self.threads),
            ("--memory", "memory_limit", &self.memory),
            ("--temp-dir", "temp_directory", &self.temp_dir),
            ("--reducers", "reducers", &self.reducers),
        ] {
            if let Some(Err(error)) = value.as_ref().map(|value| settings.set(name, value)) {
                wrong_call(&format!("{flag}: {error}"));
            }
        }
        settings
    }

    /// Whether statements are typed or piped in.
    pub fn has_sql_on_stdin(&self) -> bool {
        let is_stdin =
            |input: &Input| matches!(input, Input::File(path) if path.to_str().is_some_and(is_standard_input));
        self.inputs.is_empty() || self.inputs.iter().any(is_stdin)
    }

    /// How to read one of the call's paths.
    pub fn files(&self, path: &str) -> FileView {
        let (format, options): (_, &[_]) = match self.input {
            None => (None, &[]),
            Some(InputFormat::Lines) => (Some(FileFormat::Lines), &[]),
            Some(InputFormat::Json) => (Some(FileFormat::Json), &[]),
            Some(InputFormat::Csv) => (Some(FileFormat::Csv), &[("delim", ",")]),
            Some(InputFormat::Tsv) => (Some(FileFormat::Csv), &[("delim", "\t")]),
            Some(InputFormat::Text) => (Some(FileFormat::Csv), &[("delim", "\t"), ("quote", ""), ("nullstr", r"\N")]),
        };
        // Naming the format replaces the guess at a header too.
        let header = match self.input {
            Some(InputFormat::Csv | InputFormat::Tsv) => Some(if self.no_input_header { "false" } else { "true" }),
            Some(InputFormat::Text) => Some("false"),
            Some(_) => None,
            None => self.no_input_header.then_some("false"),
        };
        let options = options.iter().copied().chain(header.map(|header| ("header", header)));
        let options = options.map(|(name, value)| (name.into(), Scalar::new(Value::Text(value.into()), types::TEXT)));
        FileView { format, path: path.into(), options: options.collect() }
    }

    /// The name and path of each table that the call opens.
    pub fn tables(&self) -> Vec<(String, String)> {
        let mut taken = HashSet::new();
        if let Some((name, _)) = self.table.iter().find(|(name, _)| !taken.insert(name.to_lowercase())) {
            wrong_call(&format!("--table gives the name '{name}' twice"));
        }
        let mut tables = self.table.clone();
        for path in &self.paths {
            let path = if path == "-" { STDIN } else { path };
            check_is_data(path);
            let stem = table_name(path);
            let mut names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
            tables.extend(names.find(|name| taken.insert(name.to_lowercase())).map(|name| (name, path.into())));
        }
        if self.has_sql_on_stdin() && tables.iter().any(|(_, path)| is_standard_input(path)) {
            wrong_call("standard input cannot be both a table and the script; give the SQL with -c");
        }
        tables
    }
}

/// Exits with status 2.
pub fn wrong_call(message: &str) -> ! {
    Args::command().error(ErrorKind::ValueValidation, harmless(message)).exit()
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("it needs a name, then =, then the value")
}

fn check_is_data(path: &str) {
    let first_word = path.split_whitespace().next().unwrap_or("").to_lowercase();
    if path.ends_with(".sql") {
        wrong_call(&format!("'{path}' is a script, not a table; run it with -f"));
    } else if let Err(cause) = std::fs::metadata(path) {
        if ["select", "from", "with", "copy", "describe", "summarize", "explain"].contains(&first_word.as_str()) {
            wrong_call("SQL goes after -c");
        } else if !path.contains(['*', '?', '[']) && !path.contains("://") {
            wrong_call(&format!("cannot open '{path}': {cause}"));
        }
    }
}

/// A name that needs no quotes, from the last part of the path that has one: `logs/*.csv` is `logs`.
fn table_name(path: &str) -> String {
    let name = Path::new(path).iter().rev().find_map(|part| {
        let stem = Path::new(part).file_prefix()?.to_str()?;
        let words: Vec<_> = stem.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        (!words.is_empty()).then(|| words.join("_"))
    });
    match name {
        Some(name) if name.starts_with(char::is_numeric) => format!("t_{name}"),
        Some(name) => name,
        None => "t".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_named_after_its_file() {
        let paths = ["a/sales.csv.gz", "Q1 report (final).csv", "2024-03.parquet", "logs/**/*.csv", "out/", "*.csv"];
        assert_eq!(paths.map(table_name), ["sales", "Q1_report_final", "t_2024_03", "logs", "out", "t"]);
    }
}
