//! Decodes JSON that the API server may not have validated, with errors that name the field.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Decodes the value of `field`, which is empty for a whole object. A failure names the field within it, and says
/// what is wrong in the words of a manifest.
pub fn decode<T: DeserializeOwned>(field: &str, value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let message = error.inner().to_string();
        let message = reword(&message).unwrap_or(message);
        match (field, error.path().iter().next()) {
            ("", None) => message,
            ("", Some(_)) => format!("{}: {message}", error.path()),
            (_, None) => format!("{field}: {message}"),
            (_, Some(_)) => format!("{field}.{}: {message}", error.path()),
        }
    })
}

/// The API server reads a null as an omitted field.
pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Rewrites a serde error, which names Rust types, in the terms of a manifest.
fn reword(message: &str) -> Option<String> {
    let (problem, expected) = message.rsplit_once(", expected ")?;
    let (expected, found) = if let Some(found) = problem.strip_prefix("invalid type: ") {
        (type_name(expected), value_name(found))
    } else if let Some(found) = problem.strip_prefix("invalid value: ") {
        (range_name(expected).unwrap_or(type_name(expected)), value_name(found))
    } else if let Some(found) = problem.strip_prefix("unknown variant ") {
        (expected, found.to_owned())
    } else if problem.starts_with("invalid length ") && expected.starts_with("struct ") {
        ("a map", "a list".to_owned())
    } else {
        return None;
    };
    Some(format!("it must be {expected}, not {found}"))
}

fn type_name(expected: &str) -> &str {
    match expected {
        "u8" | "u16" | "u32" | "u64" | "usize" | "i32" | "i64" => "a whole number",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false",
        "a string" | "string or map" | "variant identifier" => "text",
        "a sequence" => "a list",
        _ if expected.starts_with("struct ") => "a map",
        _ => expected,
    }
}

fn range_name(expected: &str) -> Option<&'static str> {
    match expected {
        "u8" => Some("a whole number from 0 to 255"),
        "u16" => Some("a whole number from 0 to 65535"),
        "u32" => Some("a whole number from 0 to 4294967295"),
        "u64" | "usize" => Some("a whole number of 0 or more"),
        "i32" => Some("a whole number from -2147483648 to 2147483647"),
        "i64" => Some("a whole number that fits into 64 bits"),
        "map with a single key" => Some("text"),
        _ => None,
    }
}

fn value_name(found: &str) -> String {
    match (found.strip_prefix("string "), found.split('`').nth(1), found) {
        (Some(quoted), ..) => format!("the text {quoted}"),
        (_, Some(scalar), _) => scalar.to_owned(),
        (.., "sequence") => "a list".to_owned(),
        (.., "map") => "a map".to_owned(),
        _ => found.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde::Deserialize;
    use serde_json::json;

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "only its errors are read")]
    struct Spec {
        replicas: Option<u32>,
        ratio: Option<f64>,
        paused: Option<bool>,
        image: Option<String>,
        args: Option<Vec<String>>,
        mode: Option<Mode>,
        template: Option<Box<Spec>>,
    }

    #[derive(Debug, Deserialize)]
    enum Mode {
        On,
        Off,
    }

    #[test]
    fn a_failure_names_the_field_in_the_words_of_a_manifest() {
        for (spec, expected) in [
            (json!({"replicas": "4"}), r#"spec.replicas: it must be a whole number, not the text "4""#),
            (json!({"replicas": 1.5}), "spec.replicas: it must be a whole number, not 1.5"),
            (json!({"replicas": -1}), "spec.replicas: it must be a whole number from 0 to 4294967295, not -1"),
            (json!({"ratio": [1]}), "spec.ratio: it must be a number, not a list"),
            (
                json!({"paused": "`, expected "}),
                r#"spec.paused: it must be true or false, not the text "`, expected ""#,
            ),
            (json!({"image": {}}), "spec.image: it must be text, not a map"),
            (json!({"args": true}), "spec.args: it must be a list, not true"),
            (json!({"args": [null]}), "spec.args[0]: it must be text, not null"),
            (json!({"mode": "Auto"}), "spec.mode: it must be `On` or `Off`, not `Auto`"),
            (json!({"mode": false}), "spec.mode: it must be text, not false"),
            (json!({"mode": {}}), "spec.mode: it must be text, not a map"),
            (json!({"template": 5}), "spec.template: it must be a map, not 5"),
            (json!({"template": []}), "spec.template: it must be a map, not a list"),
            (json!(5), "spec: it must be a map, not 5"),
        ] {
            assert_eq!(decode::<Spec>("spec", &spec).unwrap_err(), expected);
        }
    }
}
