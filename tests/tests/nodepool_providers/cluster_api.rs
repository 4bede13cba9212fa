//! What is peculiar to Cluster API.

use nodepool_autoscaler::provider::{DiskFate, ErrorKind, Known, State};
use trimtab_e2e::{Namespace, json};

use crate::{
    clouds::{
        Cloud,
        cluster_api::{ClusterApi, DELETE_MACHINE, status},
    },
    front::Request,
    pool::{Setup, assert_contains, block_on, fails},
};

fn scales(request: &Request) -> bool {
    request.is_write() && request.path().contains("machinedeployments")
}

#[test]
fn machines_are_matched_then_claimed_then_left_to_be_adopted() {
    let Some(cloud) = ClusterApi::start() else { return };
    let pool = cloud.setup("web").connect(&cloud);
    let specs = [json!({"providerID": "test://old"}), json!({}), json!({}), json!({})];
    let [_, adopted, _, stranger] = specs.map(|spec| cloud.add("Machine", "web", &spec));
    let entry = |name, provider_id, launching| Known { name, provider_id, launching };
    let known =
        [entry("web-old", Some("test://old"), false), entry(&adopted, None, true), entry("web-new", None, true)];
    let by_age = |known: &[Known]| {
        let mut vms = block_on(pool.provider.list(known)).unwrap();
        vms.sort_by_key(|vm| vm.id.clone());
        vms.into_iter().map(|vm| vm.machine).collect::<Vec<_>>()
    };

    assert_eq!(by_age(&known), ["web-old", &adopted, "web-new", &stranger]);
    assert_eq!(by_age(&[])[2], "web-new", "a claim holds");
}

#[test]
fn a_removal_lowers_the_replicas_once_however_slow_cluster_api_is() {
    let Some(cloud) = ClusterApi::start() else { return };
    let pool = cloud.setup("web").connect(&cloud);
    cloud.t.patch("machinedeployment/web", json!({"spec": {"replicas": 24}}));
    cloud.settle();
    let vms = pool.list().unwrap();

    for vm in vms[..22].iter().chain(&vms[..2]) {
        block_on(pool.provider.terminate(vm, DiskFate::Retain)).unwrap();
    }

    assert_eq!((cloud.replicas("web"), pool.list().unwrap()[0].state), (2, State::Terminating));
    cloud.settle();
    assert_eq!(pool.list().unwrap(), vms[22..]);
}

#[test]
fn a_machine_that_is_being_deleted_costs_no_replica() {
    let Some(cloud) = ClusterApi::start() else { return };
    let pool = cloud.setup("web").connect(&cloud);
    let vm = pool.add("web-a");
    let machine = format!("machine/{}", vm.id);
    cloud.t.patch(&machine, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    cloud.t.delete(&machine);

    let outcome = block_on(pool.provider.terminate(&vm, DiskFate::Retain));

    cloud.t.patch(&machine, json!({"metadata": {"finalizers": null}}));
    assert_eq!((outcome, cloud.replicas("web")), (Ok(()), 1));
}

#[test]
fn a_refusal_takes_the_mark_off() {
    let Some(cloud) = ClusterApi::start() else { return };
    let pool = cloud.setup("web").connect(&cloud);
    let vm = pool.add("web-a");
    cloud.front().answer(scales, status(403, "denied by a webhook"));

    fails(block_on(pool.provider.terminate(&vm, DiskFate::Retain)), ErrorKind::Auth);

    assert_eq!(cloud.t.get(&format!("machine/{}", vm.id))["metadata"]["annotations"].get(DELETE_MACHINE), None);
}

#[test]
fn a_pause_or_a_rollout_holds_removals_back() {
    let Some(cloud) = ClusterApi::start() else { return };
    let pool = cloud.setup("web").connect(&cloud);
    let vm = pool.add("web-a");
    let assert_busy = |why| {
        assert_contains(&block_on(pool.provider.busy()).unwrap().unwrap(), why);
        fails(block_on(pool.provider.terminate(&vm, DiskFate::Retain)), ErrorKind::Transient);
        assert_eq!(cloud.replicas("web"), 1);
    };
    cloud.add("MachineSet", "web", &json!({"replicas": 1}));
    let old = cloud.add("MachineSet", "web", &json!({"replicas": 0}));
    assert_eq!(block_on(pool.provider.busy()), Ok(None));

    cloud.t.patch(&format!("machineset/{old}"), json!({"status": {"replicas": 1}}));
    assert_busy("rolling out");
    cloud.t.patch("machinedeployment/web", json!({"spec": {"paused": true}}));
    assert_busy("paused");
}

#[test]
fn somebody_elses_change_of_the_replicas_is_not_overwritten() {
    let Some(cloud) = ClusterApi::start() else { return };
    let pool = cloud.setup("web").connect(&cloud);
    let mut rival = Some(Namespace::named(cloud.t.name()));
    cloud.front().script(move |request| {
        rival.take_if(|_| scales(request))?.patch("machinedeployment/web", json!({"spec": {"replicas": 5}}));
        None
    });

    pool.launch("web-a").unwrap();

    assert_eq!(cloud.replicas("web"), 6);
}

#[test]
fn the_own_cluster_and_the_older_version_serve_too() {
    let Some(cloud) = ClusterApi::start() else { return };
    let pool = Setup { secret: None, ..cloud.setup("web") }.connect(&cloud);
    cloud.front().answer(|request| request.path().contains("v1beta2"), status(404, "no such resource"));

    pool.add("web-a");
    pool.remove("web-a", DiskFate::Retain);

    assert_eq!(cloud.vms(), 0);
    cloud.t.delete("machinedeployment/web");
    assert_contains(&fails(pool.list(), ErrorKind::Invalid), "no MachineDeployment");
}

#[test]
fn a_kubeconfig_may_name_no_program_or_file() {
    let Some(cloud) = ClusterApi::start() else { return };
    let setup = cloud.setup("web");
    let kubeconfig = &setup.secret.as_ref().unwrap()["kubeconfig"];
    for field in [r#""exec":{"command":"no-such-program"},"token""#, r#""tokenFile""#] {
        let setup = setup.clone().with_key("kubeconfig", kubeconfig.replace(r#""token""#, field));
        assert_contains(&fails(setup.try_connect(cloud.front()), ErrorKind::Auth), "no file or program");
    }
}
