//! The shipped examples agree with the code.

use serde_json::Value;
use std::fs;
use trimtab_core::nodepool::NodePool;

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/nodepool-autoscaler");

#[test]
fn there_is_a_valid_example_for_each_provider() {
    for name in ["aws", "cluster-api", "http", "oci"] {
        let text = fs::read_to_string(format!("{DEPLOY}/examples/{name}.yaml")).unwrap();
        let objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
        let pool = objects.into_iter().find(|object| object["kind"] == "NodePool").unwrap();
        let spec = serde_json::from_value::<NodePool>(pool).unwrap().spec.unwrap();
        assert_eq!(spec.power.schedule.and_then(|schedule| schedule.check().err()), None);
    }
}
