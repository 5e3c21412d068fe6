//! Whether one policy can stand in for another: by reward, by actions, and by speed.

mod actions;
mod advice;
mod bounds;
mod chunks;
mod diagnosis;
mod dimensions;
mod failures;
mod reward;
mod reward_ruling;
mod speed;
mod verdict;

pub use actions::{Acted, Layout, action_error, export_fault, is_constant, saturation};
pub use advice::recommendation;
pub use bounds::{bounds_faults, is_outside};
pub use chunks::chunk_error;
pub use diagnosis::short;
pub use dimensions::{AsScores, HARMLESS_ERROR, as_scores};
pub use failures::count_failures;
pub use reward::{RewardTolerance, compare_episodes, episodes_wanted, would_pass_again};
pub use reward_ruling::{against_standing, by_reward, hopeless};
pub use speed::speedup;
pub use verdict::{BlindSpot, Caution, Evidence, Ruling};
