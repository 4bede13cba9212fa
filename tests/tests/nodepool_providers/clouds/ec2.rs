//! EC2 as moto serves it, mended where moto is more forgiving than Amazon.
//!
//! Signatures are compared with botocore's, a client token launches once, and a volume does not shrink.

use std::{
    collections::BTreeMap,
    sync::{LazyLock, Mutex},
};

use nodepool_autoscaler::provider::ErrorKind;
use trimtab_e2e::{Script, Value, json};
use trimtab_runtime::lock;

use super::{Cloud, SIGNERS, signed_by};
use crate::{
    front::{Front, Request, Response},
    pool::{Setup, block_on, hex_sha256},
};

pub const REGION: &str = "eu-west-1";
pub const SECRET_KEY: &str = "made/up+Key/0123456789abcdefghijklmnopqr";

/// Its port and an image. It serves one request at a time, as its books have no lock.
static MOTO: LazyLock<(Value, Mutex<Script>)> = LazyLock::new(|| {
    let mut script = Script::start("moto_on_loopback.py", &[REGION]);
    (script.read(), Mutex::new(script))
});

type Form = BTreeMap<String, String>;

pub struct Ec2 {
    front: Front,
    /// All tests share moto, so each has a cluster ID of its own.
    cluster: String,
    network: Value,
}

impl Ec2 {
    #[expect(clippy::unnecessary_wraps, reason = "the suite starts every cloud alike")]
    pub fn start() -> Option<Self> {
        static NETWORK: LazyLock<Value> = LazyLock::new(|| {
            LazyLock::force(&SIGNERS);
            let first = |action, element| elements(&call(&[("Action", action)]), element)[0].to_owned();
            let group = first("DescribeSecurityGroups", "groupId");
            json!({"subnet": first("DescribeSubnets", "subnetId"), "securityGroups": [group]})
        });
        let launches = Mutex::default();
        let front = Front::start(move |request| serve(request, &mut lock(&launches)));
        Some(Self { cluster: hex_sha256(&front.url)[..16].into(), front, network: NETWORK.clone() })
    }

    fn describe(&self, action: &str, filter: (&str, &str)) -> String {
        call(&[
            ("Action", action),
            ("Filter.1.Name", "tag:trimtab-cluster"),
            ("Filter.1.Value.1", &self.cluster),
            ("Filter.2.Name", filter.0),
            ("Filter.2.Value.1", filter.1),
        ])
    }
}

impl Cloud for Ec2 {
    fn front(&self) -> &Front {
        &self.front
    }

    fn setup(&self, pool: &str) -> Setup {
        let infrastructure = json!({
            "region": REGION,
            "nodeType": {"instanceType": "m5.large", "image": MOTO.0["image"]},
            "network": self.network,
            "provider": {"aws": {"endpoint": self.front.url}},
        });
        let keys = [("AWS_ACCESS_KEY_ID", "MADEUPKEYID".into()), ("AWS_SECRET_ACCESS_KEY", format!("{SECRET_KEY}\n"))];
        Setup { cluster: self.cluster.clone(), ..Setup::new(pool, infrastructure, keys) }
    }

    fn refusal(&self, kind: ErrorKind, message: &str) -> Option<Response> {
        Some(match kind {
            ErrorKind::Capacity => error(500, "InsufficientInstanceCapacity", message),
            ErrorKind::Quota => error(400, "VcpuLimitExceeded", message),
            ErrorKind::Invalid => error(400, "InvalidParameterValue", message),
            ErrorKind::Auth => error(403, "UnauthorizedOperation", message),
            ErrorKind::Throttled => error(503, "RequestLimitExceeded", message),
            ErrorKind::Transient | ErrorKind::NotFound => error(500, "InternalError", message),
        })
    }

    /// Moto changes state at once.
    fn settle(&self) {}

    fn vms(&self) -> usize {
        let count =
            |state| self.describe("DescribeInstances", ("instance-state-name", state)).matches("<instanceId>").count();
        count("running") + count("stopped")
    }

    fn data_disks(&self) -> Vec<Value> {
        let volumes = self.describe("DescribeVolumes", ("size", "100"));
        let tags = |set| elements(set, "key").into_iter().zip(elements(set, "value")).collect();
        elements(&volumes, "tagSet").into_iter().map(tags).collect()
    }

    fn tag(&self, id: &str, key: &str, value: &str) {
        call(&[("Action", "CreateTags"), ("ResourceId.1", id), ("Tag.1.Key", key), ("Tag.1.Value", value)]);
    }
}

pub fn error(status: u16, code: &str, message: &str) -> Response {
    let message = message.replace('&', "&amp;").replace('<', "&lt;");
    let errors = format!("<Errors><Error><Code>{code}</Code><Message>{message}</Message></Error></Errors>");
    Response::new(status, format!("<?xml version=\"1.0\"?>\n<Response>{errors}<RequestID>1</RequestID></Response>"))
}

fn serve(request: &Request, launches: &mut BTreeMap<String, (String, Response)>) -> Response {
    let expected = signed_by("aws", request, SECRET_KEY, REGION);
    if !request.header("authorization").ends_with(&format!("Signature={}", expected["signature"].as_str().unwrap()))
        || request.header("x-amz-content-sha256") != hex_sha256(&request.body)
    {
        return error(401, "AuthFailure", "AWS was not able to validate the provided access credentials");
    }
    let mut form = request.parameters();
    match &*request.parameter("Action") {
        "RunInstances" => {
            let launch = || (request.body.clone(), forward(&form));
            let (first, reply) = launches.entry(request.parameter("ClientToken")).or_insert_with(launch);
            if *first == request.body { reply.clone() } else { error(400, "IdempotentParameterMismatch", "") }
        }
        "DescribeInstances" if !form.contains_key("NextToken") => {
            let page = "<reservationSet/><nextToken>a+b/&amp;=</nextToken>";
            Response::new(200, format!("<DescribeInstancesResponse>{page}</DescribeInstancesResponse>"))
        }
        "DescribeInstances" => {
            form.retain(|name, value| name != "NextToken" || value != "a+b/&=");
            form.insert("MaxResults".into(), "2".into());
            forward(&form)
        }
        "ModifyVolume" => {
            let volume = call(&[("Action", "DescribeVolumes"), ("VolumeId.1", &form["VolumeId"])]);
            let grows = form["Size"].parse::<u32>().unwrap() > elements(&volume, "size")[0].parse().unwrap();
            if grows { forward(&form) } else { error(400, "InvalidParameterValue", "a volume only grows") }
        }
        _ => forward(&form),
    }
}

fn call(form: &[(&str, &str)]) -> String {
    let form = form.iter().chain(&[("Version", "2016-11-15")]).map(|&(name, value)| (name.into(), value.into()));
    let response = forward(&form.collect());
    assert_eq!(response.status, 200, "{}", response.body);
    response.body
}

fn forward(form: &Form) -> Response {
    let _alone = lock(&MOTO.1);
    // Moto takes the service and the region from the signature's scope.
    let scope = format!("AWS4-HMAC-SHA256 Credential=key/20260101/{REGION}/ec2/aws4_request, Signature=0");
    block_on(async {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = client.post(format!("http://127.0.0.1:{}/", MOTO.0["port"])).header("authorization", scope);
        let response = request.form(form).send().await.unwrap();
        Response::new(response.status().as_u16(), response.text().await.unwrap())
    })
}

fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let (open, close) = (format!("<{name}>"), format!("</{name}>"));
    xml.split(&open).skip(1).map(|rest| rest.split(&close).next().unwrap()).collect()
}
