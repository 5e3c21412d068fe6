//! What all three programs share: arguments, progress, signals, reading text, and writing a file
//! whole.
//!
//! Internal to rldb. It knows nothing of models or records.

pub mod arguments;
pub mod marks;
mod messages;
mod output_file;
pub mod progress;
pub mod signals;

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;
pub use messages::{error, print, printable, say, warn};
pub use output_file::{IsOurs, OutputFile, make_folder};
pub use signals::atomically;

/// Text as UTF-8. A byte order mark names another encoding, and a broken character is replaced.
pub fn text(bytes: impl Read) -> impl Read {
    let utf8 = Some(encoding_rs::UTF_8);
    DecodeReaderBytesBuilder::new().encoding(utf8).bom_override(true).build(bytes)
}
