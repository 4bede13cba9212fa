//! Puts recorded objects back into a cluster, as a restore from a backup does.

use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};
use trimtab_e2e::{Test, Value, items, json, name_of, repository, text};

/// What the API server sets in `metadata`.
const NOT_RESTORED: [&str; 7] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "generateName",
];
/// The kinds whose status is written by trimtab, or by a program that does not run in the tests.
const WITH_STATUS: [&str; 4] = ["NodePool", "PDBPolicy", "ResourceCanary", "VerticalPodAutoscaler"];

/// One file of `tests/fixtures/upgrade`, moved to the test's namespace and to the present.
pub struct Recording(Value);

impl Recording {
    pub fn load(t: &Test, name: &str) -> Self {
        let file = repository().join(format!("tests/fixtures/upgrade/{name}.json"));
        let mut recording = Self(serde_json::from_slice(&std::fs::read(file).expect("it exists")).expect("it is JSON"));
        let recorded_at: Timestamp = text(&recording.0["recordedAt"]).parse().expect("it is a time");
        let shift = SignedDuration::from_secs(Timestamp::now().as_second() - recorded_at.as_second());
        let times = Regex::new(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ").expect("it is a pattern");
        let shifted = |time: &Captures<'_>| (time[0].parse::<Timestamp>().expect("it is a time") + shift).to_string();
        recording.edit_text(|json| times.replace_all(json, shifted).into_owned());
        let namespace = recording.0["namespace"].take();
        recording.rename(text(&namespace), t.name());
        recording
    }

    /// Replaces a name or a uid wherever it stands.
    pub fn rename(&mut self, old: &str, new: &str) {
        self.edit_text(|json| json.replace(old, new));
    }

    pub fn objects(&self) -> &[Value] {
        items(&self.0["objects"])
    }

    /// The provider's side of a node pool.
    pub fn vms(&self) -> &[Value] {
        items(&self.0["vms"])
    }

    pub fn object(&self, kind: &str) -> &Value {
        self.objects().iter().find(|object| object["kind"] == kind).expect("the recording has one")
    }

    /// Creates the objects in order, and fails if the API server drops or changes anything in one of them.
    ///
    /// Each gets a new uid, which takes the old one's place in the others. Pods and ReplicaSets come before their
    /// owners, which adopt them, so that those start no others.
    #[track_caller]
    pub fn restore(&mut self, t: &Test) {
        for index in 0..self.objects().len() {
            let recorded = self.objects()[index].clone();
            let (mut object, address) = (restorable(&recorded), address(&recorded));
            let mut stored = t.create(&object);
            if WITH_STATUS.contains(&text(&recorded["kind"])) {
                object["status"] = recorded["status"].clone();
                stored = t.patch(&format!("{address}/status"), json!({"status": object["status"]}));
            }
            assert_kept(&stored, &object, &address);
            if recorded["metadata"]["deletionTimestamp"].is_string() {
                t.delete(&address);
            }
            self.rename(text(&recorded["metadata"]["uid"]), text(&stored["metadata"]["uid"]));
        }
    }

    fn edit_text(&mut self, edit: impl FnOnce(&str) -> String) {
        self.0 = serde_json::from_str(&edit(&self.0.to_string())).expect("only the text of strings has changed");
    }
}

/// As the harness names an object.
pub fn address(object: &Value) -> String {
    let group = text(&object["apiVersion"]).rsplit_once('/').map_or("v1", |(group, _)| group);
    format!("{}.{group}/{}", text(&object["kind"]), name_of(object))
}

/// Fails unless `now` has everything that `before` had. It may have more.
#[track_caller]
pub fn assert_kept(now: &Value, before: &Value, path: &str) {
    match before {
        Value::Object(fields) => {
            for (field, value) in fields {
                assert_kept(&now[field], value, &format!("{path}.{field}"));
            }
        }
        Value::Array(list) => {
            assert_eq!(items(now).len(), list.len(), "{path} was {before} and is {now}");
            for (index, value) in list.iter().enumerate() {
                assert_kept(&now[index], value, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(now, before, "{path}"),
    }
}

/// The object without what the cluster that it was recorded in had allocated to it.
pub fn restorable(recorded: &Value) -> Value {
    let mut object = recorded.clone();
    let mut remove = |parent: &str, fields: &[&str]| {
        if let Some(Value::Object(parent)) = object.pointer_mut(parent) {
            parent.retain(|field, _| !fields.contains(&&**field));
        }
    };
    remove("", &["status"]);
    remove("/metadata", &NOT_RESTORED);
    match text(&recorded["kind"]) {
        "Pod" | "ReplicaSet" => remove("/metadata", &["ownerReferences"]),
        // The API server adds a taint of its own to a new Node.
        "Node" => remove("/spec", &["taints"]),
        "Service" => {
            remove("/spec", &["clusterIP", "clusterIPs", "healthCheckNodePort"]);
            remove("/spec/ports/0", &["nodePort"]);
        }
        "Job" => {
            let uids = ["controller-uid", "batch.kubernetes.io/controller-uid"];
            remove("/spec", &["selector"]);
            remove("/spec/template/metadata/labels", &uids);
        }
        _ => {}
    }
    // A pod that was running gets whichever node this cluster has.
    if recorded["status"]["phase"] == "Running" {
        remove("/spec", &["nodeName"]);
    }
    object
}
