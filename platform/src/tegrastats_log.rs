//! A log of `tegrastats`, read a line at a time.

use std::io::{BufRead, Read};

use anyhow::{Result, ensure};

use crate::TegrastatsLine;

/// A log whose lines end in a carriage return alone is read as one.
const MAX_LINE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct TegrastatsLog {
    /// Of the line that was read last.
    pub line: u64,
    bytes: Vec<u8>,
    /// How many lines, and the first of them.
    skipped: Option<(u64, u64)>,
    damaged: Option<(u64, u64)>,
}

impl TegrastatsLog {
    /// What the next line holds, or `None` at the end of the log.
    pub fn read(&mut self, input: &mut dyn BufRead) -> Result<Option<Vec<TegrastatsLine>>> {
        self.bytes.clear();
        let length = input.take(MAX_LINE_BYTES).read_until(b'\n', &mut self.bytes)? as u64;
        ensure!(length < MAX_LINE_BYTES, "it is not made of lines: one is over the limit of 16 MB");
        if length == 0 {
            return Ok(None);
        }
        self.line += 1;
        // tegrastats writes ASCII. The rest is a byte order mark, the other half of UTF-16, or
        // the zeros that a power cut leaves.
        self.bytes.retain(|byte| (1..0x80).contains(byte));
        let (text, mut lines) = (String::from_utf8_lossy(&self.bytes), Vec::new());
        for part in text.split('\r').filter(|part| !part.trim().is_empty()) {
            let line = TegrastatsLine::parse(part);
            match &line {
                None => self.skipped.get_or_insert((0, self.line)).0 += 1,
                Some(line) if line.is_damaged => self.damaged.get_or_insert((0, self.line)).0 += 1,
                Some(_) => {}
            }
            lines.extend(line);
        }
        Ok(Some(lines))
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (tally, what) in [
            (self.skipped, "lines that are not from tegrastats were skipped"),
            (self.damaged, "lines whose CPU load or a temperature cannot be read"),
        ] {
            warnings.extend(
                tally.map(|(count, first)| format!("{what}: {count}, first at line {first}")),
            );
        }
        warnings
    }
}
