//! Processes that outlive the command that started them.
//!
//! Each is recorded by id and start time, so that a reused id is never mistaken for it, let alone signalled.

use std::{
    fmt,
    fs::{self, File},
    os::unix::process::CommandExt as _,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    str::FromStr,
};

use anyhow::{Context, Result};
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};

use crate::{
    command::{CommandExt, wait_for_child, wait_until},
    workspace::{create_folder, read, write},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    pub id: u32,
    started: String,
}

impl Process {
    /// The process with this id, unless it has ended.
    pub fn find(id: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        // The name, in brackets, may hold spaces.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let (state, threads, ticks) = (*fields.first()?, *fields.get(17)?, fields.get(19)?);
        // The first thread can be a zombie while others still hold the process's ports.
        (state != "Z" || threads != "1").then(|| Self { id, started: format!("{ticks}@{}", boot.trim()) })
    }

    /// The process in a record, unless it has ended.
    pub fn recorded(record: &Path) -> Option<Self> {
        read(record).ok()?.parse().ok().filter(Self::is_alive)
    }

    pub fn is_alive(&self) -> bool {
        Self::find(self.id).as_ref() == Some(self)
    }

    /// Kills the process group that it leads, and waits until it has ended.
    pub fn kill(&self) -> Result<()> {
        if self.is_alive() {
            kill_group(self.id);
        }
        wait_until(&format!("process {} has ended", self.id), || Ok(!self.is_alive()))
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.id, self.started)
    }
}

impl FromStr for Process {
    type Err = anyhow::Error;

    fn from_str(record: &str) -> Result<Self> {
        let (id, started) = record.split_once(' ').context("not the record of a process")?;
        Ok(Self { id: id.parse()?, started: started.into() })
    }
}

/// Starts `command` in a process group of its own, with `<name>.log` and `<name>.pid` in `folder`.
pub fn start(folder: &Path, name: &str, command: &mut Command) -> Result<Process> {
    create_folder(folder)?;
    let log = File::create(folder.join(format!("{name}.log")))?;
    let spawned = command.process_group(0).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
    let child = spawned.with_context(|| format!("starting `{}`", command.line()))?;
    let process = Process::find(child.id()).with_context(|| format!("{name} ended at once"))?;
    write(folder.join(format!("{name}.pid")), process.to_string())?;
    Ok(process)
}

pub fn kill_group(leader: u32) {
    if let Ok(leader) = i32::try_from(leader) {
        // It fails only if the group is empty.
        let _ = killpg(Pid::from_raw(leader), Signal::SIGKILL);
    }
}

/// Waits for the leader of a process group, and ends whatever it leaves behind.
pub fn wait_for_group(leader: &mut Child) -> Result<ExitStatus> {
    let status = wait_for_child(leader);
    kill_group(leader.id());
    status
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_id_is_not_signalled() {
        let mut child = Command::new("sleep").arg("60").process_group(0).spawn().unwrap();
        let process = Process::find(child.id()).unwrap();
        let earlier_holder: Process = format!("{} 1@boot", child.id()).parse().unwrap();

        earlier_holder.kill().unwrap();
        assert!(process.is_alive());

        process.to_string().parse::<Process>().unwrap().kill().unwrap();
        assert!(!child.wait().unwrap().success());
    }
}
