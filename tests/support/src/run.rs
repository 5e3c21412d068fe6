//! A finished command, and what to assert about it.

use std::process::{Command, Output};

use rldb_record::Record;
use serde_json::Value;

use crate::schema::validate;

#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Run {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let run = Run { status: status.code(), stdout: text(&stdout), stderr: text(&stderr) };
        assert!(!run.stderr.contains("panicked"), "{}", run.stderr);
        run
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Run {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Run {
        for part in parts {
            assert!(self.stderr.contains(part), "no {part:?} in {}", self.stderr);
        }
        self
    }

    #[track_caller]
    pub fn prints(self, parts: &[&str]) -> Run {
        for part in parts {
            assert!(self.stdout.contains(part), "no {part:?} in {}", self.stdout);
        }
        self
    }

    /// Every line of standard output must be a record that fits the schema, whatever its kind.
    pub fn records(&self, kind: &str) -> Vec<Value> {
        let parse = |line| {
            serde_json::from_str::<Record>(line).unwrap();
            let record = serde_json::from_str::<Value>(line).unwrap();
            validate(&record).unwrap_or_else(|error| panic!("{error}\nin {line:.2000}"));
            record
        };
        self.stdout.lines().map(parse).filter(|record| record["kind"] == kind).collect()
    }

    #[track_caller]
    pub fn only(&self, kind: &str) -> Value {
        let mut records = self.records(kind);
        assert_eq!(records.len(), 1, "{kind} records; {}", self.stderr);
        records.remove(0)
    }

    /// The backend of each record of a kind.
    pub fn backends(&self, kind: &str) -> Vec<String> {
        let records = self.records(kind);
        records.iter().map(|record| record["backend"]["name"].as_str().unwrap().into()).collect()
    }
}
