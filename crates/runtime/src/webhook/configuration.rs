//! Reads and patches the fields of a webhook configuration that the controller manages: `caBundle` and the path.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub(super) struct Configuration {
    #[serde(default)]
    webhooks: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    client_config: ClientConfig,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClientConfig {
    ca_bundle: String,
    url: Option<String>,
    service: Service,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Service {
    path: String,
}

impl Configuration {
    /// The `caBundle`, if all its webhooks have the same one.
    pub fn bundle(&self) -> Option<String> {
        let mut bundles = self.webhooks.iter().map(|entry| &entry.client_config.ca_bundle);
        let first = bundles.next()?;
        String::from_utf8(STANDARD.decode(first).ok()?).ok().filter(|_| bundles.all(|other| other == first))
    }

    /// The paths at which the API server calls the webhooks.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.webhooks.iter().filter_map(|entry| entry.client_config.path())
    }

    /// Returns a strategic merge patch that sets `bundle` on every webhook and `path` on those without one, or `None`
    /// if nothing would change. An existing path stays, because a GitOps tool would keep restoring it.
    pub fn patch(&self, bundle: &str, path: &str) -> Option<Value> {
        let bundle = STANDARD.encode(bundle);
        let change = |Entry { name, client_config }: &Entry| {
            let client = match client_config.path() {
                None => json!({"caBundle": bundle, "service": {"path": path}}),
                Some(_) if client_config.ca_bundle != bundle => json!({"caBundle": bundle}),
                Some(_) => return None,
            };
            Some(json!({"name": name, "clientConfig": client}))
        };
        let changes: Vec<_> = self.webhooks.iter().filter_map(change).collect();
        (!changes.is_empty()).then(|| json!({"webhooks": changes}))
    }
}

impl ClientConfig {
    fn path(&self) -> Option<String> {
        match &self.url {
            Some(url) => Some(url.parse::<http::Uri>().unwrap_or_default().path().to_owned()),
            None => Some(self.service.path.clone()).filter(|path| !path.is_empty()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_service_without_a_path_is_given_one() {
        let bundle = STANDARD.encode("ca");
        let webhooks = json!({"webhooks": [
            {"name": "shipped", "clientConfig": {"caBundle": bundle, "service": {"name": "hook"}}},
            {"name": "fixed", "clientConfig": {"service": {"name": "hook", "path": "/validate-workloads"}}},
            {"name": "by-url", "clientConfig": {"caBundle": bundle, "url": "https://hook:9443/mutate"}},
        ]});
        let configuration: Configuration = serde_json::from_value(webhooks).unwrap();
        assert_eq!(configuration.paths().collect::<Vec<_>>(), ["/validate-workloads", "/mutate"]);
        let expected = json!({"webhooks": [
            {"name": "shipped", "clientConfig": {"caBundle": bundle, "service": {"path": "/random"}}},
            {"name": "fixed", "clientConfig": {"caBundle": bundle}},
        ]});
        assert_eq!(configuration.patch("ca", "/random"), Some(expected));
    }
}
