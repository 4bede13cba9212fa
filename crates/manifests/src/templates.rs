//! Tells a Helm template that was never rendered from other text that cannot be parsed.

use std::collections::VecDeque;
use std::io::{self, Read};

/// A parser fails near where it reads, so only the latest lines are kept.
const REMEMBERED_LINES: usize = 1 << 16;

/// Passes text through, and notes the lines that have `{{`.
pub struct TemplateLines<R> {
    text: R,
    line: u64,
    last_byte: u8,
    noted: VecDeque<u64>,
}

impl<R> TemplateLines<R> {
    pub fn of(text: R) -> Self {
        Self { text, line: 1, last_byte: 0, noted: VecDeque::new() }
    }

    pub fn contains(&self, line: u64) -> bool {
        self.noted.contains(&line)
    }
}

impl<R: Read> Read for TemplateLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        for &byte in &buffer[..length] {
            self.line += u64::from(byte == b'\n');
            if [self.last_byte, byte] == *b"{{" && self.noted.back() != Some(&self.line) {
                if self.noted.len() == REMEMBERED_LINES {
                    self.noted.pop_front();
                }
                self.noted.push_back(self.line);
            }
            self.last_byte = byte;
        }
        Ok(length)
    }
}
