//! What the names that exporters give to tensors suggest.

fn words(name: &str) -> Vec<String> {
    let parts = name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    parts.map(str::to_ascii_lowercase).collect()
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
    has_word(name, &["scores", "logits"]) || words(name) == ["q", "values"]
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

/// Whether the names are two ends of one state: `h_in` and `h_out`, `carry` and `next_carry`,
/// `h0` and `hn`.
pub(super) fn are_state_pair(input: &str, output: &str) -> bool {
    let stem = |name: &str, markers: &[&str]| -> Vec<String> {
        let parts = name.split(|c: char| !c.is_ascii_alphanumeric()).map(str::to_ascii_lowercase);
        parts.filter(|part| !part.is_empty() && !markers.contains(&part.as_str())).collect()
    };
    let before = stem(input, &["in", "ins", "input", "prev", "past", "initial"]);
    let after = stem(output, &["out", "outs", "output", "next", "new", "present", "final"]);
    let (before, after) = (before.concat(), after.concat());
    let is_pytorch_pair = ["h", "c"].iter().any(|state| {
        before.strip_suffix('0') == Some(state) && after.strip_suffix(['n', '1']) == Some(state)
    });
    !before.is_empty() && (before == after || is_pytorch_pair)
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
        "value", "values", "critic", "vf", "log", "logp", "prob", "probs", "std", "sigma",
        "entropy", "shape", "mask", "masks",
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
