//! Finds the records in JSON Lines, pretty-printed objects, or arrays of them.

use std::io::{self, BufRead, BufReader, Read};

use rldb_record::Record;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use super::record::from_json;
use crate::units::{bytes, count};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// A record up to this long is within the limits, and is not measured before it is built.
const SMALL_RECORD_BYTES: usize = 1 << 20;

/// Of one input.
pub struct Limits {
    bytes: u64,
    records: u64,
    faults: usize,
    /// Of a line, or of all that is not one record a line.
    piece_bytes: u64,
    /// In one record.
    values: usize,
    objects: usize,
}

pub const LIMITS: Limits = Limits {
    bytes: 4 << 30,
    records: 5_000_000,
    faults: 1000,
    piece_bytes: 200 << 20,
    values: 10_000_000,
    objects: 500_000,
};

/// Returns what was wrong with the records that `take` was not given.
pub fn stream(
    input: impl Read,
    limits: &Limits,
    take: &mut dyn FnMut(Record),
) -> io::Result<Vec<String>> {
    let mut reader = Reader { limits, take, line: 1, records: 0, faults: Vec::new() };
    let (mut input, mut total) = (BufReader::new(input), 0);
    let excess = loop {
        let (mut piece, mut limited) = (Vec::new(), (&mut input).take(limits.piece_bytes + 1));
        if limited.read_until(b'\n', &mut piece)? == 0 {
            return Ok(reader.faults);
        }
        // Any other layout may go on over many lines, so all that is left is read at once.
        let line = piece.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&piece);
        if !matches!(line.trim_ascii(), [] | [b'{', .., b'}']) {
            limited.read_to_end(&mut piece)?;
        }
        total += piece.len() as u64;
        if piece.len() as u64 > limits.piece_bytes {
            break format!(
                "more than {} is not one record a line; mend that line, or save the records as \
                 JSON Lines",
                bytes(limits.piece_bytes)
            );
        } else if total > limits.bytes {
            break format!("it has more than {}; split it", bytes(limits.bytes));
        } else if let Err(excess) = reader.read(&piece) {
            break excess;
        }
    };
    reader.faults.push(format!("from line {} on nothing was read, since {excess}", reader.line));
    Ok(reader.faults)
}

struct Reader<'a> {
    limits: &'a Limits,
    take: &'a mut dyn FnMut(Record),
    line: usize,
    records: u64,
    faults: Vec<String>,
}

impl Reader<'_> {
    /// Fails with the reason to read no further.
    fn read(&mut self, piece: &[u8]) -> Result<(), String> {
        if piece.starts_with(b"\xff\xfe") || piece.starts_with(b"\xfe\xff") {
            return Err("it is UTF-16 text; save it as UTF-8".to_owned());
        }
        let (mut at, mut open_array) = (0, None);
        while at < piece.len() {
            let (before, rest) = piece.split_at(at);
            // An array is read a record at a time, so that a broken one costs only itself.
            let length = match (rest, open_array) {
                // Files that were joined each bring their own.
                _ if rest.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len(),
                _ if rest[0].is_ascii_whitespace() => rest.len() - rest.trim_ascii_start().len(),
                ([b'[', more @ ..], None)
                    if matches!(more.trim_ascii_start(), [b'{' | b']', ..]) =>
                {
                    open_array = Some(self.line);
                    1
                }
                ([b']', ..], Some(_)) => {
                    open_array = None;
                    1
                }
                ([b',', ..], Some(_)) => 1,
                _ => self.read_record(before, rest)?,
            };
            self.line += occurrences(b'\n', &rest[..length]);
            at += length;
        }
        let cut = |line| format!("line {line} begins an array that is cut short; end it with ]");
        self.faults.extend(open_array.map(cut));
        Ok(())
    }

    /// Returns its length, whether it is sound or not.
    fn read_record(&mut self, before: &[u8], rest: &[u8]) -> Result<usize, String> {
        let Limits { records, faults, .. } = *self.limits;
        if self.records == records {
            return Err(format!("it holds more than {} records; split it", count(records)));
        } else if self.faults.len() >= faults {
            let faults = count(faults as u64);
            return Err(format!("{faults} records are broken; name a file that rldb wrote"));
        }
        let (length, line, fault) = match object(rest, self.limits) {
            Ok((value, length)) => match value.and_then(from_json) {
                Ok(record) => {
                    self.records += 1;
                    (self.take)(record);
                    return Ok(length);
                }
                Err(cause) => (length, self.line, cause),
            },
            Err(error) => {
                let length = broken_length(before, rest);
                let breaks = occurrences(b'\n', rest[..length].trim_ascii_end());
                let within = error.as_ref().map_or(0, |it| it.line().saturating_sub(1));
                let fault = match error.is_some_and(|it| it.to_string().starts_with("recursion")) {
                    true => "is nested more than 127 deep",
                    false => "is cut short or is not JSON",
                };
                (length, self.line + within.min(breaks), format!("{fault}; mend or delete it"))
            }
        };
        self.faults.push(format!("line {line} {fault}"));
        Ok(length)
    }
}

/// The object that `text` begins with, or why it was not built; and its length.
type Object = (Result<Value, String>, usize);

fn object(text: &[u8], limits: &Limits) -> Result<Object, Option<serde_json::Error>> {
    fn first<T: serde::de::DeserializeOwned>(
        text: &[u8],
    ) -> Result<(T, usize), Option<serde_json::Error>> {
        let mut values = Deserializer::from_slice(text).into_iter();
        Ok((values.next().ok_or(None)??, values.byte_offset()))
    }
    if !text.starts_with(b"{") {
        return Err(None);
    }
    let (value, length) = match first(&text[..text.len().min(SMALL_RECORD_BYTES)]) {
        Err(Some(error)) if error.is_eof() && text.len() > SMALL_RECORD_BYTES => {
            let text = &text[..first::<IgnoredAny>(text)?.1];
            let sizes = [(b',', limits.values, "values"), (b'{', limits.objects, "objects")];
            for (sign, most, things) in sizes {
                if occurrences(sign, text) > most {
                    let most = count(most as u64);
                    let excess = format!("has more than {most} {things}; record a shorter run");
                    return Ok((Err(excess), text.len()));
                }
            }
            first(text)?
        }
        small => small?,
    };
    Ok((Ok(value), length))
}

fn occurrences(sign: u8, text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte == sign).count()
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

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: &str = r#"{"schema": 1, "kind": "error", "message": "m", "later_field": [1]}"#;

    fn check(text: &str, expected_records: usize, expected_errors: &[&str]) {
        check_within(
            &LIMITS,
            text.replace('R', RECORD).as_bytes(),
            expected_records,
            expected_errors,
        );
    }

    fn check_within(
        limits: &Limits,
        input: impl Read,
        expected_records: usize,
        expected_errors: &[&str],
    ) {
        let mut records = Vec::new();
        let read = || stream(input, limits, &mut |record| records.push(record)).unwrap();
        let (errors, _) = rldb_fuzz::heap::capped(16 << 20, read);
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
    fn an_endless_input_is_read_up_to_a_limit() {
        let stop = "from line 3 on nothing was read, since it";
        let three = format!("{RECORD}\n").repeat(3);
        let endless = || three.as_bytes().chain(io::repeat(b'\n'));
        let few = Limits { records: 2, ..LIMITS };
        check_within(&few, endless(), 2, &[&format!("{stop} holds more than 2 records")]);
        let short = Limits { bytes: 150, ..LIMITS };
        check_within(&short, endless(), 2, &[&format!("{stop} has more than 150 B")]);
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
