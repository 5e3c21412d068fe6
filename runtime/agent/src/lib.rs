//! An agent acts on a policy in this process, uploads each trajectory to `rldb-net trainer`, and
//! takes the trainer's new models as they come.
//!
//! [`Agent::act`] never waits for the network, for a model to load, or for a lock. Two threads of
//! the agent's own do that work, and reconnect when the trainer has been away.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use rldb_agent::{Agent, Ending, Exploration, Options};
//!
//! # fn reset() -> [f32; 4] { [0.0; 4] }
//! # fn step(_: &[f64]) -> ([f32; 4], f64, bool) { ([0.0; 4], 1.0, true) }
//! # fn main() -> rldb_agent::Result<()> {
//! let mut options = Options::new("grpc://127.0.0.1:8001");
//! options.exploration = Exploration::Sample;
//! let mut agent = Agent::connect(&options, Duration::from_secs(30))?;
//! let (mut observation, mut reward, mut is_over) = (reset(), 0.0, false);
//! while !is_over {
//!     (observation, reward, is_over) = step(agent.act(&observation, None, reward)?);
//! }
//! agent.end_episode(&observation, reward, Ending::Terminated)?;
//! println!("{:?}", agent.close(Duration::from_secs(5)));
//! # Ok(())
//! # }
//! ```

mod actor;
mod agent;
mod bounds;
mod connection;
mod event;
mod exchange;
mod interface;
mod models;
mod options;
mod recorder;
mod uploads;

pub use agent::{Agent, Ending};
pub use anyhow::{Error, Result};
pub use event::{Event, Status};
pub use models::Model;
pub use options::Options;
pub use rldb_policy::internal::{ActionSpace, Exploration};
