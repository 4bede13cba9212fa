//! Decodes the input to UTF-8, and tells JSON from YAML.

use crate::limits;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::IgnoredAny;
use std::io::{self, BufRead, Cursor, Read};

/// How much is looked at to tell JSON from YAML.
const SAMPLE_BYTES: u64 = 64 << 10;
/// The byte order mark, in UTF-8.
const MARK: &[u8] = "\u{feff}".as_bytes();

/// Converts UTF-8 or UTF-16 to UTF-8 without a byte order mark. It also returns whether the text starts with JSON.
pub fn decode(mut input: impl Read) -> io::Result<(impl Read, bool)> {
    let mut start = Vec::new();
    input.by_ref().take(2).read_to_end(&mut start)?;
    // A manifest starts with an ASCII character, which shows UTF-16 even without a mark.
    let mark: &[u8] = match start[..] {
        [1..=127, 0] => b"\xff\xfe",
        [0, 1..=127] => b"\xfe\xff",
        _ => b"",
    };
    let marked = mark.chain(Cursor::new(start)).chain(input);
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(marked);
    let mut sample = Vec::new();
    text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    let json = is_json(&sample);
    Ok((Cleaned(Cursor::new(sample).chain(text)), json))
}

/// YAML can start with a brace too.
fn is_json(sample: &[u8]) -> bool {
    let mut values = serde_json::Deserializer::from_reader(JsonPart::of(sample)).into_iter::<IgnoredAny>();
    matches!(sample.trim_ascii_start().first(), Some(b'{' | b'['))
        && values.find_map(Result::err).is_none_or(|error| error.is_eof())
}

/// Counts text against the limits, and drops the byte order marks that concatenated files leave inside it.
struct Cleaned<R>(R);

impl<R: Read> Read for Cleaned<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // The buffer keeps room to complete a byte order mark that this read splits.
        let room = buffer.len().saturating_sub(MARK.len()).max(buffer.len().min(1));
        let mut length = self.0.read(&mut buffer[..room])?;
        while length < buffer.len() && (1..MARK.len()).any(|part| buffer[..length].ends_with(&MARK[..part])) {
            match self.0.read(&mut buffer[length..=length])? {
                0 => break,
                more => length += more,
            }
        }
        limits::count_read(length).map_err(io::Error::other)?;
        let was_empty = length == 0;
        if buffer[..length].contains(&MARK[0]) {
            while let Some(at) = buffer[..length].windows(MARK.len()).position(|bytes| bytes == MARK) {
                buffer.copy_within(at + MARK.len()..length, at);
                length -= MARK.len();
            }
        }
        if length == 0 && !was_empty { self.read(buffer) } else { Ok(length) }
    }
}

/// Text up to the first line that starts with a dash or a `#`, as a YAML separator or a comment does.
pub struct JsonPart<R> {
    text: R,
    lines: u64,
    at_line_start: bool,
}

impl<R: BufRead> JsonPart<R> {
    pub fn of(text: R) -> Self {
        Self { text, lines: 0, at_line_start: false }
    }

    /// Returns the remaining text, if any, padded with empty lines so that line numbers stay correct.
    pub fn rest(mut self) -> io::Result<Option<impl Read>> {
        let is_over = self.text.fill_buf()?.is_empty();
        Ok((!is_over).then(|| io::repeat(b'\n').take(self.lines).chain(self.text)))
    }
}

impl<R: BufRead> Read for JsonPart<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut length = 0;
        for (slot, &byte) in buffer.iter_mut().zip(self.text.fill_buf()?) {
            if self.at_line_start && matches!(byte, b'-' | b'#') {
                break;
            }
            self.at_line_start = byte == b'\n';
            self.lines += u64::from(self.at_line_start);
            *slot = byte;
            length += 1;
        }
        self.text.consume(length);
        Ok(length)
    }
}
