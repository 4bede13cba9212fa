//! A CRD's manifest, and the reference of its fields.

use crate::markdown::{code, table};
use serde_json::{Value, json};

/// Returns the file name and the contents of the manifest.
pub fn manifest(crd: &Value) -> (String, String) {
    let mut crd = crd.clone();
    // Deleting a CRD deletes all its objects, so no GitOps tool may do it on its own.
    crd["metadata"]["annotations"]["argocd.argoproj.io/sync-options"] = json!("Prune=false,Delete=false");
    crd["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"] = json!("disabled");
    (format!("{}.yaml", text(&crd["spec"]["names"]["plural"])), crate::yaml(&crd))
}

pub fn reference(crd: &Value) -> String {
    let (spec, version) = (&crd["spec"], &crd["spec"]["versions"][0]);
    let schema = &version["schema"]["openAPIV3Schema"];
    let [spec_rows, status_rows] = ["spec", "status"].map(|part| rows("", &schema["properties"][part]));
    format!(
        "## {}\n\n`{}/{}`, scope `{}`. {}\n\n### spec\n\nA required field is so only within its parent.\n\n{}\n\
         ### status\n\n{}",
        text(&spec["names"]["kind"]),
        text(&spec["group"]),
        text(&version["name"]),
        text(&spec["scope"]),
        text(&schema["description"]),
        table(["Field", "Type", "Default", "Meaning"], spec_rows),
        table(
            ["Field", "Type", "Meaning"],
            status_rows.into_iter().map(|[field, kind, _, about]| [field, kind, about])
        ),
    )
}

/// One table row for each field of an object, followed by the rows of its nested fields.
fn rows(prefix: &str, object: &Value) -> Vec<[String; 4]> {
    let mut all = Vec::new();
    for (name, field) in object["properties"].as_object().into_iter().flatten() {
        let is_required = object["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let default = match &field["default"] {
            _ if is_required => "required".to_owned(),
            // An object's default is that of its fields.
            Value::Null | Value::Object(_) => String::new(),
            Value::String(text) if !text.is_empty() => code(text),
            // The spaces let a long default wrap.
            other => code(other.to_string().replace(',', ", ")),
        };
        let path = format!("{prefix}{name}");
        all.push([code(&path), type_of(field), default, text(&field["description"]).to_owned()]);
        all.extend(rows(&format!("{path}."), field));
        all.extend(rows(&format!("{path}[]."), &field["items"]));
    }
    all
}

fn type_of(field: &Value) -> String {
    if let Some(values) = field["enum"].as_array() {
        return values.iter().filter_map(Value::as_str).map(code).collect::<Vec<_>>().join(", ");
    }
    let kind = match text(&field["type"]) {
        "array" => return format!("list of {}", type_of(&field["items"])),
        "object" if field["additionalProperties"].is_object() => "map",
        "string" if field["format"] == "date-time" => "time",
        "" if field["x-kubernetes-int-or-string"] == true => "integer or string",
        other => other,
    };
    match (field["minimum"].as_f64(), field["maximum"].as_f64()) {
        (Some(least), Some(most)) => format!("{kind}, {least} to {most}"),
        (Some(least), None) => format!("{kind}, from {least}"),
        (None, Some(most)) => format!("{kind}, up to {most}"),
        (None, None) => kind.to_owned(),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
