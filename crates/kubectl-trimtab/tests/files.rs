//! The plugin on files, with no cluster.

use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::Write as _;
use std::net::TcpListener;
use std::process::{Command, Stdio};

const EXAMPLE: &str = include_str!("../examples/cluster.yaml");

/// Standard output, or else standard error.
fn plugin(args: &[&str], input: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-trimtab"));
    command.args(args).env_clear().env("KUBECONFIG", "/nonexistent");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("it starts");
    // It reads nothing after a bad flag.
    child.stdin.take().expect("it is piped").write_all(input.as_bytes()).ok();
    let output = child.wait_with_output().expect("it ends");
    let text = |bytes| String::from_utf8(bytes).expect("it prints UTF-8");
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn report(flags: &[&str], input: &str) -> Result<String, String> {
    plugin(&[&["report", "-f", "-", "--at", "2026-01-05T12:00:00Z"], flags].concat(), input)
}

fn figures(flags: &[&str], input: &str) -> Value {
    serde_json::from_str(&report(&[flags, &["-o", "json"]].concat(), input).expect("it succeeds")).expect("it is JSON")
}

#[test]
fn the_example_is_reported_for_people() {
    insta::assert_snapshot!(report(&[], EXAMPLE).unwrap());
}

#[test]
fn the_json_keeps_its_shape() {
    let flags = ["-n", "staging", "--cpu-price", "1", "--memory-price", "0", "-o", "json"];
    insta::assert_snapshot!(report(&flags, EXAMPLE).unwrap());
}

#[test]
fn a_report_without_savings_says_first_that_it_is_incomplete() {
    let unmeasured = EXAMPLE.replace("VerticalPodAutoscaler", "Other").replace("PodMetrics", "Unknown");
    let text = report(&["-n", "shop"], &unmeasured).unwrap();
    assert!(text.lines().next().unwrap().contains("could not read everything"), "{text}");
}

#[test]
fn an_uptime_is_tried_where_there_is_no_schedule() {
    let sleeping = |flags| {
        let savings = figures(flags, EXAMPLE)["savings"].take();
        savings
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["lever"] == "sleep")
            .map(|it| it["namespace"].clone())
            .collect::<Value>()
    };
    assert_eq!(sleeping(&[]), json!(["staging"]));
    assert_eq!(sleeping(&["--uptime", "Mon-Fri 08:00-20:00 UTC"]), json!(["shop", "search", "staging"]));
}

#[test]
fn the_flags_of_a_downscaler_among_the_files_count() {
    let downscaler = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "d", "namespace": "ops", "labels": {"app.kubernetes.io/name": "downscaler"}},
        "spec": {"template": {"spec": {"containers": [{"name": "downscaler", "args": ["--exclude-namespaces=staging"]}]}}},
    });
    let report = figures(&[], &format!("{EXAMPLE}---\n{downscaler}"));
    assert!(report["savings"].as_array().unwrap().iter().all(|it| it["lever"] != "sleep"), "{report}");
}

#[test]
fn no_name_becomes_markup_or_an_escape_sequence() {
    let input = EXAMPLE.replace("name: sessions, namespace", r#"name: "<script>\e[2J", namespace"#);
    let page = report(&["-o", "html"], &input).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("://"), "{page}");
    let table = report(&[], &input).unwrap();
    assert!(table.contains("[2J") && !table.contains('\x1b'), "{table}");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    for (flags, input, cause) in [
        (&["--uptime", "Mon-Fry 8-20"][..], "", "Fry"),
        (&["--cpu-price", "-1"], "", "zero or more"),
        (&["--cpu-price", "NaN"], "", "zero or more"),
        (&["--include-resources", "teapots"], EXAMPLE, "teapots"),
        (&[], "kind: [", "standard input"),
    ] {
        let error = report(flags, input).unwrap_err();
        assert!(error.contains(cause), "{flags:?}: {error}");
    }
    assert!(plugin(&["pause"], "").unwrap_err().contains("--for"));
    assert!(plugin(&["why", "secret/x"], "").unwrap_err().contains("no workload, pod, node or NodePool"));
    assert!(plugin(&["status"], "").unwrap_err().contains("found no cluster"));
}

#[test]
fn kubectl_gets_completions() {
    let offers = |words: &[&str]| plugin(&[&["__complete"], words].concat(), "").unwrap();
    assert_eq!(offers(&["re"]), "report\nresume\nrestore\n:4\n");
    assert_eq!(offers(&["report", "--upt"]), "--uptime\n:4\n");
    assert_eq!(offers(&["report", "-o", "h"]), "html\n:4\n");
    assert_eq!(offers(&["report", "-f", ""]), ":0\n");
    assert!(plugin(&["completions", "bash"], "").unwrap().contains("--cpu-price"));
}

/// A Prometheus on this machine, which gives `answer` the form of each request. Returns its URL.
fn prometheus(answer: fn(&BTreeMap<String, String>) -> Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let url = format!("http://{}", listener.local_addr().expect("it is bound"));
    let serve = move |body: String| async move {
        let form = form_urlencoded::parse(body.as_bytes()).into_owned().collect();
        json!({"status": "success", "data": {"result": answer(&form)}}).to_string()
    };
    listener.set_nonblocking(true).expect("it is a socket");
    std::thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, axum::Router::new().fallback(serve)).await
        })
    });
    url
}

#[test]
fn history_sizes_a_workload_that_has_no_vpa() {
    let url = prometheus(|form| {
        let [start, end, step] = ["start", "end", "step"].map(|it| form[it].parse::<usize>().unwrap());
        let value = if form["query"].contains("memory") { "1073741824" } else { "0.2" };
        let values: Vec<_> = (start..=end).step_by(step).map(|time| json!([time, value])).collect();
        let series = json!({"metric": {"pod": "checkout-6d4cf56db6-x7k2p", "container": "app"}, "values": values});
        if form["query"].contains("checkout") { json!([series]) } else { json!([]) }
    });
    let report = figures(&["-n", "shop", "--prometheus-url", &url], EXAMPLE);
    let sources =
        report["savings"][0]["findings"].as_array().unwrap().iter().map(|it| json!([it["object"], it["source"]]));
    assert_eq!(sources.collect::<Value>(), json!([["deployment/checkout", "prometheus"], ["deployment/web", "vpa"]]));
    assert_eq!(report["unread"][0]["what"], "the history of 2 workloads");
}

#[test]
fn what_was_saved_is_the_price_of_the_counters() {
    let url = prometheus(|form| {
        assert!(form["query"].contains("[604800s]"));
        json!([{"metric": {"namespace": "shop", "lever": "sleep", "pool": "workers"}, "value": [0, "336"]}])
    });
    insta::assert_snapshot!(plugin(&["report", "--since=7d", "--cpu-price=1", "--prometheus-url", &url], "").unwrap());
}
