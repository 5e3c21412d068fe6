//! Whether rldb wrote a file, told from its contents. Only then is a file replaced that the user did
//! not name.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rldb_console::OutputFile;
use rldb_console::marks::{EPISODE_LOG_START, VIDEO_COMMENT, first_bytes};
use rldb_onnx::{Model, metadata};

/// The key that marks a golden file as one that a later export may replace.
pub const GOLDEN_MARK: &str = "made_by_rldb_export";

/// An MP4 has its comment after its index of frames, and a table has its command at its end.
const SEARCHED_BYTES: u64 = 16 << 20;

/// Each of these is set only where rldb makes or rewrites a graph.
const MODEL_MARKS: [&str; 4] =
    [metadata::SOURCE, metadata::QUANTIZATION, metadata::RAW_FRAMES, metadata::WRITTEN_BY];

fn has_mark(model: &Model) -> bool {
    MODEL_MARKS.iter().any(|key| model.metadata(key).is_some())
}

/// A model's bytes, with a mark added if it came from another exporter.
pub fn encode_marked(model: &Model) -> Vec<u8> {
    if has_mark(model) {
        return model.encode();
    }
    let mut model = model.clone();
    model.set_metadata(metadata::WRITTEN_BY, "rldb".to_owned());
    model.encode()
}

pub fn is_model(path: &Path) -> bool {
    Model::read(path).is_ok_and(|model| has_mark(&model) && model.external_files().is_empty())
}

pub fn is_calibration(path: &Path) -> bool {
    rldb_arrays::is_own_npz_with(path, "config_strategy")
}

pub fn is_golden(path: &Path) -> bool {
    rldb_arrays::is_own_npz_with(path, GOLDEN_MARK)
}

/// Only as it was written, since a task is there to be edited. An empty file holds nothing to lose.
pub fn is_task(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() == 0) || rldb_task_import::is_unedited(path)
}

pub fn is_episode_log(path: &Path) -> bool {
    first_bytes(path, 32).starts_with(EPISODE_LOG_START.as_bytes())
}

/// The RL Zoo's own table has the same heading and first columns. Ours adds the latency, and ends
/// with the command that made it.
pub fn is_zoo_table(path: &Path) -> bool {
    let bytes = first_bytes(path, SEARCHED_BYTES);
    let text = String::from_utf8_lossy(&bytes);
    let ending = text.strip_suffix("```\n").and_then(|text| text.rsplit_once("```sh\n"));
    ending.is_some_and(|(table, commands)| {
        table.lines().any(|line| line.starts_with("| algo") && line.contains("latency_p50"))
            && commands.lines().any(|line| line.split(' ').take(2).eq(["rldb", "zoo"]))
    })
}

pub fn is_video(path: &Path) -> bool {
    let start = first_bytes(path, SEARCHED_BYTES);
    is_gif_of_first_release(&start)
        || start.windows(VIDEO_COMMENT.len()).any(|part| part == VIDEO_COMMENT.as_bytes())
}

/// Those of rldb 0.1 have no comment, and are known by their headers.
fn is_gif_of_first_release(start: &[u8]) -> bool {
    match start.strip_prefix(b"GIF89a") {
        // A built-in environment: 480 by 352, with the colour of its paper first in the palette.
        Some([0xe0, 1, 0x60, 1, _, _, _, 250, 249, 245, ..]) => true,
        // One of Gymnasium's: no palette for the whole file, and at once the word to loop.
        Some([_, _, _, _, 0x70, 0, 0, rest @ ..]) => {
            rest.starts_with(b"!\xff\x0bNETSCAPE2.0\x03\x01\0\0\0!\xf9")
        }
        _ => false,
    }
}

/// Where a command writes its model. That is never a file that the command reads.
pub fn model_file(
    named: Option<&Path>,
    usual: PathBuf,
    sources: &[PathBuf],
    logs: &[Option<&Path>],
) -> Result<OutputFile> {
    let output = OutputFile::named_or(named, usual, is_model)?;
    let logs = logs.iter().flatten().map(|typed| rldb_arrays::split_choice(typed).0);
    let mut inputs = sources.iter().map(PathBuf::as_path).chain(logs);
    inputs.try_for_each(|input| output.refuse_to_replace(input))?;
    output.require_suffix("onnx")?;
    Ok(output)
}
