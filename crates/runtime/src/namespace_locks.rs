//! One lock for each namespace, so that reconciles which may share a PodDisruptionBudget take turns.

use crate::lock;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use tokio::sync::OwnedMutexGuard;
use trimtab_core::object::Text;

#[derive(Default)]
pub struct NamespaceLocks(Mutex<BTreeMap<Text, Arc<tokio::sync::Mutex<()>>>>);

impl NamespaceLocks {
    pub async fn acquire(&self, namespace: &Text) -> OwnedMutexGuard<()> {
        let mutex = {
            let mut locks = lock(&self.0);
            locks.retain(|_, mutex| Arc::strong_count(mutex) > 1);
            Arc::clone(locks.entry(namespace.clone()).or_default())
        };
        mutex.lock_owned().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;

    #[test]
    fn a_lock_holds_up_its_own_namespace_alone() {
        let locks = NamespaceLocks::default();
        let take = |namespace: &str| locks.acquire(&namespace.into()).now_or_never();
        let shop = take("shop");
        assert!(shop.is_some() && take("bank").is_some() && take("shop").is_none());
        drop(shop);
        assert!(take("shop").is_some());
    }
}
