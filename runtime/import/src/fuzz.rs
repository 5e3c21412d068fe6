//! Each reader takes or refuses any input. `tests/python/make_tiny_agents.py` makes the agents.

use std::io::{Cursor, Read, Write};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rand::Rng;
use rand::seq::IndexedRandom;
use rldb_fuzz::{Random, Target, mutated};
use rldb_onnx::metadata;
use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::archive::Budget;
use crate::pickle::Pickle;
use crate::sb3::{VecNormalize, yaml};
use crate::torch::TorchFile;
use crate::{Format, Options, SideFiles, d3rlpy, sb3, space, with_raw_frames};

/// Pickle's operations, some with numbers at the edges of their types.
#[rustfmt::skip]
pub const OPERATIONS: &[&[u8]] = &[
    b"(", b"t", b"R", b"b", b"Q", b"}", b"]", b"u", b"e", b"s", b"0", b"2", b"N", b"\x85", b"\x86",
    b"\x94", b"h\x01", b"K\x00", b"K\xff", b"M\xff\xff", b"J\xff\xff\xff\x7f", b"J\xff\xff\xff\xff",
    b"\x8a\x08\xff\xff\xff\xff\xff\xff\xff\x7f", b"G\x7f\xf8\0\0\0\0\0\0",
];
pub const JSON_WORDS: &[&[u8]] =
    &[b"null", b"NaN", b"[]", b"{}", b"[", b",", b"\"", b"\\", b"true"];

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(name))
        .unwrap()
}

pub type Members = Vec<(String, Vec<u8>)>;

pub fn unzipped(bytes: &[u8]) -> Members {
    let mut zip = ZipArchive::new(Cursor::new(bytes)).unwrap();
    let read = |index| {
        let (mut member, mut contents) = (zip.by_index(index).unwrap(), Vec::new());
        member.read_to_end(&mut contents).unwrap();
        (String::from_utf8_lossy(member.name_raw()).into_owned(), contents)
    };
    (0..ZipArchive::new(Cursor::new(bytes)).unwrap().len()).map(read).collect()
}

pub fn member<'a>(members: &'a Members, ending: &str) -> &'a [u8] {
    &members.iter().find(|(name, _)| name.ends_with(ending)).unwrap().1
}

/// Zipped anew, so that a mutation gets past the checksum.
pub fn with_member(members: &Members, ending: &str, contents: &[u8]) -> Vec<u8> {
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

fn imports(format: Format, bytes: &[u8], random: &mut Random) -> bool {
    let options = Options { stochastic: random.random(), ..Options::default() };
    format.import(Path::new("/nowhere/agent"), bytes, &options).is_ok()
}

fn data_of(agent: &Members) -> Value {
    serde_json::from_slice(member(agent, "data")).unwrap()
}

fn pickle_in(data: &Value, key: &str) -> Vec<u8> {
    STANDARD.decode(data[key][":serialized:"].as_str().unwrap()).unwrap()
}

fn tiny_sb3_agents() -> [Vec<u8>; 4] {
    ["ppo", "lstm", "sac", "qrdqn"].map(|name| fixture(&format!("tiny_agents/{name}.zip")))
}

#[test]
fn statistics() {
    let seed = fixture("agents/ppo_vecnormalize.vecnormalize.pkl");
    Target::new("Pickle: VecNormalize").tokens(OPERATIONS).bytes(&[seed], |bytes| {
        Pickle::parse(bytes).is_ok_and(|saved| {
            VecNormalize::from_object(saved.root(), Path::new(""), bytes.len()).is_some()
        })
    });
}

#[test]
fn spaces() {
    let data = tiny_sb3_agents().map(|agent| data_of(&unzipped(&agent)));
    let seeds = ["observation_space", "action_space"]
        .map(|key| data.each_ref().map(|data| pickle_in(data, key)));
    Target::new("Pickle: spaces").tokens(OPERATIONS).bytes(&seeds.concat(), |bytes| {
        let parts = Pickle::parse(bytes)
            .and_then(|saved| space::read_parts(saved.root(), &Budget::for_file_of(0)));
        parts.is_ok_and(|parts| space::parts_to_json(&parts).is_object())
    });
}

#[test]
fn torch_files_of_the_older_form() {
    let seed = fixture("agents/views_legacy.pth");
    Target::new("PyTorch file before 1.6").tokens(OPERATIONS).bytes(&[seed], reads_tensors);
}

#[test]
fn torch_zips() {
    let mut members = unzipped(&fixture("agents/views.pth"));
    members.retain(|(name, _)| name.contains("/data") || name.ends_with("byteorder"));
    let pickle = member(&members, "data.pkl");
    let whole = with_member(&members, "data.pkl", pickle);
    Target::new("PyTorch zip").usual_runs(500).cases(|random| {
        reads_tensors(&match random.random() {
            true => mutated(&whole, &[], random),
            false => with_member(&members, "data.pkl", &mutated(pickle, OPERATIONS, random)),
        })
    });
}

/// The zip itself, its JSON, a pickle in that, or its weights.
#[test]
fn sb3_agents() {
    let agents =
        tiny_sb3_agents().map(|whole| (unzipped(&whole), data_of(&unzipped(&whole)), whole));
    for (_, _, whole) in &agents {
        sb3::FORMAT.import(Path::new("/nowhere/agent"), whole, &Options::default()).unwrap();
    }
    Target::new("Stable Baselines3 zip").usual_runs(500).cases(|random| {
        let (members, data, whole) = agents.choose(random).unwrap();
        let input = match random.random_range(0..6) {
            0 => mutated(whole, &[], random),
            1 => {
                with_member(members, "data", &mutated(member(members, "data"), JSON_WORDS, random))
            }
            2 | 3 => {
                let keys = ["policy_class", "policy_kwargs", "observation_space", "action_space"];
                let keys = Vec::from_iter(
                    keys.iter().filter(|&key| data[key][":serialized:"].is_string()),
                );
                let key = **keys.choose(random).unwrap();
                let mut data = data.clone();
                let pickle = mutated(&pickle_in(&data, key), OPERATIONS, random);
                data[key][":serialized:"] = STANDARD.encode(pickle).into();
                with_member(members, "data", data.to_string().as_bytes())
            }
            _ => {
                with_member(members, ".pth", &mutated(member(members, ".pth"), OPERATIONS, random))
            }
        };
        imports(sb3::FORMAT, &input, random)
    });
}

/// The whole file, or its JSON or its weights in a pickle that is sound.
#[test]
fn d3rlpy_models() {
    let models = ["iqn", "pixels"].map(|name| fixture(&format!("tiny_agents/{name}.d3")));
    let saved = models.each_ref().map(|whole| {
        d3rlpy::FORMAT.import(Path::new(""), whole, &Options::default()).unwrap();
        (whole, Pickle::parse(whole).unwrap())
    });
    let pickled = |config: &[u8], torch: &[u8]| {
        let length = |bytes: &[u8]| (bytes.len() as u32).to_le_bytes();
        let start = b"\x80\x04}(\x8c\x06configX";
        [start, &length(config)[..], config, b"\x8c\x05torchB", &length(torch), torch, b"u."]
            .concat()
    };
    Target::new("d3rlpy file").usual_runs(500).cases(|random| {
        let (whole, pickle) = saved.choose(random).unwrap();
        let config = pickle.root().get("config").unwrap().text().unwrap().as_bytes();
        let torch = pickle.root().get("torch").unwrap().bytes().unwrap();
        let input = match random.random_range(0..3) {
            0 => mutated(whole, OPERATIONS, random),
            1 => pickled(&mutated(config, JSON_WORDS, random), torch),
            _ => pickled(config, &mutated(torch, OPERATIONS, random)),
        };
        imports(d3rlpy::FORMAT, &input, random)
    });
}

#[test]
fn zoo_settings() {
    let seeds = [
        "- - - env_wrapper\n    - - &w a.B: {n: 2}\n      - *w\n  - - frame_stack\n    - 4\n",
        "a: &a {env_wrapper: [a.B, 'c']}\n<<: *a\nf: !!python/name:a.B ''\n",
    ];
    let words: &[&[u8]] =
        &[b"[", b"{", b"&a ", b"*a", b"? ", b": ", b"- ", b"\n", b"---\n", b"|", b"\""];
    Target::new("RL Zoo YAML").tokens(words).bytes(&seeds, |bytes| {
        let settings = yaml::settings(&String::from_utf8_lossy(bytes));
        settings.map(|settings| SideFiles::default().note_wrappers(&settings)).is_ok()
    });
}

#[test]
fn spaces_in_metadata() {
    let pixels = fixture("tiny_agents/pixels.d3");
    let mut model =
        d3rlpy::FORMAT.import(Path::new(""), &pixels, &Options::default()).unwrap().model;
    let seeds = [
        r#"{"type":"Box","shape":[1,3,3],"low":0}"#,
        r#"{"spaces":[["a",1],["observation",{"shape":[1,3,3]}]]}"#,
    ];
    Target::new("Spaces in a model's metadata").tokens(JSON_WORDS).bytes(&seeds, |bytes| {
        model.set_metadata(metadata::OBSERVATION_SPACE, String::from_utf8_lossy(bytes).into());
        with_raw_frames(&model, [3, 3]).is_ok()
    });
}
