//! Reading a canary.

use super::world::*;
use crate::canary::api::{Duration, Fraction};
use crate::canary::{Canary, bumped_limit, check_prometheus_url, step_pods};
use proptest::prelude::*;
use serde_json::{Value, json};

#[test]
fn a_bad_spec_is_refused_by_its_field() {
    let steps = |percents: &[i32]| json!({"rollout": {"steps": percents.iter().map(|it| json!({"percent": it})).collect::<Value>()}});
    let throttling = |block: Value| json!({"analysis": {"cpuThrottling": block}});
    for (patch, fault) in [
        (steps(&[10, 50, 40]), "spec.rollout.steps[2].percent is 40; it must be above the step before it (50)"),
        (steps(&[10, 50]), "spec.rollout.steps[1].percent is 50; it must be 100 in the last step"),
        (steps(&[]), "spec.rollout.steps is 0 entries long"),
        (manual(&sized("2", "1Gi", "1", "1Gi")), "resources.requests.cpu is 2; it must be no more than its limit (1)"),
        (manual(&sized("0", "1Gi", "1", "1Gi")), "resources.requests.cpu is 0"),
        (manual(&json!({"limits": {"ephemeral-storage": "1Gi"}})), "unknown field `ephemeral-storage`"),
        (json!({"rollout": {"initialDelay": "1.5h"}}), "spec.rollout.initialDelay: \"1.5h\" is not a duration"),
        (json!({"rollout": {"resizeTimeout": "0s"}}), "spec.rollout.resizeTimeout is 0s"),
        (json!({"safety": {"minReadyPods": 0}}), "spec.safety.minReadyPods is 0"),
        (json!({"recommendation": {"source": "VPA"}}), "spec.recommendation.vpa is missing"),
        (json!({"targetRef": {"kind": "DaemonSet"}}), "spec.targetRef is apps/v1 DaemonSet"),
        (throttling(json!({"window": "500ms"})), "window is too short"),
        (throttling(json!({"thresholdFraction": 5})), "thresholdFraction is 5"),
        (throttling(json!({"prometheus": {"url": "http://a:secret@b"}})), "url: it must hold no user or password"),
        (throttling(json!({"prometheus": {"tenant": "a\r\nHost: b"}})), r#"tenant is "a\r\nHost: b""#),
    ] {
        let message = World::new(3).edit(&patch).expect("error InvalidSpec Blocked").message;
        assert!(message.contains(fault) && !message.contains("secret"), "{message}");
    }
}

#[test]
fn a_null_is_an_omitted_field() {
    World::new(3)
        .edit(&json!({"rollout": null, "safety": {"minReadyPods": null}}))
        .expect("start CandidateReady Resizing");
}

#[test]
fn a_status_that_cannot_be_read_is_never_overwritten() {
    let mut world = World::new(3);
    world.canary.fault = decode::<Canary>(json!({"status": {"phase": "FromTheFuture"}})).fault;
    let decision = world.expect("error InvalidSpec Blocked");
    assert!(decision.message.starts_with("status.phase"), "{}", decision.message);
    assert_eq!(decision.writes, []);
}

#[test]
fn a_revision_never_changes_and_ignores_how_values_are_written() {
    assert_eq!(values(&candidate()).revision(), "89e20ede66");
    assert_eq!(values(&sized("0.25", "402653184", "0.5", "0.75Gi")).revision(), "89e20ede66");
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn durations_are_exactly_what_the_schema_allows(text in "([0-9]{0,3}(ms|s|m|h|us|\\.| )?){0,3}") {
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new("^([0-9]+(ms|s|m|h))+$").unwrap());
        // Seven digits of hours are more than a duration can hold.
        prop_assume!(text.chars().filter(char::is_ascii_digit).count() < 7);
        prop_assert_eq!(Duration::try_from(text.clone()).is_ok(), PATTERN.is_match(&text));
    }

    #[test]
    fn a_step_has_the_fewest_pods_that_reach_its_share(pods in 1..5000_usize, percent in 1..=100_usize) {
        let taken = step_pods(pods, percent);
        prop_assert!(taken * 100 >= pods * percent && (taken - 1) * 100 < pods * percent);
    }

    #[test]
    fn a_limit_is_never_below_its_request(request in 1..=i64::MAX, bump in 0..=1000, unit in 1..=1_i64 << 20) {
        prop_assert!(bumped_limit(request, bump, unit) >= request);
    }

    #[test]
    fn a_fraction_lies_from_zero_to_one(text in "-?([0-9.]{0,8}(e-?[0-9]{1,4})?|inf|NaN|\\PC)") {
        prop_assert!(Fraction::parse(&text).is_none_or(|fraction| (0.0..=1.0).contains(&fraction.to_f64())));
    }

    #[test]
    fn an_accepted_url_has_nothing_but_a_host_and_a_path(url in "(https?://)?[a:/@?# é]{0,6}") {
        let has_user = url.split('/').nth(2).is_some_and(|host| host.contains('@'));
        prop_assert!(check_prometheus_url(&url).is_err() || !(has_user || url.contains(['?', '#', ' '])));
    }
}
