//! What is peculiar to the HTTP provider.

use std::{sync::Arc, time::Duration};

use nodepool_autoscaler::provider::ErrorKind;
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer};
use trimtab_e2e::json;

use crate::{
    clouds::{Cloud, http::Http},
    front::Response,
    pool::{USER_DATA, assert_contains, fails},
};

#[test]
fn a_launch_says_all_that_the_node_needs() {
    let cloud = Http::start_with(None);
    let taints = json!([{"key": "db", "effect": "NoSchedule"}]);
    cloud.setup("db").stateful().with("nodeTaints", taints).connect(&cloud).launch("db-a").unwrap();

    let sent = cloud.front().writes().remove(0);
    assert_eq!((&*sent.method, &*sent.target), ("PUT", "/base/v1/machines/db-a"));
    let expected = json!({
        "cluster": "cluster-1", "pool": "db", "instanceType": "small", "image": "debian", "bootDiskGiB": 50,
        "labels": {"trimtab.dev/machine": "db-a"}, "taints": [{"key": "db", "value": "", "effect": "NoSchedule"}],
        "userData": USER_DATA, "parameters": {"rack": "7"},
        "tags": {"trimtab-cluster": "cluster-1", "trimtab-pool": "db", "trimtab-machine": "db-a"},
        "dataDisk": {"sizeGiB": 100, "mountPath": "/var/lib/data", "iops": 4000, "throughputMiBps": 250, "vpusPerGB": 20},
    });
    assert_eq!(sent.json(), expected);
}

#[test]
fn a_private_authority_is_trusted_only_when_given() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let cloud = Http::start_with(Some(Arc::new(tls.with_single_cert(vec![identity.cert.der().clone()], key).unwrap())));

    assert_contains(&fails(cloud.setup("web").connect(&cloud).list(), ErrorKind::Transient), "certificate");
    assert!(cloud.front().requests().is_empty());
    cloud.setup("web").with_key("ca.crt", identity.cert.pem()).connect(&cloud).add("web-a");
}

#[test]
fn a_token_needs_https_or_loopback() {
    let cloud = Http::start_with(None);
    // Connecting sends nothing.
    let setup = cloud.setup("web").with("provider", json!({"http": {"url": "http://vms.invalid"}}));

    assert_contains(&fails(setup.try_connect(cloud.front()), ErrorKind::Invalid), "https");
}

#[test]
fn a_silent_service_is_given_up_on() {
    let (cloud, silent) = (Http::start_with(None), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let provider = json!({"http": {"url": format!("http://{}", silent.local_addr().unwrap())}});

    let outcome = cloud.setup("web").with("provider", provider).connect(&cloud).launch("web-a");

    assert_contains(&fails(outcome, ErrorKind::Transient), "no answer within 30 s");
}

#[test]
fn odd_replies_are_understood_or_named() {
    let cloud = Http::start_with(None);
    let pool = cloud.setup("web").connect(&cloud);
    let list_given = |response| {
        cloud.front().answer(|_| true, response);
        pool.list()
    };

    assert_eq!(list_given(Response::new(200, json!({"machines": null}))).unwrap(), []);
    let throttled = list_given(Response::new(429, "").with("retry-after", 7)).unwrap_err();
    assert_eq!((throttled.kind, throttled.retry_after), (ErrorKind::Throttled, Some(Duration::from_secs(7))));
    let endless = list_given(Response::new(200, json!({"machines": [], "nextPageToken": "again"})));
    assert_contains(&fails(endless, ErrorKind::Transient), "no end");
    let strange = list_given(Response::new(200, json!({"machines": [{"name": "web-a", "state": "asleep"}]})));
    assert_contains(&fails(strange, ErrorKind::Transient), "machines[0].state");

    cloud.front().answer(|_| true, Response::new(201, json!({"name": "web-a", "state": "pending"})));
    assert_contains(&fails(pool.launch("web-a"), ErrorKind::Transient), "tags");
}
