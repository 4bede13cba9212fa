//! The scene of `downscaler`: real pods go to sleep at a boundary of their schedule, and wake with their old count.

use anyhow::Result;
use std::process::Command;

use super::Demo;
use crate::command::CommandExt;

const WEB: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    downscaler/grace-period: "0"
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: web, image: localhost/trimtab/busybox:latest, imagePullPolicy: IfNotPresent}]
"#;

pub fn play(demo: &Demo<'_>) -> Result<()> {
    demo.say("Here is a web shop with three pods.");
    demo.apply(WEB)?;
    demo.wait_for_pods("app=web", 3)?;
    demo.kubectl(&["get", "pods"])?;

    demo.say("What would office hours do to it? `explain` shows that, and changes nothing.");
    let hours = "--default-uptime=Mon-Fri 08:00-20:00 Europe/Berlin";
    demo.run_controller(&["explain", "-n", demo.namespace(), "--week", hours])?;

    demo.say("Evening is a long wait, so this night starts in 5 seconds and lasts for 20.");
    let night = format!("downscaler/downtime={}-{}", seconds_from_now(5)?, seconds_from_now(25)?);
    demo.kubectl(&["annotate", "deployment", "web", &night])?;
    demo.wait("the pods are gone", || Ok(demo.query(&["get", "pods", "--output=name"])?.trim().is_empty()))?;

    demo.say("It is asleep. Its count is saved on the Deployment itself, so no crash can lose it.");
    let columns =
        r"NAME:.metadata.name,REPLICAS:.spec.replicas,SAVED:.metadata.annotations.downscaler/original-replicas";
    demo.kubectl(&["get", "deployments", &format!("--output=custom-columns={columns}")])?;

    demo.say("In the morning all three come back.");
    demo.wait_for_pods("app=web", 3)?;
    demo.kubectl(&["get", "pods"])?;

    demo.say("It says why it acted.");
    let events = ["get", "events", "--field-selector=source=downscaler", "--sort-by=.lastTimestamp"];
    demo.kubectl(&[&events[..], &["--output=custom-columns=REASON:.reason,MESSAGE:.message"]].concat()).map(drop)
}

fn seconds_from_now(seconds: u32) -> Result<String> {
    let date = Command::new("date").args(["-u", "-d", &format!("+{seconds} seconds"), "+%FT%TZ"]).read()?;
    Ok(date.trim().to_owned())
}
