//! Folds a watcher's events into a cache.

use super::rows::{Row, Rows, change};
use super::{Cache, Change, Part, State};
use crate::api::{DecodeError, Raw};
use crate::{Versioned, lock};
use kube::runtime::watcher::Event;
use std::sync::Arc;

/// Turns an object into what the cache holds, or into `None` to leave it out.
pub(super) type Decode<'a, T> = &'a (dyn Fn(&Raw) -> Result<Option<T>, DecodeError> + Sync);

pub(super) struct Feed<'a, T> {
    pub cache: &'a Cache<T>,
    pub part: &'a Part<T>,
    pub decode: Decode<'a, T>,
    /// A list in progress, built aside and swapped in whole.
    pub incoming: Rows<T>,
}

impl<T: PartialEq> Feed<'_, T> {
    pub fn apply(&mut self, event: Event<Raw>) -> Vec<Change<T>> {
        match event {
            Event::Init => {
                self.incoming = Rows::default();
                Vec::new()
            }
            Event::InitApply(raw) => {
                let row = self.row(&raw);
                self.incoming.put(&raw.key(), row);
                Vec::new()
            }
            Event::InitDone => self.swap_in(State::Synced),
            Event::Apply(raw) => self.put(&raw, self.row(&raw)),
            Event::Delete(raw) => self.put(&raw, None),
        }
    }

    /// Forgets every object, because the kind is missing or forbidden.
    pub fn lose(&mut self, state: State) -> Vec<Change<T>> {
        self.incoming = Rows::default();
        self.swap_in(state)
    }

    fn swap_in(&mut self, state: State) -> Vec<Change<T>> {
        let mut rows = lock(&self.part.rows);
        let old = std::mem::replace(&mut *rows, std::mem::take(&mut self.incoming));
        if std::mem::replace(&mut *lock(&self.part.state), state) != state {
            self.cache.0.state_changes.send_replace(());
        }
        rows.changes_since(&old)
    }

    fn put(&self, raw: &Raw, row: Option<Row<T>>) -> Vec<Change<T>> {
        let (key, mut rows) = (raw.key(), lock(&self.part.rows));
        let old = rows.put(&key, row);
        change(key.clone(), old.as_ref(), rows.get(&key)).into_iter().collect()
    }

    fn row(&self, raw: &Raw) -> Option<Row<T>> {
        let key = raw.key();
        let object = (self.decode)(raw).transpose()?;
        let mut row = object
            .map(|object| Versioned { object: Arc::new(object), version: raw.version().into() })
            .map_err(Box::new);
        let rows = lock(&self.part.rows);
        rows.reuse(&key, &mut row);
        if let Err(error) = &row
            && rows.get(&key).and_then(|old| old.as_ref().err()) != Some(error)
        {
            tracing::warn!(kind = %self.part.query.kind, object = %key, %error, "cannot read an object");
        }
        Some(row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Query;
    use serde_json::{Value, json};
    use trimtab_core::object::{Key, Kind};

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Slim {
        replicas: i32,
    }

    fn raw(name: &str, version: &str, replicas: impl Into<Value>) -> Raw {
        let metadata = json!({"namespace": "shop", "name": name, "resourceVersion": version});
        serde_json::from_str(&json!({"metadata": metadata, "replicas": replicas.into()}).to_string()).unwrap()
    }

    /// Applies the events, and returns the names of the objects reported as changed.
    fn changed(cache: &Cache<Slim>, events: impl IntoIterator<Item = Event<Raw>>) -> Vec<String> {
        let mut feed =
            Feed { cache, part: &cache.0.parts[0], decode: &|raw| raw.decode().map(Some), incoming: Rows::default() };
        events.into_iter().flat_map(|event| feed.apply(event)).map(|change| change.key.name.to_string()).collect()
    }

    fn list(objects: impl IntoIterator<Item = Raw>) -> Vec<Event<Raw>> {
        [Event::Init].into_iter().chain(objects.into_iter().map(Event::InitApply)).chain([Event::InitDone]).collect()
    }

    fn cache() -> Cache<Slim> {
        Cache::new(Query::all(Kind::DEPLOYMENT))
    }

    #[test]
    fn half_a_list_is_never_seen() {
        let cache = cache();
        assert!(changed(&cache, [Event::Init, Event::InitApply(raw("a", "1", 1))]).is_empty());
        assert_eq!((cache.state(), cache.keys(None).len()), (State::Syncing, 0));
    }

    #[test]
    fn a_relist_reports_only_differences_and_deletions() {
        let cache = cache();
        changed(&cache, list([raw("same", "1", 1), raw("scaled", "1", 1), raw("deleted", "1", 1)]));
        assert_eq!(changed(&cache, list([raw("same", "2", 1), raw("scaled", "2", 5)])), ["scaled", "deleted"]);
    }

    #[test]
    fn a_change_elsewhere_in_the_object_only_moves_its_version() {
        let cache = cache();
        changed(&cache, list([raw("a", "1", 1)]));
        assert!(changed(&cache, [Event::Apply(raw("a", "2", 1))]).is_empty());
        assert_eq!(&*cache.get(&Key::new("shop", "a")).unwrap().version, "2");
    }

    #[test]
    fn an_unreadable_object_is_unknown_and_harms_no_other() {
        let cache = cache();
        changed(&cache, list([raw("bad", "1", "many"), raw("good", "1", 1)]));
        assert_eq!((cache.state(), cache.list("shop").len()), (State::Synced, 1));
        assert!(cache.unreadable("shop")[0].1.to_string().starts_with("replicas: invalid type"));
        assert_eq!(changed(&cache, [Event::Delete(raw("bad", "2", "many"))]), ["bad"]);
    }
}
