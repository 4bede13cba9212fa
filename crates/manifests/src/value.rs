//! Builds a JSON value within the [limits](crate::limits).

use crate::limits::count_built;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use std::fmt;

const MERGE_KEY: &str = "<<";

pub struct Bounded(pub Value);

impl<'de> Deserialize<'de> for Bounded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        count_built(1, 0).map_err(Error::custom)?;
        deserializer.deserialize_any(Builder).map(Self)
    }
}

pub fn next_key<'de, A: MapAccess<'de>>(entries: &mut A) -> Result<Option<String>, A::Error> {
    let key = entries.next_key::<String>()?;
    count_built(0, key.as_ref().map_or(0, String::len)).map_err(Error::custom)?;
    Ok(key)
}

/// Inserts an entry. The last duplicate key wins, as in kubectl, because charts often repeat a label. YAML's merge key
/// fills in missing entries. We merge here because the parser would expand the maps before we could count them.
pub fn insert(fields: &mut Map<String, Value>, key: String, value: Value) {
    match value {
        Value::Object(merged) if key == MERGE_KEY => {
            for (key, value) in merged {
                fields.entry(key).or_insert(value);
            }
        }
        Value::Array(maps) if key == MERGE_KEY => maps.into_iter().for_each(|map| insert(fields, key.clone(), map)),
        value => drop(fields.insert(key, value)),
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        self.visit_string(text.to_owned())
    }

    fn visit_string<E: Error>(self, text: String) -> Result<Value, E> {
        count_built(0, text.len()).map_err(E::custom)?;
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut values = Vec::new();
        while let Some(Bounded(value)) = items.next_element()? {
            values.push(value);
        }
        Ok(Value::Array(values))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = next_key(&mut entries)? {
            insert(&mut fields, key, entries.next_value::<Bounded>()?.0);
        }
        Ok(fields.into())
    }
}
