//! The keys of an exported policy's metadata. `docs/export.md` leads to the form of each value.

pub const SOURCE: &str = "rldb.source";
pub const ALGO: &str = "rldb.algo";
pub const TIMESTEPS: &str = "rldb.n_timesteps";
pub const PLANNED_TIMESTEPS: &str = "rldb.planned_timesteps";
pub const ENV_ID: &str = "rldb.env_id";
pub const ENV_KWARGS: &str = "rldb.env_kwargs";
pub const WRAPPERS: &str = "rldb.wrappers";
pub const OBSERVATION_SPACE: &str = "rldb.observation_space";
pub const OBSERVATION_KEYS: &str = "rldb.observation_keys";
/// The inputs that are observed, one a line, in the order in which one flat row fills them.
pub const OBSERVATION_ROW: &str = "rldb.observation_row";
/// The outputs that are the action, one a line, in the order that joins them.
pub const ACTION_OUTPUTS: &str = "rldb.action_outputs";
/// A [`state_line`] for each input that is state.
pub const STATE: &str = "rldb.state";
/// The order of the joints in the observations, where it is not that of [`JOINT_NAMES`].
pub const OBSERVED_JOINTS: &str = "rldb.observed_joints";
/// How often the policy is meant to act.
pub const FREQUENCY_HZ: &str = "rldb.frequency_hz";
pub const ACTION_SPACE: &str = "rldb.action_space";
pub const BUILT_IN: &str = "rldb.built_in";
pub const IMAGES: &str = "rldb.images";
pub const RAW_FRAMES: &str = "rldb.raw_frames";
pub const EXPLORATION_RATE: &str = "rldb.exploration_rate";
pub const NOISE: &str = "rldb.noise";
/// The backend that `tune` chose, with its options. `docs/judging.md` gives the form.
pub const BACKEND: &str = "rldb.backend";
/// How many steps of each action chunk were played when the policy was judged.
pub const CHUNK_STEPS: &str = "rldb.chunk_steps";
/// Marks another exporter's graph that rldb wrote out again, so that a later run may replace it.
pub const WRITTEN_BY: &str = "rldb.written_by";

/// Not a key: how the names begin of the nodes that grey and resize raw frames. They need FP32.
pub const RAW_FRAMES_PREFIX: &str = "raw_frames/";
/// Not a key: the input that takes standard normal values in a graph that samples its action.
pub const NOISE_INPUT: &str = "action_noise";
/// `docs/quantize.md` gives its form.
pub const QUANTIZATION: &str = "rldb.quantization";

/// Not ours: mjlab and its relatives list the joints, in the order of the action's values.
pub const JOINT_NAMES: &str = "joint_names";
/// From the same exporters: a joint's target is its default angle plus its scale times its action.
pub const ACTION_SCALE: &str = "action_scale";
pub const DEFAULT_POSE: &str = "default_joint_pos";

pub fn state_line(input: &str, output: &str) -> String {
    format!("{input}\t{output}")
}

/// Each input in a value of [`STATE`], with the output that feeds it.
pub fn state_pairs(lines: &str) -> impl Iterator<Item = (&str, &str)> {
    lines.lines().filter_map(|line| line.split_once('\t'))
}

/// The items of another exporter's list, which is `a,b` or as Python prints it: `['a', 'b']`.
pub fn items(list: &str) -> Vec<&str> {
    let is_decoration = |c: char| c.is_whitespace() || "[]()'\"".contains(c);
    let items = list.split(',').map(|item| item.trim_matches(is_decoration));
    items.filter(|item| !item.is_empty()).collect()
}
