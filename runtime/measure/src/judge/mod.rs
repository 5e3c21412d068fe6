//! Whether one policy can stand in for another: by reward, by actions, and by speed.

mod actions;
mod advice;
mod bounds;
mod diagnosis;
mod dimensions;
mod failures;
mod reward;
mod speed;
mod verdict;

pub use actions::{Acted, Layout, action_error, is_constant, saturation};
pub use advice::recommendation;
pub use bounds::{bounds_fault, is_outside};
pub use diagnosis::short;
pub use dimensions::{AsScores, as_scores};
pub use failures::count_failures;
pub use reward::{RewardTolerance, compare_episodes, episodes_wanted, would_pass_again};
pub use speed::speedup;
pub use verdict::{Caution, Evidence, Ruling};
