//! The stand-ins for a cloud and for metrics-server, from `tests/fixtures/nodepool-autoscaler`.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use trimtab_e2e::{Test, Value, repository};

#[derive(Deserialize)]
pub struct Cloud {
    /// The provider's URL for pods.
    pub inside: String,
    /// Its address for local processes.
    pub outside: String,
    pub ca: String,
    #[serde(skip)]
    record: PathBuf,
}

/// A call that changed something in the cloud.
#[derive(Debug, Deserialize, Serialize)]
pub struct Change {
    pub call: String,
    pub machine: String,
    /// In seconds since 1970.
    pub time: f64,
}

#[derive(Deserialize)]
struct Record {
    machines: Vec<Value>,
    changes: Vec<Change>,
}

impl Cloud {
    /// Starts them if need be. Only the back end `local` can have them.
    pub fn get(t: &Test) -> Option<&'static Self> {
        static CLOUD: OnceLock<Cloud> = OnceLock::new();
        let cluster = t.kubeconfig().with_file_name("");
        if !cluster.join("daemons/gateway.pid").exists() {
            assert!(
                std::env::var_os("CI").is_none(),
                "CI skips nothing, but the stand-in cloud needs the back end local"
            );
            eprintln!("skipped: the stand-in cloud needs the back end local");
            return None;
        }
        Some(CLOUD.get_or_init(|| {
            let script = repository().join("tests/fixtures/nodepool-autoscaler/stand_ins.py");
            let output = Command::new("python3").arg(script).arg(&cluster).output().expect("python3 is installed");
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let addresses: Self = serde_json::from_slice(&output.stdout).expect("it prints its addresses");
            Self { record: cluster.join("stand-ins/cloud.json"), ..addresses }
        }))
    }

    pub fn vms(&self, pool: &str) -> Vec<Value> {
        self.read().machines.into_iter().filter(|vm| vm["tags"]["trimtab-pool"] == pool).collect()
    }

    pub fn changes(&self, pool: &str) -> Vec<Change> {
        self.read().changes.into_iter().filter(|change| change.machine.starts_with(pool)).collect()
    }

    fn read(&self) -> Record {
        serde_json::from_slice(&std::fs::read(&self.record).expect("the cloud keeps a record")).expect("it is JSON")
    }
}
