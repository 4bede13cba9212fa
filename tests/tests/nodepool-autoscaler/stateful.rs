//! Stateful pools, the disk monitor and storage autoresize, on a real kubelet with filesystems that really fill.
//!
//! The filesystems are tmpfs, so the test plays the part of whatever would make them larger.

use base64::prelude::{BASE64_STANDARD, Engine};
use std::fs::File;
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use trimtab_e2e::fixtures::pool::{A_FEW_CHECKS, CRD, POOL_LABEL, Pool, UNIDENTIFIED_NODES, install};
use trimtab_e2e::{Lock, Test, Value, Workload, consistently, eventually, json, name_of, start, text};

/// Runs a shell script on a node, and returns its output.
fn on_node(t: &Test, node: &str, script: &str) -> String {
    feed_node(t, node, script, Stdio::null())
}

fn feed_node(t: &Test, node: &str, script: &str, input: Stdio) -> String {
    let mut xtask = Command::new(t.kubeconfig().with_file_name("bin/xtask"));
    xtask.args(["cluster", "node", "exec", node, "--", "sh", "-ec", script]);
    let output = xtask.stdin(input).output().expect("xtask runs");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Mounts a tmpfs of this size, or resizes it, and fills over 1% of it.
fn fill(t: &Test, node: &str, path: &str, gibibytes: u32) {
    let options = format!("size={gibibytes}g");
    let mount = format!("mount -o remount,{options} {path} 2>/dev/null || mount -t tmpfs -o {options} tmpfs {path}");
    on_node(t, node, &format!("mkdir -p {path}; {mount}; fallocate -l {}M {path}/data", gibibytes * 11));
}

/// Replaces the kubelet's self-signed certificate with one from the cluster, as `serverTLSBootstrap` does. The
/// kubelet serves it at its address only after a restart. On kind the node may then get another address, so the
/// certificate names all those of its subnet.
#[expect(clippy::unwrap_used, reason = "a panic fails the test")]
fn certify_kubelet(t: &Test, node: &str) {
    let addresses = t.get(&format!("node/{node}"))["status"]["addresses"].take();
    let address = addresses.as_array().unwrap().iter().find_map(|it| text(&it["address"]).parse::<Ipv4Addr>().ok());
    let [a, b, c, _] = address.unwrap().octets();
    let names: Vec<_> = (1..255).map(|d| Ipv4Addr::new(a, b, c, d).to_string()).chain([node.to_owned()]).collect();
    let (key, mut request) = (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::new(names).unwrap());
    request.distinguished_name.push(rcgen::DnType::CommonName, format!("system:node:{node}"));
    request.distinguished_name.push(rcgen::DnType::OrganizationName, "system:nodes");
    let request = BASE64_STANDARD.encode(request.serialize_request(&key).unwrap().pem().unwrap());
    t.apply(json!({
        "apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": t.name()},
        "spec": {"signerName": "kubernetes.io/kubelet-serving", "usages": ["digital signature", "server auth"], "request": request},
    }));
    t.kubectl(&["certificate", "approve", t.name()]);
    let signed = t.wait(&format!("csr/{}", t.name()), |csr| csr["status"]["certificate"].is_string());
    let certificate =
        String::from_utf8(BASE64_STANDARD.decode(text(&signed["status"]["certificate"])).unwrap()).unwrap();
    let key = key.serialize_pem();
    on_node(
        t,
        node,
        &format!("cd /var/lib/kubelet/pki; echo '{key}' > kubelet.key; echo '{certificate}' > kubelet.crt"),
    );
}

#[test]
fn a_stateful_node_keeps_its_disk_which_grows_step_by_step() {
    let t = start!(kubelets);
    let pool = Pool::new(&t);
    let name = pool.name.clone();
    let controller = install(&t, &pool.name).component("disk-monitor").edit(move |object| {
        if object["kind"] == "DaemonSet" {
            object["spec"]["template"]["spec"]["nodeSelector"][POOL_LABEL] = json!(name);
            object["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["disk-monitor", "--interval=2s"]);
        }
    });
    let controller = controller.private();
    let mut manifest = pool.own_manifest(&controller, "kubelet", json!({"maxNodes": 2, "autoscale": false}));
    manifest["spec"]["infrastructure"]["dataDisk"] = json!({"sizeGiB": 10});
    manifest["spec"]["stateful"] = json!({"autogrow": {"enabled": true, "thresholdPercent": 1, "maxSizeGiB": 13}});
    t.apply(manifest);
    let node = pool.wait_for_machines(&["Running"]).remove(0);
    let request = |request: Value| pool.edit(json!({"stateful": {"nodes": [request]}}));

    on_node(&t, &node, "echo kept > /var/lib/witness");
    request(json!({"name": node, "stopped": true}));
    pool.wait_for_machines(&["Stopped"]);
    assert_eq!(t.get(&format!("node/{node}"))["spec"]["unschedulable"], true);
    request(json!({"name": node}));
    pool.wait_for_machines(&["Running"]);
    pool.wait_for_no_cordon();
    assert_eq!(on_node(&t, &node, "cat /var/lib/witness"), "kept\n");
    assert_eq!(pool.calls(), ["launch", "stop", "start"]);

    let image = File::open(trimtab_e2e::repository().join("target/images/debug/nodepool-autoscaler.tar")).unwrap();
    feed_node(&t, &node, "ctr --namespace=k8s.io images import -", image.into());
    let wait_for_size =
        |size: i32| t.wait(&pool.object, |pool| pool["status"]["machines"][0]["dataDisk"]["sizeGiB"] == size);
    fill(&t, &node, "/var/lib/data", 10);
    wait_for_size(12);
    fill(&t, &node, "/var/lib/data", 12);
    pool.assert_calls_stay(&["launch", "stop", "start", "modify_disk"]);
    pool.edit(json!({"stateful": {"autogrow": {"cooldown": "1s"}}}));
    wait_for_size(13);
    t.wait_event(&pool.object, "AtMaxSize");

    request(json!({"name": node, "dataDiskSizeGiB": 20, "vpusPerGB": 30}));
    assert_eq!(wait_for_size(20)["status"]["machines"][0]["dataDisk"]["vpusPerGB"], 30);
    assert_eq!(pool.calls().iter().filter(|call| *call == "modify_disk").count(), 3);

    let monitor = controller.namespace().pods("app.kubernetes.io/name=disk-monitor").remove(0);
    let account = format!("--as=system:serviceaccount:{}:disk-monitor", controller.namespace().name());
    let token =
        ["create", "token", "disk-monitor", "--bound-object-kind=Pod", "--bound-object-name", name_of(&monitor)];
    let as_monitor = t.kubeconfig().with_file_name(format!("{}.kubeconfig", pool.name));
    let mut kubeconfig: Value =
        serde_json::from_str(&t.kubectl(&["config", "view", "--raw", "--flatten", "-o", "json"])).unwrap();
    kubeconfig["users"][0]["user"] = json!({"token": controller.namespace().kubectl(&token).trim()});
    std::fs::write(&as_monitor, kubeconfig.to_string()).unwrap();
    let own = format!("--kubeconfig={}", as_monitor.display());
    for (who, change, complaint) in [
        (&own, ["annotate", "a=b"], "only the annotation"),
        (&own, ["label", "a=b"], "only the annotation"),
        (&account, ["annotate", "trimtab.dev/data-disk-usage=x"], "only its own Node"),
    ] {
        let error = t.try_kubectl(&[who, change[0], "node", &node, change[1], "--overwrite"]).unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }

    pool.delete();
    assert!(t.wait_event(&pool.object, "DiskRetained").message.contains("20 GiB"));
}

#[test]
fn a_filling_claim_grows_after_its_filesystem_and_up_to_its_maximum() {
    let t = start!(kubelets);
    let _locks = [CRD, UNIDENTIFIED_NODES].map(Lock::shared);
    let controller = install(&t, t.name()).component("storage-autoresize").arg("--metrics-max-age=5m").private();
    let node = t.node().add();
    fill(&t, node.name(), "/var/lib/volume", 10);
    let hostname = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node.name()]});
    t.apply(json!([
        {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": t.name()},
         "provisioner": "e2e.trimtab.dev/none", "allowVolumeExpansion": true},
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": t.name()}, "spec": {
            "storageClassName": t.name(), "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "10Gi"},
            "local": {"path": "/var/lib/volume"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [hostname]}]}}}},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim",
         "metadata": {"name": "db", "annotations": {
             "trimtab.dev/autoresize-max-size": "13Gi", "trimtab.dev/autoresize-threshold-percent": "1"}},
         "spec": {"storageClassName": t.name(), "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}},
    ]));
    let mounts = |pod: &mut Value| {
        pod["spec"]["volumes"] = json!([{"name": "db", "persistentVolumeClaim": {"claimName": "db"}}]);
    };
    let db = Workload::pod("db").on(&node).edit_template(mounts);
    let db = db.edit_container(|container| container["volumeMounts"] = json!([{"name": "db", "mountPath": "/data"}]));
    t.apply(db.clone());
    t.wait_ready("app=db", 1);

    let request = || t.get("pvc/db")["spec"]["resources"]["requests"]["storage"].take();
    let expand =
        |size: &str| t.patch("pvc/db/status", json!({"status": {"capacity": {"storage": size}, "conditions": null}}));
    assert!(t.wait_event("pvc/db", "UsageUnknown").message.contains("certificate"));
    assert_eq!(request(), "10Gi");
    t.delete("pod/db");
    t.wait_gone("pod/db");
    certify_kubelet(&t, node.name());
    node.stop();
    node.start();
    fill(&t, node.name(), "/var/lib/volume", 10);
    t.apply(db);
    eventually("the claim grows", request, |size| size == "12Gi");
    expand("12Gi");
    t.annotate("pvc/db", "trimtab.dev/autoresize-last-time", "2020-01-01T00:00:00Z");
    consistently("it waits for its filesystem", A_FEW_CHECKS, request, |size| size == "12Gi");
    fill(&t, node.name(), "/var/lib/volume", 12);
    eventually("the last step ends at the maximum", request, |size| size == "13Gi");
    expand("13Gi");
    t.wait_event("pvc/db", "VolumeResized");
    t.wait_event("pvc/db", "AtMaxSize");
    t.annotate("pvc/db", "trimtab.dev/autoresize-grow-percent", "lots");
    assert!(t.wait_event("pvc/db", "InvalidAnnotation").message.contains("\"lots\""));

    assert!(controller.requests().iter().all(|request| request.resource != "nodes/proxy"));

    t.delete(&format!("pv/{}", t.name()));
    t.delete(&format!("storageclass/{}", t.name()));
}
