//! The real controller over each provider, through a pool's whole life. The test plays the kubelets.

use jiff::Timestamp;
use nodepool_autoscaler::provider::State;
use trimtab_e2e::{Test, Value, eventually, json, start};

use crate::{
    clouds::Cloud,
    pool::{Pool, USER_DATA},
    process::{CRD, OWNER, Process, prepare_pool},
};

pub fn the_controller_launches_stops_starts_and_terminates(cloud: &dyn Cloud) {
    let own = if cloud.test().is_none() { Some(start!()) } else { None };
    let t = cloud.test().or(own.as_ref()).unwrap();
    let (name, _crd) = prepare_pool(t);
    let mut setup = cloud.setup(&name).with("tags", json!({"team": "shop"}));
    let vms = setup.clone().connect(cloud);
    let can = vms.provider.capabilities();
    if can.data_disks {
        setup = setup.stateful();
    }
    setup.infrastructure["provider"]["credentialsSecret"] = json!("cloud");
    setup = setup.with("userDataSecret", json!("cloud")).with_key("userData", USER_DATA);
    let _controller = Process::start(t, &name, &[&format!("--cluster-id={}", setup.cluster)]);
    let object = format!("{CRD}/{name}");
    let world = World { t, cloud, vms, name: &name, object: &object };

    t.apply(json!([
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "cloud"}, "stringData": setup.secret},
        {
            "apiVersion": "trimtab.dev/v1alpha1", "kind": "NodePool", "metadata": {"name": name, "labels": {OWNER: name}},
            "spec": {"scaling": {"maxNodes": 2}, "infrastructure": setup.infrastructure},
        },
    ]));
    let first = world.wait_for_machine("Running", can.data_disks);
    assert_eq!(cloud.vms(), 1);

    t.patch(&object, json!({"spec": {"power": {"pin": "Stopped"}}}));
    world.wait_for_machine("Stopped", can.data_disks);
    assert_eq!(cloud.vms(), usize::from(can.stop));

    t.patch(&object, json!({"spec": {"power": {"pin": "None"}}}));
    let second = world.wait_for_machine("Running", can.data_disks);
    assert_eq!((cloud.vms(), first["providerID"] == second["providerID"]), (1, can.stop));

    t.delete(&object);
    eventually("the pool is gone", || world.turn(), Option::is_none);
    assert_eq!((cloud.vms(), cloud.data_disks().len()), (0, usize::from(can.data_disks)));
    assert_eq!(t.list("nodes", &format!("{OWNER}={name}")), Vec::<Value>::new());
}

struct World<'a> {
    t: &'a Test,
    cloud: &'a dyn Cloud,
    vms: Pool<'a>,
    name: &'a str,
    object: &'a str,
}

impl World<'_> {
    #[track_caller]
    fn wait_for_machine(&self, state: &str, with_disk: bool) -> Value {
        let machines = || self.turn().unwrap()["status"]["machines"].take();
        let is_it =
            |all: &Value| all[0]["state"] == state && all[0]["dataDisk"].is_object() == with_disk && all[1].is_null();
        eventually(&format!("the one machine is {state}"), machines, is_it)[0].take()
    }

    /// Lets the cloud move on and each booting VM report, and returns the pool.
    fn turn(&self) -> Option<Value> {
        self.cloud.settle();
        let pool = self.t.find(self.object)?;
        if matches!(pool["status"]["machines"][0]["state"].as_str(), Some("Launching" | "Starting")) {
            let vms = self.vms.list().unwrap_or_default().into_iter();
            vms.filter(|vm| vm.state == State::Running && !vm.unfinished).filter_map(|vm| vm.provider_id).for_each(
                |id| {
                    // OCI's cloud controller has written it both ways.
                    self.report(&if id.starts_with("ocid1") { format!("oci://{id}") } else { id });
                },
            );
        }
        Some(pool)
    }

    fn report(&self, provider_id: &str) {
        let node = format!("{}-{}", self.name, &crate::pool::hex_sha256(provider_id)[..5]);
        let spec =
            json!({"providerID": provider_id, "taints": [{"key": "e2e.trimtab.dev/node", "effect": "NoSchedule"}]});
        let metadata =
            json!({"name": node, "labels": {OWNER: self.name}, "annotations": {"e2e.trimtab.dev/phantom": "true"}});
        // It may exist.
        let _ = self.t.try_create(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec}));
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": format!("{:.0}", Timestamp::now())});
        let _ = self.t.try_patch(&format!("node/{node}/status"), json!({"status": {"conditions": [ready]}}));
    }
}

impl Drop for World<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.t.try_patch(self.object, json!({"metadata": {"finalizers": null}}));
            let _ = self.t.try_kubectl(&[
                "delete",
                &format!("{CRD},nodes"),
                "--wait=false",
                "-l",
                &format!("{OWNER}={}", self.name),
            ]);
        }
    }
}
