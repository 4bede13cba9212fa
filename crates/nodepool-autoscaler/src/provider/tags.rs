//! The tags that say whose a VM is, and the pool's own.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};
pub use trimtab_core::nodepool::keys::{CLUSTER_TAG as CLUSTER, MACHINE_TAG as MACHINE, POOL_TAG as POOL};

use super::Connection;

/// On a data disk that is to be deleted after its VM. The value is the VM's ID.
pub const DISCARD: &str = "trimtab-discard";
/// Which keys we set, so that only those are ever removed. It holds digests, as a value is 256 characters at most.
pub const KEYS: &str = "trimtab-keys";

pub type Tags = BTreeMap<String, String>;

/// Tells a pool's resources from all others, and says how they should be tagged.
#[derive(Clone, Debug)]
pub struct Stamp {
    pub cluster: String,
    pub pool: String,
    pub wanted: Tags,
}

impl From<Connection<'_>> for Stamp {
    fn from(Connection { cluster, pool, infrastructure, .. }: Connection<'_>) -> Self {
        Self { cluster: cluster.into(), pool: pool.into(), wanted: infrastructure.tags.clone() }
    }
}

impl Stamp {
    pub fn is_on(&self, tags: &Tags) -> bool {
        tags.get(CLUSTER) == Some(&self.cluster) && tags.get(POOL) == Some(&self.pool)
    }

    /// The tags of a new resource.
    pub fn for_machine(&self, machine: &str) -> Tags {
        let identity = [(CLUSTER, self.cluster.as_str()), (POOL, &self.pool), (MACHINE, machine)];
        self.applied_to(&identity.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    /// `current` with the pool's tags, and without those that it had before. Other people's stay.
    pub fn applied_to(&self, current: &Tags) -> Tags {
        let ours: Vec<_> = current.get(KEYS).map(|keys| keys.split('.').collect()).unwrap_or_default();
        let mut tags = current.clone();
        tags.retain(|key, _| key.starts_with("trimtab-") || !ours.contains(&digest(key).as_str()));
        tags.remove(KEYS);
        tags.extend(self.wanted.clone());
        if !self.wanted.is_empty() {
            tags.insert(KEYS.into(), self.wanted.keys().map(|key| digest(key)).collect::<Vec<_>>().join("."));
        }
        tags
    }

    pub fn is_current(&self, tags: &Tags) -> bool {
        self.applied_to(tags) == *tags
    }
}

/// The machine that a VM was launched as. One that somebody tagged into the pool goes by its ID.
pub fn machine_of(tags: &Tags, id: &str) -> String {
    tags.get(MACHINE).filter(|name| !name.is_empty()).map_or(id, String::as_str).into()
}

fn digest(key: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(key)[..3])
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_map, prelude::*};

    use super::*;

    fn stamp(wanted: Tags) -> Stamp {
        Stamp { cluster: "c".into(), pool: "p".into(), wanted }
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn a_change_leaves_no_trace_of_the_old_tags_and_keeps_other_peoples(
            before in btree_map("[a-f]{1,2}", ".{0,3}", 0..46),
            after in btree_map("[a-f]{1,2}", ".{0,3}", 0..46),
            foreign in btree_map("[x-z]", ".{0,3}", 0..3),
        ) {
            let (before, after) = (stamp(before), stamp(after));
            let with_foreign = |mut tags: Tags| {
                tags.extend(foreign.clone());
                tags
            };
            let changed = after.applied_to(&with_foreign(before.for_machine("m")));
            prop_assert_eq!(&changed, &with_foreign(after.for_machine("m")));
            prop_assert!(after.is_current(&changed) && after.is_on(&changed));
            prop_assert!(changed.values().all(|value| value.len() <= 256));
        }
    }
}
