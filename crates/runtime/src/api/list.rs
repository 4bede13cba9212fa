//! Takes a list apart as its bytes arrive. No page is ever in memory, even from metrics-server, which ignores `limit`.

use super::Raw;
use kube::core::{ListMeta, ObjectList};
use serde::de::Error as _;

/// The depth of an item: inside the list's object, and inside its one array.
const ITEM: usize = 2;

#[derive(Default)]
pub(super) struct Splitter {
    /// The list so far, without its items.
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    in_array: bool,
    in_string: bool,
    escaped: bool,
}

impl Splitter {
    /// Passes each item that these bytes complete to `visit`.
    pub fn feed(&mut self, mut bytes: &[u8], mut visit: impl FnMut(Raw)) -> serde_json::Result<()> {
        while let Some((&byte, rest)) = bytes.split_first() {
            if self.in_array && self.depth > ITEM {
                let (part, rest) = bytes.split_at(self.follow_item(bytes));
                self.item.extend_from_slice(part);
                if self.depth == ITEM {
                    visit(Raw::new(str::from_utf8(&self.item).map_err(serde_json::Error::custom)?.into())?);
                    self.item.clear();
                }
                bytes = rest;
                continue;
            }
            let before = self.depth;
            self.follow(byte);
            if !self.in_array || before.min(self.depth) < ITEM {
                self.envelope.push(byte);
            } else if self.depth > ITEM {
                self.item.push(byte);
            }
            bytes = rest;
        }
        Ok(())
    }

    /// Fails unless a whole list was fed.
    pub fn finish(self) -> serde_json::Result<ListMeta> {
        serde_json::from_slice(&self.envelope).map(|list: ObjectList<Raw>| list.metadata)
    }

    /// Returns how many of these bytes are the current item's. Nearly every byte of a list passes through here.
    fn follow_item(&mut self, bytes: &[u8]) -> usize {
        let mut length = 0;
        while self.depth > ITEM {
            let rest = &bytes[length..];
            let plain = match (self.escaped, self.in_string) {
                (true, _) => (!rest.is_empty()).then_some(0),
                (_, true) => memchr::memchr2(b'"', b'\\', rest),
                _ => rest.iter().position(|byte| matches!(byte, b'"' | b'{' | b'}' | b'[' | b']')),
            };
            let Some(plain) = plain else { return bytes.len() };
            self.follow(rest[plain]);
            length += plain + 1;
        }
        length
    }

    fn follow(&mut self, byte: u8) {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.escaped = byte == b'\\',
            b'{' | b'[' => {
                self.depth += 1;
                if self.depth == ITEM {
                    self.in_array = byte == b'[';
                }
            }
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    fn split(text: &str, chunk: usize) -> serde_json::Result<(Vec<Value>, Option<String>)> {
        let (mut splitter, mut items) = (Splitter::default(), Vec::new());
        for bytes in text.as_bytes().chunks(chunk) {
            splitter.feed(bytes, |raw| items.push(raw.decode().unwrap()))?;
        }
        Ok((items, splitter.finish()?.continue_))
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn any_chunks_give_the_items_and_a_cut_list_fails(
            texts in prop::collection::vec(r#"[]\[{}",\\é]{0,6}"#, 0..4), chunk in 1..40_usize, cut: prop::sample::Index,
        ) {
            let items: Vec<_> = texts.iter().map(|text| json!({"metadata": {"name": text}, "items": [[text], {}]})).collect();
            let list = json!({"apiVersion": "v1", "kind": "List", "items": items, "metadata": {"continue": "a]"}});
            for text in [format!("{list}"), format!("{list:#}")] {
                prop_assert_eq!(split(&text, chunk).unwrap(), (items.clone(), Some("a]".to_owned())));
                prop_assert!(split(&text[..text.floor_char_boundary(cut.index(text.len()))], chunk).is_err());
            }
        }
    }

    #[test]
    fn go_writes_an_empty_list_as_null() {
        assert_eq!(split(r#"{"metadata":{},"items":null}"#, 5).unwrap(), (Vec::new(), None));
    }
}
