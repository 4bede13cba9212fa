//! What holds for any workload.

use super::*;
use proptest::prelude::*;
use proptest::sample::select;

fn any_workload() -> impl Strategy<Value = Value> {
    let spans = "(Mon|Fri|Sat)-(Fri|Sun) (0|8|20)-(8|20|24)( Europe/Berlin)?|true|false";
    let keys =
        vec!["downtime", "uptime", "upscale-period", "downscale-period", "force-uptime", "force-downtime", "exclude"];
    let ids = vec![
        "deployments",
        "horizontalpodautoscalers",
        "cronjobs",
        "daemonsets",
        "poddisruptionbudgets",
        "scaledobjects",
    ];
    (select(ids), prop::collection::vec((select(keys), spans), 1..3), 0..6_i64, "[0-3]", "[0-8]?").prop_map(
        |(id, spans, count, target, saved)| {
            let mut annotations: Vec<_> = spans.iter().map(|(key, text)| (*key, text.as_str())).collect();
            annotations.extend([("downscale-replicas", target.as_str()), ("original-replicas", saved.as_str())]);
            object(
                id,
                &annotations,
                json!({"replicas": count, "minReplicas": count.max(1), "maxReplicas": 9, "minAvailable": count}),
            )
        },
    )
}

/// The week in which Berlin's clocks go forward.
fn any_instant() -> impl Strategy<Value = String> {
    (0..7 * 96_i64)
        .prop_map(|quarter| (at("2026-03-26T00:00:00Z") + jiff::SignedDuration::from_mins(15 * quarter)).to_string())
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn one_write_settles_a_workload(object in any_workload(), now in any_instant()) {
        let world = World::new();
        prop_assert_eq!(world.decide(&world.settle(&object, &now), &now).change, None);
    }

    #[test]
    fn the_count_after_a_change_is_foreseen(object in any_workload(), now in any_instant()) {
        let world = World::new();
        if let Some(change) = world.decide(&object, &now).change {
            let (foreseen, stored) = (workload(&object).changed_by(&change), workload(&world.settle(&object, &now)));
            prop_assert_eq!((foreseen.replicas(), foreseen.savings(), &foreseen.meta), (stored.replicas(), stored.savings(), &stored.meta));
        }
    }

    #[test]
    fn the_action_changes_at_the_next_change_and_not_before(object in any_workload(), now in any_instant()) {
        let world = World::new();
        let (snapshot, now) = (world.snapshot(&object), at(&now));
        let action = |at| snapshot.verdict(&crate::clock::Clock::new(at)).action;
        let hours = (1..=8 * 24).map(|hour| now.as_second() / 3600 * 3600 + hour * 3600).map(|second| Timestamp::from_second(second).unwrap());
        let expected = hours.clone().find(|later| action(*later) != action(now));
        prop_assert_eq!(snapshot.decide(now).next_change.filter(|at| Some(*at) <= hours.clone().next_back()), expected);
    }

    /// Whatever is done to the count and the target in between.
    #[test]
    fn the_highest_count_comes_back(start in 1..9_i64, meddling in prop::collection::vec((0..9_i64, 0..4_i64), 0..5)) {
        let world = World::new().namespace("downtime", WEEKEND);
        let mut web = world.settle(&object("deployments", &[], json!({"replicas": start})), SATURDAY);
        for (count, target) in meddling {
            web["spec"]["replicas"] = count.into();
            web["metadata"]["annotations"]["downscaler/downscale-replicas"] = target.to_string().into();
            web = world.settle(&web, SATURDAY);
            prop_assert_eq!(&web["spec"]["replicas"], count.min(target));
        }
        let woken = world.settle(&web, MONDAY);
        prop_assert!(woken["spec"]["replicas"].as_i64().unwrap() >= start);
        prop_assert!(workload(&woken).original().is_none());
    }
}
