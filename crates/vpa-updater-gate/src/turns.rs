//! One lock for each namespace, so that a slow call in one holds up no other.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use tokio::sync::OwnedMutexGuard;
use trimtab_core::object::Text;
use trimtab_runtime::lock;

#[derive(Default)]
pub struct Turns(Mutex<BTreeMap<Text, Arc<tokio::sync::Mutex<()>>>>);

impl Turns {
    pub async fn take(&self, namespace: &Text) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = lock(&self.0);
            turns.retain(|_, turn| Arc::strong_count(turn) > 1);
            Arc::clone(turns.entry(namespace.clone()).or_default())
        };
        turn.lock_owned().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;

    #[test]
    fn a_turn_holds_up_its_own_namespace_alone() {
        let turns = Turns::default();
        let take = |namespace: &str| turns.take(&namespace.into()).now_or_never();
        let shop = take("shop");
        assert!(shop.is_some() && take("bank").is_some() && take("shop").is_none());
        drop(shop);
        assert!(take("shop").is_some());
    }
}
