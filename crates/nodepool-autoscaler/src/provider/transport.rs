//! HTTP as all providers need it: no redirects, no hidden retries, bounded replies.

use std::{collections::HashSet, error::Error as _, net::IpAddr, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header::RETRY_AFTER};
use reqwest::{Certificate, Client, Request, Url, redirect};
use serde::{Deserialize, de::DeserializeOwned};

use super::{Error, ErrorKind, Result};

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Debug)]
pub struct Transport(Client);

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// The body of an error from OCI or an HTTP provider.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Complaint {
    pub code: String,
    pub message: String,
}

/// Follows the tokens of a paged list.
#[derive(Default)]
pub struct Pages {
    pub token: Option<String>,
    seen: HashSet<String>,
}

impl Transport {
    /// A client for the server at `url`. With `ca`, it trusts that authority alone.
    pub fn new(url: &Url, ca: Option<&str>) -> Result<Self> {
        let mut client = Client::builder()
            .user_agent(concat!("trimtab-nodepool-autoscaler/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT);
        if is_on_this_machine(url) {
            client = client.no_proxy();
        }
        if let Some(ca) = ca {
            let certificates = Certificate::from_pem_bundle(ca.as_bytes()).ok().filter(|found| !found.is_empty());
            let unreadable = || ErrorKind::Auth.because("the Secret's key ca.crt holds no PEM certificate");
            client = client.tls_certs_only(certificates.ok_or_else(unreadable)?);
        } else if url.scheme() == "http" {
            // Spares loading the system's certificates, which may be absent.
            client = client.tls_certs_only([]);
        }
        client.build().map(Self).map_err(|error| ErrorKind::Invalid.because(describe(error)))
    }

    pub async fn send(&self, request: Request) -> Result<Reply> {
        let origin = request.url().origin().ascii_serialization();
        let lost = |error| ErrorKind::Transient.because(format!("{origin}: {}", describe(error)));
        let mut response = self.0.execute(request).await.map_err(lost)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(ErrorKind::Transient.because(format!("a reply is over {} MiB", MAX_REPLY_BYTES >> 20)));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply { status: response.status(), headers: std::mem::take(response.headers_mut()), body: body.into() })
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let mut json = serde_json::Deserializer::from_slice(&self.body);
        serde_path_to_error::deserialize(&mut json).map_err(unreadable)
    }

    /// A body that is not the provider's, such as a gateway's error page, is never quoted.
    pub fn complaint(&self) -> Complaint {
        self.json().unwrap_or_default()
    }

    /// What the status alone says about a failure.
    pub fn kind(&self) -> ErrorKind {
        match self.status.as_u16() {
            401 | 403 => ErrorKind::Auth,
            404 => ErrorKind::NotFound,
            429 => ErrorKind::Throttled,
            408 | 409 | 412 | 500.. => ErrorKind::Transient,
            _ => ErrorKind::Invalid,
        }
    }

    pub fn error(&self, kind: ErrorKind, call: &str, complaint: &Complaint) -> Error {
        let status = format!("HTTP {}", self.status.as_u16());
        let detail = if self.status.is_redirection() { "redirects are not followed" } else { &complaint.message };
        let parts: Vec<_> = [call, &status, &complaint.code, detail].into_iter().filter(|p| !p.is_empty()).collect();
        let retry_after = self.header(RETRY_AFTER.as_str()).and_then(|seconds| seconds.trim().parse().ok());
        let retry_after = retry_after.map(|seconds| Duration::from_secs(seconds).min(MAX_RETRY_AFTER));
        Error { kind, message: parts.join(": "), retry_after }
    }
}

impl Pages {
    /// Takes a reply's token, and says whether there is another page. An empty page is not the end.
    pub fn turn(&mut self, next: Option<&str>) -> Result<bool> {
        self.token = next.filter(|token| !token.is_empty()).map(String::from);
        match &self.token {
            Some(token) if !self.seen.insert(token.clone()) => {
                Err(ErrorKind::Transient.because("the list has no end: a page token came twice"))
            }
            token => Ok(token.is_some()),
        }
    }
}

/// Reads the URL in a field of `spec.infrastructure.provider`.
pub fn base_url(field: &str, text: &str) -> Result<Url> {
    let invalid = |why: &str| ErrorKind::Invalid.because(format!("spec.infrastructure.provider.{field} {why}"));
    let url = Url::parse(text).map_err(|error| invalid(&format!("is not a URL: {error}")))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(invalid("must begin with https:// or http://"));
    }
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err(invalid("must have no user, password, query or fragment; credentials go into credentialsSecret"));
    }
    Ok(url)
}

/// `base` with further path segments, each of which stays one segment whatever it holds.
pub fn join(base: &Url, segments: &[&str]) -> Result<Url> {
    if let Some(segment) = segments.iter().find(|segment| matches!(**segment, "" | "." | "..")) {
        return Err(ErrorKind::Invalid.because(format!("{segment:?} cannot name a resource")));
    }
    let mut url = base.clone();
    url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(segments);
    Ok(url)
}

/// The region, which becomes a part of a host name.
pub fn host_label(region: &str) -> Result<&str> {
    if region.is_empty() || !region.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
        let message = format!("spec.infrastructure.region is {region:?}; it must be a name such as eu-west-1");
        return Err(ErrorKind::Invalid.because(message));
    }
    Ok(region)
}

pub fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || address(url).is_some_and(|address| address.is_loopback())
}

/// A reply of success that makes no sense: the call may well have taken effect.
pub fn unreadable(error: impl std::fmt::Display) -> Error {
    ErrorKind::Transient.because(format!("the reply cannot be read: {error}"))
}

/// Loopback and the metadata services, which no proxy can reach for us.
fn is_on_this_machine(url: &Url) -> bool {
    is_loopback(url)
        || address(url).is_some_and(|address| match address {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.segments()[..2] == [0xfd00, 0xec2],
        })
}

fn address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    root.map_or_else(|| error.to_string(), |root| format!("{error}: {root}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment() {
        let base = base_url("http.url", "https://vms.example/api/").unwrap();
        assert_eq!(join(&base, &["v1", "a/../b?c#d%2e"]).unwrap().path(), "/api/v1/a%2F..%2Fb%3Fc%23d%252e");
        assert!(["", ".", ".."].iter().all(|name| join(&base, &["v1", name]).is_err()));
    }

    #[test]
    fn a_bad_url_is_refused_without_being_quoted() {
        for url in ["vms.example/hunter2", "ftp://hunter2", "https://u:hunter2@vms.example", "http://a/?k=hunter2"] {
            let message = base_url("http.url", url).unwrap_err().message;
            assert!(message.contains("provider.http.url") && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_region_cannot_change_the_domain() {
        assert!(host_label("us-ashburn-1").is_ok());
        assert!(["", "evil.example/", "a#", "a@b"].iter().all(|region| host_label(region).is_err()));
    }

    #[test]
    fn loopback_is_told_by_address() {
        let loopback = |url| is_loopback(&Url::parse(url).unwrap());
        assert!(["http://127.0.0.2:1", "http://[::1]", "http://localhost"].into_iter().all(loopback));
        assert!(!["http://127.0.0.1.example", "http://localhost.example", "http://10.0.0.1"].into_iter().any(loopback));
    }
}
