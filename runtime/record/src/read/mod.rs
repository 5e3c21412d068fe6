//! The one reader of records. It takes JSON Lines, pretty-printed objects, and arrays of them.

mod typed;

use std::io::{self, BufRead, BufReader, Read};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Deserializer, Value};

pub use self::typed::Kinds;
use crate::Record;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// The most that is held at once: one line, or all of an input that is not one record a line.
const MAX_CHUNK_BYTES: u64 = 200 << 20;
const MAX_INPUT_BYTES: u64 = 4 << 30;
const MAX_RECORDS: usize = 5_000_000;
const MAX_FAULTS: usize = 1000;
/// A record up to this long cannot be too large, so it is parsed without being measured first.
const SMALL_RECORD_BYTES: usize = 1 << 20;

/// Hands each record in `input`, which is UTF-8, to `take`. One that has a line to itself is handed
/// over as soon as that line ends.
///
/// A broken record costs only itself. The result has a sentence for each, and one more if the input
/// went over a limit and the rest of it was not read.
pub fn read<B: Kinds>(
    input: impl Read,
    take: &mut dyn FnMut(Record<B>),
) -> io::Result<Vec<String>> {
    Reader::new(take).read(input)
}

struct Reader<'a, B> {
    take: &'a mut dyn FnMut(Record<B>),
    line: usize,
    bytes_left: u64,
    records_left: usize,
    faults: Vec<String>,
}

impl<B: Kinds> Reader<'_, B> {
    fn new(take: &mut dyn FnMut(Record<B>)) -> Reader<'_, B> {
        Reader {
            take,
            line: 1,
            bytes_left: MAX_INPUT_BYTES,
            records_left: MAX_RECORDS,
            faults: Vec::new(),
        }
    }

    fn read(mut self, input: impl Read) -> io::Result<Vec<String>> {
        let mut input = BufReader::new(input);
        loop {
            let mut chunk = Vec::new();
            let mut limited = (&mut input).take(MAX_CHUNK_BYTES + 1);
            if limited.read_until(b'\n', &mut chunk)? == 0 {
                return Ok(self.faults);
            }
            // Any other layout may go on over many lines, so all that is left is read at once.
            let line = chunk.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&chunk);
            if !matches!(line.trim_ascii(), [] | [b'{', .., b'}']) {
                limited.read_to_end(&mut chunk)?;
            }
            if let Err(reason) = self.read_chunk(&chunk) {
                let line = self.line;
                self.faults.push(format!("from line {line} on nothing was read, since {reason}"));
                return Ok(self.faults);
            }
        }
    }

    /// Fails with the reason to read no further.
    fn read_chunk(&mut self, chunk: &[u8]) -> Result<(), &'static str> {
        let size = chunk.len() as u64;
        if size > MAX_CHUNK_BYTES {
            return Err("more than 200 MB is not one record a line; mend that line, or save the \
                        records as JSON Lines");
        }
        self.bytes_left =
            self.bytes_left.checked_sub(size).ok_or("it has more than 4 GB; split it")?;
        let mut at = 0;
        let mut array_line = None;
        while at < chunk.len() {
            let (before, rest) = chunk.split_at(at);
            // An array is read a record at a time, so that a broken one costs only itself.
            let length = match (rest, array_line) {
                // Each of several files that were joined may begin with a byte order mark.
                _ if rest.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len(),
                _ if rest[0].is_ascii_whitespace() => rest.len() - rest.trim_ascii_start().len(),
                ([b'[', more @ ..], None)
                    if matches!(more.trim_ascii_start(), [b'{' | b']', ..]) =>
                {
                    array_line = Some(self.line);
                    1
                }
                ([b']', ..], Some(_)) => {
                    array_line = None;
                    1
                }
                ([b',', ..], Some(_)) => 1,
                _ => self.read_record(before, rest)?,
            };
            self.line += occurrences(b'\n', &rest[..length]);
            at += length;
        }
        let cut = |line| format!("line {line} begins an array that is cut short; end it with ]");
        self.faults.extend(array_line.map(cut));
        Ok(())
    }

    /// Reads the record that `rest` begins with, and returns its length even if it is broken.
    fn read_record(&mut self, before: &[u8], rest: &[u8]) -> Result<usize, &'static str> {
        if self.records_left == 0 {
            return Err("it holds more than 5,000,000 records; split it");
        } else if self.faults.len() >= MAX_FAULTS {
            return Err("1,000 records are broken; name a file that rldb wrote");
        }
        match first_record(rest) {
            Ok((Ok(record), length)) => {
                self.records_left -= 1;
                (self.take)(record);
                Ok(length)
            }
            Ok((Err(fault), length)) => {
                self.faults.push(format!("line {} {fault}", self.line));
                Ok(length)
            }
            Err(error) => {
                let length = broken_length(before, rest);
                // The parser may only have noticed the fault in the record that follows.
                let last_line = occurrences(b'\n', rest[..length].trim_ascii_end());
                let noticed = error.as_ref().map_or(0, |it| it.line().saturating_sub(1));
                let line = self.line + noticed.min(last_line);
                let fault = match error.is_some_and(|it| it.to_string().starts_with("recursion")) {
                    true => "is nested more than 127 deep",
                    false => "is cut short or is not JSON",
                };
                self.faults.push(format!("line {line} {fault}; mend or delete it"));
                Ok(length)
            }
        }
    }
}

/// What a text begins with, and its length. The error is `None` if no JSON object begins there.
type Parsed<T> = Result<(T, usize), Option<serde_json::Error>>;

fn first<T: DeserializeOwned>(text: &[u8]) -> Parsed<T> {
    if !text.starts_with(b"{") {
        return Err(None);
    }
    let mut values = Deserializer::from_slice(text).into_iter();
    Ok((values.next().ok_or(None)??, values.byte_offset()))
}

/// The inner error says why an object that is valid JSON is not taken as a record.
fn first_record<B: Kinds>(text: &[u8]) -> Parsed<Result<Record<B>, String>> {
    let (json, length) = match first::<Value>(&text[..text.len().min(SMALL_RECORD_BYTES)]) {
        Err(Some(error)) if error.is_eof() && text.len() > SMALL_RECORD_BYTES => {
            let text = &text[..first::<IgnoredAny>(text)?.1];
            let limits =
                [(b',', 10_000_000, "10,000,000 values"), (b'{', 500_000, "500,000 objects")];
            for (sign, most, words) in limits {
                if occurrences(sign, text) > most {
                    let fault = format!("has more than {words}; record a shorter run");
                    return Ok((Err(fault), text.len()));
                }
            }
            first(text)?
        }
        small => small?,
    };
    Ok((typed::record(json), length))
}

fn occurrences(sign: u8, text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte == sign).count()
}

/// A broken record ends before the next line that begins a record or ends an array, and that is
/// indented no further than the broken one was.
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
    use crate::Body;

    const RECORD: &str = r#"{"schema": 1, "kind": "error", "message": "m", "later_field": [1]}"#;

    #[track_caller]
    fn check(text: &str, expected_records: usize, expected_faults: &[&str]) {
        let mut records = 0;
        let faults =
            read(text.replace('R', RECORD).as_bytes(), &mut |_: Record| records += 1).unwrap();
        assert_eq!(
            (records, faults.len()),
            (expected_records, expected_faults.len()),
            "{faults:?}"
        );
        let mut pairs = faults.iter().zip(expected_faults);
        assert!(pairs.all(|(fault, start)| fault.starts_with(start)), "{faults:?}");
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
        let three = format!("{RECORD}\n").repeat(3);
        for (bytes_left, records_left, reason) in [(999, 2, "records;"), (150, 9, "GB;")] {
            let mut records = 0;
            let mut take = |_: Record| records += 1;
            let reader = Reader { bytes_left, records_left, ..Reader::new(&mut take) };
            let faults = reader.read(three.as_bytes().chain(io::repeat(b'\n'))).unwrap();
            assert_eq!((records, faults.len()), (2, 1));
            assert!(faults[0].starts_with("from line 3 on") && faults[0].contains(reason));
        }
    }

    #[test]
    fn a_figure_that_is_left_out_is_worked_out_or_refused() {
        let text =
            r#"{"schema": 1, "kind": "evaluation", "returns": [10, 30], "std_reward": null}"#;
        let mut records = Vec::new();
        read(text.as_bytes(), &mut |record| records.push(record)).unwrap();
        let Body::Evaluation(found) = &records[0].body else { panic!("{records:?}") };
        assert_eq!((found.mean_reward, found.std_reward, found.eval_episodes), (20.0, 10.0, 2));
        check(r#"{"schema": 1, "kind": "evaluation"}"#, 0, &["line 1 has no `mean_reward`"]);
        check(r#"{"schema": 1, "kind": "episode"}"#, 0, &["line 1 has no `reward`"]);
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
