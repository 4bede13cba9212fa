//! The command line, with no cluster.

use serde_json::Value;
use std::io::Write;
use std::process::{Command, Stdio};

const SHOP: &str = include_str!("../../../deploy/downscaler/examples/shop.yaml");

/// Standard output, or standard error if it failed.
fn run(args: &[&str], variables: &[(&str, &str)], input: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_downscaler"));
    command.args(args).env_clear().envs(variables.iter().copied());
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("it starts");
    // A refusal can come before the input is read.
    child.stdin.take().expect("it is piped").write_all(input.as_bytes()).ok();
    let output = child.wait_with_output().expect("it ends");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

fn explain(args: &[&str], input: &str) -> Result<String, String> {
    run(&[&["explain", "-f", "-", "--at", "2026-03-25T12:00:00Z"], args].concat(), &[], input)
}

fn reason(args: &[&str], input: &str) -> Value {
    let report = explain(&[args, &["-o", "json"]].concat(), input).expect("it succeeds");
    serde_json::from_str::<Value>(&report).expect("it prints JSON")["decisions"][0]["reason"].clone()
}

#[test]
fn the_table_shows_where_each_value_comes_from() {
    let input = "
{apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {downscaler/exclude: 'true'}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop, annotations: {downscaler/downtime: Sat-Sun 0-24}}}";
    insta::assert_snapshot!(run(&["explain", "-f", "-"], &[("DEFAULT_DOWNTIME", "Mon-Fri 8-20")], input).unwrap(), @r"
    Deployment shop/web: excluded (Excluded), next change: none
    |             | Exclude | Downtime       | Replicas |
    | ----------- | ------- | -------------- | -------- |
    | Default     | false × | - ×            | 0 «      |
    | Environment | - ×     | Mon-Fri 8-20 × | - ↑      |
    | CLI         | - ×     | - ×            | - ↑      |
    | Namespace   | true «  | - ×            | - ↑      |
    | Workload    | - ↑     | Sat-Sun 0-24 « | - ↑      |
    | Result      | true    | Sat-Sun 0-24   | 0        |
    ");
}

/// The clocks go forward on its Sunday.
#[test]
fn the_week_shows_hours_asleep_on_the_schedules_own_clock() {
    insta::assert_snapshot!(explain(&["--week"], &SHOP.replace("20:00", "20:10")).unwrap(), @r"
    Deployment shop/web: up (Uptime), next change: 2026-03-25T19:10:00Z
                0     3     6     9     12    15    18    21    24
    Wed Mar 25  ···············█████████████████████████▒·······
    Thu Mar 26  ···············█████████████████████████▒·······
    Fri Mar 27  ···············█████████████████████████▒·······
    Sat Mar 28  ················································
    Sun Mar 29  ····  ··········································
    Mon Mar 30  ···············█████████████████████████▒·······
    Tue Mar 31  ···············█████████████████████████▒·······
    asleep 62% of the week (103.7 h), in Europe/Berlin; █ awake  · asleep  ▒ both
    ");
}

#[test]
fn the_week_of_a_new_workload_shows_its_schedule_too() {
    let new = SHOP.replace("  name: web\n", "  name: web\n  creationTimestamp: 2026-03-25T11:00:00Z\n");
    assert_ne!(new, SHOP);
    assert_eq!(explain(&["--week"], &new), explain(&["--week"], SHOP));
}

#[test]
fn flags_read_as_in_go_and_replace_their_variables() {
    assert_eq!(reason(&["-explicit-include"], SHOP), "Excluded");
    assert_eq!(reason(&["--explicit-include=false", "-force-downtime", "always"], SHOP), "ForceDowntime");
    assert_eq!(reason(&["--namespace", "lab, test"], SHOP), "NamespaceNotIncluded");
    assert_eq!(reason(&["--exclude-deployments", "-operator,eb$"], SHOP), "NameExcluded");
    assert_eq!(reason(&["-n", "lab"], SHOP), Value::Null);

    let excluded = |args: &[&str], list| {
        run(&[&["explain", "-f", "-"], args].concat(), &[("EXCLUDE_NAMESPACES", list)], SHOP)
            .unwrap()
            .contains("NamespaceExcluded")
    };
    assert_eq!(
        [excluded(&[], "shop"), excluded(&[], ""), excluded(&["--exclude-namespaces="], "shop")],
        [true, false, false]
    );
}

#[test]
fn a_bad_flag_or_variable_stops_start_up_and_shows_a_valid_value() {
    for (flag, value, example) in [
        ("--default-uptime", "Mon-Fri 9am-5pm", "Mon-Fri 08:00-20:00 Europe/Berlin"),
        ("--downtime-replicas", "-1", "\"1\""),
        ("--grace-period", "15 minutes", "15m"),
        ("--include-resources", "pods", "deployments"),
        ("--exclude-namespaces", "*-prod", "^team-.*$"),
        ("--interval", "0", "30s"),
        ("--state-format", "rust", "python"),
    ] {
        let error = run(&[&format!("{flag}={value}")], &[], "").unwrap_err();
        assert!([flag, value, example].iter().all(|part| error.contains(part)), "{error}");
    }
    let error = run(&[], &[("DEFAULT_TIMEZONE", "PST")], "").unwrap_err();
    assert!(["DEFAULT_TIMEZONE", "\"PST\"", "Europe/Berlin"].iter().all(|part| error.contains(part)), "{error}");
    assert!(
        run(&[], &[("DEFAULT_UPTIME", "8-20"), ("DEFAULT_DOWNTIME", "0-8")], "").unwrap_err().contains("incompatible")
    );
}

#[test]
fn unquoted_annotations_read_as_meant() {
    assert_eq!(explain(&[], &SHOP.replace("\"1\"", "1")), explain(&[], SHOP));
}

#[test]
fn an_unreadable_object_is_refused_with_its_name_and_field() {
    let error = explain(&[], &SHOP.replace("replicas: 3", "replicas: three")).unwrap_err();
    let expected = "error: standard input: Deployment shop/web: spec.replicas: it must be a whole number";
    assert!(error.starts_with(expected), "{error}");
}

#[test]
fn help() {
    insta::assert_snapshot!(run(&["--help"], &[], "").unwrap());
}
