//! Makes a provider's words safe to show: servers quote the requests that they refuse.

use base64::{Engine, prelude::BASE64_STANDARD};

/// An Event's message holds a kilobyte, and ours adds words of its own.
const MAX_CHARS: usize = 600;
/// A quotation of this many characters is recognised wherever it was cut from.
const FRAGMENT: usize = 12;
/// A line shorter than this, such as `done`, is more likely to be a word of the message.
const SHORTEST_LINE: usize = 6;

/// `message` on one line, shortened, and without any of `secrets`: whole or in part, plain or in base64.
pub fn redact<'a>(message: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let chars: Vec<char> = message.chars().take(2 * MAX_CHARS).collect();
    let mut hidden = vec![false; chars.len()];
    let mut hide = |length: usize, is_secret: &dyn Fn(&str) -> bool| {
        for (start, window) in chars.windows(length).enumerate() {
            if is_secret(&window.iter().collect::<String>()) {
                hidden[start..start + length].fill(true);
            }
        }
    };
    for secret in secrets.into_iter().filter(|secret| !secret.trim().is_empty()) {
        let encoded = BASE64_STANDARD.encode(secret);
        hide(FRAGMENT, &|window| secret.contains(window) || encoded.contains(window));
        let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
        for piece in lines.chain([secret.trim(), &encoded]) {
            let length = piece.chars().count();
            if length < FRAGMENT && message.contains(piece) {
                hide(length, &|window| window == piece);
            }
        }
    }

    let mut shown = String::new();
    for (index, &character) in chars.iter().enumerate().take(MAX_CHARS) {
        if !hidden[index] {
            shown.push(if character.is_control() { ' ' } else { character });
        } else if index == 0 || !hidden[index - 1] {
            shown.push_str("[redacted]");
        }
    }
    if chars.len() > MAX_CHARS {
        shown.push('…');
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const SCRIPT: &str = "#!/bin/sh\npw=hunter2\nkubeadm join --token abcdef.0123456789abcdef\ndone\n";

    #[test]
    fn an_innocent_message_stays_whole() {
        assert_eq!(redact("not done: no capacity in zone a", [SCRIPT, ""]), "not done: no capacity in zone a");
    }

    #[test]
    fn quotations_go_whatever_their_form() {
        let encoded = BASE64_STANDARD.encode(SCRIPT);
        for quoted in [SCRIPT, &format!("{SCRIPT:?}"), &SCRIPT[38..60], &encoded, &encoded[7..31]] {
            let shown = redact(&format!("bad <{quoted}>"), [SCRIPT]);
            assert!(shown.starts_with("bad <") && shown.contains("[redacted]"), "{shown}");
            assert!(["hunter2", "0123", &encoded[10..16]].iter().all(|part| !shown.contains(part)), "{shown}");
        }
        assert_eq!(redact("token t0k is wrong", ["t0k\n"]), "token [redacted] is wrong");
    }

    #[test]
    fn a_long_message_is_cut_without_baring_a_secret() {
        let shown = redact(&format!("{}\n{SCRIPT}", "é".repeat(MAX_CHARS - 4)), [SCRIPT]);
        assert!(shown.ends_with("é [redacted]…"), "{shown}");
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn no_quoted_secret_is_shown(before in "\\PC{0,20}", secret in "[0-9é]{6,30}", after in "(?s).{0,20}") {
            let shown = redact(&format!("{before}{secret}{after}"), [&*secret]);
            prop_assert!(!shown.contains(&secret) && !shown.contains(char::is_control), "{}", shown);
        }
    }
}
