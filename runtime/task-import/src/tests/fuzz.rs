//! Each converter takes or refuses any input, and what it writes is a task.

use rldb_fuzz::Target;

use super::mjlab::{LATER_METADATA, METADATA, policy};
use super::*;

#[rustfmt::skip]
const WORDS: &[&[u8]] = &[
    b"null", b"[]", b"{}", b"[", b",", b": ", b"\n  ", b"-1", b"0", b"1000", b"1e300", b".inf",
    b"true", b".*", b"(", b";", b"use_gym_history: true", b"history_length: 99999",
];

#[test]
fn fuzz_config_files() {
    // A line of dashes parts two files.
    let seeds = [&[DEPLOY][..], &[GYM], &[SAR_BASE, SAR_CONFIG], &[ENV], &[DESCRIPTORS, ENV]];
    let seeds = seeds.map(|files| files.join("\n-----\n"));
    Target::new("a walking policy's config").tokens(WORDS).bytes(&seeds, |bytes| {
        let text = String::from_utf8_lossy(bytes);
        text_of(&Vec::from_iter(text.split("\n-----\n")), None, &biped()).is_ok()
    });
}

#[test]
fn fuzz_metadata() {
    let seeds = [METADATA.to_owned(), format!("{METADATA}{LATER_METADATA}")];
    Target::new("mjlab's metadata").tokens(WORDS).bytes(&seeds, |bytes| {
        text_of(&[], Some(&policy(&String::from_utf8_lossy(bytes), 30)), &biped()).is_ok()
    });
}

#[test]
fn fuzz_patterns() {
    let seeds = [r"^(?!.*foot)(left|right)_[a-k\d]{1,4}(?<=e)_\w+$"];
    Target::new("a pattern of joints").tokens(&[b"(", b")*", b"{127}", b"[^", b"|"]).bytes(
        &seeds,
        |bytes| {
            crate::pattern::matches(&String::from_utf8_lossy(bytes), "left_knee_joint").is_some()
        },
    );
}
