use super::*;

fn pinned(nodes: &[&str]) -> World {
    World::new(nodes).spec(json!({"power": {"pin": "Stopped"}}))
}

fn dns() -> Value {
    json!({"metadata": {"labels": {"k8s-app": "kube-dns"}}})
}

#[test]
fn the_line_that_fired_last_decides() {
    let state = |stop, start| {
        let world = World::new(&[]).pool(json!({"status": {"power": {"state": "Stopped"}}}));
        let check = world.spec(json!({"power": {"schedule": {"stop": stop, "start": start}}})).check();
        (check.power.state, check.invalid_schedule.is_some())
    };
    assert_eq!(state("0 12 * * *", "0 8 * * *"), (PowerState::Stopped, false));
    assert_eq!(state("1 12 * * *", "0 8 * * *"), (PowerState::Running, false));
    assert_eq!(state("0 8 * * *", "0 8 * * *"), (PowerState::Running, false));
    assert_eq!(state("0 0 30 2 *", "0 0 30 2 *"), (PowerState::Running, false));
    assert_eq!(state("never", "0 8 * * *"), (PowerState::Stopped, true));
}

#[test]
fn stopping_spares_what_could_start_the_pool_again() {
    let mut world = pinned(&["a", "b", "c", "d"]).node("d", annotated(keys::MANAGED, "false"));
    world.settings.own_node = Some("a".into());
    assert_eq!(world.verdict(), "stop PinnedStopped b c");
    let world = world.pod("dns-1", Some("b"), "0", dns()).pod("dns-2", Some("c"), "0", dns());
    assert_eq!(world.verdict(), "stop PinnedStopped c");
    assert_eq!(world.pod("dns-3", Some("d"), "0", dns()).verdict(), "stop PinnedStopped b c");
}

#[test]
fn two_pools_that_stop_together_keep_one_dns_pod() {
    let mut world = pinned(&["a"]).pod("dns-1", Some("a"), "0", dns()).pod("dns-2", Some("b"), "0", dns());
    world = world.node("b", json!({"metadata": {"labels": {keys::POOL_LABEL: "spare"}}}));
    world.pools.push(merge(pinned(&["b"]).pools.remove(0), json!({"metadata": {"name": "spare"}})));
    assert_eq!([0, 1].map(|pool| world.check_pool(pool).decision.action), [Action::NoChange, Action::Stop]);
}

#[test]
fn stopping_warns_of_pods_that_will_move() {
    let mut world = pinned(&["a"]).pod("p", Some("a"), "0", json!({}));
    world.pools.push(merge(World::new(&[]).pools.remove(0), json!({"metadata": {"name": "spare"}})));
    let reasons: Vec<_> = world.decided().take_events().into_iter().map(|event| event.reason).collect();
    assert_eq!(reasons, ["PoolStopped", "PodsWillMove"]);
}

#[test]
fn starting_brings_back_what_the_maximum_allows() {
    let asleep = || json!({"state": "Stopped", "stoppedBy": "Power"});
    let world = World::new(&[]).machine("a", asleep()).machine("b", asleep()).spec(json!({"scaling": {"maxNodes": 1}}));
    assert_eq!(states(&world.decided()), ["Starting by Power", "Stopped by ScaleDown"]);
}

#[test]
fn a_start_in_mid_stop_launches_nothing() {
    let leaving = |state| World::new(&["a"]).machine("a", json!({"state": state, "stoppedBy": "Power"}));
    assert_eq!(leaving("Stopping").verdict(), "noChange Removing");
    let lifecycle = leaving("Draining").decided();
    assert_eq!((lifecycle.machines()[0].state, lifecycle.machines()[0].skip_until), (MachineState::Running, None));
}

#[test]
fn a_node_that_a_user_stopped_keeps_its_place() {
    let asks = |stopped| {
        let stateful = json!({"nodes": [{"name": "a", "stopped": stopped}]});
        World::new(&["a"]).spec(json!({"stateful": stateful, "infrastructure": {"dataDisk": {"sizeGiB": 1}}}))
    };
    let held = || json!({"state": "Stopped", "stoppedBy": "User"});
    assert_eq!(asks(true).verdict(), "stop NodeRequest a");
    assert_eq!(asks(true).machine("a", held()).verdict(), "noChange AtMinimum");
    assert_eq!(asks(false).machine("a", held()).verdict(), "start NodeRequest a");
}

#[test]
fn a_deleted_pool_drains_the_controllers_node_last_and_only_if_it_can_move() {
    let controller = json!({"metadata": {"labels": {"app.kubernetes.io/name": "nodepool-autoscaler"}}});
    let deleted = |nodes| {
        let mut world = World::new(nodes).pool(json!({"metadata": {"deletionTimestamp": at(0)}}));
        world.settings.own_node = Some("a".into());
        world.pod("controller", Some("a"), "10m", controller.clone())
    };
    assert_eq!(states(&deleted(&["a", "b"]).decided()), ["Running", "Draining by ScaleDown"]);
    assert_eq!(states(&deleted(&["a"]).decided()), ["Running"]);
    assert_eq!(states(&deleted(&["a"]).node("elsewhere", json!({})).decided()), ["Draining by ScaleDown"]);
}
