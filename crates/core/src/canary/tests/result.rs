//! After validation.

use super::world::*;
use crate::canary::Reason;
use serde_json::json;

pub fn validated() -> World {
    let mut world = World::new(4);
    world.run_until(Reason::NoChange);
    world
}

#[test]
fn the_patch_is_ready_to_commit() {
    let expected = r#"apiVersion: apps/v1
kind: Deployment
metadata:
  name: "web"
spec:
  template:
    spec:
      containers:
        - name: "app"
          resources:
            requests:
              cpu: "250m"
              memory: "384Mi"
            limits:
              cpu: "500m"
              memory: "768Mi"
"#;
    assert_eq!(validated().canary.status.persistence.patch.unwrap(), expected);
}

#[test]
fn going_back_after_persistence_is_the_users_will_unless_git_did_it() {
    let mut world = validated();
    world.set_template(&app(&candidate())).expect("none NoChange Persisted");
    world.set_template(&app(&baseline()));
    world
        .clone()
        .edit(&json!({"persistence": {"gitOps": {"enabled": true}}}))
        .expect("none NoChange AwaitingPersistence");
    world.expect("none Superseded Superseded");
    world.wait(1_000_000).expect("none Superseded Superseded");
    assert_eq!((world.times(Reason::Persisted), world.times(Reason::Superseded)), (1, 1));
    world.clone().command("retry", "1").expect("start CandidateReady Resizing");
    world.edit(&json!({"safety": {"minReadyPods": 2}})).expect("start CandidateReady Resizing");
}

#[test]
fn a_change_of_resources_during_a_run_wins_too() {
    let mut world = World::new(4);
    world.run_until(Reason::Pausing);
    world.set_template(&app(&sized("1", "1Gi", "2", "2Gi"))).expect("rollback TargetChanged RollingBack");
    world.run_until(Reason::Superseded);
    world.pass();
    assert_eq!(world.times(Reason::Superseded), 1);
}

#[test]
fn new_pods_are_converged_a_few_at_a_time_and_others_left_alone() {
    let (mut world, by_hand) = (validated(), sized("300m", "300Mi", "2", "2Gi"));
    set_values(&mut world.scale(8).pods[7], &values(&by_hand));
    world.kubelets().expect("none NoChange AwaitingPersistence");
    let first = world.wait(300).expect("resize Converge AwaitingPersistence");
    assert_eq!(first.details.pod_count, Some(2));
    world.expect("none NoChange AwaitingPersistence");

    let last = world.kubelets().decide();
    world.feedback.refused(resizes(&last)[0], "exceeded quota".to_owned(), world.now);
    assert_eq!(world.expect("none NoChange AwaitingPersistence").recheck_at, Some(world.wait(300).now));
    world.expect("resize Converge AwaitingPersistence");
    assert_eq!((world.pods_at(&candidate()), world.pods_at(&by_hand)), (7, 1));
}

#[test]
fn nothing_is_converged_when_disabled_or_if_it_would_restart() {
    let disabled = json!({"persistence": {"mode": "Disabled"}});
    validated().edit(&disabled).scale(5).wait(300).expect("none NoChange ValidatedWithoutPersistence");
    let mut world = World::of(3, &restarting());
    world.edit(&json!({"safety": {"allowContainerRestart": true}})).run_until(Reason::Validated);
    world.scale(4).wait(300).expect("none NoChange AwaitingPersistence");
}

#[test]
fn the_first_replaced_values_are_kept_through_any_number_of_runs() {
    let mut world = World::new(3);
    for millicores in 101..=112 {
        let next = sized(&format!("{millicores}m"), "512Mi", "1", "1Gi");
        world.edit(&manual(&next)).run_until(Reason::Validated);
        world.set_template(&app(&next)).expect("none NoChange Persisted");
    }
    let replaced = &world.canary.status.persistence.replaced_resources;
    let cpu: Vec<_> = replaced.iter().map(|values| values.get("app").requests.cpu.unwrap().0).collect();
    assert_eq!(cpu, [500, 103, 104, 105, 106, 107, 108, 109, 110, 111]);
}

#[test]
fn a_git_ops_tool_is_pointed_out_once() {
    let mut world = validated();
    set(&mut world.target().metadata.labels, "kustomize.toolkit.fluxcd.io/name", "apps");
    world.pass();
    world.scale(5).wait(300).expect("resize Converge AwaitingPersistence");
    world.pass();
    assert_eq!(world.times(Reason::GitOpsDetected), 1);
}
