//! Turns a failed request into a message that holds no credentials.
//!
//! S3's answer to a bad signature repeats the key's id and the whole request, session token and all,
//! and the library's errors quote that answer. So only its code and its message are passed on.

use object_store::client::{HttpError, HttpErrorKind};

use crate::error::{Error, ErrorKind};

const SECRETS: [&str; 5] =
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_TOKEN", "AWS_SSE_CUSTOMER_KEY_BASE64"];

/// `action` completes "cannot …".
pub fn explain(action: &str, cause: &object_store::Error) -> Error {
    use object_store::Error::*;
    let root = causes(cause).last().unwrap_or(cause);
    let reason = reason(&root.to_string(), SECRETS.iter().filter_map(|name| std::env::var(name).ok()));
    let (reason, hint) = match cause {
        Precondition { .. } => ("it was changed while the query ran".into(), "run the query again"),
        _ if reason.starts_with("NoSuchBucket") => (reason, "check the bucket's name and AWS_ENDPOINT_URL"),
        NotFound { .. } => (reason, "it may have been removed while the query ran"),
        PermissionDenied { .. } | Unauthenticated { .. } => (reason, KEYS),
        _ if ["403", "AccessDenied", "Signature", "AccessKey", "Token"].iter().any(|word| reason.contains(word)) => {
            (reason, KEYS)
        }
        _ if reason.contains("region") => (reason, "set AWS_REGION to the bucket's region"),
        _ if cause.to_string().contains("/latest/api/token") => {
            (format!("no keys are set, and the machine gave no role: {reason}"), KEYS)
        }
        _ => (reason, "check AWS_ENDPOINT_URL, AWS_REGION and the network"),
    };
    Error::new(ErrorKind::Io, format!("cannot {action}: {reason}")).with_hint(hint)
}

fn causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
}

pub fn is_timeout(error: &object_store::Error) -> bool {
    let mut kinds = causes(error).filter_map(|cause| cause.downcast_ref::<HttpError>()).map(HttpError::kind);
    kinds.any(|kind| kind == HttpErrorKind::Timeout)
}

/// The library gives the status of some requests only as text.
pub fn has_status(error: &object_store::Error, status: &str) -> bool {
    causes(error).any(|cause| cause.to_string().contains(&format!("status code: {status}")))
}

const KEYS: &str = "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and what they may do";

fn reason(text: &str, secrets: impl Iterator<Item = String>) -> String {
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let reason = match (element("Code"), element("Message")) {
        (Some(code), Some(message)) => format!("{code}: {message}"),
        (Some(code), None) => code.into(),
        // The status, without whatever page came with it.
        _ => match text.split_once("status code: ") {
            Some((_, rest)) => format!("the server answered {}", rest.split(':').next().unwrap_or(rest)),
            None => text.split(['<', '\n']).next().unwrap_or(text).into(),
        },
    };
    secrets.filter(|secret| secret.len() >= 3).fold(reason, |reason, secret| reason.replace(&secret, "[hidden]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_keeps_neither_the_request_nor_a_key() {
        let answer = "Server returned non-2xx status code: 403 Forbidden: <Error><Code>SignatureDoesNotMatch</Code>\
            <Message>Bad for AKIA1.</Message><CanonicalRequest>x-amz-security-token:TOKEN</CanonicalRequest></Error>";
        assert_eq!(reason(answer, ["AKIA1".into()].into_iter()), "SignatureDoesNotMatch: Bad for [hidden].");
        let page = "Server returned non-2xx status code: 502 Bad Gateway: your headers were TOKEN";
        assert_eq!(reason(page, [].into_iter()), "the server answered 502 Bad Gateway");
    }
}
