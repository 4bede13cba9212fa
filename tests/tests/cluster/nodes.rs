//! Real kubelets, their network, and Prometheus.

use trimtab_e2e::{Workload, eventually, name_of, start};

#[test]
fn a_node_of_ones_own_is_drained() {
    let t = start!(kubelets);
    let node = t.node().label("pool", "spot").add();
    let object = format!("node/{}", node.name());
    assert_eq!(t.get(&object)["metadata"]["labels"]["pool"], "spot");
    t.apply(Workload::deployment("web").replicas(3).preferring(&node));
    assert!(t.wait_ready("app=web", 3).iter().all(|pod| pod["spec"]["nodeName"] == node.name()));

    t.kubectl(&["drain", node.name(), "--ignore-daemonsets", "--timeout=3m"]);

    assert!(t.wait_ready("app=web", 3).iter().all(|pod| pod["spec"]["nodeName"] != node.name()));
}

#[test]
fn a_node_has_the_size_asked_for_and_survives_a_power_cut() {
    let t = start!(local);
    let node = t.node().allocatable(500, 512).add();
    let allocatable = &t.get(&format!("node/{}", node.name()))["status"]["allocatable"];
    assert_eq!([&allocatable["cpu"], &allocatable["memory"]], ["500m", "512Mi"]);
    t.apply(Workload::pod("web").on(&node));
    t.wait_ready("app=web", 1);

    node.stop();
    node.start();

    t.wait("pod/web", |pod| pod["status"]["containerStatuses"][0]["restartCount"] == 1);
}

#[test]
fn prometheus_sees_throttling_and_answers_pods() {
    let t = start!(kubelets);
    let prometheus = t.prometheus();
    let ask = format!("until timeout 5 wget -O- {}/-/ready; do sleep 1; done; while :; do :; done", prometheus.url());
    t.apply(Workload::pod("busy").limits("20m", "32Mi").script(&ask));
    let pod = t.wait_ready("app=busy", 1).remove(0);

    eventually("the pod reaches it", || t.kubectl(&["logs", name_of(&pod)]), |logs| logs.contains("is Ready"));
    let series = format!(r#"container_cpu_cfs_throttled_periods_total{{namespace="{}",container="app"}}"#, t.name());
    let throttled = || prometheus.query(&format!("increase({series}[30s])"));
    eventually("it is seen to be throttled", throttled, |values| values.iter().any(|periods| *periods > 0.0));
}
