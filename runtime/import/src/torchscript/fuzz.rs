//! Any archive is taken or refused. `tests/python/make_torchscript.py` makes the seeds.

use std::path::Path;

use rand::Rng;
use rand::seq::IndexedRandom;
use rldb_fuzz::{Random, Target, mutated};

use super::FORMAT;
use super::tokens::{Token, next_line};
use crate::Options;
use crate::fuzz::{Members, OPERATIONS, fixture, unzipped, with_member};

const SEEDS: &str = "mlp_scripted lstm_layers_scripted history_scripted loops_scripted \
    movement_traced conv2d_traced writes_through_views_frozen reductions_frozen indices_frozen";

const WORDS: &[&[u8]] = &[
    b"(",
    b")",
    b"[",
    b"]",
    b"{",
    b"\"",
    b"\\",
    b", ",
    b"\n  ",
    b"\n    ",
    b"=",
    b".",
    b"self",
    b"while True:\n      ",
    b"if True:\n      ",
    b"return ",
    b"(self).forward(",
];
const VALUES: &str = "0 1 -1 2 3 -2 7 65536 268435456 9223372036854775807 -9223372036854775807 \
    0. 1e308 inf None True False [] [0] [1] [-1] [0,1] [1,0] [2,2] [0,0,0] [[]] {} \"same\" self";
/// Those that no seed calls.
const OPERATORS: &str = "addmm matmul bmm conv1d max_pool1d avg_pool2d layer_norm rms_norm prelu \
    glu gru lstm_cell gru_cell embedding narrow squeeze t unbind split tile constant_pad_nd eye \
    linspace full new_zeros tensor where floor_divide pow lerp nan_to_num softplus celu any var \
    pop insert append get keys _set_item to copy_ unsqueeze_ expand_as flatten fill_ item";

fn seeds() -> Vec<Members> {
    let names = SEEDS.split_whitespace();
    names.map(|name| unzipped(&fixture(&format!("torchscript/{name}.pt")))).collect()
}

fn one_ending_in<'a>(
    members: &'a Members,
    ending: &str,
    random: &mut Random,
) -> &'a (String, Vec<u8>) {
    let all = Vec::from_iter(members.iter().filter(|(name, _)| name.ends_with(ending)));
    // The larger of two, since most are a few lines that call one operator.
    let [first, second] = [(); 2].map(|()| *all.choose(random).unwrap());
    if first.1.len() > second.1.len() { first } else { second }
}

fn imports(bytes: &[u8], random: &mut Random) -> bool {
    let obs_shapes = Vec::from_iter(random.random_bool(0.5).then(|| (None, vec![6])));
    let options =
        Options { obs_shapes, opset: Some(random.random_range(11..=21)), ..Options::default() };
    FORMAT.import(Path::new(""), bytes, &options).is_ok()
}

/// Code that still parses, in which one operator, variable or number has become another.
fn reworded(code: &str, random: &mut Random) -> String {
    let (mut rest, mut words) = (code, Vec::new());
    while !rest.is_empty() {
        words.extend(next_line(&mut rest).into_iter().filter_map(|token| match token {
            Token::Path(word) if word.starts_with("torch.") => Some(word),
            Token::Word(word) if word.starts_with(['_', 'x', 'y', 'i']) => Some(word),
            _ => None,
        }));
    }
    let digits = code.match_indices([' ', '[']).filter_map(|(at, _)| {
        let number = code[at + 1..].split([',', ')', ']']).next()?;
        number.parse::<f64>().is_ok().then_some(number)
    });
    let places = Vec::from_iter(words.iter().copied().chain(digits));
    let Some(old) = places.choose(random) else { return code.to_owned() };
    let among = |list: &str, random: &mut Random| {
        (*Vec::from_iter(list.split_whitespace()).choose(random).unwrap()).to_owned()
    };
    let alike =
        Vec::from_iter(words.iter().filter(|word| word.contains('.') == old.starts_with("torch.")));
    let new = match (alike.choose(random), old.starts_with("torch.")) {
        (Some(other), _) if random.random() => (**other).to_owned(),
        (_, true) => format!("torch.{}", among(OPERATORS, random)),
        _ => among(VALUES, random),
    };
    let start = old.as_ptr() as usize - code.as_ptr() as usize;
    [&code[..start], &new, &code[start + old.len()..]].concat()
}

#[test]
fn code() {
    let seeds = seeds();
    Target::new("TorchScript code").usual_runs(500).cases(|random| {
        let members = seeds.choose(random).unwrap();
        let (name, code) = one_ending_in(members, ".py", random);
        let code = match random.random_range(0..4) {
            0 => mutated(code, WORDS, random),
            turns => (0..turns)
                .fold(String::from_utf8(code.clone()).unwrap(), |code, _| reworded(&code, random))
                .into(),
        };
        imports(&with_member(members, name, &code), random)
    });
}

#[test]
fn pickles() {
    let seeds = seeds();
    Target::new("TorchScript pickles").usual_runs(500).cases(|random| {
        let members = seeds.choose(random).unwrap();
        let (name, pickle) = one_ending_in(members, ".pkl", random);
        let input = match random.random_range(0..8) {
            0 => mutated(&with_member(members, name, pickle), &[], random),
            _ => with_member(members, name, &mutated(pickle, OPERATIONS, random)),
        };
        imports(&input, random)
    });
}
