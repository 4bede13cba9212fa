//! Splits a stream of YAML or JSON into objects, without ever holding a whole list.

use anyhow::anyhow;
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use std::cell::OnceCell;
use std::fmt;
use std::io::{BufReader, Cursor, Read};
use std::sync::mpsc::{SyncSender, sync_channel};

/// The same depth at which `serde_json` stops.
const MAX_DEPTH: usize = 128;
/// What the parsers need for that depth in a debug build, with room to spare.
const STACK_BYTES: usize = 64 << 20;
/// How much is looked at to tell JSON from YAML.
const SAMPLE_BYTES: u64 = 64 << 10;

thread_local! {
    /// Where the parser's thread sends objects. Multi-document readers take a type and no seed, so it cannot be passed.
    static OBJECTS: OnceCell<SyncSender<Value>> = const { OnceCell::new() };
}

/// Passes each object of `input` to `visit`; lists are taken apart. Text is UTF-8, or UTF-16 with a byte order mark.
pub fn read(input: impl Read + Send, visit: impl FnMut(Value) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let (sender, objects) = sync_channel(16);
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
            OBJECTS.with(|slot| slot.set(sender).ok());
            parse(input)
        })?;
        objects.into_iter().try_for_each(visit)?;
        parser.join().map_err(|_| anyhow!("the parser crashed"))?
    })
}

fn parse(input: impl Read) -> anyhow::Result<()> {
    let mut text = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let mut sample = Vec::new();
    text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    let json = is_json(&sample);
    let mut text = BufReader::new(Cursor::new(sample).chain(text));
    if json {
        return Ok(serde_json::Deserializer::from_reader(text)
            .into_iter()
            .try_for_each(|document| document.map(|Document| ()))?);
    }
    // A dump of a cluster is far past the default sizes. Depth and alias expansion stay bounded.
    let budget = serde_saphyr::budget! {
        max_reader_input_bytes: None,
        max_depth: MAX_DEPTH,
        max_documents: usize::MAX,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_total_scalar_bytes: usize::MAX,
        enforce_alias_anchor_ratio: false,
    };
    // As kubectl reads them. Charts often repeat a label.
    let options = serde_saphyr::options! {
        budget: budget,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
    };
    Ok(serde_saphyr::read_with_options(&mut text, options).try_for_each(|document| document.map(|Document| ()))?)
}

/// YAML can start with a brace too, and JSON documents can be joined by `---`.
fn is_json(sample: &[u8]) -> bool {
    let mut values = serde_json::Deserializer::from_slice(sample).into_iter::<IgnoredAny>();
    matches!(sample.trim_ascii_start().first(), Some(b'{' | b'['))
        && values.find_map(Result::err).is_none_or(|error| error.is_eof())
}

fn emit<E: de::Error>(object: Value) -> Result<(), E> {
    let sent = OBJECTS.with(|slot| slot.get().is_some_and(|objects| objects.send(object).is_ok()));
    if sent { Ok(()) } else { Err(E::custom("reading was stopped")) }
}

/// Deserializing one emits the objects in it.
struct Document;

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

impl<'de> Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object or a list of them")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut documents: A) -> Result<Self, A::Error> {
        while let Some(Self) = documents.next_element()? {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let (mut fields, mut untyped) = (Map::new(), None);
        while let Some(name) = entries.next_key::<String>()? {
            if name == "items" {
                untyped = Some(entries.next_value_seed(Items { list: &fields })?);
            } else {
                fields.insert(name, entries.next_value()?);
            }
        }
        match untyped {
            Some(items) => items.into_iter().try_for_each(|item| emit(typed(item, &fields)))?,
            None if fields.is_empty() || fields.get("kind").is_some_and(|kind| kind == "List") => {}
            None => emit(fields.into())?,
        }
        Ok(self)
    }
}

/// The `items` of a list. Yields those whose type is not known yet, because the list's own `kind` comes later.
struct Items<'a> {
    list: &'a Map<String, Value>,
}

impl<'de> de::DeserializeSeed<'de> for Items<'_> {
    type Value = Vec<Value>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<Value>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = Vec<Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of Kubernetes objects")
    }

    fn visit_unit<E>(self) -> Result<Vec<Value>, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<Value>, A::Error> {
        let mut untyped = Vec::new();
        while let Some(item) = items.next_element::<Option<Map<String, Value>>>()? {
            let Some(item) = item.map(|item| typed(item.into(), self.list)) else { continue };
            if item.get("items").is_some() {
                Document::deserialize(item).map_err(de::Error::custom)?;
            } else if item.get("kind").is_some() && item.get("apiVersion").is_some() {
                emit(item)?;
            } else {
                untyped.push(item);
            }
        }
        Ok(untyped)
    }
}

/// The items of a typed list, such as a `DeploymentList`, take their type from it.
fn typed(mut item: Value, list: &Map<String, Value>) -> Value {
    let kind = list.get("kind").and_then(|kind| kind.as_str()?.strip_suffix("List")).filter(|kind| !kind.is_empty());
    if let (Some(item), Some(kind), Some(api_version)) = (item.as_object_mut(), kind, list.get("apiVersion")) {
        item.entry("kind").or_insert_with(|| kind.into());
        item.entry("apiVersion").or_insert_with(|| api_version.clone());
    }
    item
}

#[cfg(test)]
mod tests {
    use super::*;

    const YAML: &str =
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: b\n";

    fn objects(input: impl AsRef<[u8]>) -> anyhow::Result<Vec<Value>> {
        let mut objects = Vec::new();
        read(input.as_ref(), |object| {
            objects.push(object);
            Ok(())
        })?;
        Ok(objects)
    }

    #[test]
    fn every_form_gives_the_same_objects() {
        let expected = objects(YAML).unwrap();
        assert_eq!(expected.len(), 2);
        let [a, b] = [&expected[0], &expected[1]];
        let utf16 = |order: fn(u16) -> [u8; 2]| format!("\u{feff}{YAML}").encode_utf16().flat_map(order).collect();
        let forms: [(&str, Vec<u8>); 14] = [
            ("CRLF", YAML.replace('\n', "\r\n").into()),
            ("BOM", format!("\u{feff}{YAML}").into()),
            ("UTF-16LE", utf16(u16::to_le_bytes)),
            ("UTF-16BE", utf16(u16::to_be_bytes)),
            ("empty documents", format!("---\n# Source: chart\n---\n{{}}\n---\n{YAML}---\n").into()),
            ("repeated key", YAML.replace("name: b", "name: x\n  name: b").into()),
            ("anchors", "kind: List\nitems:\n- &a {apiVersion: v1, kind: Pod, metadata: {name: a}}\n- <<: *a\n  metadata: {name: b}\n".into()),
            ("JSON stream", format!("{a}\n{b}").into()),
            ("JSON with separators", format!("{a}\n---\n{b}").into()),
            ("JSON with BOM", format!("\u{feff}[{a},{b}]").into()),
            ("List", format!(r#"{{"items":[{a},null,{b}],"kind":"List"}}"#).into()),
            ("nested List", format!(r#"{{"kind":"List","items":[{{"kind":"List","items":[{a},{b}]}}]}}"#).into()),
            ("typed list", "kind: PodList\napiVersion: v1\nitems: [{metadata: {name: a}}, {metadata: {name: b}}]".into()),
            ("typed list, kind last", "items: [{metadata: {name: a}}, {metadata: {name: b}}]\napiVersion: v1\nkind: PodList".into()),
        ];
        for (form, input) in forms {
            assert_eq!(objects(input).unwrap(), expected, "{form}");
        }
    }

    #[test]
    fn a_syntax_error_names_its_line() {
        let error = objects(format!("{YAML}  labels: [\n")).unwrap_err().to_string();
        assert!(error.contains("line 10"), "{error}");
    }

    #[test]
    fn deep_nesting_and_alias_bombs_are_refused() {
        let nested = |depth| format!("a: {}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(objects(nested(100)).is_ok());
        assert!(objects(nested(200)).unwrap_err().to_string().to_lowercase().contains("depth"));
        let levels = (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
        let error =
            objects(format!("a0: &a0 [x]\n{}", levels.collect::<String>())).unwrap_err().to_string().to_lowercase();
        assert!(error.contains("alias") || error.contains("anchor"), "{error}");
    }
}
