//! A client's settings, from the `AWS_*` variables.

use std::collections::BTreeMap;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{ClientConfigKey, ClientOptions, RetryConfig};
use reqwest::header::{HeaderMap, HeaderValue, IF_NONE_MATCH};

use crate::error::{Error, Result};

const DEFAULT_ATTEMPTS: usize = 8;
/// The library's 30 seconds suit a read, which resumes where it stopped. A part must go in one piece.
const UPLOAD_TIMEOUT: &str = "10min";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Reading,
    Writing,
    /// Completing an upload only if its key is free. The library takes that header for a whole client or not at all.
    Creating,
}

pub fn variables() -> BTreeMap<String, String> {
    let text = |text: std::ffi::OsString| text.into_string().ok();
    std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value))).collect()
}

/// Reads the variables as AWS's own tools do, where the library differs: an empty one is not set,
/// and an endpoint that says `http://` means it. Also returns how often a request may be tried.
pub fn configure(variables: &BTreeMap<String, String>, purpose: Purpose) -> Result<(AmazonS3Builder, usize)> {
    let get = |name: &str| variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
    let mut builder = AmazonS3Builder::new();
    if purpose == Purpose::Creating {
        let headers = HeaderMap::from_iter([(IF_NONE_MATCH, HeaderValue::from_static("*"))]);
        builder = builder.with_client_options(ClientOptions::new().with_default_headers(headers));
    }
    if purpose != Purpose::Reading {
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
    check_credentials(&get)?;
    let attempts = get("AWS_MAX_ATTEMPTS").map_or(Ok(DEFAULT_ATTEMPTS), str::parse).ok().filter(|&count| count > 0);
    let attempts = attempts.ok_or_else(|| Error::invalid("AWS_MAX_ATTEMPTS must be a whole number from 1 up"))?;
    Ok((builder.with_retry(RetryConfig { max_retries: attempts - 1, ..RetryConfig::default() }), attempts))
}

/// Refuses variables that name some identity, and with which the library would use the machine's role instead.
fn check_credentials<'a>(get: &dyn Fn(&str) -> Option<&'a str>) -> Result<()> {
    let is_on = |name: &str| get(name).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"));
    if is_on("AWS_SKIP_SIGNATURE") {
        return Ok(());
    }
    let export = "set keys with: eval \"$(aws configure export-credentials --format env)\"";
    // In the order in which the library tries them, each with a variable that it is of no use without.
    for (source, needed) in [
        ("AWS_ACCESS_KEY_ID", None),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", Some("AWS_ROLE_ARN")),
        ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", None),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", Some("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")),
    ] {
        if get(source).is_some() {
            let missing = needed.filter(|needed| get(needed).is_none());
            let refusal = |needed| Error::unsupported(format!("{source} without {needed}")).with_hint(export);
            return missing.map_or(Ok(()), |needed| Err(refusal(needed)));
        }
    }
    if get("AWS_PROFILE").is_some() {
        return Err(Error::unsupported("AWS_PROFILE").with_hint(export));
    }
    if is_on("AWS_EC2_METADATA_DISABLED") {
        return Err(Error::invalid("S3 needs keys, and none are set").with_hint(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for a public bucket",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Builds no client, so nothing is ever sent.
    fn configured(variables: &[(&str, &str)]) -> Result<AmazonS3Builder> {
        configure(&variables.iter().map(|&(name, value)| (name.into(), value.into())).collect(), Purpose::Reading)
            .map(|found| found.0)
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
    fn a_source_of_credentials_is_taken_with_what_it_needs() {
        let uri = ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:1/");
        assert!(configured(&[uri, ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "/token")]).is_ok());
        assert!(configured(&[uri, ("AWS_ACCESS_KEY_ID", "id")]).is_ok());
        assert!(configured(&[uri, ("AWS_CONTAINER_AUTHORIZATION_TOKEN", "token")]).is_err());
    }

    #[test]
    fn a_wrong_variable_is_named_and_its_value_is_not() {
        for (name, value) in [
            ("AWS_SESSION_TOKEN", "hunter2\nx"),
            ("AWS_ENDPOINT_URL", "http://me:hunter2@127.0.0.1"),
            ("AWS_ENDPOINT_URL", "hunter2:9000"),
            ("AWS_MAX_ATTEMPTS", "hunter2"),
            ("AWS_PROFILE", "hunter2"),
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:1/hunter2"),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", "/hunter2"),
        ] {
            let refusal = configured(&[(name, value)]).err().unwrap().to_string();
            assert!(refusal.contains(name) && !refusal.contains("hunter2"), "{refusal}");
        }
    }
}
