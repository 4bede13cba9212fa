//! Finding a VM's Node, and what becomes of a VM that seems to have none.

use super::*;

const EC2_ID: &str = "aws:///eu-west-1a/i-0abc";

/// The pool launched `apps-new` 1000 s ago, which is past its join timeout.
fn launched() -> World {
    let machine = json!({
        "id": "i-0abc", "providerID": EC2_ID, "node": null, "state": "Launching", "since": at(-1000),
        "neverJoined": true, "dataDisk": {"id": "disk", "sizeGiB": 9},
    });
    World::new(&[]).machine("new", machine)
}

fn its_vm() -> Vm {
    Vm { id: "i-0abc".into(), provider_id: Some(EC2_ID.into()), ..vm("new", VmState::Running) }
}

/// A Node that registered after the launch.
fn registered(provider_id: Option<&str>, machine: Option<&str>) -> Value {
    let metadata = json!({"creationTimestamp": at(-900), "labels": {keys::MACHINE_LABEL: machine}});
    json!({"metadata": metadata, "spec": {"providerID": provider_id}})
}

fn terminate(with_disk: bool) -> Call {
    Call::Terminate { vm: its_vm(), with_disk }
}

#[test]
fn a_node_is_found_by_instance_id_then_by_label_then_by_name() {
    for (name, provider_id, label) in [
        ("n", Some(EC2_ID), None),
        ("n", Some("aws:////i-0abc"), None),
        ("n", Some("aws:///i-0abc"), None),
        ("n", Some("i-0abc"), None),
        ("n", Some("k3s://n"), Some("apps-new")),
        ("n", None, Some("apps-new")),
        ("apps-new", None, None),
        ("i-0abc", Some("k3s://i-0abc"), None),
    ] {
        let world = launched().node(name, registered(provider_id, label));
        let mut lifecycle = world.lifecycle();
        lifecycle.observe(&world.objects().nodes);
        assert_eq!(states(&lifecycle), ["Running"], "{name} {provider_id:?} {label:?}");
    }
}

#[test]
fn ids_that_only_end_alike_are_different_vms() {
    let world = launched().machine("new", json!({"id": "m", "providerID": "metal://rack7/12"}));
    let world = world.node("n", registered(Some("metal://rack8/12"), None));
    assert_eq!(world.verdict(), "scaleDown JoinTimeout");
}

#[test]
fn a_vm_is_kept_while_a_node_that_nothing_identifies_may_be_its_own() {
    for (provider_id, label) in [(None, None), (Some("k3s://n"), None), (Some("i-0def"), Some("apps-new"))] {
        let world = launched().node("n", registered(provider_id, label));
        assert_eq!(states(&world.decided()), ["Launching"], "{provider_id:?} {label:?}");
        assert!(world.condition("Degraded").unwrap().contains("the Node n may be its own"));
    }
}

#[test]
fn a_node_that_is_known_to_be_another_vms_keeps_nothing() {
    for node in [
        registered(Some("aws:////i-0def"), None),
        registered(Some("k3s://n"), Some("apps-other")),
        merge(registered(None, None), labelled(keys::POOL_LABEL, "other")),
        merge(registered(None, None), json!({"metadata": {"creationTimestamp": at(-2000)}})),
    ] {
        let world = launched().node("n", node);
        assert_eq!(world.calls(&mut world.decided(), &[its_vm()]), [terminate(true)]);
    }
}

#[test]
fn a_late_vm_that_is_kept_no_longer_stands_in_for_the_node_that_a_pod_needs() {
    let unidentified = merge(registered(None, None), labelled(keys::HOSTNAME, "n"));
    let world = launched().node("n", unidentified).pod("p", None, "100m", json!({}));
    assert_eq!(world.verdict(), "scaleUp PendingPods");
}

#[test]
fn a_node_that_never_became_ready_is_drained_and_its_disk_is_kept() {
    let world = launched().spec(json!({"scaling": {"scaleDownAction": "Stop"}}));
    let world = world.node("n", merge(registered(Some(EC2_ID), None), not_ready())).pod("p", None, "0", json!({}));
    let mut lifecycle = world.decided();
    assert_eq!(states(&lifecycle), ["Draining by JoinTimeout"]);
    let world = world.pool(json!({"status": lifecycle.pool().status}));
    assert_eq!(world.verdict(), "noChange Removing");

    lifecycle.finish_drain("apps-new", false);
    let world = world.node("n", json!({"spec": {"unschedulable": true}}));
    assert_eq!(world.calls(&mut lifecycle, &[its_vm()]), [terminate(false)]);
    lifecycle.forget("apps-new");
    assert_eq!(lifecycle.pool().status.retained_disks.len(), 1);
}

#[test]
fn the_disk_is_kept_if_a_node_was_ever_seen() {
    let world = launched().machine("new", json!({"node": "n"}));
    let mut lifecycle = world.decided();
    lifecycle.finish_drain("apps-new", false);
    assert_eq!(world.calls(&mut lifecycle, &[its_vm()]), [terminate(false)]);
}

#[test]
fn a_node_that_registers_after_the_decision_calls_the_termination_off() {
    for node in [registered(Some(EC2_ID), None), registered(None, None)] {
        let mut lifecycle = launched().decided();
        assert_eq!(states(&lifecycle), ["Terminating"]);
        assert_eq!(launched().node("n", node).calls(&mut lifecycle, &[its_vm()]), []);
        assert!(lifecycle.machines()[0].state.is_up() && !lifecycle.machines()[0].never_joined);
    }
}

#[test]
fn a_second_vm_under_one_name_is_kept_if_the_node_may_be_its_own() {
    let twin = Vm { id: "i-0def".into(), provider_id: Some("aws:///eu-west-1a/i-0def".into()), ..its_vm() };
    let calls = |provider_id| {
        let world = launched().node("n", registered(Some(provider_id), Some("apps-new")));
        world.calls(&mut world.lifecycle(), &[its_vm(), twin.clone()])
    };
    assert_eq!(calls("k3s://n"), []);
    assert_eq!(calls(EC2_ID), [Call::Terminate { vm: twin.clone(), with_disk: false }]);
}

#[test]
fn a_second_vm_does_not_inherit_the_termination_of_the_first() {
    let world = launched().machine("new", json!({"state": "Terminating", "id": "i-0def", "neverJoined": false}));
    let world = world.node("n", registered(Some(EC2_ID), None));
    assert_eq!(world.calls(&mut world.lifecycle(), &[its_vm()]), []);
}

#[test]
fn a_cluster_api_machine_with_a_node_in_another_cluster_is_never_removed() {
    let world = launched().machine("new", json!({"node": "elsewhere", "dataDisk": null})).spec(cluster_api());
    assert_eq!(states(&world.decided()), ["Launching"]);
    assert_eq!(states(&world.clone().spec(json!({"power": {"pin": "Stopped"}})).decided()), ["Launching"]);
    assert_eq!(states(&world.pool(json!({"metadata": {"deletionTimestamp": at(0)}})).decided()), ["Launching"]);
}

#[test]
fn a_restarted_vm_keeps_running_beside_a_node_that_nothing_identifies() {
    let restarted = json!({"state": "Starting", "node": "n", "neverJoined": false, "launchTime": at(-9000)});
    let world = launched().machine("new", restarted).node("n", registered(None, None));
    assert_eq!(states(&world.decided()), ["Starting"]);
    assert!(!world.decided().is_between_states());
    assert_eq!(
        states(&world.clone().spec(json!({"infrastructure": {"dataDisk": {"sizeGiB": 9}}})).decided()),
        ["Starting"]
    );

    let deleted =
        world.machine("new", json!({"state": "Stopped"})).pool(json!({"metadata": {"deletionTimestamp": at(0)}}));
    assert_eq!(deleted.calls(&mut deleted.decided(), &[Vm { state: VmState::Stopped, ..its_vm() }]).len(), 1);
}

#[test]
fn a_vm_without_a_provider_id_may_own_a_node_that_has_one() {
    let world = launched().machine("new", json!({"providerID": null})).node("n", registered(Some("k3s://n"), None));
    assert_eq!(states(&world.decided()), ["Launching"]);
    assert_eq!(states(&world.spec(cluster_api()).decided()), ["Terminating"]);
}

#[test]
fn a_late_vm_whose_drain_fails_is_timed_out_again() {
    let draining = json!({"state": "Draining", "stoppedBy": "JoinTimeout"});
    let world = launched().machine("new", draining).node("n", merge(registered(Some(EC2_ID), None), not_ready()));
    assert_eq!(
        (world.verdict(), states(&world.decided())),
        ("cancelDrain DrainTimeout n".into(), vec!["Starting".into()])
    );
}
