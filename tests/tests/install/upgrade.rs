//! Today's manifests, applied over those of an earlier release. The suite `upgrade` covers what that release stored.

use crate::SHIPPED_NAMES;
use trimtab_e2e::fixtures::manifests::{self, apply, delete};
use trimtab_e2e::{Crd, Lock, Value, items, name_of, start, text};

fn address(object: &Value) -> String {
    format!("{} {}/{}", text(&object["kind"]), text(&object["metadata"]["namespace"]), name_of(object))
}

#[test]
fn kubectl_applies_them_and_leaves_only_what_the_changelog_names() {
    let t = start!(kubelets);
    let _alone = Lock::exclusive(SHIPPED_NAMES);
    t.use_crd(Crd::VerticalPodAutoscaler);
    let (mut earlier, today) = (manifests::of_earlier_release(), manifests::of_today(&t));
    delete(&today);
    apply(&earlier);

    apply(&today);

    earlier.retain(|old| today.iter().all(|new| address(new) != address(old)));
    let mut left: Vec<_> = earlier.iter().map(address).collect();
    left.sort();
    let named = [
        "Role kube-system/trimtab-vpa-updater-gate",
        "Role trimtab-vpa-updater-gate/leader-election",
        "RoleBinding kube-system/trimtab-vpa-updater-gate",
        "RoleBinding trimtab-vpa-updater-gate/leader-election",
    ];
    assert_eq!(left, named);
    delete(&earlier);

    manifests::wait_rolled_out();
    // The earlier paths were fixed, and the earlier selectors left out each controller's own namespace.
    for configuration in today.iter().filter(|object| object["webhooks"].is_array()) {
        let object = format!("{}/{}", text(&configuration["kind"]), name_of(configuration));
        let live = t.wait(&object, |it| it["webhooks"][0]["clientConfig"]["caBundle"].is_string());
        let (live, wanted) = (&live["webhooks"][0], &configuration["webhooks"][0]);
        let path = text(&live["clientConfig"]["service"]["path"]);
        assert!(!["", "/mutate", "/validate-eviction", "/validate-workloads"].contains(&path), "{object}: {path}");
        for list in ["/namespaceSelector/matchExpressions", "/matchConditions"] {
            assert_eq!(live.pointer(list).map(items), wanted.pointer(list).map(items), "{object}: {list}");
        }
    }
    delete(&today);
}
