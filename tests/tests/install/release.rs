//! A Helm release from its install to its uninstall, with work in hand.

use crate::{Helm, SHIPPED_NAMES};
use std::env;
use std::process::Command;
use trimtab_e2e::fixtures::downscaler::{counts, wait_counts};
use trimtab_e2e::fixtures::pool::{self, Pool};
use trimtab_e2e::fixtures::{canary, pdb};
use trimtab_e2e::{CONTROLLERS, Crd, Lock, Test, Value, binary, json, repository, start};

/// An earlier suite may have left objects under the names that the chart uses.
const INSTALL: [&str; 6] = ["upgrade", "--install", "--take-ownership", "--force-conflicts", "--wait", "--timeout=4m"];

/// Runs the indented lines of the release's notes, as a user would paste them into a shell.
fn follow(t: &Test, helm: &Helm, notes: &str) {
    let script: Vec<_> = notes.lines().filter(|line| line.starts_with("  ")).collect();
    // Helm's folder may have other programs, so it comes last.
    let programs = [t.kubeconfig().with_file_name("bin").join("kubectl"), binary("kubectl-trimtab"), helm.0.clone()];
    let path = env::join_paths(programs.iter().map(|program| program.parent().unwrap())).unwrap();
    let mut shell = Command::new("timeout");
    shell.args(["5m", "bash", "-ec", &format!("PATH=$FIRST:$PATH\n{}", script.join("\n"))]).env("FIRST", path);
    let output = shell.env("KUBECONFIG", t.kubeconfig()).output().unwrap();
    assert!(output.status.success(), "{notes}\n{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn an_uninstall_destroys_nothing_and_with_the_notes_it_leaves_nothing_asleep_or_blocked() {
    let t = start!(kubelets);
    let Some(helm) = Helm::find(&t) else { return };
    let _alone = Lock::exclusive(SHIPPED_NAMES);
    t.use_crd(Crd::VerticalPodAutoscaler);
    let (home, pool) = (t.another_namespace("home"), Pool::holding(&t, None));
    let [watched, scope] = ["--watch-namespace", "--namespace"].map(|flag| format!("{flag}={}", t.name()));
    let mut values = json!({"pdb-operator": {"enabled": true, "replicas": 1, "extraArgs": [watched]}});
    helm.run(home.name(), &INSTALL, Some(&values)).unwrap();
    t.apply(pdb::idle("db", 4).annotation(pdb::CLASS, "standard"));
    t.wait("pdb/db-pdb", |_| true);

    // An upgrade adds the other four, and leaves the webhook that the first has filled in.
    let webhook = || t.get("validatingwebhookconfiguration/trimtab-pdb-operator")["webhooks"][0]["clientConfig"].take();
    let before = webhook();
    values["downscaler"] = json!({"enabled": true, "extraArgs": [scope, "--grace-period=0"]});
    values["nodepool-autoscaler"] = json!({"enabled": true, "replicas": 1, "extraArgs": pool::flags(&pool.name)});
    values["resource-canary"] = json!({"enabled": true, "replicas": 1, "extraArgs": [watched]});
    values["vpa-updater-gate"] = json!({"enabled": true, "replicas": 1});
    helm.run(home.name(), &INSTALL, Some(&values)).unwrap();
    assert!(before["caBundle"].is_string() && webhook() == before);

    // This controller runs only at the end, to take the VM away.
    let heir = pool::install(&t, &pool.name).without_crds().replicas(0).private();
    let manifest = pool.own_manifest(&heir, "phantom", json!({"maxNodes": 1}));
    let data = heir.namespace().get("secret/cloud")["data"].take();
    home.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "cloud"}, "data": data}));
    t.apply(&manifest);
    t.apply(pdb::idle("web", 2).annotation("downscaler/force-downtime", "true"));
    t.apply(canary::deployment("api", 1));
    t.wait_ready("app=api", 1);
    t.apply(canary::canary("api", &canary::candidate(), &json!({"rollout": canary::lingering()})));
    let machines = pool.wait_for_machines(&["Running"]);
    wait_counts(&t, "deployment/web", 0, Some("2"));
    canary::wait_for(&t, "api", "Observing", "Pausing");

    helm.run(home.name(), &["uninstall", "trimtab", "--wait", "--cascade=foreground"], None).unwrap();
    for controller in CONTROLLERS {
        home.wait_gone(&format!("deployment/{controller}"));
    }
    let crds = [canary::CRD, pdb::POLICY_CRD, pool::CRD].map(|name| format!("customresourcedefinition/{name}"));
    for kept in crds.iter().map(String::as_str).chain([&*pool.object, "rcan/api"]) {
        assert_eq!(t.get(kept)["metadata"]["deletionTimestamp"], Value::Null, "{kept}");
    }
    assert_eq!(pool.calls(), ["launch"]);

    let notes = helm.run(home.name(), &INSTALL, Some(&values)).unwrap();
    follow(&t, &helm, &notes);
    assert_eq!(counts(&t.get("deployment/web")), (2, None));
    canary::wait_sized(&t, "api", 1, &canary::baseline());
    assert_eq!(t.get("deployment/api")["metadata"]["annotations"][canary::HOLD], Value::Null);
    for gone in ["pdb/db-pdb", "validatingwebhookconfiguration/trimtab-pdb-operator"] {
        assert_eq!(t.find(gone), None);
    }
    assert_eq!(pool.calls(), ["launch"]);
    assert_eq!(pool.nodes().len(), 1);
    pool.wait_for_no_cordon();

    let crd = repository().join("deploy/nodepool-autoscaler/crds");
    t.kubectl(&["apply", "--server-side", "-k", &crd.to_string_lossy()]);
    t.kubectl(&["wait", "--for=condition=Established", "--timeout=2m", &format!("crd/{}", pool::CRD)]);
    heir.scale(1);
    t.apply(&manifest);
    assert_eq!(pool.wait_for_machines(&["Running"]), machines);
    pool.delete();
}
