//! What holds on every back end.

use std::{
    panic::catch_unwind,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use trimtab_e2e::{Crd, Lock, Workload, consistently, eventually_within, json, start};

#[test]
fn objects_are_written_read_and_awaited() {
    let t = start!();
    t.apply(Workload::deployment("web").replicas(2).unschedulable());
    assert_eq!(t.wait_event("deploy/web", "ScalingReplicaSet").source, "deployment-controller");

    t.patch("deployment/web/scale", json!({"spec": {"replicas": 1}}));
    t.wait("deployments.apps/web", |web| web["status"]["replicas"] == 1);
    assert_eq!(t.try_create(Workload::deployment("web")).unwrap_err().code, 409);

    t.delete("deployment/web");
    t.wait_gone("deployment/web");
}

#[test]
fn other_projects_crds_are_served() {
    for (crd, short_name) in [
        (Crd::LeaderWorkerSet, "lws"),
        (Crd::Rollout, "ro"),
        (Crd::ScaledObject, "so"),
        (Crd::VerticalPodAutoscaler, "vpa"),
    ] {
        // A `Test` for each, so that no lock is held while another is awaited.
        let t = start!();
        t.use_crd(crd);
        assert!(t.list(short_name, "").is_empty());
    }
}

#[test]
fn a_crd_comes_and_goes() {
    let t = start!();
    let crd = t.without_crd(Crd::ScaledObject);
    assert_eq!(t.find("crd/scaledobjects.keda.sh"), None);
    crd.install();
    t.apply("{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: queue}}");
}

#[test]
fn an_exclusive_lock_waits_for_sharers() {
    let t = start!();
    let (sharers, taken) = ([Lock::shared(t.name()), Lock::shared(t.name())], AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            let _alone = Lock::exclusive(t.name());
            taken.store(true, Ordering::SeqCst);
        });
        consistently("it waits", Duration::from_millis(500), || taken.load(Ordering::SeqCst), |taken| !taken);
        drop(sharers);
    });
    assert!(taken.into_inner());
}

#[test]
fn a_wait_that_fails_shows_what_it_saw() {
    let seen = || json!({"phase": "Pending"});
    let failure = catch_unwind(|| eventually_within("it runs", Duration::ZERO, seen, |_| false)).unwrap_err();
    assert_eq!(failure.downcast_ref::<String>().unwrap(), "waited 0ns in vain: it runs\nlast seen:\nphase: Pending\n");
}
