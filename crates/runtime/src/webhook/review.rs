//! `admission.k8s.io/v1` reviews: what the API server asks, and what a handler answers.

use crate::api::RawResource;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use kube::core::Status;
use kube::core::admission::{AdmissionRequest, AdmissionReview};
use serde::de::{DeserializeOwned, Error as _};
use serde_json::{Value, json};
use std::ops::Deref;

/// One write that the API server is about to make. Its objects stay undecoded until a handler asks for them.
#[derive(Debug)]
pub struct Request {
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// Empty for a write to the object itself.
    pub sub_resource: String,
    inner: AdmissionRequest<RawResource>,
}

impl Deref for Request {
    type Target = AdmissionRequest<RawResource>;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

impl Request {
    /// The object as it would be stored. A deletion has none.
    pub fn object<T: DeserializeOwned>(&self) -> serde_json::Result<Option<T>> {
        self.object.as_ref().map(|object| serde_json::from_str(object.raw.json())).transpose()
    }

    /// The object as it is stored. A creation has none.
    pub fn old_object<T: DeserializeOwned>(&self) -> serde_json::Result<Option<T>> {
        self.old_object.as_ref().map(|object| serde_json::from_str(object.raw.json())).transpose()
    }

    pub(super) fn from_review(body: &[u8]) -> serde_json::Result<Self> {
        let review: AdmissionReview<RawResource> = serde_json::from_slice(body)?;
        let request = review.request.ok_or_else(|| serde_json::Error::missing_field("request"))?;
        let [namespace, sub_resource] =
            [&request.namespace, &request.sub_resource].map(|field| field.clone().unwrap_or_default());
        Ok(Self { namespace, sub_resource, inner: request })
    }
}

/// A handler's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Response {
    pub verdict: Verdict,
    /// Shown to the client, as `kubectl`'s "Warning:" lines.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    Patch(json_patch::Patch),
    Deny { code: u16, message: String },
}

impl Response {
    pub fn allow() -> Self {
        Self { verdict: Verdict::Allow, warnings: Vec::new() }
    }

    /// Allows the write with `patch` applied. An empty patch is no patch.
    pub fn patch(patch: json_patch::Patch) -> Self {
        let verdict = if patch.is_empty() { Verdict::Allow } else { Verdict::Patch(patch) };
        Self { verdict, warnings: Vec::new() }
    }

    /// Allows the write, turning the object that was sent, `before`, into `after`.
    pub fn change(before: &Value, after: &Value) -> Self {
        Self::patch(json_patch::diff(before, after))
    }

    /// Refuses the write. The client sees `code` as the HTTP status.
    pub fn deny(code: u16, message: impl Into<String>) -> Self {
        Self { verdict: Verdict::Deny { code, message: message.into() }, warnings: Vec::new() }
    }

    /// Adds a warning. The API server drops one that has control characters, so they become spaces.
    pub fn warn(mut self, warning: impl AsRef<str>) -> Self {
        self.warnings.push(warning.as_ref().replace(char::is_control, " "));
        self
    }

    pub(super) fn into_review(self, uid: &str) -> Value {
        let mut response = json!({ "uid": uid, "allowed": true });
        match self.verdict {
            Verdict::Allow => {}
            Verdict::Patch(patch) => {
                response["patchType"] = json!("JSONPatch");
                response["patch"] = json!(STANDARD.encode(json!(patch).to_string()));
            }
            Verdict::Deny { code, message } => {
                response["allowed"] = json!(false);
                response["status"] = json!(Status { code, reason: reason(code).into(), message, ..Status::default() });
            }
        }
        if !self.warnings.is_empty() {
            response["warnings"] = json!(self.warnings);
        }
        json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response })
    }
}

/// Some clients choose whether to retry by the reason, not by the code.
fn reason(code: u16) -> &'static str {
    match code {
        400 => "BadRequest",
        403 => "Forbidden",
        409 => "Conflict",
        422 => "Invalid",
        429 => "TooManyRequests",
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_escapes_keys_in_its_paths() {
        let review = Response::change(&json!({ "m": {} }), &json!({ "m": { "a/b~c": "1" } })).into_review("7");
        let patch = STANDARD.decode(review["response"]["patch"].as_str().unwrap()).unwrap();
        let patch: Value = serde_json::from_slice(&patch).unwrap();
        assert_eq!(patch, json!([{ "op": "add", "path": "/m/a~1b~0c", "value": "1" }]));
        assert_eq!(review["response"]["patchType"], "JSONPatch");
    }

    #[test]
    fn no_change_is_a_plain_allowance() {
        assert_eq!(Response::change(&json!({}), &json!({})), Response::allow());
    }

    #[test]
    fn a_denial_carries_its_code_and_one_line_warnings() {
        assert_eq!(
            Response::deny(429, "later").warn("a\nb").into_review("7")["response"],
            json!({
                "uid": "7",
                "allowed": false,
                "status": { "code": 429, "reason": "TooManyRequests", "message": "later" },
                "warnings": ["a b"],
            })
        );
    }
}
