//! Seeded mutation fuzzing: a reader must take or refuse any input, with no panic, hang or runaway
//! allocation. Internal to rldb.
//!
//! Tests that fuzz have `fuzz` in their path. `RLDB_FUZZ_RUNS` sets the number of inputs for each
//! target, and `RLDB_FUZZ_CASE` tries one input again, and saves it if it is bytes.

mod case;
pub mod heap;
mod mutate;

use std::io::{Write, stderr};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use case::Case;
pub use mutate::mutated;
use rand::SeedableRng;
use rand::seq::IndexedRandom;

pub type Random = rand_pcg::Pcg64;

/// Inputs take milliseconds, so only a hang lasts this long, however busy the machine.
const PATIENCE: Duration = Duration::from_secs(20);

/// One reader under test.
pub struct Target<'a> {
    name: &'static str,
    tokens: &'a [&'a [u8]],
    usual_runs: u64,
    cap_mb: usize,
}

impl<'a> Target<'a> {
    pub fn new(name: &'static str) -> Self {
        Target { name, tokens: &[], usual_runs: 2000, cap_mb: 128 }
    }

    /// The words of the format.
    pub fn tokens(self, tokens: &'a [&'a [u8]]) -> Self {
        Target { tokens, ..self }
    }

    /// The number of inputs when `RLDB_FUZZ_RUNS` is not set.
    pub fn usual_runs(self, usual_runs: u64) -> Self {
        Target { usual_runs, ..self }
    }

    /// The most memory that one input may take.
    pub fn cap_mb(self, cap_mb: usize) -> Self {
        Target { cap_mb, ..self }
    }

    /// Mutates valid inputs. `read` says whether it took one.
    pub fn bytes(&self, seeds: &[impl AsRef<[u8]>], mut read: impl FnMut(&[u8]) -> bool) {
        for (index, seed) in seeds.iter().enumerate() {
            assert!(read(seed.as_ref()), "{}: seed {index} itself is refused", self.name);
        }
        let is_replay = setting("RLDB_FUZZ_CASE").is_some();
        self.cases(|random| {
            let input = mutated(seeds.choose(random).unwrap().as_ref(), self.tokens, random);
            if is_replay {
                let path = std::env::temp_dir().join(format!("rldb-fuzz {}", self.name));
                std::fs::write(&path, &input).unwrap();
                let _ = writeln!(stderr(), "the input is in {path:?}");
            }
            read(&input)
        });
    }

    /// For inputs with more structure: `try_one` makes one, and says whether it was taken.
    pub fn cases(&self, mut try_one: impl FnMut(&mut Random) -> bool) {
        let runs = setting("RLDB_FUZZ_RUNS").unwrap_or(self.usual_runs);
        let numbers = setting("RLDB_FUZZ_CASE").map_or(0..runs, |number| number..number + 1);
        let runs = numbers.end - numbers.start;
        let (mut taken, mut slowest, mut most_bytes) = (0, Duration::ZERO, 0);
        let current = &AtomicU64::new(numbers.start);
        std::thread::scope(|scope| {
            let (_working, finished) = channel();
            scope.spawn(move || watch(self.name, current, &finished));
            for number in numbers {
                let (case, start) = (Case { target: self.name, number }, Instant::now());
                current.store(number, Relaxed);
                case::set_current(Some(case));
                let work = AssertUnwindSafe(|| try_one(&mut Random::seed_from_u64(number)));
                let (result, bytes) = heap::capped(self.cap_mb << 20, || catch_unwind(work));
                case::set_current(None);
                taken += u64::from(result.unwrap_or_else(|_| panic!("{case} panicked")));
                (slowest, most_bytes) = (slowest.max(start.elapsed()), most_bytes.max(bytes));
            }
        });
        let (name, slowest_ms, most_mb) = (self.name, slowest.as_millis(), most_bytes >> 20);
        assert!(runs == 1 || (0 < taken && taken < runs), "{name}: {taken} of {runs} were taken");
        println!("\nfuzzed\t{name}\t{runs}\t{taken} taken\t{slowest_ms} ms\t{most_mb} MB");
    }
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

fn watch(target: &'static str, current: &AtomicU64, finished: &Receiver<()>) {
    let mut number = current.load(Relaxed);
    while finished.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
        let before = std::mem::replace(&mut number, current.load(Relaxed));
        if before == number {
            case::abort(Some(Case { target, number }), "hangs");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "\"first byte\" with RLDB_FUZZ_CASE=")]
    fn a_panic_names_its_input() {
        Target::new("first byte").bytes(&[b"ab"], |bytes| bytes[0] == b'a');
    }

    #[test]
    fn the_peak_counts_what_is_held_at_once() {
        let hold = |bytes| drop(std::hint::black_box(vec![0u8; bytes]));
        assert_eq!(heap::capped(4000, || [3000, 2000].map(hold)).1, 3000);
    }
}
