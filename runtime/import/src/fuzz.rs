//! Seeded mutation fuzzing: each reader must take or refuse any input, without a panic.
//!
//! `RLDB_FUZZ_RUNS` sets the number of inputs for each reader.

use std::io::{Cursor, Read, Write};
use std::panic::{RefUnwindSafe, catch_unwind};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::archive::Budget;
use crate::pickle::Pickle;
use crate::sb3::{VecNormalize, yaml};
use crate::torch::TorchFile;
use crate::{Format, Options, space};

/// Pickle's operations, and numbers at the edges of their types.
const TOKENS: &[&[u8]] = &[
    b"(",
    b"t",
    b"R",
    b"b",
    b"Q",
    b"}",
    b"]",
    b"u",
    b"e",
    b"s",
    b"0",
    b"2",
    b"N",
    b"\x85",
    b"\x86",
    b"\x94",
    b"h\x01",
    b"K\x00",
    b"K\xff",
    b"M\xff\xff",
    b"J\xff\xff\xff\x7f",
    b"J\xff\xff\xff\xff",
    b"\x8a\x08\xff\xff\xff\xff\xff\xff\xff\x7f",
    b"G\x7f\xf8\0\0\0\0\0\0",
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"99999999999",
    b"-1",
    b"[",
    b"&a ",
    b"*a",
    b"null",
];

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/agents").join(name),
    )
    .unwrap()
}

fn mutated(seed: &[u8], random: &mut Pcg64) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..bytes.len().max(1));
        let end = (at + random.random_range(1..4)).min(bytes.len());
        match random.random_range(0..16) {
            _ if bytes.is_empty() => {}
            0 => bytes.truncate(at),
            1..4 => bytes[at] = random.random(),
            4..8 => bytes[at] = bytes[at].wrapping_add_signed(random.random_range(-3..4)),
            8..10 => drop(bytes.drain(at..end)),
            10..12 => {
                let from = random.random_range(0..seed.len());
                bytes.splice(at..at, seed[from..].iter().copied().take(random.random_range(1..40)));
            }
            _ => drop(
                bytes.splice(at..end, TOKENS[random.random_range(0..TOKENS.len())].iter().copied()),
            ),
        }
    }
    bytes
}

/// `read` says whether it took the input. `cost` thins out the runs of a slow reader.
fn fuzz(seed: &[u8], cost: u64, read: impl Fn(&[u8]) -> bool + RefUnwindSafe) {
    assert!(read(seed), "the seed itself is refused");
    let runs = std::env::var("RLDB_FUZZ_RUNS").map_or(10_000, |runs| runs.parse().unwrap()) / cost;
    let mut taken = 0;
    for run in 0..runs {
        let input = mutated(seed, &mut Pcg64::seed_from_u64(run));
        taken += u64::from(
            catch_unwind(|| read(&input)).unwrap_or_else(|_| panic!("run {run} panicked")),
        );
    }
    assert!(0 < taken && taken < runs, "{taken} of {runs} were taken, so the mutations miss");
}

type Members = Vec<(String, Vec<u8>)>;

fn unzipped(bytes: &[u8]) -> Members {
    let mut zip = ZipArchive::new(Cursor::new(bytes)).unwrap();
    let read = |index| {
        let (mut member, mut contents) = (zip.by_index(index).unwrap(), Vec::new());
        member.read_to_end(&mut contents).unwrap();
        (String::from_utf8_lossy(member.name_raw()).into_owned(), contents)
    };
    (0..ZipArchive::new(Cursor::new(bytes)).unwrap().len()).map(read).collect()
}

fn member<'a>(members: &'a Members, ending: &str) -> &'a [u8] {
    &members.iter().find(|(name, _)| name.ends_with(ending)).unwrap().1
}

/// Zipped anew, so that a mutation gets past the checksum.
fn with_member(members: &Members, ending: &str, contents: &[u8]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, original) in members {
        zip.start_file(
            name,
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
        )
        .unwrap();
        zip.write_all(if name.ends_with(ending) { contents } else { original }).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn reads_tensors(bytes: &[u8]) -> bool {
    let budget = Budget::for_file_of(bytes.len());
    let Ok(mut file) = TorchFile::open(bytes, &budget) else { return false };
    let names: Vec<String> = file.names().map(String::from).collect();
    names.iter().filter(|name| file.tensor(name).is_err()).count() == 0
}

fn imports(format: Format, bytes: &[u8]) -> bool {
    format.import(Path::new("/nowhere/agent"), bytes, &Options::default()).is_ok()
}

#[test]
fn pickles_of_statistics_and_spaces() {
    fuzz(&fixture("ppo_vecnormalize.vecnormalize.pkl"), 1, |bytes| {
        Pickle::parse(bytes).is_ok_and(|saved| {
            VecNormalize::from_object(saved.root(), Path::new(""), bytes.len()).is_some()
        })
    });
    let data: Value =
        serde_json::from_slice(member(&unzipped(&fixture("ppo_dict.zip")), "data")).unwrap();
    fuzz(
        &STANDARD.decode(data["observation_space"][":serialized:"].as_str().unwrap()).unwrap(),
        1,
        |bytes| {
            let parts = Pickle::parse(bytes)
                .and_then(|saved| space::read_parts(saved.root(), &Budget::for_file_of(0)));
            parts.is_ok_and(|parts| space::parts_to_json(&parts).is_object())
        },
    );
}

#[test]
fn torch_files_of_both_forms() {
    fuzz(&fixture("views_legacy.pth"), 1, reads_tensors);
    fuzz(&fixture("views.pth"), 1, reads_tensors);
    let members = unzipped(&fixture("views.pth"));
    fuzz(member(&members, "data.pkl"), 1, |pickle| {
        reads_tensors(&with_member(&members, "data.pkl", pickle))
    });
}

#[test]
fn whole_agents() {
    for name in ["ppo_lstm_cartpole.zip", "ppo_dict.zip"] {
        let members = unzipped(&fixture(name));
        fuzz(member(&members, "data"), 20, |data| {
            imports(Format::Sb3, &with_member(&members, "data", data))
        });
        let weights = unzipped(member(&members, "policy.pth"));
        fuzz(member(&weights, "data.pkl"), 20, |pickle| {
            imports(
                Format::Sb3,
                &with_member(&members, "policy.pth", &with_member(&weights, "data.pkl", pickle)),
            )
        });
    }
    fuzz(&fixture("dqn_cartpole.d3"), 20, |bytes| imports(Format::D3rlpy, bytes));
}

#[test]
fn zoo_settings() {
    let seed = b"- - - env_wrapper\n    - - &w a.B: {n: 2}\n      - *w\n  - - normalize\n    - dict(norm_obs=True)\n";
    fuzz(seed, 1, |bytes| yaml::settings(&String::from_utf8_lossy(bytes)).is_ok());
}
