//! What a peer can make us hold or wait for.

use std::time::Duration;

/// The default for one message, in either direction.
pub const MESSAGE_BYTES: usize = 64 << 20;
/// For a model or a trajectory, since the transport's own frames count towards the message.
pub const PAYLOAD_BYTES: usize = MESSAGE_BYTES - (8 << 10);
/// In one request, reply or trajectory.
pub const ARRAYS: usize = 1024;
/// The default for a server's connections.
pub const CLIENTS: usize = 256;
/// For a new connection to say who it is.
pub const HANDSHAKE: Duration = Duration::from_secs(10);

/// A decoded value takes up to 40 times the room of its encoding.
pub(crate) const MSGPACK_VALUES: usize = 1 << 20;
pub(crate) const MSGPACK_DEPTH: usize = 32;
/// As in NumPy 1.
pub const AXES: usize = 32;
