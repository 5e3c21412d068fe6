//! Finding backends, opening them, and choosing those that run a model.

mod host;
mod open;
mod origin;
mod request;
mod search;
mod tensorrt;
mod tuned;

pub use host::{Host, InProcess, Load, Loaded, Opened};
pub use open::{Delivery, OpenBackend};
pub use origin::BackendOrigin;
pub(crate) use origin::search_beside_this_library;
pub use request::{BackendChoice, BackendOption, Backends};
pub use search::{Attempt, no_backend};
pub use tensorrt::{ENGINE_SUFFIXES, TENSORRT as ENGINE_BUILDER, compile_script};
pub use tuned::TunedBackend;

/// A backend's options or settings, as keys and values. The last value of a key counts.
pub type Pairs = Vec<(String, String)>;
