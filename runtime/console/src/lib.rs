//! What all of rldb's programs share: reading text, and writing a file whole.
//!
//! Internal to rldb. It knows nothing of models or records.

pub mod marks;
mod whole_file;

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;
pub use whole_file::{IsOurs, WholeFile};

/// Text as UTF-8. A byte order mark names another encoding, and a broken character is replaced.
pub fn text(bytes: impl Read) -> impl Read {
    let utf8 = Some(encoding_rs::UTF_8);
    DecodeReaderBytesBuilder::new().encoding(utf8).bom_override(true).build(bytes)
}
