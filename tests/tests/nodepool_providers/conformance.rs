//! What the controller relies on, whatever the provider.

use std::collections::{BTreeMap, HashSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use nodepool_autoscaler::provider::{DiskChange, DiskFate, ErrorKind, State};
use trimtab_e2e::json;

use crate::{
    clouds::{self, Cloud},
    controller::the_controller_launches_stops_starts_and_terminates,
    front::{Fault, Front, Request, Response},
    pool::{USER_DATA, assert_contains, block_on, fails, retried},
};

macro_rules! for_every_cloud {
    ($($test:ident),* $(,)?) => {
        for_every_cloud!(@ on_cluster_api, cluster_api::ClusterApi, $($test)*);
        for_every_cloud!(@ on_ec2, ec2::Ec2, $($test)*);
        for_every_cloud!(@ on_http, http::Http, $($test)*);
        for_every_cloud!(@ on_oci, oci::Oci, $($test)*);
    };
    (@ $name:ident, $module:ident::$cloud:ident, $($test:ident)*) => {
        mod $name {
            $(#[test]
            fn $test() {
                if let Some(cloud) = super::clouds::$module::$cloud::start() {
                    super::$test(&cloud);
                }
            })*
        }
    };
}

for_every_cloud! {
    a_repeated_launch_makes_one_vm,
    only_the_pools_own_vms_are_listed_and_only_the_named_one_goes,
    a_list_reads_every_page_or_fails,
    nonsense_is_never_an_empty_pool,
    each_refusal_has_its_kind_and_makes_no_vm,
    a_lost_reply_doubles_nothing,
    stop_and_start_can_be_repeated,
    a_data_disk_only_grows,
    a_data_disk_outlives_its_vm_unless_told_otherwise,
    tags_follow_the_pool_and_spare_other_peoples,
    errors_show_no_secret,
    a_redirect_is_not_followed,
    the_controller_launches_stops_starts_and_terminates,
}

fn a_repeated_launch_makes_one_vm(cloud: &dyn Cloud) {
    let pool = cloud.setup("web").connect(cloud);
    assert_eq!(pool.list().unwrap(), []);

    let early = [pool.launch("web-a").unwrap(), pool.launch("web-a").unwrap()];
    let vm = pool.add("web-a");

    assert_eq!((cloud.vms(), pool.names()), (1, vec!["web-a".into()]));
    assert!(vm.provider_id.is_some() && vm.data_disk.is_none());
    assert!(early.iter().all(|id| id.is_none() || *id == vm.provider_id), "{early:?}");
}

fn only_the_pools_own_vms_are_listed_and_only_the_named_one_goes(cloud: &dyn Cloud) {
    let (web, other) = (cloud.setup("web").connect(cloud), cloud.setup("other").connect(cloud));
    let vms = ["web-a", "web-b", "web-c"].map(|machine| web.add(machine));
    other.add("other-a");
    if web.provider.capabilities().tags {
        let mut elsewhere = cloud.setup("web");
        elsewhere.cluster = "*".into();
        assert_eq!(elsewhere.connect(cloud).list().unwrap(), []);
    }

    web.remove("web-b", DiskFate::Retain);
    block_on(web.provider.terminate(&vms[1], DiskFate::Retain)).unwrap();
    cloud.settle();

    assert_eq!(web.names(), ["web-a", "web-c"]);
    assert_eq!((other.names(), cloud.vms()), (vec!["other-a".into()], 3));
}

fn a_list_reads_every_page_or_fails(cloud: &dyn Cloud) {
    let pool = cloud.setup("web").connect(cloud);
    let names = ["web-a", "web-b", "web-c", "web-d", "web-e"];
    for name in names {
        pool.add(name);
    }
    cloud.front().requests();

    assert_eq!(pool.names(), names);

    let requests = cloud.front().requests();
    assert!(requests.len() >= 4, "an empty page and three others: {requests:?}");
    for failing in 0..requests.len() {
        let (mut sent, refusal) = (0.., cloud.refusal(ErrorKind::Throttled, "slow down").unwrap());
        cloud.front().script(move |_| (sent.next() == Some(failing)).then(|| Fault::Answer(refusal.clone())));
        fails(pool.list(), ErrorKind::Throttled);
    }
}

fn nonsense_is_never_an_empty_pool(cloud: &dyn Cloud) {
    let pool = cloud.setup("web").connect(cloud);
    for body in ["", "{}", "null", "<html><body>Please log in</body></html>"] {
        cloud.front().answer(|_| true, Response::new(200, body));
        fails(pool.list(), ErrorKind::Transient);
    }
}

fn each_refusal_has_its_kind_and_makes_no_vm(cloud: &dyn Cloud) {
    use ErrorKind::{Auth, Capacity, Invalid, Quota, Throttled, Transient};
    let pool = cloud.setup("web").connect(cloud);
    for kind in [Capacity, Quota, Auth, Invalid, Throttled, Transient] {
        let Some(refusal) = cloud.refusal(kind, "in the cloud's words") else { continue };
        cloud.front().answer(Request::is_write, refusal);
        assert_contains(&fails(pool.launch("web-a"), kind), "in the cloud's words");
        assert_eq!(cloud.front().writes().len(), 1, "retrying is the caller's decision");
    }
    cloud.settle();
    assert_eq!(cloud.vms(), 0);

    cloud.front().answer(Request::is_write, Response::new(502, "<html>Bad gateway</html>"));
    fails(pool.launch("web-a"), Transient);
}

fn a_lost_reply_doubles_nothing(cloud: &dyn Cloud) {
    let pool = cloud.setup("db").stateful().connect(cloud);
    let mut seen = HashSet::new();
    cloud.front().script(move |request| {
        // The version of an object changes with the write that was lost, and its repeat is the same write.
        let mut body = request.json();
        body.get_mut("metadata").and_then(|meta| meta.as_object_mut()?.remove("resourceVersion"));
        let write = format!("{} {} {body} {:?}", request.method, request.path(), request.parameters());
        (request.is_write() && seen.insert(write)).then_some(Fault::LoseReply)
    });
    fails(pool.launch("db-a"), ErrorKind::Transient);

    let (vm, can) = (pool.add("db-a"), pool.provider.capabilities());
    pool.add("db-b");
    assert_eq!((cloud.vms(), cloud.data_disks().len()), (2, if can.data_disks { 2 } else { 0 }));
    if can.stop {
        retried(|| block_on(pool.provider.stop(&vm)));
        cloud.settle();
        retried(|| block_on(pool.provider.start(&vm)));
        retried(|| block_on(pool.provider.modify_disk(&vm, DiskChange { size_gib: 120, vpus_per_gb: None })));
        cloud.settle();
        let vm = pool.vm("db-a");
        assert_eq!((vm.state, vm.data_disk.unwrap().size_gib), (State::Running, 120));
    }
    pool.remove("db-a", DiskFate::Delete);
    assert_eq!((cloud.vms(), pool.names()), (1, vec!["db-b".into()]));
}

fn stop_and_start_can_be_repeated(cloud: &dyn Cloud) {
    let pool = cloud.setup("web").connect(cloud);
    let vm = pool.add("web-a");
    if !pool.provider.capabilities().stop {
        fails(block_on(pool.provider.stop(&vm)), ErrorKind::Invalid);
        return;
    }
    for wanted in [State::Stopped, State::Running] {
        for round in 0..3 {
            block_on(if wanted == State::Stopped { pool.provider.stop(&vm) } else { pool.provider.start(&vm) })
                .unwrap();
            if round == 1 {
                cloud.settle();
            }
        }
        let now = pool.vm("web-a");
        assert_eq!((now.state, &now.provider_id), (wanted, &vm.provider_id));
    }
}

fn a_data_disk_only_grows(cloud: &dyn Cloud) {
    let pool = cloud.setup("db").stateful().connect(cloud);
    let vm = pool.add("db-a");
    let resize = |vm: &_, size_gib| block_on(pool.provider.modify_disk(vm, DiskChange { size_gib, vpus_per_gb: None }));
    if !pool.provider.capabilities().data_disks {
        fails(resize(&vm, 120), ErrorKind::Invalid);
        return;
    }
    assert_eq!(vm.data_disk.as_ref().unwrap().size_gib, 100);
    for size in [120, 120, 60] {
        resize(&pool.vm("db-a"), size).unwrap();
        cloud.settle();
        let disk = pool.vm("db-a").data_disk.unwrap();
        assert_eq!((&disk.id, disk.size_gib, disk.modifying), (&vm.data_disk.as_ref().unwrap().id, 120, false));
    }
}

fn a_data_disk_outlives_its_vm_unless_told_otherwise(cloud: &dyn Cloud) {
    let pool = cloud.setup("db").stateful().connect(cloud);
    let kept = pool.add("db-kept");
    pool.add("db-gone");
    if pool.provider.capabilities().data_disks {
        // A refused attempt must not doom the disk of a VM that then joins after all.
        let terminates = |request: &Request| request.method == "DELETE" || request.body.contains("TerminateInstances");
        cloud.front().answer(terminates, cloud.refusal(ErrorKind::Auth, "no").unwrap());
        fails(block_on(pool.provider.terminate(&kept, DiskFate::Delete)), ErrorKind::Auth);
        cloud.front().behave();
    }

    pool.remove("db-kept", DiskFate::Retain);
    pool.remove("db-gone", DiskFate::Delete);

    let left: Vec<_> = cloud.data_disks().iter().map(|tags| tags["trimtab-machine"].clone()).collect();
    assert_eq!(left, if pool.provider.capabilities().data_disks { vec!["db-kept"] } else { vec![] });
    assert_eq!(cloud.vms(), 0);
}

fn tags_follow_the_pool_and_spare_other_peoples(cloud: &dyn Cloud) {
    let with_tags = |tags| cloud.setup("db").stateful().with("tags", tags).connect(cloud);
    let before = with_tags(json!({"team": "shop", "old": "x"}));
    let vm = before.add("db-a");
    block_on(before.provider.set_tags(&vm)).unwrap();
    let after = with_tags(json!({"team": "R&D <é> \"1+1\"", "new": "y"}));

    if after.provider.capabilities().tags {
        cloud.tag(&vm.id, "backup", "nightly");
        block_on(after.provider.set_tags(&after.vm("db-a"))).unwrap();

        let mut tags = after.vm("db-a").tags;
        tags.retain(|key, _| !key.starts_with("trimtab-"));
        assert_eq!(json!(tags), json!({"backup": "nightly", "new": "y", "team": "R&D <é> \"1+1\""}));
        let disk = &cloud.data_disks()[0];
        assert_eq!((disk.get("old"), &disk["new"], &disk["trimtab-pool"]), (None, &json!("y"), &json!("db")));
    }

    let vm = after.vm("db-a");
    cloud.front().requests();
    block_on(after.provider.set_tags(&vm)).unwrap();
    assert!(cloud.front().requests().is_empty());
}

fn errors_show_no_secret(cloud: &dyn Cloud) {
    let setup = cloud.setup("web");
    let pool = setup.clone().connect(cloud);
    let secrets = setup.secret.into_iter().flat_map(BTreeMap::into_values);
    for secret in secrets.chain([USER_DATA.into(), BASE64_STANDARD.encode(USER_DATA)]) {
        cloud.front().answer(Request::is_write, cloud.refusal(ErrorKind::Invalid, &format!("I got {secret}")).unwrap());
        let message = fails(pool.launch("web-a"), ErrorKind::Invalid);
        let quoted = message.split_once("I got ").unwrap().1.split(" (HTTP").next().unwrap();
        assert_eq!(quoted.trim_end_matches([' ', '…']), "[redacted]");
    }
}

fn a_redirect_is_not_followed(cloud: &dyn Cloud) {
    let elsewhere = Front::start(|_| Response::new(200, ""));
    let pool = cloud.setup("web").connect(cloud);
    cloud.front().answer(|_| true, Response::new(307, "").with("location", &elsewhere.url));

    assert!(pool.list().is_err() && pool.launch("web-a").is_err());
    assert!(elsewhere.requests().is_empty());
}
