//! Holds objects that cannot be processed until later input has been read.

use anyhow::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{BufReader, BufWriter, Seek, Write};
use std::marker::PhantomData;
use tempfile::SpooledTempFile;

const IN_MEMORY_BYTES: usize = 8 << 20;
const FAILED: &str = "cannot set objects aside in a temporary file; check TMPDIR";

/// A queue that moves to a nameless temporary file when it grows, as it may have to hold a whole cluster.
pub struct Deferred<T> {
    lines: Option<BufWriter<SpooledTempFile>>,
    item: PhantomData<T>,
}

impl<T> Default for Deferred<T> {
    fn default() -> Self {
        Self { lines: None, item: PhantomData }
    }
}

impl<T: Serialize + DeserializeOwned> Deferred<T> {
    pub fn push(&mut self, item: &T) -> anyhow::Result<()> {
        let lines = self.lines.get_or_insert_with(|| BufWriter::new(SpooledTempFile::new(IN_MEMORY_BYTES)));
        serde_json::to_writer(&mut *lines, item).context(FAILED)?;
        writeln!(lines).context(FAILED)
    }

    /// Passes on the items in the order in which they came.
    pub fn drain(&mut self, mut visit: impl FnMut(T) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let Some(mut lines) = self.lines.take() else { return Ok(()) };
        lines.rewind().context(FAILED)?;
        let mut items = serde_json::Deserializer::from_reader(BufReader::new(lines.get_mut())).into_iter();
        items.try_for_each(|item| visit(item.context(FAILED)?))
    }
}
