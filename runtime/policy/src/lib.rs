//! The one owner of "a policy": it opens a file, settles the tensors' roles, chooses and loads a
//! backend, carries the state, and chooses the action.
//!
//! Internal to rldb. A [`ModelFile`] and some [`Backends`] give a [`Policy`]. Its [`Host`] says
//! where the backend's code runs, so a worker process, a server and an agent all load it alike.

mod backend;
mod bound;
mod choice;
mod codes;
mod file;
mod noise;
mod policy;
mod rows;
mod space;

pub use backend::{
    Attempt, BackendChoice, BackendOption, BackendOrigin, Backends, Delivery, ENGINE_BUILDER,
    ENGINE_SUFFIXES, Host, InProcess, Load, Loaded, OpenBackend, Opened, Pairs, compile_script,
    no_backend,
};
pub use bound::{BoundModel, Calls, Place, State, Wiring};
pub use choice::{Choice, Exploration, Outputs};
pub use codes::{code_of, is_lost};
pub use file::{
    Description, Graph, ModelFile, ModelOptions, Plan, Prepared, Server, describe_port,
    describe_tensors, resolve, self_contained,
};
pub use policy::Policy;
pub use rows::{Rows, convert, join_heads};
pub use space::ActionSpace;
