//! The `mrsql` command: flags, scripts, the REPL and terminal output. It is no part of the library's API.

mod allocator;
mod args;
mod assistant;
pub mod binding;
mod commands;
mod complete;
mod grid;
mod help;
mod ipc;
mod output;
mod progress;
mod ranges;
#[cfg(test)]
mod reference;
mod repl;
mod screen;
mod script;
mod shell;
mod signals;
mod table;
mod tokens;

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::Path;

use clap::CommandFactory;

use self::args::{Args, Input};
use self::output::{Output, print, write_error};
use self::script::Text;
use self::shell::{Profiles, Shell};
pub use self::table::spell_rows;
use crate::cluster::{self, Cluster};
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::session::Session;

/// Runs the command with the process's arguments, and exits.
pub fn main() -> ! {
    main_with(std::env::args_os().collect())
}

fn main_with(args: Vec<std::ffi::OsString>) -> ! {
    // A panic comes back as the statement's error, so it needs no second message.
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|value| value == "0") {
        std::panic::set_hook(Box::new(|_| {}));
    }
    if args.iter().skip(1).eq([cluster::TASK_FLAG]) {
        cluster::task_main();
    }
    let outcome = catch_panic(|| run(Args::read(args)));
    if let Err(error) = &outcome {
        shell::report(error);
    }
    signals::give_way();
    std::process::exit(outcome.is_err_and(|error| error.kind() != ErrorKind::Closed).into())
}

fn run(mut args: Args) -> Result<()> {
    if args.man || args.completions.is_some() {
        return print_for_shell(args.completions);
    }
    let mut session = Session::with_settings(args.settings());
    session.allow_scripts();
    if let Some(master) = args.cluster.take() {
        session.use_cluster(Cluster::spark(master, args.spark_conf.clone()));
    }
    let tables = args.tables();
    tables.iter().for_each(|(name, path)| session.register_files(name, args.files(path)));
    if args.check {
        session.check_only();
    }
    args.param.iter().for_each(|(name, value)| session.set_param(name, value));
    if args.has_sql_on_stdin() {
        session.take_standard_input();
    }
    let interactive = args.inputs.is_empty() && !args.check && std::io::stdin().is_terminal();
    signals::watch(session.monitor(), interactive)?;
    if args.inputs.is_empty() && !interactive {
        args.inputs.push(Input::File("-".into()));
    }
    // Every script is read before any runs, so that a mistyped name changes nothing.
    let scripts: Vec<_> = args.inputs.into_iter().map(read_script).collect::<Result<_>>()?;
    let profile_file = args.profile.as_deref().map(ProfileFile::create).transpose()?;

    // The system frees a session's tables faster than dropping them would.
    let shell = Box::leak(Box::new(Shell::new(session, Output::new(args.format, !args.no_header)?)));
    shell.stats = args.stats;
    shell.checks_only = args.check;
    shell.said = interactive.then(Default::default);
    shell.profiles = profile_file.is_some().then(Profiles::default);
    let outcome = if interactive { repl::run(shell, &tables) } else { scripts.iter().try_for_each(|s| shell.run(s)) };
    let written = profile_file.zip(shell.profiles.as_ref()).map_or(Ok(()), |(file, profiles)| file.write(profiles));
    outcome.and(written)
}

fn read_script(input: Input) -> Result<Text> {
    match input {
        Input::Sql(sql) => Ok(Text::typed(sql)),
        Input::File(path) => Text::read(&path).inspect_err(|error| {
            if error.kind() == ErrorKind::Io {
                args::wrong_call(error.message());
            }
        }),
    }
}

/// Prints this shell's completions, or else the man page.
fn print_for_shell(shell: Option<clap_complete::Shell>) -> Result<()> {
    let mut text = Vec::new();
    match shell {
        Some(shell) => clap_complete::generate(shell, &mut Args::command(), "mrsql", &mut text),
        None => clap_mangen::Man::new(Args::command()).render(&mut text).map_err(write_error)?,
    }
    print(text)
}

/// Created before the first statement, so that a bad path costs no work.
struct ProfileFile<'a> {
    file: File,
    path: &'a Path,
}

impl<'a> ProfileFile<'a> {
    fn create(path: &'a Path) -> Result<Self> {
        Ok(Self { file: File::create(path).map_err(|cause| Self::error(path, &cause))?, path })
    }

    fn write(mut self, profiles: &Profiles) -> Result<()> {
        let json = serde_json::to_string_pretty(profiles).map_err(Error::internal)? + "\n";
        self.file.write_all(json.as_bytes()).map_err(|cause| Self::error(self.path, &cause))
    }

    fn error(path: &Path, cause: &std::io::Error) -> Error {
        Error::io(format!("write the profile to '{}'", path.display()), cause)
    }
}
