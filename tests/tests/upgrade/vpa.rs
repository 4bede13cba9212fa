//! The updater keeps to a stored round of evictions.

use crate::recording::Recording;
use trimtab_e2e::fixtures::vpa::updater;
use trimtab_e2e::{Value, name_of, start};

const ROUND: &str = "trimtab.dev/eviction-round";

#[test]
fn a_stored_eviction_round_holds_the_replacement() {
    let t = start!(kubelets);
    let updater = updater(&t).arg("--eviction-backoff=1h");
    let mut recording = Recording::load(&t, "v1/vpa-with-eviction-round");
    recording.restore(&t);
    let pod = format!("pod/{}", name_of(&t.wait_ready("app=web", 1)[0]));
    let _updater = updater.private();

    assert!(t.wait_event(&pod, "EvictionBackoff").message.contains("eviction round 1"));
    let round = |vpa: &Value| vpa["metadata"]["annotations"][ROUND].clone();
    assert_eq!(round(&t.get("vpa/web")), round(recording.object("VerticalPodAutoscaler")));

    t.annotate("vpa/web", ROUND, Value::Null);
    t.wait_gone(&pod);
}
