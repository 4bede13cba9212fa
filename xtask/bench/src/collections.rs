//! When the API server collects garbage. With few cores, that slows every request several times over.

use crate::cluster::Cluster;
use crate::process::age;
use anyhow::{Context, Result};
use std::ops::Range;
use std::time::Duration;
use tokio::time::Instant;

/// The cycles of the running API server so far, from the lines that `GODEBUG=gctrace=1` adds to its log.
pub fn of_api_server(cluster: &Cluster) -> Result<Vec<Range<Instant>>> {
    let started = Instant::now() - age(cluster.api_server_id()?)?;
    let log = std::fs::read_to_string(cluster.dir.join("daemons/kube-apiserver.log"))?;
    let own = &log[log.rfind("gc 1 @").context("the API server logs no garbage collection")?..];
    Ok(own.lines().filter_map(cycle).map(|cycle| started + cycle.start..started + cycle.end).collect())
}

/// In time since the process began.
fn cycle(line: &str) -> Option<Range<Duration>> {
    let words: Vec<_> = line.strip_prefix("gc ")?.split(' ').collect();
    let [_, start, _, phases, "ms", "clock,", ..] = words[..] else { return None };
    let start: f64 = start.strip_prefix('@')?.strip_suffix('s')?.parse().ok()?;
    let milliseconds: f64 = phases.split('+').map(|phase| phase.parse::<f64>().ok()).sum::<Option<_>>()?;
    Some(Duration::from_secs_f64(start)..Duration::from_secs_f64(start + milliseconds / 1000.0))
}

#[test]
fn a_cycle_lasts_for_its_three_phases() {
    let line = "gc 41 @12.500s 9%: 0.5+1499+0.5 ms clock, 0.2+310/640/12+0.01 ms cpu, 1691->1820->901 MB, 2 P";
    assert_eq!(cycle(line), Some(Duration::from_millis(12_500)..Duration::from_secs(14)));
    assert_eq!(cycle("gc is a word"), None);
}
