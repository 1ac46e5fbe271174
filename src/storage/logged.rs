//! Recognizes Delta, Iceberg and Hudi tables, whose folders also hold the rows that their logs have deleted.

use std::collections::HashSet;
use std::path::Path;

use super::Input;
use super::hidden::is_hidden;
use crate::error::Error;

/// A folder, and the name of its format.
#[derive(PartialEq)]
pub struct LoggedTable(String, &'static str);

impl LoggedTable {
    /// The table whose log this object is a part of.
    #[cfg(feature = "s3")]
    pub fn of_key(key: &str) -> Option<Self> {
        let before = |name: &str| format!("/{key}").find(&format!("/{name}/")).map(|end| key[..end].to_owned());
        let iceberg = || before("metadata").filter(|_| is_iceberg_metadata(key)).map(|it| Self(it, "Iceberg"));
        LOGS.iter().find_map(|(log, format)| Some(Self(before(log)?, format))).or_else(iceberg)
    }

    /// Whether it has this object among its data.
    #[cfg(feature = "s3")]
    pub fn holds(&self, key: &str) -> bool {
        key.strip_prefix(&self.0).is_some_and(|rest| is_data(rest) && !rest.split('/').any(is_hidden))
    }

    /// The table that some of these local files are the data of.
    pub fn around(inputs: &[Input]) -> Option<Self> {
        let mut seen = HashSet::new();
        for path in inputs.iter().map(Input::name).filter(|name| is_data(name)) {
            let folders = Path::new(path).ancestors().skip(1).take_while(|&folder| seen.insert(folder));
            for folder in folders {
                let name = folder.file_name().unwrap_or_default().to_string_lossy();
                if let Some(format) = if name.contains('=') { None } else { format_of(folder) } {
                    return Some(Self(Path::new(".").join(folder).display().to_string(), format));
                } else if is_hidden(&name) {
                    break;
                }
            }
        }
        None
    }

    /// For a folder that is named as a table.
    pub fn refusal(&self) -> Error {
        Error::unsupported(format_args!("the {} table in '{}'", self.1, self.folder()))
            .with_hint("its folder also holds deleted rows; export it to Parquet with a tool that reads its log")
    }

    /// For files that a wildcard asks for.
    pub fn remark(&self) -> String {
        format!("'{}' is a table in {}'s format, and its files also hold rows that were deleted", self.folder(), self.1)
    }

    fn folder(&self) -> &str {
        self.0.strip_prefix("./").filter(|rest| !rest.is_empty()).unwrap_or(&self.0)
    }
}

const LOGS: [(&str, &str); 2] = [("_delta_log", "Delta"), (".hoodie", "Hudi")];

fn is_data(name: &str) -> bool {
    [".parquet", ".orc", ".avro"].iter().any(|extension| name.ends_with(extension))
}

fn is_iceberg_metadata(name: &str) -> bool {
    name.trim_end_matches(".gz").ends_with(".metadata.json")
}

fn format_of(folder: &Path) -> Option<&'static str> {
    let iceberg = || {
        let mut entries = folder.join("metadata").read_dir().ok()?.flatten();
        entries.any(|entry| is_iceberg_metadata(&entry.file_name().to_string_lossy())).then_some("Iceberg")
    };
    LOGS.iter().find(|(log, _)| folder.join(log).is_dir()).map(|(_, format)| *format).or_else(iceberg)
}
