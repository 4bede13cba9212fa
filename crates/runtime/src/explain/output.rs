//! Decisions as JSON and as tables.

use serde::{Serialize, Serializer};
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use trimtab_core::object::Text;

/// A table is held whole to align its columns, so a longer one starts anew.
const PAGE_ROWS: usize = 5000;

/// What a controller would do with one object, and why. `D` holds the details of that controller.
#[derive(Clone, Debug, Serialize)]
pub struct Decision<D> {
    pub kind: String,
    /// Empty for a cluster-wide object.
    pub namespace: Text,
    pub name: Text,
    pub action: String,
    pub reason: String,
    pub message: String,
    #[serde(flatten)]
    pub details: D,
}

/// Plain columns, like kubectl's.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let lines = rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned()).join("\t"));
    let mut columns = tabwriter::TabWriter::new(Vec::new()).padding(3);
    for line in std::iter::once(header.join("\t")).chain(lines) {
        writeln!(columns, "{line}").expect("writing to memory cannot fail");
    }
    String::from_utf8_lossy(&columns.into_inner().expect("writing to memory cannot fail")).into_owned()
}

/// Users' text on one line, with nothing in it that a terminal would act on.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Writes to standard output.
pub fn print(text: &str) -> anyhow::Result<()> {
    write_out(|out| out.write_all(text.as_bytes()))
}

pub(super) fn print_json<D: Serialize>(decisions: impl Iterator<Item = Decision<D>>) -> anyhow::Result<()> {
    struct Once<I>(RefCell<I>);

    impl<I: Iterator<Item: Serialize>> Serialize for Once<I> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(&mut *self.0.borrow_mut())
        }
    }

    write_out(|out| {
        serde_json::to_writer_pretty(&mut *out, &BTreeMap::from([("decisions", Once(decisions.into()))]))?;
        writeln!(out)
    })
}

pub(super) fn print_pages<T>(mut rows: impl Iterator<Item = T>, render: impl Fn(&[T]) -> String) -> anyhow::Result<()> {
    let pages = std::iter::from_fn(|| Some(rows.by_ref().take(PAGE_ROWS).collect::<Vec<_>>()));
    write_out(|out| {
        pages.take_while(|page| !page.is_empty()).try_for_each(|page| out.write_all(render(&page).as_bytes()))
    })
}

/// A reader that leaves early, as `head` does, is no error.
fn write_out(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_break_its_row() {
        let text = table(["NAME", "WHY"], [["a\tb".to_owned(), "x\n\u{1b}[2J".to_owned()]]);
        assert_eq!(text, "NAME   WHY\na\\tb   x\\n\\u{1b}[2J\n");
    }
}
