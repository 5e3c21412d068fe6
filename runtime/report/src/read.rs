//! Reads records: JSON Lines, pretty-printed objects, or arrays of them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use rldb_record::{Body, Record, SCHEMA};
use serde_json::{Deserializer, Value};

use crate::complete::completed;

/// Stands for `-`, which argh would take for a flag. No file has this name.
pub const STANDARD_INPUT: &str = "\0";

/// Every record that could be read, and what was wrong with the rest.
pub fn all(files: &[PathBuf]) -> (Vec<Record>, Vec<String>) {
    let mut records = Vec::new();
    let errors = each(files, &mut |record| records.push(record));
    (records, errors)
}

/// Hands over a record that has a line to itself as soon as that ends. Returns the errors.
pub fn each(files: &[PathBuf], take: &mut dyn FnMut(Record)) -> Vec<String> {
    let mut errors = Vec::new();
    for file in files {
        let name = name_of(file);
        let opened: io::Result<Box<dyn Read>> = if file == Path::new(STANDARD_INPUT) {
            Ok(Box::new(io::stdin()))
        } else {
            File::open(file).map(|file| Box::new(file) as _)
        };
        let mut complain = |error| errors.push(format!("{name}: {error}"));
        if let Err(error) = opened.and_then(|input| stream(input, take, &mut complain)) {
            errors.push(format!("cannot read {name}: {error}; check the path"));
        }
    }
    errors
}

pub fn name_of(file: &Path) -> String {
    let is_piped = file == Path::new(STANDARD_INPUT);
    if is_piped { "standard input".to_owned() } else { file.display().to_string() }
}

fn stream(
    input: impl Read,
    take: &mut dyn FnMut(Record),
    complain: &mut dyn FnMut(String),
) -> io::Result<()> {
    let (mut input, mut bytes, mut line) = (BufReader::new(input), Vec::new(), 1);
    while input.read_until(b'\n', &mut bytes)? > 0 {
        // Any other layout may go on over many lines, so all that is left is read at once.
        if !matches!(bytes.trim_ascii(), [] | [b'{', .., b'}']) {
            input.read_to_end(&mut bytes)?;
        }
        parse(&std::mem::take(&mut bytes), line, take, complain);
        line += 1;
    }
    Ok(())
}

fn parse(
    bytes: &[u8],
    mut line: usize,
    take: &mut dyn FnMut(Record),
    complain: &mut dyn FnMut(String),
) {
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return complain("it is UTF-16 text; save it as UTF-8".to_owned());
    }
    let (mut rest, mut open_array) = (bytes, None);
    let mut advance = |rest: &mut &[u8], count: usize| {
        line += rest[..count].iter().filter(|&&byte| byte == b'\n').count();
        *rest = &rest[count..];
        line
    };
    loop {
        // Files that were joined each bring their own byte order mark.
        rest = rest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(rest);
        let blank = rest.len() - rest.trim_ascii_start().len();
        let line = advance(&mut rest, blank);
        if blank > 0 {
            continue;
        }
        // An array is read a record at a time, so that a broken one costs only itself.
        let length = match (rest, open_array) {
            ([], None) => return,
            ([], Some(line)) => {
                return complain(format!(
                    "line {line} begins an array that is cut short; end it with ]"
                ));
            }
            ([b'[', after @ ..], None) if matches!(after.trim_ascii_start(), [b'{' | b']', ..]) => {
                open_array = Some(line);
                1
            }
            ([b']', ..], Some(_)) => {
                open_array = None;
                1
            }
            ([b',', ..], Some(_)) => 1,
            _ => {
                let mut values = Deserializer::from_slice(rest).into_iter::<Value>();
                match values.next() {
                    Some(Ok(value)) if value.is_object() => {
                        match record(value) {
                            Ok(record) => take(record),
                            Err(cause) => complain(format!("line {line} {cause}")),
                        }
                        values.byte_offset()
                    }
                    failed => {
                        let length = broken_length(&bytes[..bytes.len() - rest.len()], rest);
                        let lines =
                            rest[..length].trim_ascii_end().split(|&it| it == b'\n').count();
                        let within = failed.and_then(Result::err).map_or(1, |error| error.line());
                        let line = line + within.clamp(1, lines) - 1;
                        complain(format!(
                            "line {line} is cut short or is not JSON; mend or delete it"
                        ));
                        length
                    }
                }
            }
        };
        advance(&mut rest, length);
    }
}

/// Up to the next line that begins a record or ends an array, and is indented no further.
fn broken_length(before: &[u8], rest: &[u8]) -> usize {
    let indent = before.iter().rev().take_while(|&&byte| matches!(byte, b' ' | b'\t')).count();
    let resumes = |line: &&[u8]| {
        let text = line.trim_ascii_start();
        matches!(text, [b'{' | b']', ..]) && line.len() - text.len() <= indent
    };
    let mut lines = rest.split_inclusive(|&byte| byte == b'\n');
    lines.next().into_iter().chain(lines.take_while(|line| !resumes(line))).map(<[u8]>::len).sum()
}

fn record(mut value: Value) -> Result<Record, String> {
    if let Some(schema) = value["schema"].as_u64().filter(|&schema| schema > SCHEMA.into()) {
        return Err(format!("has schema {schema}; use a newer rldb-report"));
    }
    let wrong = |error| format!("is not an rldb record ({error}); mend or delete it");
    // The samples are most of a file, and serde would copy them twice to find the record's kind.
    let is_benchmark = value["kind"] == "benchmark";
    let samples = value.pointer_mut("/latency/latencies_ms").filter(|_| is_benchmark);
    let samples = samples.map(Value::take).unwrap_or_default();
    let mut record: Record = serde_json::from_value(completed(value)?).map_err(wrong)?;
    if let Body::Benchmark(benchmark) = &mut record.body {
        benchmark.latency.latencies_ms = serde_json::from_value(samples).map_err(wrong)?;
    }
    Ok(record)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: &str = r#"{"schema": 1, "kind": "error", "message": "m", "later_field": [1]}"#;

    fn check(text: &str, expected_records: usize, expected_errors: &[&str]) {
        let (mut records, mut errors) = (Vec::new(), Vec::new());
        let text = text.replace('R', RECORD);
        stream(text.as_bytes(), &mut |r| records.push(r), &mut |error| errors.push(error)).unwrap();
        assert_eq!(
            (records.len(), errors.len()),
            (expected_records, expected_errors.len()),
            "{errors:?}"
        );
        assert!(
            errors.iter().zip(expected_errors).all(|(error, start)| error.starts_with(start)),
            "{errors:?}"
        );
    }

    #[test]
    fn records_may_be_laid_out_in_any_way() {
        check("\u{feff}R\r\n\r\n\u{feff}R", 2, &[]);
        check("[\n  R,\n  R\n]\nR R", 4, &[]);
        check("{\n  \"schema\": 1,\n  \"kind\": \"from_the_future\"\n}", 1, &[]);
    }

    #[test]
    fn a_broken_record_in_a_pretty_printed_array_costs_only_itself() {
        check(
            "[\n  R,\n  {\n    \"a\": oops,\n    \"b\": [\n      {}\n    ]\n  },\n  R\n]",
            2,
            &["line 4 "],
        );
        check("[\n  R,\n  R,\n", 2, &["line 1 begins an array"]);
        check("[1, 2]\n[###] 50%\nR", 1, &["line 1 "]);
    }

    #[test]
    fn a_broken_line_is_named_and_the_rest_are_read() {
        check("R\n\n{\"schema\": 1, \"ki\nR\nwarning: text\nR\n", 3, &["line 3 ", "line 5 "]);
        check(
            "{\"a\": 1}\n{\"schema\": 2}\nR",
            1,
            &["line 1 is not an rldb", "line 2 has schema 2"],
        );
    }
}
