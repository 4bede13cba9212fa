//! Label selectors as text, the form that a Scale reports and that a list request takes.

use super::{Operator, Requirement, Selector};
use crate::object::Text;

/// Reads `app=web,tier in (a,b),!canary`. `None` if the text is empty or no selector.
pub(crate) fn parse(text: &str) -> Option<Selector> {
    let mut in_list = false;
    let terms = text.split(|c| {
        in_list = (in_list || c == '(') && c != ')';
        c == ',' && !in_list
    });
    let match_expressions = terms.map(|term| requirement(term.trim())).collect::<Option<_>>()?;
    Some(Selector { match_expressions, ..Selector::default() })
}

/// Writes a query that selects at least what `selector` does.
pub(crate) fn format(selector: &Selector) -> String {
    let labels = selector.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
    let expressions = selector.match_expressions.iter().filter_map(|Requirement { key, operator, values }| {
        Some(match operator {
            Operator::In => format!("{key} in ({})", values.join(",")),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            Operator::Exists => key.to_string(),
            Operator::DoesNotExist => format!("!{key}"),
            Operator::Unknown => return None,
        })
    });
    labels.chain(expressions).collect::<Vec<_>>().join(",")
}

fn requirement(term: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some((head, list)) = term.split_once('(') {
        let (key, operator) = match head.trim_end().rsplit_once(char::is_whitespace)? {
            (key, "in") => (key, Operator::In),
            (key, "notin") => (key, Operator::NotIn),
            _ => return None,
        };
        (key, operator, list.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, Operator::NotIn, vec![value])
    } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        (key, Operator::In, vec![value])
    } else if let Some(key) = term.strip_prefix('!') {
        (key, Operator::DoesNotExist, Vec::new())
    } else {
        (term, Operator::Exists, Vec::new())
    };
    let key = word(key).filter(|key| !key.is_empty())?;
    Some(Requirement { key, operator, values: values.into_iter().map(word).collect::<Option<_>>()? })
}

fn word(text: &str) -> Option<Text> {
    let text = text.trim();
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)).then(|| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Labels;
    use proptest::prelude::*;

    #[test]
    fn every_operator_is_read() {
        let labels = Labels::from_iter([("app", "web"), ("example.com/tier", "a")]);
        for (text, selects) in [
            ("app=web", true),
            ("app == web, example.com/tier in (b, a),!canary", true),
            ("app!=web", false),
            ("app notin (db,web)", false),
            ("app,canary", false),
            ("app=", false),
        ] {
            assert_eq!(parse(text).map(|selector| selector.matches(&labels)), Some(selects), "{text}");
        }
    }

    #[test]
    fn other_text_is_no_selector() {
        for text in ["", " ", "app=web,", "=web", "app in (web", "app like (web)", "size>1", "map[app:web]"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn what_was_read_reads_back(text in "(([ab]|[ab] (not)?in \\([ab,]{0,3}\\)|[!=, ()é]),?){0,4}") {
            if let Some(selector) = parse(&text) {
                prop_assert_eq!(parse(&format(&selector)), Some(selector));
            }
        }
    }
}
