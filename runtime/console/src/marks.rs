//! What shows that rldb wrote a file, for the formats that several of its programs write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The comment in a GIF or an MP4. `rldb_gym` writes the same words.
pub const VIDEO_COMMENT: &str = "Recorded by rldb";

/// How our log of episodes begins. Stable Baselines3's has `t_start` first, and spaces in its JSON.
pub const EPISODE_LOG_START: &str = r##"#{"env_id":""##;

/// How each kind of CSV that we write begins: episodes, a report, and actions.
const CSV_STARTS: [&str; 3] = [EPISODE_LOG_START, "kind,label,time,device,", "actions_0"];

/// The first bytes of a file, or none if it cannot be read.
pub fn first_bytes(path: &Path, count: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(count).read_to_end(&mut bytes));
    if read.is_ok() { bytes } else { Vec::new() }
}

pub fn is_our_csv(path: &Path) -> bool {
    let start = first_bytes(path, 64);
    CSV_STARTS.iter().any(|ours| start.starts_with(ours.as_bytes()))
}
