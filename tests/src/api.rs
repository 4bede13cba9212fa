//! A blocking client for the API server, as its administrator, which finds resources by kubectl's names for them.

use std::{
    fmt::Write as _,
    path::Path,
    sync::{Arc, Mutex, PoisonError, RwLock},
    thread,
    time::Duration,
};

use http::{Method, header};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::manifest::{items, text};

const TIMEOUT: Duration = Duration::from_secs(90);
const PAUSE: Duration = Duration::from_millis(500);
const JSON: &str = "application/json";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// A request that failed.
#[derive(Debug, Clone, thiserror::Error, serde::Serialize)]
#[error("{request}: {code} {message}")]
pub struct ApiError {
    /// The method and path.
    pub request: String,
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    /// The server's explanation.
    pub message: String,
}

#[derive(Clone)]
pub(crate) struct Resource {
    pub kind: String,
    pub namespaced: bool,
    api_version: String,
    plural: String,
    names: Vec<String>,
}

impl Resource {
    pub fn collection(&self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scope = if self.namespaced { format!("/namespaces/{namespace}") } else { String::new() };
        format!("/{root}/{}{scope}/{}", self.api_version, self.plural)
    }
}

pub(crate) struct Api {
    runtime: Arc<Runtime>,
    client: kube::Client,
    resources: Mutex<Vec<Resource>>,
    /// Each request reads this, and a restart of the server writes it.
    serving: RwLock<()>,
}

impl Api {
    pub fn connect(kubeconfig: &Path) -> Self {
        // An error only says that a test has installed it already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let runtime = Arc::new(tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime"));
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig).expect("the kubeconfig is readable");
            let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
            let mut config = config.expect("the kubeconfig is valid");
            // Tests must see the 429 of a refused eviction.
            config.default_retry = false;
            config.proxy_url = None;
            kube::Client::try_from(config).expect("a client")
        });
        let driver = Arc::clone(&runtime);
        thread::spawn(move || driver.block_on(std::future::pending::<()>()));
        Self { runtime, client, resources: Mutex::default(), serving: RwLock::default() }
    }

    /// Holds every other thread's requests back during `outage`.
    pub fn pause_for<T>(&self, outage: impl FnOnce() -> T) -> T {
        let _paused = self.serving.write().unwrap_or_else(PoisonError::into_inner);
        outage()
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.handle().block_on(future)
    }

    pub fn get(&self, path: &str) -> Result<Value, ApiError> {
        self.read(path, JSON).map(decode)
    }

    pub fn get_text(&self, path: &str) -> Result<String, ApiError> {
        self.read(path, "*/*")
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<Value, ApiError> {
        self.send(&Method::POST, path, JSON, Some((JSON, body))).map(decode)
    }

    /// `flavour` is `merge`, `strategic-merge` or `json`.
    pub fn patch(&self, path: &str, flavour: &str, body: &Value) -> Result<Value, ApiError> {
        self.send(&Method::PATCH, path, JSON, Some((&format!("application/{flavour}-patch+json"), body))).map(decode)
    }

    /// Succeeds if the object is gone already.
    pub fn delete(&self, path: &str) -> Result<(), ApiError> {
        let separator = if path.contains('?') { '&' } else { '?' };
        match self.send(&Method::DELETE, &format!("{path}{separator}propagationPolicy=Background"), JSON, None) {
            Err(error) if error.code != 404 => Err(error),
            _ => Ok(()),
        }
    }

    /// Applies on the server side. `namespace` serves an object that names none.
    pub fn apply(&self, namespace: &str, object: &Value) -> Result<Value, ApiError> {
        let path = format!("{}?fieldManager=e2e&force=true", self.path_of(namespace, object)?);
        self.send(&Method::PATCH, &path, JSON, Some(("application/apply-patch+yaml", object))).map(decode)
    }

    pub fn path_of(&self, namespace: &str, object: &Value) -> Result<String, ApiError> {
        Ok(format!("{}/{}", self.collection_of(namespace, object)?, text(&object["metadata"]["name"])))
    }

    pub fn collection_of(&self, namespace: &str, object: &Value) -> Result<String, ApiError> {
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let wanted = |resource: &Resource| resource.api_version == api_version && resource.kind == kind;
        let resource = self.find(&format!("{api_version} {kind}"), wanted)?;
        Ok(resource.collection(object["metadata"]["namespace"].as_str().unwrap_or(namespace)))
    }

    /// Finds a resource by its kind, plural or short name, with or without `.group`.
    pub fn resource(&self, name: &str) -> Result<Resource, ApiError> {
        let lowercase = name.to_lowercase();
        let (name, group) = lowercase.split_once('.').unwrap_or((&lowercase, ""));
        self.find(name, |resource| resource.api_version.starts_with(group) && resource.names.iter().any(|n| n == name))
    }

    /// Discovery lags behind a new CRD, so a miss is retried for a while.
    fn find(&self, what: &str, wanted: impl Fn(&Resource) -> bool) -> Result<Resource, ApiError> {
        let known = || self.resources.lock().unwrap_or_else(PoisonError::into_inner);
        for attempt in 0..20 {
            if let Some(resource) = known().iter().find(|resource| wanted(resource)) {
                return Ok(resource.clone());
            }
            if attempt > 0 {
                thread::sleep(PAUSE);
            }
            let resources = self.discover()?;
            *known() = resources;
        }
        Err(ApiError { request: "discovery".into(), code: 0, message: format!("the server has no resource {what}") })
    }

    fn discover(&self) -> Result<Vec<Resource>, ApiError> {
        let mut resources = Vec::new();
        for root in ["/api", "/apis"] {
            for group in items(&decode(self.read(root, DISCOVERY)?)["items"]) {
                for version in items(&group["versions"]) {
                    let api_version = format!("{}/{}", text(&group["metadata"]["name"]), text(&version["version"]));
                    resources.extend(items(&version["resources"]).iter().map(|resource| {
                        let (kind, plural) = (text(&resource["responseKind"]["kind"]), text(&resource["resource"]));
                        let short_names = items(&resource["shortNames"]).iter().map(text);
                        Resource {
                            kind: kind.into(),
                            namespaced: resource["scope"] == "Namespaced",
                            api_version: api_version.trim_start_matches('/').into(),
                            plural: plural.into(),
                            names: short_names.chain([kind, plural]).map(str::to_lowercase).collect(),
                        }
                    }));
                }
            }
        }
        Ok(resources)
    }

    /// Reads are safe to repeat, and a starved server sheds some.
    fn read(&self, path: &str, accept: &str) -> Result<String, ApiError> {
        for _ in 0..5 {
            match self.send(&Method::GET, path, accept, None) {
                Err(error) if matches!(error.code, 0 | 429 | 500..) => thread::sleep(PAUSE),
                answer => return answer,
            }
        }
        self.send(&Method::GET, path, accept, None)
    }

    fn send(
        &self,
        method: &Method,
        path: &str,
        accept: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<String, ApiError> {
        let failed = |code, message| ApiError { request: format!("{method} {path}"), code, message };
        let request = http::Request::builder().method(method).uri(path).header(header::ACCEPT, accept);
        let request = match body {
            Some((media_type, body)) => request.header(header::CONTENT_TYPE, media_type).body(body.to_string().into()),
            None => request.body(Vec::new()),
        };
        let request = request.map_err(|error| failed(0, error.to_string()))?;
        let _serving = self.serving.read().unwrap_or_else(PoisonError::into_inner);
        let exchange = async { tokio::time::timeout(TIMEOUT, self.client.request_text(request)).await };
        match self.block_on(exchange) {
            Ok(Ok(text)) => Ok(text),
            Ok(Err(kube::Error::Api(status))) => Err(failed(status.code, status.message)),
            Ok(Err(error)) => Err(failed(0, format!("{error:?}"))),
            Err(_) => Err(failed(0, format!("no answer in {TIMEOUT:?}"))),
        }
    }
}

fn decode(body: String) -> Value {
    serde_json::from_str(&body).unwrap_or(Value::String(body))
}

/// Percent-encodes the value of a query parameter.
pub(crate) fn encode(value: &str) -> String {
    value.bytes().fold(String::new(), |mut encoded, byte| {
        if byte.is_ascii_alphanumeric() {
            encoded.push(byte.into());
        } else {
            let _ = write!(encoded, "%{byte:02X}");
        }
        encoded
    })
}
