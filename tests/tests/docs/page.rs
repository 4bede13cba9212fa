//! What a Markdown page holds.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use std::fs;
use std::path::{Path, PathBuf};
use trimtab_e2e::repository;

pub struct Page {
    /// From the root of the checkout.
    pub path: String,
    /// Each with its line.
    pub parts: Vec<(usize, Part)>,
}

pub enum Part {
    Heading(String),
    Block {
        language: String,
        text: String,
    },
    /// Code inside a sentence or a table.
    Span(String),
    Link(String),
}

impl Page {
    pub fn all() -> Vec<Self> {
        let pages = files(repository(), "md");
        let relative = pages.iter().filter_map(|path| path.strip_prefix(repository()).ok()?.to_str());
        relative.map(Self::read).collect()
    }

    pub fn read(path: &str) -> Self {
        let markdown = fs::read_to_string(repository().join(path)).expect(path);
        let mut events = Parser::new_ext(&markdown, Options::ENABLE_TABLES).into_offset_iter();
        let mut parts = Vec::new();
        while let Some((event, range)) = events.next() {
            let mut text_until = |end: TagEnd| {
                let inner = events.by_ref().map(|(event, _)| event).take_while(|event| *event != Event::End(end));
                inner.fold(String::new(), |all, event| match event {
                    Event::Text(text) | Event::Code(text) => all + &text,
                    _ => all,
                })
            };
            let part = match event {
                Event::Start(Tag::Heading { level, .. }) => Part::Heading(text_until(TagEnd::Heading(level))),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let language =
                        if let CodeBlockKind::Fenced(info) = kind { info.to_string() } else { String::new() };
                    Part::Block { language, text: text_until(TagEnd::CodeBlock) }
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    Part::Link(dest_url.to_string())
                }
                Event::Code(code) => Part::Span(code.to_string()),
                _ => continue,
            };
            parts.push((markdown[..range.start].matches('\n').count() + 1, part));
        }
        Self { path: path.into(), parts }
    }

    /// The links into the checkout whose file or heading is missing.
    pub fn broken_links(&self) -> Vec<String> {
        let broken = self.parts.iter().filter_map(|(line, part)| match part {
            Part::Link(link) if !link.contains("://") && !self.reaches(link) => {
                Some(format!("{}:{line}: {link}", self.path))
            }
            _ => None,
        });
        broken.collect()
    }

    fn reaches(&self, link: &str) -> bool {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let path = if file.is_empty() { self.path.clone().into() } else { Path::new(&self.path).with_file_name(file) };
        let is_target = |(_, part): &(usize, Part)| matches!(part, Part::Heading(heading) if slug(heading) == anchor);
        repository().join(&path).exists()
            && (anchor.is_empty() || Self::read(&path.to_string_lossy()).parts.iter().any(is_target))
    }
}

/// The files with this extension under `folder`, in order, but for hidden ones and what Cargo builds.
pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).expect("the folder is readable").flatten();
    let visible = entries
        .filter(|entry| entry.file_name() != "target" && !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let expand = |path: PathBuf| if path.is_dir() { files(&path, extension) } else { vec![path] };
    let mut found: Vec<_> = visible.map(|entry| entry.path()).flat_map(expand).collect();
    found.retain(|file| file.extension().is_some_and(|found| found == extension));
    found.sort();
    found
}

/// A heading's anchor, as GitHub makes it.
fn slug(heading: &str) -> String {
    heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
}
