//! Outside a run: candidates, gates and commands.

use super::world::*;
use crate::canary::{Canary, Reason, Workload, WorkloadKind, Write};
use serde_json::{Value, json};

const START: &str = "start CandidateReady Resizing";

fn following(cpu: &str, memory: &str) -> World {
    let mut world = World::new(3);
    world.recommend(cpu, memory).edit(&json!({"refreshPolicy": {"mode": "ThresholdBased"}}));
    world
}

#[test]
fn a_start_is_recorded_before_the_target_is_held_and_touches_no_pod() {
    let decision = World::new(10).expect(START);
    assert!(matches!(decision.writes[..], [Write::AddFinalizer, Write::Status(_), Write::Hold(_)]));
    assert_eq!(decision.details.step_pods.unwrap(), [1, 5, 10]);
    assert_eq!(
        decision.trial.unwrap().patch,
        json!({"spec": {"containers": [{"name": "app", "resources": candidate()}]}})
    );
}

#[test]
fn manual_values_must_fit_the_template() {
    let mut unknown = manual(&candidate());
    unknown["recommendation"]["manual"]["containers"][0]["name"] = json!("ap");
    World::new(3).edit(&unknown).expect("error UnknownContainer Blocked");
    World::of(3, &app(&json!({"requests": {"cpu": "1", "memory": "1Gi"}}))).expect("error NotReversible Blocked");
    World::new(3).edit(&manual(&json!({"limits": {"cpu": "100m"}}))).expect("error RequestExceedsLimit Blocked");
    World::new(3).edit(&manual(&json!({"requests": {"cpu": "0.5"}}))).expect("none NoChange Idle");
}

#[test]
fn a_sidecar_is_resized_in_its_own_list_and_a_plain_init_container_is_not() {
    let world = |restart_policy: Value| {
        let init = json!([{"name": "app", "restartPolicy": restart_policy, "resources": baseline()}]);
        World::of(3, &json!({"containers": [{"name": "main"}], "initContainers": init}))
    };
    assert_eq!(world(json!("Always")).expect(START).trial.unwrap().patch["spec"]["initContainers"][0]["name"], "app");
    world(Value::Null).expect("error UnknownContainer Blocked");
}

#[test]
fn a_limit_moves_only_when_it_must_or_is_forced() {
    let candidate = |world: &mut World| world.expect(START).details.candidate.unwrap();
    assert_eq!(candidate(&mut following("1200m", "734003199")), values(&sized("1200m", "700Mi", "1200m", "1Gi")));
    let forced = json!({"refreshPolicy": {"forceLimitResizing": true}});
    assert_eq!(
        candidate(following("1200m", "700Mi").edit(&forced)),
        values(&sized("1200m", "700Mi", "1200m", "840Mi"))
    );

    let mut unlimited = following("1200m", "700Mi");
    unlimited.set_template(&app(&json!({"requests": {"cpu": "1"}}))).edit(&forced);
    assert_eq!(candidate(&mut unlimited), values(&json!({"requests": {"cpu": "1200m"}})));

    let bound = json!({"recommendation": {"vpa": {"selection": "UpperBound"}}});
    assert_eq!(candidate(following("1", "1Gi").edit(&bound)), values(&sized("900m", "512Mi", "1", "1Gi")));
}

#[test]
fn a_vpa_must_exist_match_and_recommend() {
    following("0", "0").expect("wait NoRecommendation Waiting");
    let mut world = following("1", "1Gi");
    world.vpas.clear();
    world.expect("wait VPANotFound Waiting");
    world.vpas.push(decode(
        json!({"metadata": {"name": "web"}, "spec": {"targetRef": {"kind": "Deployment", "name": "db"}}}),
    ));
    world.expect("error VPATargetMismatch Blocked");
}

#[test]
fn a_capture_waits_for_a_recommendation_and_keeps_it() {
    let mut world = World::new(3);
    world.recommend("300m", "400Mi").expect("wait AwaitingCapture Waiting");
    world.command("capture", "1").recommend("0", "0").expect("wait NoRecommendation Waiting");
    world.recommend("300m", "400Mi").expect(START);
    world.recommend("100m", "100Mi").run_until(Reason::NoChange);
    assert_eq!(world.pods_at(&sized("300m", "400Mi", "1", "1Gi")), 3);
    world.command("capture", "2").expect(START);
    world.command("capture", "3").expect("rollback CandidateChanged RollingBack");
}

#[test]
fn a_drifting_vpa_cannot_slip_past_a_failure() {
    following("549m", "512Mi").expect("none BelowThreshold Idle");
    let mut world = following("550m", "512Mi");
    world.expect(START);
    world.command("abort", "1").run_until(Reason::RevisionFailed);
    let waiting = world.recommend("551m", "512Mi").expect("wait MinimumTime Failed");
    assert_eq!(waiting.recheck_at, waiting.details.until);
    world.clone().command("retry", "1").expect(START);
    world.wait(168 * 3600).expect(START);
}

#[test]
fn a_failed_revision_is_tried_again_once_for_each_token() {
    let mut world = World::new(3);
    world.command("abort", "old").expect(START);
    world.command("abort", "1").run_until(Reason::RevisionFailed);
    world.command("retry", "1").expect(START);
    world.command("abort", "2").run_until(Reason::RolledBack);
    world.wait(1_000_000).expect("none RevisionFailed Failed");
}

#[test]
fn resizes_that_cannot_work_are_refused_up_front() {
    for extra in [
        json!({"os": {"name": "windows"}}),
        json!({"nodeSelector": {"kubernetes.io/os": "windows"}}),
        json!({"resources": {"limits": {"cpu": "2"}}}),
    ] {
        let mut spec = extra;
        spec["containers"] = app(&baseline())["containers"].take();
        World::of(3, &spec).expect("error ResizeUnsupported Blocked");
    }
    let mut old_server = World::new(3);
    old_server.settings.server_minor_version = 33;
    old_server.expect("error ResizeUnsupported Blocked");

    let guaranteed = app(&json!({"limits": {"cpu": "1", "memory": "1Gi"}}));
    for replicas in [0, 3] {
        let message = World::of(replicas, &guaranteed).expect("error QoSClassChange Blocked").message;
        assert!(message.contains("forceLimitResizing"), "{message}");
    }
    World::of(3, &restarting()).expect("error RestartRequired Blocked");
    World::of(3, &restarting()).edit(&manual(&json!({"requests": {"cpu": "1m"}}))).expect(START);
}

#[test]
fn a_run_waits_for_a_steady_workload() {
    World::new(0).expect("wait ScaledToZero Waiting");
    World::new(1).expect("wait SingleReplica Waiting");
    World::new(1).edit(&json!({"safety": {"allowSingleReplicaWorkload": true}})).expect(START);
    World::new(2).expect("wait NotEnoughReadyPods Waiting");

    let mut world = World::new(4);
    world.target().status.get_or_insert_default().updated_replicas = 3;
    world.expect("wait TargetUpdating Waiting");
    set_ready(&mut world.pods[0], false, world.now);
    world.scale(4).expect("wait PodsNotReady Waiting");
    let young = world.scale(0).scale(3).expect("wait InitialDelay Waiting");
    assert_eq!(young.recheck_at, Some(world.wait(300).now));
    world.expect(START);
}

#[test]
fn a_refused_dry_run_blocks_for_five_minutes_and_warns_once() {
    let mut world = World::new(3);
    let trial = world.decide().trial.unwrap();
    world.feedback.refused(&trial, "exceeded quota".to_owned(), world.now);
    world.expect("error ResizeRejected Blocked");
    assert_eq!(world.wait(299).expect("error ResizeRejected Blocked").writes, []);
    assert_eq!(world.times(Reason::Blocked), 1);
    world.wait(1).expect(START);
}

#[test]
fn one_canary_and_no_vpa_may_act_on_a_template() {
    let mut world = World::new(3);
    let mut other: Canary = world.canary.clone();
    other.metadata.name = "a".into();
    world.other_canaries.push(other);
    world.expect("error Conflict Blocked");
    world.other_canaries[0].metadata.creation_timestamp = Some(world.now);
    world.add_active_vpa().expect("error ActiveVPA Blocked");
    world.edit(&json!({"safety": {"allowActiveVPA": true}})).expect(START);
    world.other_canaries[0].metadata.creation_timestamp = Some(jiff::Timestamp::UNIX_EPOCH);
    world.run_until(Reason::Validated);
    assert_eq!(world.times(Reason::OverriddenByVPA), 1);
}

#[test]
fn a_rollout_may_borrow_its_template_from_a_deployment() {
    let rollout = |kind: &str, stable: &str| {
        let mut world = World::new(3);
        world.edit(&json!({"targetRef": {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "argo"}}));
        world.clone().expect("wait TargetNotFound Waiting");
        let rollout: Workload = decode(json!({
            "metadata": {"name": "argo", "uid": "argo", "generation": 2},
            "spec": {"replicas": 3, "workloadRef": {"kind": kind, "name": "web"}},
            "status": {"observedGeneration": "2", "replicas": 3, "updatedReplicas": 3, "currentPodHash": "a", "stableRS": stable},
        }));
        world.workloads.insert(0, (WorkloadKind::Rollout, rollout));
        world.replica_set.controller = Some(decode(json!({"kind": "Rollout", "name": "argo", "uid": "argo"})));
        world
    };
    rollout("ReplicaSet", "a").expect("error UnsupportedTarget Blocked");
    rollout("Deployment", "b").expect("wait TargetUpdating Waiting");
    let mut world = rollout("Deployment", "a");
    assert!(matches!(world.expect(START).writes.last(), Some(Write::Hold(held)) if held.kind == WorkloadKind::Rollout));
    world.run_until(Reason::Validated);
    assert!(world.canary.status.persistence.patch.unwrap().contains("kind: Deployment\nmetadata:\n  name: \"web\""));
}
