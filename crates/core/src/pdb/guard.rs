//! The eviction webhook's rule: an eviction may not leave a LeaderWorkerSet with too few fully Ready groups.
//!
//! A PDB counts pods, so it would let a handful of evictions take one pod from every group. Pods also take a moment
//! to show an eviction, so each one that is allowed first *reserves* its group in an annotation of the PDB. Writing
//! that on condition of the version read makes simultaneous evictions take turns.

use super::{Decision, Pdb, keys};
use crate::condition::whole_seconds;
use crate::leader_worker_set::{GROUP_INDEX_LABEL, Member};
use crate::pod::Pod;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// How long a reservation counts its group as down.
const RESERVED_FOR: SignedDuration = SignedDuration::from_secs(30);
/// A reservation this young is not written again.
const FRESH_FOR: SignedDuration = SignedDuration::from_secs(5);
const GROUPS_NAMED: usize = 10;

/// The limit on one set.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Limit {
    replicas: u32,
    size: u32,
    desired_groups: u32,
}

/// The answer to an eviction.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Verdict {
    /// Allow it.
    Allow,
    /// Allow it once this value is stored in the PDB's annotation [`keys::DISRUPTED_GROUPS`].
    Reserve(String),
    /// Refuse it for now, for this reason.
    Deny(String),
}

impl Limit {
    /// The limit that a decision sets, if its budget is in groups.
    pub fn of(decision: &Decision<'_>) -> Option<Self> {
        let desired_groups = decision.target.as_ref()?.desired_groups?;
        Some(Self { replicas: decision.workload.replicas(), size: decision.workload.size(), desired_groups })
    }

    /// Judges an eviction in `group`. Read `pdb` before `pods`, which are all those of the set.
    pub fn judge(self, group: &str, pdb: &Pdb, pods: &[Pod], now: Timestamp) -> Verdict {
        if !pdb.is_managed() {
            return Verdict::Allow;
        }
        let mut reserved = reservations(pdb, now);
        let mut up = self.whole_groups(pods);
        up.retain(|group| !reserved.contains_key(*group));

        if up.contains(&group) && up.len() <= self.desired_groups as usize {
            let all = (0..self.replicas).map(|index| index.to_string());
            let down: Vec<_> = all.filter(|group| !up.contains(&group.as_str())).take(GROUPS_NAMED).collect();
            return Verdict::Deny(format!(
                "evicting this pod would take down group {group}, but {} of {} groups must stay up; down now: group {}",
                self.desired_groups,
                self.replicas,
                down.join(", "),
            ));
        }
        if reserved.get(group).is_some_and(|since| now.duration_since(*since) < FRESH_FOR) {
            return Verdict::Allow;
        }
        reserved.insert(group.to_owned(), whole_seconds(now));
        Verdict::Reserve(json!(reserved).to_string())
    }

    fn whole_groups(self, pods: &[Pod]) -> Vec<&str> {
        let mut missing = BTreeMap::new();
        for pod in pods.iter().filter(|pod| pod.is_healthy()) {
            let Some(group) = pod.metadata.labels.get(GROUP_INDEX_LABEL) else { continue };
            // While a new size rolls out, a group is whole at the size that it was made with.
            let size = Member::of(&pod.metadata).map_or(self.size, |member| member.size);
            *missing.entry(group).or_insert(i64::from(size)) -= 1;
        }
        missing.into_iter().filter(|(_, missing)| *missing <= 0).map(|(group, _)| group).collect()
    }
}

/// The reservations in force. What cannot be read, or lies far in the future, must not block drains for good.
fn reservations(pdb: &Pdb, now: Timestamp) -> BTreeMap<String, Timestamp> {
    let stored = pdb.metadata.annotations.get(keys::DISRUPTED_GROUPS).unwrap_or_default();
    let stored: BTreeMap<String, Value> = serde_json::from_str(stored).unwrap_or_default();
    let times = stored.into_iter().filter_map(|(group, since)| Some((group, since.as_str()?.parse().ok()?)));
    times.filter(|(_, since)| now.duration_since(*since).abs() < RESERVED_FOR).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::leader_worker_set::{NAME_LABEL, SIZE_ANNOTATION};
    use proptest::prelude::*;

    const LIMIT: Limit = Limit { replicas: 4, size: 2, desired_groups: 3 };

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn pdb(reserved: &str) -> Pdb {
        let labels = json!({keys::MANAGED_BY: keys::OPERATOR});
        serde_json::from_value(
            json!({"metadata": {"labels": labels, "annotations": {keys::DISRUPTED_GROUPS: reserved}}}),
        )
        .unwrap()
    }

    fn healthy(groups: u32) -> Vec<Pod> {
        let pod = |index: u32| {
            let labels = json!({NAME_LABEL: "llm", GROUP_INDEX_LABEL: (index / 2).to_string()});
            let metadata = json!({"labels": labels, "annotations": {SIZE_ANNOTATION: "2"}});
            json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": "True"}]}})
        };
        (0..groups * 2).map(|index| serde_json::from_value(pod(index)).unwrap()).collect()
    }

    #[test]
    fn a_reservation_holds_other_groups_back_for_30_seconds() {
        let reserved = r#"{"1":"1970-01-01T00:00:00Z"}"#;
        assert_eq!(LIMIT.judge("1", &pdb(""), &healthy(4), at(0)), Verdict::Reserve(reserved.into()));
        let judge = |group, second| LIMIT.judge(group, &pdb(reserved), &healthy(4), at(second));
        assert!(matches!(judge("2", 29), Verdict::Deny(why) if why.ends_with("down now: group 1")));
        assert_eq!(judge("2", 30), Verdict::Reserve(r#"{"2":"1970-01-01T00:00:30Z"}"#.into()));
        assert_eq!(judge("1", 4), Verdict::Allow);
        assert_eq!(judge("1", 5), Verdict::Reserve(r#"{"1":"1970-01-01T00:00:05Z"}"#.into()));
    }

    #[test]
    fn only_a_group_that_is_down_may_lose_more() {
        let damages: [fn(&mut Vec<Pod>); 4] = [
            |pods| drop(pods.pop()),
            |pods| pods.truncate(6),
            |pods| std::sync::Arc::make_mut(&mut pods[7].status).conditions[0].holds = false,
            |pods| pods[7].metadata.deletion_timestamp = Some(at(0)),
        ];
        for damage in damages {
            let mut pods = healthy(4);
            damage(&mut pods);
            assert!(matches!(LIMIT.judge("0", &pdb(""), &pods, at(0)), Verdict::Deny(why) if why.ends_with("group 3")));
            assert!(matches!(LIMIT.judge("3", &pdb(""), &pods, at(0)), Verdict::Reserve(_)));
        }
    }

    #[test]
    fn groups_of_the_former_size_are_still_guarded() {
        let grown = Limit { size: 4, ..LIMIT };
        assert!(matches!(grown.judge("0", &pdb(""), &healthy(3), at(0)), Verdict::Deny(_)));
    }

    #[test]
    fn a_damaged_annotation_blocks_nothing() {
        for stored in ["[", r#"{"1": 7}"#, r#"{"1": "soon"}"#, r#"{"1": "2999-01-01T00:00:00Z"}"#] {
            assert!(matches!(LIMIT.judge("0", &pdb(stored), &healthy(4), at(0)), Verdict::Reserve(_)), "{stored}");
        }
    }

    #[test]
    fn a_pdb_that_was_handed_over_is_not_written_to() {
        assert_eq!(LIMIT.judge("0", &Pdb::default(), &healthy(4), at(0)), Verdict::Allow);
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn evictions_that_no_pod_shows_yet_hit_exactly_the_spare_groups(
            order in Just([0, 1, 2, 3, 4, 5].repeat(2)).prop_shuffle(),
            desired_groups in 0..6_u32,
        ) {
            let limit = Limit { replicas: 6, size: 2, desired_groups };
            let (pods, mut stored) = (healthy(6), pdb(""));
            let mut hit = std::collections::BTreeSet::new();
            for (second, group) in (0..).zip(order) {
                match limit.judge(&group.to_string(), &stored, &pods, at(second)) {
                    Verdict::Deny(_) => continue,
                    Verdict::Reserve(value) => stored = pdb(&value),
                    Verdict::Allow => {}
                }
                hit.insert(group);
            }
            prop_assert_eq!(hit.len(), 6 - desired_groups as usize);
        }
    }
}
