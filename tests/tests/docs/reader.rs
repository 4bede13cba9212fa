//! Follows one page from top to bottom. A block of a kind that is not known here fails.

use crate::page::{Page, Part, files};
use crate::shell::{Shell, commands};
use std::fs;
use std::time::{Duration, Instant};
use trimtab_e2e::{Manifest, Test, Value, binary, items, repository, text};

const NOT_RUN: &str = "# Not run by the tests: ";
/// A person pauses between two commands, in which a CRD is established or a port is opened.
const PATIENCE: Duration = Duration::from_secs(45);

type Outcome = Result<(), String>;

pub struct Reader {
    path: String,
    parts: std::vec::IntoIter<(usize, Part)>,
    shell: Shell,
    replacements: Vec<(String, String)>,
}

impl Reader {
    pub fn open(t: &Test, path: &str) -> Self {
        let parts = Page::read(path).parts.into_iter();
        Self { path: path.into(), parts, shell: Shell::open(t), replacements: Vec::new() }
    }

    /// Changes the page's blocks, for what two runs on one machine cannot share.
    pub fn replacing(mut self, from: &str, to: &str) -> Self {
        self.replacements.push((from.into(), to.into()));
        self
    }

    #[track_caller]
    pub fn read_until(&mut self, heading: &str) {
        assert!(self.read(Some(heading)), "{} has no further heading {heading}", self.path);
    }

    #[track_caller]
    pub fn read_to_end(&mut self) {
        self.read(None);
    }

    #[track_caller]
    fn read(&mut self, until: Option<&str>) -> bool {
        while let Some((line, part)) = self.parts.next() {
            let outcome = match part {
                Part::Heading(heading) if until == Some(&heading) => return true,
                Part::Block { language, text } => {
                    let text = self.replacements.iter().fold(text, |text, (from, to)| text.replace(from, to));
                    self.block(&language, &text)
                }
                Part::Span(code) => {
                    self.check_flags(&code.replace(['[', ']'], "").replace("<controller>", "downscaler"))
                }
                Part::Heading(_) | Part::Link(_) => Ok(()),
            };
            if let Err(error) = outcome {
                panic!("{}:{line}: {error}", self.path);
            }
        }
        false
    }

    fn block(&mut self, language: &str, text: &str) -> Outcome {
        match (language, text.starts_with(NOT_RUN)) {
            ("sh", false) => commands(text)?.iter().try_for_each(|command| self.run(command)),
            ("sh", true) => commands(text)?.iter().try_for_each(|command| self.check_flags(command)),
            ("console", false) => self.transcript(text),
            ("yaml", false) => self.manifest(text),
            ("yaml", true) => serde_saphyr::from_multiple::<Value>(text).map(drop).map_err(|error| error.to_string()),
            ("json", _) => serde_json::from_str::<Value>(text).map(drop).map_err(|error| error.to_string()),
            ("rust", _) if is_crate_documentation(&self.path) => Ok(()),
            ("rust", _) => is_quoted(text),
            ("text" | "mermaid", _) | (_, true) => Ok(()),
            _ => Err(format!("no test runs a block of `{language}`; teach this one, or begin it with `{NOT_RUN}…`")),
        }
    }

    fn run(&mut self, command: &str) -> Outcome {
        match command.strip_suffix(" &") {
            Some(job) => self.shell.start(job),
            None => drop(self.output(command)?),
        }
        Ok(())
    }

    fn output(&self, command: &str) -> Result<String, String> {
        let started = Instant::now();
        loop {
            match self.shell.run(command) {
                Err(_) if started.elapsed() < PATIENCE => std::thread::sleep(Duration::from_secs(1)),
                outcome => return outcome.map_err(|error| format!("{command}\n{error}")),
            }
        }
    }

    /// Has kubectl, xtask or a controller parse a command of its own, and do no more than print its help.
    fn check_flags(&self, command: &str) -> Outcome {
        let command = command.replace("\\\n", " ");
        let words = command
            .split_whitespace()
            .take_while(|word| !word.starts_with(['#', '|', '&', ';', '<', '>']) && *word != "--");
        let words: Vec<_> = words.collect();
        let is_known = match words[..] {
            ["cargo", "xtask", ..] | ["kubectl", _, ..] => true,
            [program, _, ..] => is_controller(program),
            _ => false,
        };
        if is_known {
            let help = format!("set +u; {} --help", words.join(" "));
            if let Err(error) = self.shell.run(&help)
                && !is_about_a_placeholder(&error)
            {
                return Err(format!("{command}\n{error}"));
            }
        }
        Ok(())
    }

    fn transcript(&self, text: &str) -> Outcome {
        let text = text.strip_prefix("$ ").ok_or("a transcript begins with `$ `")?;
        for exchange in text.split("\n$ ") {
            let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
            let printed = self.output(command)?;
            // The rows of a live table are those of a moment.
            let columns =
                |table: &str| table.lines().take(1).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
            let agrees = if command.starts_with("kubectl get ") {
                columns(&printed) == columns(shown)
            } else {
                printed.trim_end() == shown.trim_end()
            };
            if !agrees {
                return Err(format!("{command}\nprints instead:\n{printed}"));
            }
        }
        Ok(())
    }

    fn manifest(&self, yaml: &str) -> Outcome {
        let title = yaml.lines().next().and_then(|line| line.strip_prefix("# ")).unwrap_or_default();
        let file = title.split([' ', ',']).next().filter(|word| word.contains(".yaml"));
        file.inspect(|file| self.shell.save(file, yaml));
        if file == Some("kustomization.yaml") {
            return self.overlay();
        }
        let objects = match title.strip_prefix("Part of a ") {
            Some(kind) => merged(example_of(kind)?, &yaml.objects()[0]).to_string(),
            None => yaml.to_owned(),
        };
        self.shell.save(".example.yaml", &objects);
        self.output("kubectl apply --dry-run=server --validate=strict -f .example.yaml").map(drop)
    }

    /// It must build, and leave each controller with arguments that it takes.
    fn overlay(&self) -> Outcome {
        for object in self.shell.run("kubectl kustomize .")?.objects() {
            let container = &object["spec"]["template"]["spec"]["containers"][0];
            if is_controller(text(&container["name"])) {
                let args = items(&container["args"]).iter().map(text).filter(|arg| !arg.contains("$("));
                let quoted: Vec<_> = args.map(|arg| format!("'{arg}'")).collect();
                self.shell.run(&format!("{} {} --help", text(&container["name"]), quoted.join(" ")))?;
            }
        }
        Ok(())
    }
}

/// Such as the `N` of `--seed N`.
fn is_about_a_placeholder(error: &str) -> bool {
    let value = error.split_once("invalid value '").and_then(|(_, rest)| rest.split_once('\''));
    value.is_some_and(|(value, _)| !value.is_empty() && value.chars().all(|c| c.is_ascii_uppercase()))
}

fn is_controller(name: &str) -> bool {
    !name.is_empty() && repository().join("deploy").join(name).is_dir() && binary(name).is_file()
}

/// Then `cargo test --doc` runs its Rust.
fn is_crate_documentation(page: &str) -> bool {
    let library = fs::read_to_string(repository().join(page).with_file_name("src/lib.rs")).unwrap_or_default();
    page.ends_with("/README.md") && library.contains(r#"#![doc = include_str!("../README.md")]"#)
}

/// Code is shown only as it stands in a file that is compiled, or in that file's documentation.
fn is_quoted(code: &str) -> Outcome {
    let bare = |code: &str| {
        let lines = code.lines().map(|line| line.trim().trim_start_matches("//!").trim_start_matches("///").trim());
        lines.collect::<Vec<_>>().join("\n")
    };
    let wanted = bare(code);
    let has_it = |file| fs::read_to_string(file).is_ok_and(|source| bare(&source).contains(&wanted));
    files(repository(), "rs").into_iter().any(has_it).then_some(()).ok_or("no source file has these lines".into())
}

/// The first object of this kind among the shipped examples, under a name and in a namespace that are free.
fn example_of(kind: &str) -> Result<Value, String> {
    let mut examples = files(&repository().join("deploy"), "yaml");
    examples.retain(|file| file.parent().is_some_and(|folder| folder.ends_with("examples")));
    let mut objects = examples.iter().flat_map(|file| fs::read_to_string(file).unwrap_or_default().objects());
    let mut example =
        objects.find(|object| object["kind"] == kind).ok_or(format!("deploy has no example of a {kind}"))?;
    example["metadata"] = trimtab_e2e::json!({"name": "example"});
    Ok(example)
}

fn merged(mut whole: Value, part: &Value) -> Value {
    let Some(fields) = part.as_object() else { return part.clone() };
    for (key, value) in fields {
        whole[key] = merged(whole[key].take(), value);
    }
    whole
}
