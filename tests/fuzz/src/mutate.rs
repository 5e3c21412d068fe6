//! Small changes to bytes.

use rand::Rng;
use rand::seq::IndexedRandom;

use crate::Random;

/// Numbers at the edges of their types, as bytes and as text.
const EDGES: &[&[u8]] = &[
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\x7f\xff\xff\xff",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
    b"0",
    b"-1",
    b"4294967296",
    b"99999999999999999999",
    b"1e308",
    b"nan",
    "é".as_bytes(),
];

/// One to three changes. `tokens` are the words of the format, which chance would rarely spell.
pub fn mutated(seed: &[u8], tokens: &[&[u8]], random: &mut Random) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..random.random_range(1..4) {
        if bytes.is_empty() {
            break;
        }
        let at = random.random_range(0..bytes.len());
        let end = (at + random.random_range(1..4)).min(bytes.len());
        match random.random_range(0..18) {
            0 => bytes.truncate(at),
            1..4 => bytes[at] = random.random(),
            4..8 => bytes[at] = bytes[at].wrapping_add_signed(random.random_range(-3..4)),
            8..10 => drop(bytes.drain(at..end)),
            10..12 => {
                let from = random.random_range(0..seed.len());
                bytes.splice(at..at, seed[from..].iter().copied().take(random.random_range(1..40)));
            }
            choice => {
                let words = if choice < 14 || tokens.is_empty() { EDGES } else { tokens };
                bytes.splice(at..end, words.choose(random).unwrap().iter().copied());
            }
        }
    }
    bytes
}
