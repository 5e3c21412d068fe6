//! Reads records: JSON Lines, pretty-printed objects, or arrays of them.

use std::io::Read;
use std::path::{Path, PathBuf};

use rldb_record::{Record, SCHEMA};
use serde_json::{Deserializer, Value};

/// Stands for `-`, which argh would take for a flag. No file has this name.
pub const STANDARD_INPUT: &str = "\0";

/// Every record that could be read, and what was wrong with the rest.
pub fn all(files: &[PathBuf]) -> (Vec<Record>, Vec<String>) {
    let (mut records, mut errors) = (Vec::new(), Vec::new());
    for file in files {
        let (name, bytes) = contents(file);
        match bytes {
            Ok(bytes) => {
                parse(&bytes, &mut records, &mut |error| errors.push(format!("{name}: {error}")))
            }
            Err(error) => errors.push(format!("cannot read {name}: {error}; check the path")),
        }
    }
    (records, errors)
}

fn contents(file: &Path) -> (String, std::io::Result<Vec<u8>>) {
    if file != Path::new(STANDARD_INPUT) {
        return (file.display().to_string(), std::fs::read(file));
    }
    let mut bytes = Vec::new();
    ("standard input".to_owned(), std::io::stdin().read_to_end(&mut bytes).map(|_| bytes))
}

fn parse(bytes: &[u8], records: &mut Vec<Record>, complain: &mut dyn FnMut(String)) {
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return complain("it is UTF-16 text; save it as UTF-8".to_owned());
    }
    let (mut rest, mut line) = (bytes, 1);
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
        let mut values = Deserializer::from_slice(rest).into_iter::<Value>();
        let length = match values.next() {
            None => return,
            Some(Ok(value)) if value.is_object() || value.is_array() => {
                let items = if let Value::Array(items) = value { items } else { vec![value] };
                for item in items {
                    match record(item) {
                        Ok(record) => records.push(record),
                        Err(cause) => complain(format!("line {line} {cause}")),
                    }
                }
                values.byte_offset()
            }
            Some(_) => {
                complain(format!("line {line} is cut short or is not JSON; mend or delete it"));
                rest.windows(2).position(|pair| pair == b"\n{").map_or(rest.len(), |at| at + 1)
            }
        };
        advance(&mut rest, length);
    }
}

fn record(value: Value) -> Result<Record, String> {
    if let Some(schema) = value["schema"].as_u64().filter(|&schema| schema > SCHEMA.into()) {
        return Err(format!("has schema {schema}; use a newer rldb-report"));
    }
    serde_json::from_value(value)
        .map_err(|error| format!("is not an rldb record ({error}); mend or delete it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: &str = r#"{"schema": 1, "kind": "error", "message": "m", "later_field": [1]}"#;

    fn check(text: &str, expected_records: usize, expected_errors: &[&str]) {
        let (mut records, mut errors) = (Vec::new(), Vec::new());
        parse(text.replace('R', RECORD).as_bytes(), &mut records, &mut |error| errors.push(error));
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
    fn a_broken_line_is_named_and_the_rest_are_read() {
        check("R\n\n{\"schema\": 1, \"ki\nR\nwarning: text\nR\n", 3, &["line 3 ", "line 5 "]);
        check(
            "{\"a\": 1}\n{\"schema\": 2}\nR",
            1,
            &["line 1 is not an rldb", "line 2 has schema 2"],
        );
    }
}
