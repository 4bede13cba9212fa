//! Every alert of every component fires on one history and stays quiet on another.

use crate::{CONTROLLERS, shipped};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use trimtab_e2e::{Value, items, json, start, text};

/// Series and their values at each minute, in promtool's notation.
type History = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    /// Each has the alert firing after two hours.
    fires: Vec<History>,
    /// Never has it firing.
    quiet: History,
}

#[test]
fn each_alert_fires_and_stays_quiet() {
    let t = start!();
    let cases: BTreeMap<String, Case> = serde_saphyr::from_str(include_str!("alerts.yaml")).unwrap();
    let (folder, promtool) = (tempfile::tempdir().unwrap(), t.program("promtool"));
    let run = |args: &[&str]| {
        let output = Command::new(&promtool).args(args).current_dir(&folder).output().unwrap();
        let printed = [output.stdout, output.stderr].concat();
        assert!(output.status.success(), "promtool {args:?}:\n{}", String::from_utf8_lossy(&printed));
    };
    for controller in CONTROLLERS {
        let rules = shipped(&t, controller, "PrometheusRule");
        let alerts = items(&rules["groups"]).iter().flat_map(|group| items(&group["rules"]));
        let tests = alerts.flat_map(|alert| {
            let name = text(&alert["alert"]);
            tests_of(alert, cases.get(name).unwrap_or_else(|| panic!("alerts.yaml has no case for {name}")), controller)
        });
        let tests = json!({"rule_files": ["rules.yaml"], "tests": tests.collect::<Vec<_>>()});
        fs::write(folder.path().join("rules.yaml"), rules.to_string()).unwrap();
        fs::write(folder.path().join(controller), tests.to_string()).unwrap();
        run(&["check", "rules", "--lint-fatal", "rules.yaml"]);
        run(&["test", "rules", controller]);
    }
}

fn tests_of(alert: &Value, case: &Case, controller: &str) -> Vec<Value> {
    let test = |history: &History, query: String, samples: Value| {
        let series = history.iter().map(|(series, values)| {
            json!({"series": series.replace("JOB", &format!("job=\"trimtab-{controller}\"")), "values": values})
        });
        json!({
            "interval": "1m",
            "input_series": series.collect::<Vec<_>>(),
            "promql_expr_test": [{"expr": query, "eval_time": "2h", "exp_samples": samples}],
        })
    };
    let firing = format!("alertname={}, alertstate=\"firing\"", alert["alert"]);
    // It fires once, with every label that its summary shows.
    let shown = text(&alert["annotations"]["summary"]).split("$labels.").skip(1).filter_map(|it| it.split(' ').next());
    let labelled = shown.fold(firing.clone(), |all, label| format!("{all}, {label}!=\"\""));
    let fires = |history| test(history, format!("count(ALERTS{{{labelled}}})"), json!([{"labels": "{}", "value": 1}]));
    let quiet = test(&case.quiet, format!("count_over_time(ALERTS{{{firing}}}[2h])"), json!([]));
    case.fires.iter().map(fires).chain([quiet]).collect()
}
