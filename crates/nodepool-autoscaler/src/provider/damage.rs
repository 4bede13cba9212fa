//! Replies as a broken server or a broken connection leaves them, for property tests.

use proptest::prelude::*;

use super::transport::Reply;

pub fn whole(body: impl AsRef<[u8]>) -> Reply {
    Reply { status: http::StatusCode::OK, headers: http::HeaderMap::new(), body: body.as_ref().to_vec().into() }
}

pub fn cut(body: &'static str) -> impl Strategy<Value = Vec<u8>> {
    (0..body.len()).prop_map(|length| body.as_bytes()[..length].to_vec())
}

/// A few bytes give way to markup, to a number that is too large, or to any bytes at all.
pub fn garbled(body: &'static str) -> impl Strategy<Value = Vec<u8>> {
    let markup = r#"(</?item>|<!--|<!\[CDATA\[|&#?[a-z0-9]{0,4};|[<>{}\[\]",:\\-]|null|9{12}){0,2}"#;
    let filler = prop_oneof![markup.prop_map(String::into_bytes), prop::collection::vec(any::<u8>(), 0..3)];
    (0..body.len(), 0..12_usize, filler).prop_map(|(start, length, filler)| {
        [&body.as_bytes()[..start], &filler, &body.as_bytes()[body.len().min(start + length)..]].concat()
    })
}
