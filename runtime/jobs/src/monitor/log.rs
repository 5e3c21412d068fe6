//! Converts a `tegrastats` log, as it is read.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rldb_platform::TegrastatsLine;
use rldb_record::Body;

use super::{emit, system};
use crate::Job;
use crate::job::options;

/// A real line has under a thousand.
const MAX_LINE_BYTES: u64 = 16 << 20;

pub fn convert(job: &mut Job, path: &Path) -> Result<()> {
    let is_stream = path == Path::new("-");
    let name = if is_stream { "standard input".to_owned() } else { path.display().to_string() };
    let unreadable = || format!("cannot read {name}; give --tegrastats-log a file, or -");
    let input: Box<dyn Read> = if is_stream {
        job.output.protect(Path::new("/dev/stdin"))?;
        Box::new(io::stdin())
    } else {
        job.output.protect(path)?;
        Box::new(File::open(path).with_context(unreadable)?)
    };
    let mut input = BufReader::new(input);
    let (mut bytes, mut number, mut has_sample) = (Vec::new(), 0, false);
    let (mut skipped, mut first_skipped) = (0_u64, 0);
    while !job.output.is_unread() {
        bytes.clear();
        let read = input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes);
        let length = read.with_context(unreadable)? as u64;
        ensure!(length < MAX_LINE_BYTES, "{name} is not made of lines; give a tegrastats log");
        if length == 0 {
            break;
        }
        number += 1;
        // tegrastats writes ASCII. The rest is a byte order mark, the other half of UTF-16, or
        // the zeros that a power cut leaves.
        bytes.retain(|byte| (1..0x80).contains(byte));
        let text = String::from_utf8_lossy(&bytes);
        for part in text.split('\r').filter(|part| !part.trim().is_empty()) {
            let Some(TegrastatsLine { time, sample }) = TegrastatsLine::parse(part) else {
                first_skipped = if skipped == 0 { number } else { first_skipped };
                skipped += 1;
                continue;
            };
            let mut sample = system::summary(&sample);
            (sample.line, sample.logged_time) = (Some(number), time);
            let mut record = job.record(Body::Sample(sample.into()));
            // The log is of some other machine.
            record.platform = None;
            record.options = options(vec![("tegrastats_log", Some(path.display().to_string()))]);
            if is_stream { emit(job, &record) } else { job.emit(&record) }?;
            has_sample = true;
        }
    }
    ensure!(
        has_sample,
        "{name} has no line from tegrastats; those have a field such as `RAM 936/3964MB`"
    );
    if skipped > 0 {
        job.console.warn(&format!(
            "{name}: lines that are not from tegrastats were skipped: {skipped}, first at line \
             {first_skipped}"
        ));
    }
    Ok(())
}
