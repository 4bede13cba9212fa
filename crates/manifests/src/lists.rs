//! Splits a document into its objects, without holding a whole list in memory.

use crate::deferred::Deferred;
use crate::limits;
use crate::value::{Bounded, insert, next_key};
use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use std::fmt;

/// Calls the function with each object in a value. It passes scalars on too, and the caller decides whether they are an
/// error.
pub struct Split<'a>(pub &'a mut dyn FnMut(Value) -> anyhow::Result<()>);

impl Split<'_> {
    fn emit<E: Error>(self, value: impl Into<Value>) -> Result<(), E> {
        (self.0)(value.into()).map_err(custom)
    }
}

impl<'de> DeserializeSeed<'de> for Split<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        limits::count_built(1, 0).map_err(Error::custom)?;
        deserializer.deserialize_any(self)?;
        limits::end_object();
        Ok(())
    }
}

impl<'de> Visitor<'de> for Split<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object or a list of them")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.emit(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.emit(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.emit(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.emit(value)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        limits::count_built(0, text.len()).map_err(E::custom)?;
        self.emit(text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Split(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        // With sorted keys, `items` comes before the list's `kind`, so items without a type must wait for it.
        let (mut fields, mut untyped) = (Map::new(), Deferred::default());
        let (mut has_items, mut has_kind) = (false, false);
        while let Some(name) = next_key(&mut entries)? {
            if name == "items" && kind(&fields).is_none_or(|kind| item_kind(kind).is_some()) {
                has_items = true;
                entries.next_value_seed(Split(&mut |item| match typed(item, &fields) {
                    item if item.get("kind").and(item.get("apiVersion")).is_some() => (self.0)(item),
                    item => untyped.push(&item),
                }))?;
                continue;
            }
            let Bounded(value) = entries.next_value()?;
            // A second `kind` means a missing `---`, which would lose an object. Concatenated Lists lose nothing.
            if name == "kind"
                && std::mem::replace(&mut has_kind, true)
                && [kind(&fields), value.as_str()].map(|kind| kind.and_then(item_kind)) != [Some(""); 2]
            {
                return Err(Error::custom("one document has two kinds; put a line with --- between its objects"));
            }
            insert(&mut fields, name, value);
        }
        if is_list(&fields, has_items) {
            untyped.drain(|item| (self.0)(typed(item, &fields))).map_err(custom)
        } else {
            self.emit(fields)
        }
    }
}

fn is_list(fields: &Map<String, Value>, has_items: bool) -> bool {
    let Some(kind) = kind(fields) else { return has_items || fields.is_empty() };
    // A custom kind such as `Playlist` may have items too. Unlike a list, an object has a name.
    let is_named = fields.get("metadata").is_some_and(|metadata| metadata.get("name").is_some());
    item_kind(kind).is_some_and(|item_kind| item_kind.is_empty() || has_items && (kind.ends_with("List") || !is_named))
}

/// Returns `Pod` for `PodList`. The suffix may be in any case.
fn item_kind(kind: &str) -> Option<&str> {
    let (item_kind, suffix) = kind.split_at_checked(kind.len().checked_sub("List".len())?)?;
    suffix.eq_ignore_ascii_case("List").then_some(item_kind)
}

fn kind(fields: &Map<String, Value>) -> Option<&str> {
    fields.get("kind")?.as_str()
}

/// The items of a typed list, such as a `DeploymentList`, take their type from it.
fn typed(mut item: Value, list: &Map<String, Value>) -> Value {
    let kind = kind(list).and_then(item_kind).filter(|kind| !kind.is_empty());
    if let (Some(item), Some(kind), Some(api_version)) = (item.as_object_mut(), kind, list.get("apiVersion")) {
        item.entry("kind").or_insert_with(|| kind.into());
        item.entry("apiVersion").or_insert_with(|| api_version.clone());
    }
    item
}

#[expect(clippy::needless_pass_by_value, reason = "for `map_err`")]
fn custom<E: Error>(error: anyhow::Error) -> E {
    E::custom(format_args!("{error:#}"))
}
