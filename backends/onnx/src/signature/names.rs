//! What the names that exporters give to tensors suggest.

/// In lower case, split at whatever `is_kept` is not, and between the humps of camelCase.
fn parts(name: &str, is_kept: fn(&char) -> bool) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if before.is_ascii_lowercase() && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if is_kept(&letter) { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(String::from).collect()
}

fn words(name: &str) -> Vec<String> {
    parts(name, char::is_ascii_alphabetic)
}

fn has_word(name: &str, wanted: &[&str]) -> bool {
    words(name).iter().any(|word| wanted.contains(&word.as_str()))
}

pub(super) fn is_observation(name: &str) -> bool {
    matches!(&words(name)[..], [word] if ["obs", "observation", "observations"].contains(&&**word))
}

pub(super) fn is_mask(name: &str) -> bool {
    has_word(name, &["mask", "masks"]) && has_word(name, &["action", "actions", "act"])
}

pub(super) fn is_scores(name: &str) -> bool {
    let words = words(name).concat();
    has_word(name, &["scores", "logits"])
        || ["q", "qvalues", "probs", "actionprobs"].contains(&&*words)
}

/// Such a name is not enough to pair an input, since `state` is also a word for an observation.
pub(super) fn may_be_state(name: &str) -> bool {
    is_surely_state(name) || has_word(name, &["state", "states", "buffer", "history", "hist"])
}

pub(super) fn is_surely_state(name: &str) -> bool {
    has_word(
        name,
        &["hidden", "cell", "carry", "memory", "recurrent", "rnn", "lstm", "gru", "hx", "cx"],
    )
}

/// The names that our own exports give to state.
pub(super) fn are_in_and_out(input: &str, output: &str) -> bool {
    input.strip_suffix("_in").is_some_and(|stem| output.strip_suffix("_out") == Some(stem))
}

/// Whether the names are two ends of one state: `h_in` and `h_out`, `carry` and `next_carry`,
/// `h0` and `hn`.
pub(super) fn are_state_pair(input: &str, output: &str) -> bool {
    let stem = |name: &str, markers: &[&str]| -> String {
        let parts = parts(name, char::is_ascii_alphanumeric).into_iter();
        parts.filter(|part| !markers.contains(&part.as_str())).collect()
    };
    let before = stem(input, &["in", "ins", "input", "prev", "past", "initial"]);
    let after = stem(output, &["out", "outs", "output", "next", "new", "present", "final"]);
    let is_pytorch_pair = ["h", "c"].iter().any(|state| {
        let ends_in = |stem: &str, endings: &[&str]| {
            stem.strip_prefix(state).is_some_and(|end| endings.contains(&end))
        };
        ends_in(&before, &["", "0", "x"]) && ends_in(&after, &["", "1", "n", "t", "x", "y"])
    });
    // `input_1` and `output_1` share no more than a number.
    is_pytorch_pair || (before == after && before.contains(|c: char| c.is_ascii_alphabetic()))
}

/// How well a name suggests the action, the best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ActionRank {
    Exact,
    /// ML-Agents' `deterministic_continuous_actions` and `deterministic_discrete_actions`.
    DeterministicPart,
    /// `continuous_actions` and `discrete_actions`, which make one action together.
    Part,
    Mentioned,
    Mean,
    Unmarked,
    Scores,
    Unlikely,
}

pub(super) fn action_rank(name: &str) -> ActionRank {
    const NOT_ACTIONS: &[&str] = &[
        "value", "values", "v", "baseline", "critic", "vf", "logstd", "logprob", "stddev", "var",
        "log", "logp", "prob", "probs", "std", "sigma", "entropy", "shape", "mask", "masks",
    ];
    let words = words(name);
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["action" | "actions"] => ActionRank::Exact,
        ["deterministic", "continuous" | "discrete", "actions"] => ActionRank::DeterministicPart,
        ["continuous" | "discrete", "actions"] => ActionRank::Part,
        _ if is_scores(name) => ActionRank::Scores,
        _ if has_word(name, NOT_ACTIONS) || is_surely_state(name) => ActionRank::Unlikely,
        _ if has_word(name, &["action", "actions", "act"]) => ActionRank::Mentioned,
        _ if has_word(name, &["mu", "mean", "pi", "policy"]) => ActionRank::Mean,
        _ => ActionRank::Unmarked,
    }
}
