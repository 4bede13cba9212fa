//! The figures as tables, and the targets that they miss.

use crate::Run;
use crate::explain::Explained;
use crate::footprint::REST;
use crate::latency::API_SERVER;
use anyhow::Result;
use std::io::Write;
use std::path::Path;
use std::time::Duration;
use tabwriter::TabWriter;

#[derive(Default)]
pub struct Report {
    lines: Vec<String>,
    misses: Vec<String>,
}

impl Report {
    pub fn cluster(&mut self, run: &Run, tenth: &Run) {
        self.footprints(run, tenth);
        self.rest(run);
        self.latencies(run);
        self.sleep(run, tenth);
    }

    fn footprints(&mut self, run: &Run, tenth: &Run) {
        let (whole, tenth, baseline) = (&run.footprint, &tenth.footprint, &run.footprint.baseline);
        self.line(format!(
            "{}; a pod is {} bytes of JSON. In brackets: a tenth of that fleet",
            run.fleet, whole.pod_bytes
        ));
        self.line("\tPeak MiB\tOf the baseline\tCPU s to sync\tTime s to sync");
        for (cost, small) in
            [(baseline, &tenth.baseline)].into_iter().chain(whole.controllers.iter().zip(&tenth.controllers))
        {
            let [cpu, small_cpu, time, small_time] =
                [cost.cpu_to_sync, small.cpu_to_sync, cost.time_to_sync, small.time_to_sync].map(|it| it.as_secs_f64());
            let (name, peak, share) = (cost.name, cost.peak, baseline.peak / cost.peak);
            self.line(format!(
                "{name}\t{peak:.1} ({:.1})\t1/{share:.1}\t{cpu:.2} ({small_cpu:.2})\t{time:.2} ({small_time:.2})",
                small.peak
            ));
            if name != baseline.name {
                self.at_most(format!("peak MiB of {name}"), peak, baseline.peak / 20.0);
                self.at_most(format!("CPU s to sync of {name}"), cpu, baseline.cpu_to_sync.as_secs_f64());
                self.at_most(format!("growth in memory of {name}"), peak / small.peak, 11.0);
                self.at_most(format!("growth in time to sync of {name}"), time / small_time, 11.0);
            }
        }
    }

    fn rest(&mut self, run: &Run) {
        self.line(format!("\nAt rest for {REST:?}\tCPU s\tRequests other than watches"));
        for cost in &run.footprint.controllers {
            self.line(format!("{}\t{:.2}\t{:?}", cost.name, cost.cpu_at_rest.as_secs_f64(), cost.requests_at_rest));
            if cost.name != "nodepool-autoscaler" {
                self.at_most(
                    format!("requests at rest of {}", cost.name),
                    cost.requests_at_rest.values().sum::<u32>().into(),
                    0.0,
                );
            }
        }
    }

    fn latencies(&mut self, run: &Run) {
        self.line("\nFrom a change to its write\tChanges\tp50 ms\tp99 ms\tMost ms\tBetween garbage collections: changes\tp99 ms\tCores\tPeak MiB by then");
        for cost in run.footprint.controllers.iter().chain([&run.footprint.api_server]) {
            for latency in run.latencies.iter().filter(|latency| latency.controller == cost.name) {
                let [p50, p99, most] = [50, 99, 100].map(|percent| milliseconds(latency.all.percentile(percent)));
                let (name, count, peak) = (cost.name, latency.all.0.len(), cost.peak_at_work);
                let between = &latency.between_collections;
                self.line(format!(
                    "{name}\t{count}\t{p50:.0}\t{p99:.0}\t{most:.0}\t{}\t{:.0}\t{:.2}\t{peak:.1}",
                    between.0.len(),
                    milliseconds(between.percentile(99)),
                    cost.cores_at_work
                ));
                if name != API_SERVER {
                    self.at_most(format!("p99 ms of {name}"), p99, 250.0);
                }
            }
        }
    }

    fn sleep(&mut self, run: &Run, tenth: &Run) {
        self.line("\nDeployments put to sleep\tDirect s\tDownscaler s\tRatio\tPeak MiB");
        for Run { fleet, sleep, .. } in [run, tenth] {
            let (direct, ours) = (sleep.direct.as_secs_f64(), sleep.downscaler.as_secs_f64());
            self.line(format!(
                "{}\t{direct:.2}\t{ours:.2}\t{:.2}\t{:.1}",
                fleet.deployments,
                ours / direct,
                sleep.peak
            ));
        }
        let ours = run.sleep.downscaler;
        self.at_most("time to sleep over that of direct patches", ours.div_duration_f64(run.sleep.direct), 1.5);
        self.at_most("growth in time to sleep", ours.div_duration_f64(tenth.sleep.downscaler), 11.0);
        self.line("");
    }

    pub fn explain(&mut self, explained: &Explained) {
        self.line(format!("explain on {}. In brackets: a tenth of that", explained.fleet));
        self.line("\tInput MB\tCPU s\tPeak MiB");
        for row in &explained.rows {
            let (name, whole, tenth) = (format!("{}, {}", row.controller, row.format), row.whole, row.tenth);
            let (time, small_time, size) =
                (whole.cpu.as_secs_f64(), tenth.cpu.as_secs_f64(), whole.input_bytes / 1_000_000);
            self.line(format!("{name}\t{size}\t{time:.1} ({small_time:.2})\t{:.0} ({:.0})", whole.peak, tenth.peak));
            self.at_most(format!("peak MiB of explain in {name}"), whole.peak, 256.0);
            self.at_most(format!("growth in time of explain in {name}"), time / small_time, 11.0);
        }
        self.line("");
    }

    /// Prints it, and keeps a copy in `file`.
    pub fn print(self, file: &Path) -> Result<()> {
        let mut tables = TabWriter::new(Vec::new());
        let verdict = if self.misses.is_empty() { "Every target is met.".into() } else { self.misses.join("\n") };
        writeln!(tables, "\n{}\n{verdict}", self.lines.join("\n"))?;
        let text = tables.into_inner()?;
        std::io::stdout().write_all(&text)?;
        Ok(std::fs::write(file, text)?)
    }

    fn line(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    fn at_most(&mut self, what: impl AsRef<str>, figure: f64, target: f64) {
        if figure > target {
            self.misses.push(format!("Missed: the {} is {figure:.2}, above {target:.2}", what.as_ref()));
        }
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}
