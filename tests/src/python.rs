//! The scripts in `tests/fixtures/python`, run in a virtual environment that is made on first use and then kept.

use std::{
    env,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdout, Command, Stdio},
    sync::LazyLock,
};

use serde_json::Value;

use crate::{
    cluster::{OrFail, output, repository},
    wait::note,
};

/// A running script that speaks JSON, a line at a time. It ends when its standard input does.
pub struct Script {
    child: Child,
    lines: BufReader<ChildStdout>,
}

impl Script {
    pub fn start(name: &str, args: &[&str]) -> Self {
        static PYTHON: LazyLock<PathBuf> = LazyLock::new(interpreter);
        let mut command = Command::new(&*PYTHON);
        command.arg(repository().join("tests/fixtures/python").join(name)).args(args);
        // No script has any business with a real cloud's credentials, or with a proxy.
        let inherited = |name: &String| name.starts_with("AWS_") || name.to_lowercase().ends_with("_proxy");
        for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(inherited) {
            command.env_remove(name);
        }
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().or_fail();
        Self { lines: BufReader::new(child.stdout.take().expect("it is piped")), child }
    }

    /// The next line that it prints.
    #[track_caller]
    pub fn read(&mut self) -> Value {
        let mut line = String::new();
        assert!(self.lines.read_line(&mut line).or_fail() > 0, "the script has ended; its error is above");
        serde_json::from_str(&line).or_fail()
    }

    #[track_caller]
    pub fn ask(&mut self, question: &Value) -> Value {
        writeln!(self.child.stdin.as_ref().expect("it is piped"), "{question}").or_fail();
        self.read()
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        // Waiting closes its standard input first.
        let _ = self.child.wait();
    }
}

fn interpreter() -> PathBuf {
    let requirements = repository().join("tests/fixtures/python/requirements.txt");
    let mut hasher = DefaultHasher::new();
    fs::read(&requirements).or_fail().hash(&mut hasher);
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.expect("there is a home folder").join("trimtab");
    let folder = cache.join(format!("python-{:016x}", hasher.finish()));
    let (python, done) = (folder.join("bin/python"), folder.join("complete"));

    fs::create_dir_all(&cache).or_fail();
    let lock = File::create(cache.join("python.lock")).or_fail();
    lock.lock().or_fail();
    if !(done.exists() && python.exists()) {
        note(&format!("Installing the tests' Python packages into {}", folder.display()));
        let made = output(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&folder));
        made.map_err(|error| format!("these tests need Python 3.10 or later, with venv: {error}")).or_fail();
        let install = ["-m", "pip", "install", "--quiet", "--no-compile", "--requirement"];
        output(Command::new(&python).args(install).arg(requirements)).or_fail();
        fs::write(done, "").or_fail();
    }
    python
}
