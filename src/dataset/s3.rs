//! A folder of parts on S3, which has no rename.
//!
//! Files are sent as multipart uploads to their final keys, and completed only at the commit. That takes many
//! requests, so a [`Mark`] keeps other jobs and readers out meanwhile. If the commit is cut short, the mark stays.
//! A job that replaces the whole folder must then be run again. Any other has left a [`Recovery`], by which the next
//! job makes the folder whole.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::change::{self, Change};
use super::committer::{Committer, StagedFiles, TaskOutput};
use super::existing::{self, Entry, Existing};
use super::hive;
use super::manifest::{self, Manifest, Part};
use super::target::{Mode, Snapshot, Target};
use crate::context::{Context, lock};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::output::Outlet;
use crate::storage::s3::{self, ATTEMPTS, Address, Bucket, COMMITTING, Mark, Task, Upload, Uploads, Watch};

/// What begins the note of a mark that has a [`Recovery`]. The rest names the object that holds it.
const RECOVERY: &str = "recovery ";
const POLL: Duration = Duration::from_millis(200);

/// The uploads of the committing process, or of one task.
pub struct S3Files {
    bucket: Bucket,
    /// That of the target.
    prefix: String,
    /// Names the place where tasks note their uploads, so that the committer can abort those that it does not take.
    job: String,
    uploads: Uploads,
}

impl S3Files {
    pub fn new(path: &str, job: &str, context: &Context) -> Result<Self> {
        let address = Address::parse(path)?;
        let bucket = Bucket::for_writing(&address.bucket)?;
        Ok(Self { uploads: Uploads::new(bucket.clone(), context), bucket, prefix: address.prefix(), job: job.into() })
    }

    fn notes(&self) -> String {
        format!("{}{ATTEMPTS}{}/", self.prefix, self.job)
    }
}

impl StagedFiles for S3Files {
    fn create(&self, path: &str) -> io::Result<Box<dyn Outlet>> {
        Ok(Box::new(self.uploads.create(format!("{}{path}", self.prefix))))
    }

    fn are_cheap(&self) -> bool {
        false
    }
}

impl TaskOutput for S3Files {
    fn hand_over(&self) -> Result<String> {
        let note = serde_json::to_string(&self.uploads.finish()?).map_err(Error::internal)?;
        let (bucket, bytes) = (self.bucket.clone(), note.clone().into_bytes());
        let key = format!("{}{}.json", self.notes(), s3::random_name());
        self.uploads.commit(async move { bucket.put(&key, bytes).await }).map(|()| note)
    }
}

pub struct S3Folder {
    files: S3Files,
    keys: Keys,
}

/// Where a target is.
#[derive(Clone)]
struct Keys {
    bucket: Bucket,
    target: Target,
    /// The prefix of the folder whose manifest describes the target, and the way from there.
    base: String,
    partition: String,
    context: Context,
}

impl S3Folder {
    pub fn claim(target: &Target, context: &Context) -> Result<(Self, Existing)> {
        let files = S3Files::new(&target.path, &s3::random_name(), context)?;
        let mut keys = Keys::new(target, context)?;
        let look = async move {
            keys.find_base().await;
            let (mut existing, is_marked) = keys.existing().await?;
            // What a commit has half done is judged when this job's turn comes.
            if is_marked && keys.target.mode != Mode::Create {
                existing.entries.retain(|_| existing.manifest.is_some() && keys.target.mode.is_incremental());
            }
            Ok((keys, existing))
        };
        let (keys, existing) = Task::start(look).wait(&context.monitor)?;
        Ok((Self { files, keys }, existing))
    }
}

pub fn snapshot(path: &str, context: &Context) -> Result<Snapshot> {
    let keys = Keys::new(&Target { path: path.into(), mode: Mode::Overwrite, before_reading: None }, context)?;
    Task::start(async move { Ok(keys.existing().await?.0.entries.into()) }).wait(&context.monitor)
}

/// Refuses a partition of a folder that some job is committing.
pub fn check_enclosing_marks(path: &str, context: &Context) -> Result<()> {
    let address = Address::parse(path)?;
    let prefix = address.prefix();
    let (root, partitions) = hive::split_partitions(&prefix);
    for (way, _) in existing::enclosing(partitions) {
        let (bucket, key) = (Bucket::for_reading(&address.bucket)?, format!("{root}{way}{COMMITTING}"));
        // A reader may have no right to look there.
        let check = async move { s3::check_whole(&bucket, bucket.head(&key).await.ok().flatten().as_slice()) };
        Task::start(check).wait(&context.monitor)?;
    }
    Ok(())
}

/// The manifest of a folder, if the reader may see it.
pub fn manifest(folder: &str, context: &Context) -> Result<Option<Manifest>> {
    let address = Address::parse(folder)?;
    let (bucket, key) = (Bucket::for_reading(&address.bucket)?, address.prefix() + manifest::FILE_NAME);
    let text = Task::start(async move { Ok(bucket.get(&key).await.ok().flatten()) }).wait(&context.monitor)?;
    let parsed = text.map_or(Ok(None), |text| Manifest::parse(&text));
    parsed.map_err(|error| error.within(format!("'{folder}{}'", manifest::FILE_NAME)))
}

impl StagedFiles for S3Folder {
    fn create(&self, path: &str) -> io::Result<Box<dyn Outlet>> {
        self.files.create(path)
    }

    fn are_cheap(&self) -> bool {
        false
    }
}

impl Committer for S3Folder {
    fn share(&self) -> String {
        self.files.uploads.watch_notes(self.files.notes());
        self.files.job.clone()
    }

    fn adopt(&self, output: &str, _: &[Part]) -> Result<()> {
        serde_json::from_str(output).map(|uploads| self.files.uploads.adopt(uploads)).map_err(Error::internal)
    }

    fn rename(&self, _: &str, _: &str) -> Result<bool> {
        Ok(false)
    }

    fn commit(&self, job: Manifest) -> Result<()> {
        let (sent, context, mut watch) = (self.files.uploads.finish()?, &self.keys.context, Watch::default());
        loop {
            let keys = self.keys.clone();
            let mark = Task::start(async move { keys.bucket.head(&keys.mark()).await }).wait(&context.monitor)?;
            if mark.as_ref().is_none_or(|mark| watch.is_dead(&mark.tag)) {
                context.check_cancelled()?;
                let commit = self.keys.clone().commit(mark.and_then(|mark| mark.tag), sent.clone(), job.clone());
                match self.files.uploads.commit(commit) {
                    Err(error) if error.kind() == ErrorKind::Closed => {}
                    outcome => return outcome?,
                }
            }
            std::thread::sleep(POLL);
            context.check_cancelled()?;
        }
    }
}

/// What makes a folder whole after a commit was cut short. One that only added files is undone, so that its job can
/// be run again. One that replaces files is finished, since some of them may be gone. Both can be done twice.
#[derive(Default, Serialize, Deserialize)]
struct Recovery {
    complete: Vec<Upload>,
    abort: Vec<Upload>,
    delete: Vec<String>,
    /// Keys and texts, in order: the manifest, and `_SUCCESS`.
    put: Vec<(String, String)>,
}

impl Recovery {
    async fn run(&self, bucket: &Bucket, folder: &str) -> Result<()> {
        let complete = |upload| async move {
            let Err(error) = bucket.complete_upload(&upload).await else { return Ok(()) };
            if !error.message().contains("NoSuchUpload") {
                return Err(error);
            }
            let is_done = bucket.head(&upload.key).await?.is_some_and(|object| object.size == upload.bytes);
            let hint = format!(
                "a killed job's upload has expired; delete '{}', and write that partition again",
                bucket.address(&format!("{folder}{COMMITTING}"))
            );
            if is_done { Ok(()) } else { Err(error.with_hint(hint)) }
        };
        s3::for_all(self.complete.clone(), complete).await?;
        let abort = |Upload { key, id, .. }| async move { bucket.abort_upload(&key, id).await.or(Ok(())) };
        s3::for_all(self.abort.clone(), abort).await?;
        bucket.delete(folder, self.delete.clone()).await?;
        for (key, text) in &self.put {
            bucket.put(key, text.clone().into()).await?;
        }
        Ok(())
    }
}

/// How a commit failed.
enum Failure {
    /// The folder is as it was.
    Harmless(Error),
    /// The folder is not whole, and the uploads are of no more use.
    Torn(Error),
    /// The folder is not whole, and the next job will complete the uploads.
    Unfinished(Error),
}

impl Keys {
    fn new(target: &Target, context: &Context) -> Result<Self> {
        let address = Address::parse(&target.path)?;
        let (bucket, base) = (Bucket::for_writing(&address.bucket)?, address.prefix());
        Ok(Self { bucket, target: target.clone(), base, partition: String::new(), context: context.clone() })
    }

    /// The key of a path in the target.
    fn key(&self, path: &str) -> String {
        format!("{}{}{path}", self.base, self.partition)
    }

    fn mark(&self) -> String {
        format!("{}{COMMITTING}", self.base)
    }

    fn is_replaced_whole(&self) -> bool {
        !self.target.mode.is_incremental() && self.partition.is_empty()
    }

    async fn manifest(&self, folder: &str) -> Result<Option<Manifest>> {
        let key = format!("{folder}{}", manifest::FILE_NAME);
        let Some(text) = self.bucket.get(&key).await? else { return Ok(None) };
        Manifest::parse(&text).map_err(|error| error.within(format!("'{}'", self.bucket.address(&key))))
    }

    /// Looks for a manifest above the target that counts it as a partition. A job may have no right to read there.
    async fn find_base(&mut self) {
        let prefix = self.base.clone();
        let (root, partitions) = hive::split_partitions(&prefix);
        for (way, partition) in existing::enclosing(partitions) {
            let base = format!("{root}{way}");
            let is_base =
                |manifest: Manifest| self.target.mode.is_incremental() || existing::encloses(&manifest, partition);
            if self.manifest(&base).await.ok().flatten().is_some_and(is_base) {
                (self.base, self.partition) = (base, partition.into());
                return;
            }
        }
    }

    /// Also says whether the target holds a mark.
    async fn existing(&self) -> Result<(Existing, bool)> {
        let prefix = self.key("");
        let mut objects =
            self.bucket.list(&prefix, true, |object| !object.key[prefix.len()..].starts_with(ATTEMPTS)).await?;
        let is_marked = objects.extract_if(.., |object| object.key == self.mark()).count() > 0;
        let entry = |object: s3::Entry| Entry {
            path: object.key[prefix.len()..].into(),
            version: object.tag.unwrap_or_default(),
        };
        let mut entries: Vec<_> = objects.into_iter().map(entry).collect();
        entries.sort();
        let may_have_manifest =
            !self.partition.is_empty() || entries.iter().any(|entry| entry.path == manifest::FILE_NAME);
        let manifest = match if may_have_manifest { self.manifest(&self.base).await } else { Ok(None) } {
            Err(error) if self.is_replaced_whole() && error.kind() == ErrorKind::Data => None,
            manifest => manifest?,
        };
        Ok((Existing { manifest, partition: self.partition.clone(), entries }, is_marked))
    }

    /// Takes the mark, from a dead job if `dead_tag` is its tag, and fails as closed if another job is quicker.
    /// The inner error leaves the uploads to the next job.
    async fn commit(self, dead_tag: Option<String>, sent: Vec<Upload>, job: Manifest) -> Result<Result<()>> {
        let (bucket, path) = (&self.bucket, &self.target.path);
        let dead_note = if dead_tag.is_some() { Mark::note(bucket, &self.mark()).await? } else { None };
        let dead_job = dead_note.as_deref().and_then(|note| note.strip_prefix(RECOVERY));
        let was_torn = dead_note.is_some() && dead_job.is_none();
        if was_torn && !(self.is_replaced_whole() && self.target.mode == Mode::Overwrite) {
            return Err(Error::data(format!("'{path}' is not whole: a job was killed while it replaced the folder"))
                .with_hint("write the whole folder again with OVERWRITE true"));
        }
        // Keeping a dead job's name keeps its recovery within reach, should this job die too.
        let name = dead_job.map_or_else(s3::random_name, Into::into);
        let recovery_key = format!("{}{ATTEMPTS}{name}/recovery.json", self.base);
        let note = if self.is_replaced_whole() { "overwrite".into() } else { format!("{RECOVERY}{name}") };
        let mut mark = Mark::take(bucket, &self.mark(), dead_tag, &note).await?.ok_or_else(Error::closed)?;
        let work = async {
            if dead_job.is_some() {
                self.recover(&recovery_key).await.map_err(Failure::Torn)?;
            }
            self.change(&sent, job, was_torn, &recovery_key).await
        };
        let cut_short = |error: Error, hint: &str| match error.hint().is_some_and(|own| own.contains(COMMITTING)) {
            true => error,
            false => error.with_hint(format!("the commit was cut short, so the folder is not whole; {hint}")),
        };
        let outcome = match mark.keep_during(work).await? {
            Ok(()) => Ok(()),
            Err(Failure::Harmless(error)) if !was_torn => Err(error),
            Err(Failure::Unfinished(error)) => {
                return Ok(Err(cut_short(error, "the next job that writes it finishes that")));
            }
            Err(Failure::Harmless(error)) => return Err(error),
            Err(Failure::Torn(error)) if self.is_replaced_whole() => {
                return Err(cut_short(error, "write it again with OVERWRITE true"));
            }
            Err(Failure::Torn(error)) => return Err(cut_short(error, "run the job again")),
        };
        mark.release().await.map_err(|error| cut_short(error, "run the job again"))?;
        if !self.is_replaced_whole() || dead_job.is_some() {
            bucket.delete(&self.base, vec![recovery_key]).await.ok();
        }
        outcome.map(Ok)
    }

    async fn recover(&self, key: &str) -> Result<()> {
        let Some(text) = self.bucket.get(key).await? else { return Ok(()) };
        let damaged =
            |cause: &dyn std::fmt::Display| Error::data(format!("'{}' is damaged: {cause}", self.bucket.address(key)));
        let recovery: Recovery = serde_json::from_slice(&text).map_err(|cause| damaged(&cause))?;
        let uploads = recovery.complete.iter().chain(&recovery.abort).map(|upload| &upload.key);
        if !uploads
            .chain(&recovery.delete)
            .chain(recovery.put.iter().map(|put| &put.0))
            .all(|key| key.starts_with(&self.base))
        {
            return Err(damaged(&"it names objects outside the folder"));
        }
        recovery.run(&self.bucket, &self.base).await
    }

    async fn change(&self, sent: &[Upload], job: Manifest, was_torn: bool, recovery_key: &str) -> Result<(), Failure> {
        let (mut existing, _) = self.existing().await.map_err(Failure::Harmless)?;
        // The mark shows that a job wrote the folder, though its manifest may be missing or old.
        if was_torn {
            let parts = existing.data().map(|entry| Part { path: entry.path.clone(), ..Part::default() });
            let own = parts.filter(|part| job.parts.iter().any(|new| new.path == part.path)).collect::<Vec<_>>();
            existing.manifest.get_or_insert_with(|| job.clone()).parts.extend(own);
        }
        let change = change::plan(&self.target, &existing, job, &self.context).map_err(Failure::Harmless)?;
        let had_success = existing.entries.iter().any(|entry| entry.path == manifest::SUCCESS);
        if self.is_replaced_whole() {
            return self.apply(change, sent, had_success).await.map_err(Failure::Torn);
        }
        let only_adds = change.removed.is_empty();
        let recovery = match only_adds {
            true => self.undoing(sent, &existing, had_success),
            false => self.finishing(&change, had_success).map(|rest| Recovery { complete: sent.to_vec(), ..rest }),
        };
        let recovery = recovery.map_err(Failure::Harmless)?;
        let text = serde_json::to_vec(&recovery).map_err(|cause| Failure::Harmless(Error::internal(cause)))?;
        self.bucket.put(recovery_key, text).await.map_err(Failure::Harmless)?;
        match self.apply(change, sent, had_success).await {
            Ok(()) => Ok(()),
            Err(error) if !only_adds => Err(Failure::Unfinished(error)),
            Err(error) if recovery.run(&self.bucket, &self.base).await.is_ok() => Err(Failure::Harmless(error)),
            Err(error) => Err(Failure::Torn(error)),
        }
    }

    fn undoing(&self, sent: &[Upload], existing: &Existing, had_success: bool) -> Result<Recovery> {
        let delete = sent.iter().map(|upload| upload.key.clone()).collect();
        let mut recovery = Recovery { abort: sent.to_vec(), delete, ..Recovery::default() };
        let (manifest_key, success_key) =
            (format!("{}{}", self.base, manifest::FILE_NAME), self.key(manifest::SUCCESS));
        match &existing.manifest {
            Some(manifest) => recovery.put.push((manifest_key, manifest.to_json()?)),
            None if !existing.is_foreign() => recovery.delete.push(manifest_key),
            None => {}
        }
        if had_success {
            recovery.put.push((success_key, String::new()))
        } else {
            recovery.delete.push(success_key)
        }
        Ok(recovery)
    }

    /// What is left to do once the uploads are complete.
    fn finishing(&self, change: &Change, had_success: bool) -> Result<Recovery> {
        let mut put = Vec::new();
        if let Some(manifest) = &change.manifest {
            put.push((format!("{}{}", self.base, manifest::FILE_NAME), manifest.to_json()?));
        }
        put.extend((had_success || change.manifest.is_some()).then(|| (self.key(manifest::SUCCESS), String::new())));
        let added = change.added.iter().map(|path| self.key(path));
        let kept: HashSet<_> = added.chain(put.iter().map(|put| put.0.clone())).collect();
        let delete = change.removed.iter().map(|path| self.key(path)).filter(|key| !kept.contains(key)).collect();
        Ok(Recovery { delete, put, ..Recovery::default() })
    }

    async fn apply(&self, mut change: Change, sent: &[Upload], had_success: bool) -> Result<()> {
        let (bucket, tags) = (&self.bucket, &Mutex::new(HashMap::new()));
        if had_success {
            bucket.delete(&self.base, vec![self.key(manifest::SUCCESS)]).await?;
        }
        let complete = |upload: Upload| async move {
            let tag = bucket.complete_upload(&upload).await?;
            lock(tags).insert(upload.key, tag);
            Ok(())
        };
        s3::for_all(sent.to_vec(), complete).await?;
        for part in change.manifest.iter_mut().flat_map(|manifest| manifest.parts.iter_mut().rev().take(sent.len())) {
            part.etag = lock(tags).remove(&format!("{}{}", self.base, part.path)).flatten();
        }
        self.finishing(&change, had_success)?.run(bucket, &self.base).await
    }
}
