//! A bucket's client, set up from the `AWS_*` variables, and the requests that mrsql makes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{ClientConfigKey, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use object_store::{RetryConfig, UpdateVersion};
use tokio::sync::Semaphore;

use super::failure::explain;
use super::upload::Upload;
use crate::context::lock;
use crate::error::{Error, Result};

const DEFAULT_ATTEMPTS: usize = 8;
const LISTINGS_AT_ONCE: usize = 16;
/// The library's 30 seconds suit a read, which resumes where it stopped. A part must go in one piece.
const UPLOAD_TIMEOUT: &str = "10min";

/// Clients last, since they hold the open connections and a role's credentials.
static BUCKETS: Mutex<BTreeMap<(String, bool), Bucket>> = Mutex::new(BTreeMap::new());
/// Keeps a scan of thousands of columns within the limit on descriptors.
static READS: Semaphore = Semaphore::const_new(128);

/// It has no `Debug`, since its client's would show the key's id.
#[derive(Clone)]
pub struct Bucket {
    name: Arc<str>,
    client: AmazonS3,
}

/// An object, as it was listed.
pub struct Entry {
    pub key: String,
    pub size: u64,
    pub tag: Option<String>,
}

impl From<ObjectMeta> for Entry {
    fn from(meta: ObjectMeta) -> Self {
        Self { key: meta.location.into(), size: meta.size, tag: meta.e_tag }
    }
}

impl Bucket {
    pub fn for_reading(name: &str) -> Result<Self> {
        Self::connect(name, false)
    }

    pub fn for_writing(name: &str) -> Result<Self> {
        Self::connect(name, true)
    }

    fn connect(name: &str, uploads: bool) -> Result<Self> {
        let mut buckets = lock(&BUCKETS);
        if let Some(bucket) = buckets.get(&(name.into(), uploads)) {
            return Ok(bucket.clone());
        }
        // It fails if the program has chosen a provider of its own, which then serves.
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds in a fraction of AWS-LC's time"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let text = |text: std::ffi::OsString| text.into_string().ok();
        let variables = std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value)));
        let client = configure(&variables.collect(), uploads)?.with_bucket_name(name).build();
        let client = client
            .map_err(|cause| explain(&format!("set up s3://{name}"), &cause).with_hint("check the AWS_* variables"))?;
        Ok(buckets.entry((name.into(), uploads)).or_insert(Self { name: name.into(), client }).clone())
    }

    pub fn address(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    /// Makes a request about one key. `verb` is for the error.
    async fn ask<T, F>(&self, verb: &str, key: &str, request: impl FnOnce(Path) -> F) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let outcome = async { request(Path::parse(key)?).await };
        outcome.await.map_err(|cause| explain(&format!("{verb} '{}'", self.address(key)), &cause))
    }

    pub async fn head(&self, key: &str) -> Result<Option<Entry>> {
        self.ask("read", key, |path| async move { found(self.client.head(&path).await.map(Entry::from)) }).await
    }

    pub async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let get = |path| async move { self.client.get(&path).await?.bytes().await };
        self.ask("read", key, |path| async move { found(get(path).await) }).await
    }

    /// Fails if the object no longer has this tag.
    pub async fn get_range(&self, key: &str, tag: Option<String>, range: Range<u64>) -> Result<Bytes> {
        let (_turn, options) = (READS.acquire().await, GetOptions::new().with_if_match(tag).with_range(Some(range)));
        self.ask("read", key, |path| async move { self.client.get_opts(&path, options).await?.bytes().await }).await
    }

    /// The objects whose keys begin with `prefix`: all of them, or unless `deep`, those with no `/` after it.
    pub async fn list(&self, prefix: &str, deep: bool, keep: impl Fn(&Entry) -> bool) -> Result<Vec<Entry>> {
        if !deep || prefix.is_empty() || prefix.ends_with('/') {
            return Ok(self.list_pages(prefix, deep, &keep).await?.0);
        }
        // After the first page of a prefix that ends inside a name, SeaweedFS leaves out the later folders.
        let (mut entries, folders) = self.list_pages(prefix, false, &keep).await?;
        let listings: Vec<_> = folders.iter().map(|folder| self.list_pages(folder, true, &keep)).collect();
        let mut listings = stream::iter(listings).buffered(LISTINGS_AT_ONCE);
        while let Some((inside, _)) = listings.try_next().await? {
            entries.extend(inside);
        }
        Ok(entries)
    }

    /// The objects of one listing, and unless it is `deep`, its folders.
    async fn list_pages(
        &self,
        prefix: &str,
        deep: bool,
        keep: &impl Fn(&Entry) -> bool,
    ) -> Result<(Vec<Entry>, Vec<String>)> {
        let (mut entries, mut folders, mut page_token) = (Vec::new(), Vec::new(), None);
        loop {
            let options =
                PaginatedListOptions { delimiter: (!deep).then(|| "/".into()), page_token, ..Default::default() };
            let page = self.client.list_paginated(Some(prefix).filter(|prefix| !prefix.is_empty()), options).await;
            let page = page.map_err(|cause| explain(&format!("list '{}'", self.address(prefix)), &cause))?;
            let listed = page.result.objects.into_iter().map(Entry::from);
            entries.extend(listed.filter(|entry| entry.key.starts_with(prefix) && !entry.is_folder() && keep(entry)));
            folders.extend(page.result.common_prefixes.iter().map(|folder| format!("{folder}/")));
            page_token = page.page_token;
            if page_token.is_none() {
                return Ok((entries, folders));
            }
        }
    }

    pub async fn put(&self, key: &str, bytes: Vec<u8>) -> Result<()> {
        self.ask("write", key, |path| async move { self.client.put(&path, bytes.into()).await.map(drop) }).await
    }

    /// Writes the object only if it has this tag or, given none, does not exist. Returns its new tag if so.
    pub async fn put_if(&self, key: &str, tag: Option<String>, bytes: Vec<u8>) -> Result<Option<String>> {
        let mode =
            tag.map_or(PutMode::Create, |tag| PutMode::Update(UpdateVersion { e_tag: Some(tag), version: None }));
        let put = |path| async move {
            match self.client.put_opts(&path, bytes.into(), mode.into()).await {
                Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => Ok(None),
                outcome => Ok(Some(outcome?.e_tag.unwrap_or_default())),
            }
        };
        self.ask("write", key, put).await
    }

    /// `folder` is for the error.
    pub async fn delete(&self, folder: &str, keys: Vec<String>) -> Result<()> {
        let paths = stream::iter(keys).map(|key| Ok(Path::parse(key)?)).boxed();
        let deleted = self.client.delete_stream(paths).try_for_each(|_| async { Ok(()) }).await;
        deleted.map_err(|cause| explain(&format!("delete from '{}'", self.address(folder)), &cause))
    }

    /// Returns the upload's id.
    pub async fn begin_upload(&self, key: &str) -> Result<String> {
        self.ask("write", key, |path| async move { self.client.create_multipart(&path).await }).await
    }

    /// Returns the part's tag.
    pub async fn put_part(&self, upload: &Upload, number: usize, bytes: PutPayload) -> Result<String> {
        let put = |path| async move { self.client.put_part(&path, &upload.id, number, bytes).await };
        Ok(self.ask("write", &upload.key, put).await?.content_id)
    }

    pub async fn complete_upload(&self, upload: Upload) -> Result<()> {
        let Upload { key, id, tags } = upload;
        let parts = tags.into_iter().map(|content_id| PartId { content_id }).collect();
        self.ask("write", &key, |path| async move { self.client.complete_multipart(&path, &id, parts).await.map(drop) })
            .await
    }

    pub async fn abort_upload(&self, key: &str, id: String) -> Result<()> {
        self.ask("discard", key, |path| async move { self.client.abort_multipart(&path, &id).await }).await
    }
}

impl Entry {
    /// Consoles and Hadoop mark a folder with an empty object, whose last `/` the library drops.
    /// An empty file that is taken for one had no rows to lose.
    fn is_folder(&self) -> bool {
        let name = self.key.rsplit('/').next().unwrap_or_default();
        self.size == 0
            && !name.starts_with("part-")
            && name != "_SUCCESS"
            && (name.contains('=') || !name.contains('.'))
    }
}

fn found<T>(outcome: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Reads the variables as AWS's own tools do, where the library differs: an empty one is not set,
/// and an endpoint that says `http://` means it.
fn configure(variables: &BTreeMap<String, String>, uploads: bool) -> Result<AmazonS3Builder> {
    let get = |name: &str| variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
    let mut builder = AmazonS3Builder::new();
    if uploads {
        builder = builder.with_config(Key::Client(ClientConfigKey::Timeout), UPLOAD_TIMEOUT);
    }
    for (name, value) in
        variables.keys().filter(|name| name.starts_with("AWS_")).filter_map(|name| Some((name, get(name)?)))
    {
        let Ok(key) = name.to_ascii_lowercase().parse() else { continue };
        // The library would panic, with the value in its message.
        if matches!(
            key,
            Key::AccessKeyId | Key::Token | Key::Region | Key::DefaultRegion | Key::Endpoint | Key::S3Endpoint
        ) && !value.bytes().all(|byte| byte.is_ascii_graphic())
        {
            return Err(Error::invalid(format!("{name} holds a space, or a character that is not printable ASCII")));
        }
        builder = builder.with_config(key, value);
    }
    if let Some(endpoint) = builder.get_config_value(&Key::S3Endpoint).or(builder.get_config_value(&Key::Endpoint)) {
        let url = reqwest::Url::parse(&endpoint).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.filter(|url| url.username().is_empty() && url.password().is_none()).ok_or_else(|| {
            Error::invalid("AWS_ENDPOINT_URL must be an http:// or https:// address, with no user or password")
        })?;
        if url.scheme() == "http" && get("AWS_ALLOW_HTTP").is_none() {
            builder = builder.with_allow_http(true);
        }
    }
    let sources = [
        "AWS_ACCESS_KEY_ID",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    ];
    let is_on = |name: &str| get(name).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"));
    if sources.iter().all(|name| get(name).is_none()) && !is_on("AWS_SKIP_SIGNATURE") {
        // Going on would use the machine's role in its place.
        if get("AWS_PROFILE").is_some() {
            return Err(Error::unsupported("AWS_PROFILE")
                .with_hint("set the profile's keys with: eval \"$(aws configure export-credentials --format env)\""));
        }
        if is_on("AWS_EC2_METADATA_DISABLED") {
            return Err(Error::invalid("S3 needs keys, and none are set").with_hint(
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for a public bucket",
            ));
        }
    }
    let attempts = get("AWS_MAX_ATTEMPTS").map_or(Ok(DEFAULT_ATTEMPTS), str::parse).ok().filter(|&count| count > 0);
    let attempts = attempts.ok_or_else(|| Error::invalid("AWS_MAX_ATTEMPTS must be a whole number from 1 up"))?;
    Ok(builder.with_retry(RetryConfig { max_retries: attempts - 1, ..RetryConfig::default() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Builds no client, so nothing is ever sent.
    fn configured(variables: &[(&str, &str)]) -> Result<AmazonS3Builder> {
        configure(&variables.iter().map(|&(name, value)| (name.into(), value.into())).collect(), false)
    }

    #[test]
    fn variables_are_read_as_awss_tools_read_them() {
        let variables =
            [("AWS_ACCESS_KEY_ID", "id\r"), ("AWS_SESSION_TOKEN", ""), ("AWS_ENDPOINT_URL", "http://127.0.0.1:1")];
        let builder = configured(&variables).unwrap();
        let keys = [Key::AccessKeyId, Key::Token, Key::Client(ClientConfigKey::AllowHttp)];
        assert_eq!(keys.map(|key| builder.get_config_value(&key)), [Some("id".into()), None, Some("true".into())]);
    }

    #[test]
    fn a_wrong_variable_is_named_and_its_value_is_not() {
        for (name, value) in [
            ("AWS_SESSION_TOKEN", "hunter2\nx"),
            ("AWS_ENDPOINT_URL", "http://me:hunter2@127.0.0.1"),
            ("AWS_ENDPOINT_URL", "hunter2:9000"),
            ("AWS_MAX_ATTEMPTS", "hunter2"),
            ("AWS_PROFILE", "hunter2"),
        ] {
            let refusal = configured(&[(name, value)]).err().unwrap().to_string();
            assert!(refusal.contains(name) && !refusal.contains("hunter2"), "{refusal}");
        }
    }
}
