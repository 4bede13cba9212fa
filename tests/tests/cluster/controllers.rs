//! Installing, killing and observing a controller, shown on a stand-in.

use jiff::Timestamp;
use trimtab_e2e::{eventually, json, start};

#[test]
fn a_private_instance_is_configured_killed_and_removed() {
    let t = start!(kubelets);
    let stand_in = t.stand_in("stand-in").component("greeting").arg("--colour=blue").private();
    let home = stand_in.namespace().clone();
    assert!(stand_in.logs().contains(&format!("started with --home={} --greeting --colour=blue", home.name())));
    assert_eq!(stand_in.metrics().sum("arguments", &[]), Some(3.0));

    stand_in.kill();
    let status = &home.pods("")[0]["status"]["containerStatuses"][0];
    assert_eq!(status["lastState"]["terminated"]["exitCode"], 137);

    stand_in.kill_and_stop();
    assert!(home.list("pods", "").is_empty());
    stand_in.start();
    assert_eq!(stand_in.pods().len(), 1);

    drop(stand_in);
    assert_eq!(t.find(&format!("clusterrole/{}", home.name())), None);
}

#[test]
fn its_rights_are_enforced_and_its_requests_audited() {
    let t = start!(kubelets);
    let stand_in = t.stand_in("stand-in").replicas(0).private();
    let user = format!("--as=system:serviceaccount:{}:stand-in", stand_in.namespace().name());
    let token = format!("--token={}", stand_in.namespace().kubectl(&["create", "token", "stand-in"]).trim());
    // A user whom the kubeconfig does not know brings no certificate.
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&kubeconfig, t.kubectl(&["config", "view", "--flatten"])).unwrap();
    let kubeconfig = format!("--kubeconfig={}", kubeconfig.path().display());
    t.kubectl(&[&kubeconfig, "config", "unset", "users"]);
    let since = Timestamp::now();

    eventually("it may list", || t.try_kubectl(&[&kubeconfig, &token, "get", "configmaps"]), Result::is_ok).unwrap();
    assert!(t.try_kubectl(&[&kubeconfig, &token, "get", "secrets"]).is_err());
    eventually(
        "the refusal is in the audit log",
        || stand_in.requests_since(since),
        |requests| requests.iter().any(|r| r.resource == "secrets" && r.namespace == t.name() && r.code == 403),
    );

    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "b", "blockOwnerDeletion": true});
    let dependent =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "ownerReferences": [owner]}});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, dependent.to_string()).unwrap();
    let refusal = t.try_kubectl(&[&user, "create", "--filename", file.path().to_str().unwrap()]).unwrap_err();
    assert!(refusal.contains("cannot set blockOwnerDeletion"), "{refusal}");
}
