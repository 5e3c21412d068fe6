//! What the native backend does in a run. `kernels` are written once over `simd`; `plan` orders
//! them, places their buffers and runs them.
//!
//! Internal to rldb. It is compiled for speed and its caller for size, so no function that takes a
//! step's code as a type argument may be public: its copy would be the caller's.

mod float_mode;
pub mod kernels;
pub mod plan;
pub mod simd;
