//! Whether one policy can stand in for another: by reward, by actions, and by speed.

mod actions;
mod advice;
mod diagnosis;
mod reward;
mod speed;

pub use actions::{Acted, action_error, action_verdict, saturation};
pub use advice::{grounds, recommendation};
pub use diagnosis::short;
pub use reward::{RewardTolerance, compare_returns, reward_verdict, would_pass_again};
pub use speed::speedup;
