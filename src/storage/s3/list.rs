//! Finds the objects that an address names, by the rules of local paths.

use glob::{MatchOptions, Pattern};

use super::{Address, Bucket, Entry, Object, Task};
use crate::context::Context;
use crate::dataset::manifest::{self, Manifest};
use crate::error::{Error, Result};
use crate::storage::hidden::{self, Wildcard};
use crate::storage::logged::LoggedTable;

/// The object that stands in a folder while a job replaces its parts.
pub const COMMITTING: &str = "_COMMITTING";

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The objects, in name order, and the manifest of a folder that has one.
pub fn find(path: &str, context: &Context) -> Result<(Vec<Object>, Option<Manifest>)> {
    let address = Address::parse(path)?;
    let (bucket, wanted) = (Bucket::for_reading(&address.bucket)?, address.clone());
    let remarks = context.clone();
    let (mut entries, manifest) =
        Task::start(async move { search(&bucket, &wanted, &remarks).await }).wait(&context.monitor)?;
    entries.sort_by(|one, other| one.key.split('/').cmp(other.key.split('/')));
    Ok((entries.into_iter().map(|entry| Object::new(&address.bucket, entry, context)).collect(), manifest))
}

async fn search(bucket: &Bucket, address: &Address, context: &Context) -> Result<(Vec<Entry>, Option<Manifest>)> {
    let (key, prefix) = (&address.key, address.prefix());
    if key.contains(WILDCARDS) {
        return Ok((expand(bucket, address, context).await?, None));
    }
    // An answer to HEAD gives no reason for a refusal, and a listing's does.
    let head = if *key == prefix { Ok(None) } else { bucket.head(key).await };
    let entries = match head {
        Ok(Some(entry)) if entry.size > 0 => return Ok((vec![entry], None)),
        Err(error) if !error.message().contains("answered 4") => return Err(error),
        _ => bucket.list(&prefix, true, |_| true).await?,
    };
    if entries.is_empty() {
        let missing = || Error::invalid(format!("cannot read '{address}': there is no such object or folder"));
        return Ok((vec![head?.ok_or_else(missing)?], None));
    }
    check_whole(bucket, &entries)?;
    if let Some(table) = logged_table(&entries, &entries) {
        return Err(table.refusal());
    }
    let manifest = read_manifest(bucket, &prefix, &entries).await?;
    let entries: Vec<_> = entries.into_iter().filter(|entry| !is_hidden(&entry.key[prefix.len()..])).collect();
    if entries.is_empty() && manifest.is_none() {
        return Err(Error::invalid(format!("the folder '{address}' has no files to read"))
            .with_hint("names that begin with _ or . are passed over"));
    }
    Ok((entries, manifest))
}

/// The manifest of the folder that has these entries.
async fn read_manifest(bucket: &Bucket, prefix: &str, entries: &[Entry]) -> Result<Option<Manifest>> {
    let key = format!("{prefix}{}", manifest::FILE_NAME);
    let Some(entry) = entries.iter().find(|entry| entry.key == key && entry.size > 0) else { return Ok(None) };
    let text = bucket.get_range(&key, entry.tag.clone(), 0..entry.size).await?;
    Manifest::parse(&text).map_err(|error| error.within(format!("'{}'", bucket.address(&key))))
}

/// Refuses a folder that may hold the parts of two jobs.
pub fn check_whole(bucket: &Bucket, entries: &[Entry]) -> Result<()> {
    let Some(folder) = entries.iter().find_map(|entry| committing_folder(&entry.key)) else { return Ok(()) };
    Err(Error::data(format!(
        "'{}' is not whole: a job is committing it, or was killed while it did",
        bucket.address(folder)
    ))
    .with_hint("wait for that job; if it was killed, run it again"))
}

fn committing_folder(key: &str) -> Option<&str> {
    key.strip_suffix(COMMITTING).filter(|folder| folder.is_empty() || folder.ends_with('/'))
}

fn is_hidden(path: &str) -> bool {
    path.split('/').any(hidden::is_hidden)
}

/// A table that has its log among `listed`, and some of `wanted` among its data.
fn logged_table(listed: &[Entry], wanted: &[Entry]) -> Option<LoggedTable> {
    let mut tables: Vec<_> = listed.iter().filter_map(|entry| LoggedTable::of_key(&entry.key)).collect();
    tables.dedup();
    tables.into_iter().find(|table| wanted.iter().any(|entry| table.holds(&entry.key)))
}

/// The objects that match, or if there are none, those in the folders that match.
async fn expand(bucket: &Bucket, address: &Address, context: &Context) -> Result<Vec<Entry>> {
    let key = &address.key;
    let whole = if key.ends_with("**") { format!("{key}/*") } else { key.trim_end_matches('/').into() };
    let pattern = Pattern::new(&whole)
        .map_err(|cause| Error::invalid(format!("'{address}' is not a valid glob: {}", cause.msg)))?;
    let options =
        MatchOptions { require_literal_separator: true, require_literal_leading_dot: true, case_sensitive: true };
    let wildcard = Wildcard::new(&whole);
    let matches = |path: &str| path == whole || pattern.matches_with(path, options) && wildcard.keeps(path);
    let is_inside =
        |path: &str| path.match_indices('/').any(|(end, _)| matches(&path[..end]) && !is_hidden(&path[end + 1..]));
    let fixed = &key[..key.find(WILDCARDS).unwrap_or(0)];
    let is_deep = whole[fixed.len()..].contains('/');
    for (deep, wanted) in [(is_deep, &matches as &(dyn Fn(&str) -> bool + Sync)), (true, &is_inside)] {
        let is_telling = |key: &str| committing_folder(key).is_some() || LoggedTable::of_key(key).is_some();
        let listed = bucket.list(fixed, deep, |entry| wanted(&entry.key) || is_telling(&entry.key));
        let (entries, mut marks): (Vec<_>, Vec<_>) =
            listed.await?.into_iter().partition(|entry| wanted(&entry.key) && committing_folder(&entry.key).is_none());
        if !entries.is_empty() {
            logged_table(&marks, &entries).into_iter().for_each(|table| context.notice(table.remark()));
            let own = format!("{}{COMMITTING}", &fixed[..fixed.rfind('/').map_or(0, |end| end + 1)]);
            if !own.starts_with(fixed) {
                marks.extend(bucket.head(&own).await.ok().flatten());
            }
            let holds = |folder: &str| entries.iter().any(|entry| entry.key.starts_with(folder));
            marks.retain(|mark| committing_folder(&mark.key).is_some_and(holds));
            return check_whole(bucket, &marks).map(|()| entries);
        }
    }
    Err(Error::invalid(format!("no file matches '{address}'")))
}
