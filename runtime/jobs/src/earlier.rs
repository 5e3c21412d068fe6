//! The records of earlier runs that a command reads back.

use rldb_record::{Benchmark, Kinds};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Earlier {
    Benchmark(Box<Benchmark>),
    /// It is passed on as it was written, so none of its fields is needed.
    Evaluation {},
    #[serde(other)]
    Other,
}

impl Kinds for Earlier {
    fn as_benchmark(&mut self) -> Option<&mut Benchmark> {
        if let Earlier::Benchmark(benchmark) = self { Some(benchmark) } else { None }
    }
}
