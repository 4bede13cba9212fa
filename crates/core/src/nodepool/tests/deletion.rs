//! A pool that is being deleted removes only what a scale-down could remove.

use super::*;

fn deleted(nodes: &[&str]) -> World {
    World::new(nodes).pool(json!({"metadata": {"deletionTimestamp": at(0)}}))
}

/// Adds the node `other`, which is in no pool.
fn with_room(world: World) -> World {
    world.node("other", json!({"metadata": {"labels": {keys::POOL_LABEL: null}}}))
}

fn policy(world: World, policy: &str) -> World {
    world.pool(annotated(keys::DELETION_POLICY, policy))
}

#[test]
fn each_blocker_keeps_its_node_and_only_force_overrules_it() {
    let world = || with_room(deleted(&["a", "b"]));
    let with_pod = |cpu, patch| world().pod("p", Some("a"), cpu, patch);
    let budget =
        json!({"metadata": {"namespace": "shop"}, "spec": {"selector": {}}, "status": {"disruptionsAllowed": 0}});
    for (world, blocker) in [
        (world().volume(volume_on("a")), "LocalData"),
        (world().node("a", annotated("trimtab.dev/scale-down-disabled", "true")), "ScaleDownDisabled"),
        (with_pod("0", annotated("trimtab.dev/do-not-evict", "true")), "DoNotEvict"),
        (with_pod("0", json!({"metadata": {"ownerReferences": []}})), "BarePod"),
        (with_pod("0", json!({"spec": {"restartPolicy": "Never"}})), "RunningJob"),
        (World { budgets: vec![budget], ..with_pod("0", json!({})) }, "DisruptionBudget"),
        (with_pod("600m", json!({})).pod("q", Some("other"), "600m", json!({})), "PodsWouldNotFit"),
        (with_pod("0", json!({})).pod("q", None, "2", json!({})), "PodsPending"),
    ] {
        assert_eq!(states(&world.decided()), ["Running", "Draining by ScaleDown"], "{blocker}");
        let message = world.condition("DeletionBlocked").unwrap();
        assert!(message.contains(&format!("a ({blocker}")) && message.contains("Force"), "{message}");
        assert!(world.decided().take_events().iter().any(|event| event.is_warning && event.message == message));

        let forced = policy(world, "Force");
        assert_eq!(states(&forced.decided()), ["Draining by ScaleDown"; 2], "{blocker}");
        assert_eq!(forced.condition("DeletionBlocked"), None);
    }
}

#[test]
fn nodes_of_pools_that_are_being_deleted_are_no_room() {
    let mut world = deleted(&["a", "b"]).pod("p", Some("a"), "0", json!({})).pod("q", Some("b"), "0", json!({}));
    assert_eq!(world.verdict(), "noChange DeletionBlocked");

    world = world.node("c", labelled(keys::POOL_LABEL, "spare"));
    world.pools.push(merge(World::new(&["c"]).pools.remove(0), json!({"metadata": {"name": "spare"}})));
    assert_eq!(world.verdict(), "scaleDown PoolDeleted a b");
    world.pools[1]["metadata"]["deletionTimestamp"] = json!(at(0));
    assert_eq!(world.verdict(), "noChange DeletionBlocked");
}

#[test]
fn nodes_with_pods_go_one_at_a_time_and_empty_ones_at_once() {
    let world = with_room(deleted(&["a", "b", "c"])).pod("p", Some("b"), "0", json!({}));
    let world = world.pod("q", Some("c"), "0", json!({}));
    assert_eq!(states(&world.decided()), ["Draining by ScaleDown", "Draining by ScaleDown", "Running"]);
    for state in ["Draining", "Terminating"] {
        let under_way = world.clone().machine("b", json!({"state": state}));
        assert_eq!(states(&under_way.decided())[1], "Running", "{state}");
    }
}

#[test]
fn a_drain_ends_when_its_pods_lose_their_room() {
    let world = deleted(&["a"]).pod("p", Some("a"), "0", json!({}));
    let world = world.machine("a", json!({"state": "Draining", "stoppedBy": "ScaleDown"}));
    assert_eq!(states(&with_room(world.clone()).decided()), ["Draining by ScaleDown"]);
    assert_eq!(states(&world.decided()), ["Running"]);
}

#[test]
fn a_stopped_vm_is_terminated_unless_it_has_data() {
    let world = deleted(&["a"]).machine("a", json!({"state": "Stopped", "stoppedBy": "Power"})).node("a", not_ready());
    assert_eq!(world.calls(&mut world.decided(), &[vm("a", VmState::Stopped)]).len(), 1);
    let world = world.volume(volume_on("a"));
    assert_eq!(states(&world.decided()), ["Stopped by Power"]);
    let forced = policy(world, "force");
    assert_eq!(forced.calls(&mut forced.decided(), &[vm("a", VmState::Stopped)]).len(), 1);
}

#[test]
fn a_cordon_or_an_earlier_failed_drain_keeps_nothing() {
    let world = deleted(&["a"]).node("a", json!({"spec": {"unschedulable": true}}));
    assert_eq!(states(&world.machine("a", json!({"skipUntil": at(900)})).decided()), ["Draining by ScaleDown"]);
}

#[test]
fn a_policy_that_is_not_known_removes_nothing() {
    let world = policy(deleted(&["a"]), "Retain");
    assert_eq!(states(&world.decided()), ["Running"]);
    assert!(world.condition("DeletionBlocked").unwrap().contains("\"Retain\""));
    assert!(policy(deleted(&["a"]), " orphan\n").objects().pools[0].orphans_its_machines());
}

#[test]
fn pools_that_are_deleted_together_do_not_count_on_the_same_room() {
    let mut world = with_room(deleted(&["a"])).node("c", labelled(keys::POOL_LABEL, "spare"));
    world.pools.push(merge(deleted(&["c"]).pools.remove(0), json!({"metadata": {"name": "spare"}})));
    let actions = |cpu| {
        let world = world.clone().pod("p", Some("a"), cpu, json!({})).pod("q", Some("c"), cpu, json!({}));
        [0, 1].map(|pool| world.check_pool(pool).decision.action)
    };
    assert_eq!(actions("500m"), [Action::ScaleDown; 2]);
    assert_eq!(actions("600m"), [Action::ScaleDown, Action::NoChange]);
}
