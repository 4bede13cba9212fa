//! Whatever was put to sleep stays asleep, and wakes as it was before.

use crate::recording::{Recording, address, assert_kept, restorable};
use trimtab_core::downscaler::WorkloadKind;
use trimtab_core::object::Kind;
use trimtab_e2e::fixtures::downscaler::{ORIGINAL, downscaler, schedule_namespace};
use trimtab_e2e::{Crd, Schemaless, Value, Workload, start, text};

#[test]
fn a_sleeping_object_of_each_kind_wakes() {
    let t = start!();
    let (mut asleep, awake) = (Recording::load(&t, "v1/objects-asleep"), Recording::load(&t, "v1/objects-awake"));
    let kind_of = |object: &Value| WorkloadKind::find(text(&object["apiVersion"]), text(&object["kind"]));
    let mut kinds: Vec<&Kind> = asleep.objects().iter().map(|object| &kind_of(object).unwrap().kind).collect();
    kinds.dedup();
    assert_eq!(kinds.len(), 20);
    let known = [Crd::LeaderWorkerSet, Crd::Rollout, Crd::ScaledObject];
    for crd in known {
        t.use_crd(crd);
    }
    let is_built_in = |kind: &Kind| !kind.group().contains('.') || kind.group() == "networking.k8s.io";
    let others =
        kinds.iter().filter(|kind| !is_built_in(kind) && known.iter().all(|crd| crd.name() != kind.crd_name()));
    let _crds: Vec<_> = others.map(|kind| Schemaless::define(kind)).collect();
    schedule_namespace(&t, "always");
    asleep.restore(&t);

    let plurals: Vec<_> = kinds.iter().map(|kind| &*kind.plural).collect();
    let install = downscaler(&t).component("all-kinds").arg(format!("--include-resources={}", plurals.join(",")));
    let downscaler = install.private();
    t.apply(Workload::deployment("witness").unschedulable());
    t.wait("deployment/witness", |witness| witness["spec"]["replicas"] == 0);
    let mut writes = downscaler.requests();
    writes.retain(|request| request.is_write() && request.namespace == t.name() && request.resource != "events");
    assert!(writes.iter().all(|request| request.name == "witness"), "{writes:?}");

    schedule_namespace(&t, "never");
    for before in awake.objects() {
        let now = t.wait(&address(before), |object| object["metadata"]["annotations"][ORIGINAL].is_null());
        let (now, before) = (restorable(&now), restorable(before));
        assert_eq!(now["spec"]["template"]["spec"]["nodeSelector"], before["spec"]["template"]["spec"]["nodeSelector"]);
        assert_kept(&now["spec"], &before["spec"], &address(&before));
        let pause = "/metadata/annotations/autoscaling.keda.sh~1paused-replicas";
        assert_eq!(now.pointer(pause), before.pointer(pause));
    }
}
