//! Running programs and waiting for conditions.
//!
//! Ctrl-C only sets a flag. Every wait turns it into an error, so that teardown runs on the way out.

use std::{
    io::Write as _,
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

/// Generous, as the machine may be starved.
const DEADLINE: Duration = Duration::from_secs(240);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn catch_interrupts() -> Result<()> {
    ctrlc::set_handler(|| INTERRUPTED.store(true, Ordering::Relaxed)).context("catching Ctrl-C")
}

pub fn check_interrupt() -> Result<()> {
    ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

/// Lets the waits of teardown run. Another Ctrl-C ends them too.
pub fn forget_interrupt() {
    INTERRUPTED.store(false, Ordering::Relaxed);
}

/// Prints a step and, when it is done, how long it took.
pub fn step<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    check_interrupt()?;
    eprintln!("{what}");
    let started = Instant::now();
    let outcome = work()?;
    eprintln!("  done in {:.1} s", started.elapsed().as_secs_f64());
    Ok(outcome)
}

/// Polls until `done` is true. An error from it ends the wait.
pub fn wait_until(what: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !done()? {
        check_interrupt()?;
        ensure!(started.elapsed() < DEADLINE, "waited {DEADLINE:?} in vain until {what}");
        thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(1)));
    }
    Ok(())
}

/// Waits for a child, which an interrupt ends.
pub fn wait_for_child(child: &mut Child) -> Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if let Err(interrupt) = check_interrupt() {
            child.kill()?;
            child.wait()?;
            return Err(interrupt);
        }
        thread::sleep(Duration::from_millis(50));
    }
}

pub trait CommandExt {
    /// The command line, for people.
    fn line(&self) -> String;
    /// Runs it with its output shown.
    fn run(&mut self) -> Result<()>;
    /// Runs it with `input`, and returns its output. A failure carries all that it printed.
    fn feed(&mut self, input: &str) -> Result<String>;

    fn read(&mut self) -> Result<String> {
        self.feed("")
    }

    fn succeeds(&mut self) -> bool {
        self.read().is_ok()
    }
}

impl CommandExt for Command {
    fn line(&self) -> String {
        let words = [self.get_program()].into_iter().chain(self.get_args());
        words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
    }

    fn run(&mut self) -> Result<()> {
        check_interrupt()?;
        let status = wait_for_child(&mut self.spawn().with_context(|| format!("starting `{}`", self.line()))?)?;
        ensure!(status.success(), "`{}` ended with {status}", self.line());
        Ok(())
    }

    fn feed(&mut self, input: &str) -> Result<String> {
        check_interrupt()?;
        let spawned = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.with_context(|| format!("starting `{}`", self.line()))?;
        let mut stdin = child.stdin.take().expect("it is piped");
        // Inputs are small. A program that does not read its input says why in its status.
        let _ = stdin.write_all(input.as_bytes());
        drop(stdin);
        let output = child.wait_with_output()?;
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        if !output.status.success() {
            bail!("`{}` ended with {}:\n{stdout}{}", self.line(), output.status, stderr.trim_end());
        }
        Ok(stdout.into_owned())
    }
}
