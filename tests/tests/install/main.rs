//! Pushing the images, and installing, upgrading and uninstalling with kustomize and with Helm.

#![expect(clippy::unwrap_used, reason = "a panic fails the test")]

mod push;
mod release;
mod upgrade;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use trimtab_e2e::fixtures::manifests::components_of;
use trimtab_e2e::{CONTROLLERS, Manifest, Test, Value, json, name_of, repository, skip, start, text};

/// A lock, for a test that installs under the names that the manifests give.
const SHIPPED_NAMES: &str = "shipped-names";

struct Helm(PathBuf, PathBuf);

impl Helm {
    fn find(t: &Test) -> Option<Self> {
        t.try_program("helm").map(|path| Self(path, t.kubeconfig())).inspect_err(|why| skip(why)).ok()
    }

    fn run(&self, namespace: &str, args: &[&str], values: Option<&Value>) -> Result<String, String> {
        let mut helm = Command::new(&self.0);
        helm.args(args).args(["--namespace", namespace]).env("KUBECONFIG", &self.1).current_dir(repository());
        let file = tempfile::NamedTempFile::new().unwrap();
        if let Some(values) = values {
            fs::write(&file, values.to_string()).unwrap();
            helm.args(["trimtab", "deploy/chart", "--values"]).arg(file.path());
        }
        let output = helm.output().unwrap();
        let read = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(read(output.stdout)) } else { Err(read(output.stderr)) }
    }

    fn template(&self, values: &Value) -> Result<Vec<Value>, String> {
        let rendered = self.run("platform", &["template", "--kube-version=1.33.0"], Some(values))?;
        Ok(if rendered.trim().is_empty() { Vec::new() } else { rendered.objects() })
    }
}

/// What an overlay gives that puts all five controllers in the namespace `platform`.
fn kustomize(t: &Test, with_components: bool) -> Vec<Value> {
    let overlay = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(repository().join("deploy"), overlay.path().join("deploy")).unwrap();
    let of = |name: &'static str| components_of(name).into_iter().map(move |it| format!("{name}/components/{it}"));
    let components = CONTROLLERS.into_iter().filter(|_| with_components).flat_map(of);
    let components = components.chain(["components/existing-namespace".into()]).map(|path| format!("deploy/{path}"));
    let kustomization = json!({
        "namespace": "platform",
        "resources": CONTROLLERS.map(|name| format!("deploy/{name}")),
        "components": components.collect::<Vec<_>>(),
    });
    fs::write(overlay.path().join("kustomization.yaml"), kustomization.to_string()).unwrap();
    t.kubectl(&["kustomize", &overlay.path().to_string_lossy()]).objects()
}

#[test]
fn nothing_but_names_and_metric_labels_recalls_the_default_namespaces() {
    fn check(field: &str, value: &Value) {
        match value {
            Value::Object(fields) => fields.iter().for_each(|(field, value)| check(field, value)),
            Value::Array(items) => items.iter().for_each(|item| check(field, item)),
            Value::String(it) if field == "namespace" => assert_eq!(it, "platform"),
            Value::String(it) if ["args", "expression", "values"].contains(&field) => {
                let is_default = CONTROLLERS.iter().any(|name| it.contains(&format!("trimtab-{name}")));
                assert!(!is_default || it.starts_with("--webhook-configuration="), "{field}: {it}");
            }
            _ => {}
        }
    }
    let objects = kustomize(&start!(), true);
    assert!(objects.iter().all(|object| object["kind"] != "Namespace"));
    check("", &objects.into());
}

#[test]
fn the_chart_renders_what_kustomize_does() {
    // Helm and kustomize add the entries of a component at different ends of these lists.
    fn comparable(mut objects: Vec<Value>) -> Vec<Value> {
        objects.sort_by_key(|object| (text(&object["kind"]).to_owned(), name_of(object).to_owned()));
        for object in &mut objects {
            for list in ["/containers/0/ports", "/containers/0/env", "/containers/0/volumeMounts", "/volumes"] {
                let list = object.pointer_mut(&format!("/spec/template/spec{list}")).and_then(Value::as_array_mut);
                if let Some(list) = list {
                    list.sort_by_key(Value::to_string);
                }
            }
            // Kustomize takes these for namespaced, and the API server drops the field.
            if text(&object["kind"]).starts_with("ValidatingAdmissionPolicy") {
                object["metadata"]["namespace"] = Value::Null;
            }
            if object["kind"] == "CustomResourceDefinition" {
                object["metadata"]["annotations"] = Value::Null;
            }
        }
        objects
    }
    let t = start!();
    let Some(helm) = Helm::find(&t) else { return };
    assert_eq!(helm.template(&json!({})), Ok(Vec::new()));
    for with_components in [false, true] {
        let values = CONTROLLERS.into_iter().map(|name| {
            let components: Value = components_of(name).into_iter().map(|it| (it, with_components)).collect();
            (name, json!({"enabled": true, "components": components}))
        });
        let charted = comparable(helm.template(&values.collect()).unwrap());
        let kustomized = comparable(kustomize(&t, with_components));
        assert_eq!(charted.len(), kustomized.len());
        for (charted, kustomized) in charted.iter().zip(&kustomized) {
            assert_eq!(charted, kustomized);
        }
    }
}

#[test]
fn values_reach_the_objects_as_text_and_a_misspelt_one_is_refused() {
    let t = start!();
    let Some(helm) = Helm::find(&t) else { return };
    let flag = "--default-uptime={{ .Release.Name }}\n---\nkind: 'x'";
    let objects = helm.template(&json!({
        "image": {"registry": "registry.example.com:5000/ours/", "tag": "1.10", "pullSecrets": ["pull"]},
        "monitoring": {"labels": {"release": "1"}},
        "nodepool-autoscaler": {
            "enabled": true, "components": {"disk-monitor": true, "monitoring": true},
            "replicas": 0, "priorityClassName": "",
            "extraArgs": [flag], "resources": {"limits": {"memory": "1Gi"}}, "nodeSelector": {"pool": "true"},
            "serviceAccount": {"annotations": {"role": "007"}},
        },
    }));
    let objects = objects.unwrap();
    let of = |kind: &str| objects.iter().rfind(|object| object["kind"] == kind).unwrap();
    let pod = |kind| &of(kind)["spec"]["template"]["spec"];
    for kind in ["Deployment", "DaemonSet"] {
        assert_eq!(pod(kind)["containers"][0]["image"], "registry.example.com:5000/ours/nodepool-autoscaler:1.10");
        assert_eq!(pod(kind)["imagePullSecrets"], json!([{"name": "pull"}]));
    }
    let (spec, container) = (pod("Deployment"), &pod("Deployment")["containers"][0]);
    assert_eq!(container["args"], json!(["--leader-elect", flag]));
    assert_eq!(
        [&container["resources"]["limits"]["memory"], &container["resources"]["requests"]["cpu"]],
        ["1Gi", "20m"]
    );
    assert_eq!([&spec["nodeSelector"]["pool"], &spec["priorityClassName"]], ["true", ""]);
    assert_eq!(of("Deployment")["spec"]["replicas"], 0);
    assert_eq!(of("ServiceAccount")["metadata"]["annotations"]["role"], "007");
    assert_eq!(["PodMonitor", "PrometheusRule"].map(|kind| &of(kind)["metadata"]["labels"]["release"]), ["1"; 2]);

    assert!(helm.template(&json!({"downscaler": {"enable": true}})).unwrap_err().contains("enable"));
}
