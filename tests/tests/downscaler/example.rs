//! The example in `docs/development.md`.

use jiff::Timestamp;
use std::time::Duration;
use trimtab_e2e::{Workload, start, timed};

#[test]
fn an_annotated_deployment_sleeps() {
    let t = start!(kubelets); // a namespace of its own; `start!()` if no pod has to run
    let flags = t.controller("downscaler").arg(format!("--namespace={}", t.name())).arg("--grace-period=0");
    let downscaler = flags.private();
    t.apply(Workload::deployment("web").replicas(2));
    t.wait_ready("app=web", 2);

    t.annotate("deployment/web", "downscaler/force-downtime", "true");

    timed("sleep", Timestamp::now(), Duration::from_secs(2), || {
        t.wait("deployment/web", |web| web["spec"]["replicas"] == 0)
    });
    downscaler.assert_quiet(Duration::from_secs(5));
}
