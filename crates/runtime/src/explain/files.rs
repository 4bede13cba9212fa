//! Finds and opens the files that `-f` names.

use super::{Object, documents};
use anyhow::{Context, bail};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 2 << 30;
const TOO_LARGE: &str = "the input is larger than the limit of 2 GiB";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

type Visit<'a> = &'a mut dyn FnMut(Object) -> anyhow::Result<()>;

pub fn read(paths: &[PathBuf], visit: Visit<'_>) -> anyhow::Result<()> {
    let mut reader = Reader { bytes_left: MAX_BYTES, visit };
    for path in paths {
        if path.as_os_str() == "-" {
            reader.stream(io::stdin(), Origin::Named).context("standard input")?;
        } else if path.is_dir() {
            reader.folder(path)?;
        } else {
            reader.file(path, Origin::Named)?;
        }
    }
    Ok(())
}

/// A folder may hold YAML that is no manifest, such as a chart's values. A file that was named is meant as one.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Named,
    Found,
}

struct Reader<'a> {
    bytes_left: u64,
    visit: Visit<'a>,
}

impl Reader<'_> {
    fn folder(&mut self, folder: &Path) -> anyhow::Result<()> {
        let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.with_context(|| folder.display().to_string())?;
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            // A link to a folder is not followed, as it could lead in a circle.
            if entry.file_type()?.is_dir() {
                self.folder(&path)?;
            } else if path
                .extension()
                .is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
            {
                self.file(&path, Origin::Found)?;
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, origin: Origin) -> anyhow::Result<()> {
        let mut read = || {
            let file = File::open(path)?;
            if file.metadata()?.len() > self.bytes_left {
                bail!(TOO_LARGE);
            }
            self.stream(file, origin)
        };
        read().with_context(|| path.display().to_string())
    }

    fn stream(&mut self, input: impl Read + Send, origin: Origin) -> anyhow::Result<()> {
        let mut input = input.take(self.bytes_left + 1);
        let result = documents::read(&mut input, |value| {
            let is_manifest = origin == Origin::Named || value.get("kind").or(value.get("metadata")).is_some();
            if is_manifest { (self.visit)(Object::written(value)?) } else { Ok(()) }
        });
        self.bytes_left = input.limit().checked_sub(1).context(TOO_LARGE)?;
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(path: &Path) -> Result<Vec<String>, String> {
        let mut names = Vec::new();
        let result = read(&[path.to_owned()], &mut |object| {
            names.push(object.name().to_owned());
            Ok(())
        });
        result.map(|()| names).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_folder_gives_its_manifests_in_order() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("a")).unwrap();
        for (file, name) in [("b.YML", "b"), ("a/z.json", "z"), (".hidden.yaml", "hidden"), ("notes.txt", "notes")] {
            fs::write(
                folder.path().join(file),
                format!(r#"{{"apiVersion":"v1","kind":"Pod","metadata":{{"name":"{name}"}}}}"#),
            )
            .unwrap();
        }
        fs::write(folder.path().join("values.yaml"), "replicas: 3").unwrap();
        assert_eq!(names(folder.path()).unwrap(), ["z", "b"]);
        assert!(
            names(&folder.path().join("values.yaml")).unwrap_err().ends_with("values.yaml: the object has no kind")
        );
    }

    #[test]
    fn a_file_past_the_limit_is_refused_unread() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(MAX_BYTES + 1).unwrap();
        assert!(names(file.path()).unwrap_err().ends_with(TOO_LARGE));
    }
}
