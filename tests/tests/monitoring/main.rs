//! The components `monitoring` and the dashboard, with a real promtool and a real Prometheus.

mod alerts;
mod dashboard;

use trimtab_e2e::{CONTROLLERS, Test, Value};

/// The `spec` of the object of this kind that a controller's component adds.
fn shipped(t: &Test, controller: &str, kind: &str) -> Value {
    let objects = t.controller(controller).component("monitoring").render();
    objects.into_iter().find(|object| object["kind"] == kind).expect(kind)["spec"].take()
}
