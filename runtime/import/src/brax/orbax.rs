//! Finds an Orbax checkpoint's folder and its files. Unpacking their arrays is left to the caller.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::{Imported, Options};

/// Only a checkpoint's own folder has one of these.
const MARKS: [&str; 2] = ["_METADATA", "manifest.ocdbt"];
/// The last is the default of Brax's `checkpoint.save`.
const CONFIGS: [&str; 4] =
    ["ppo_network_config.json", "sac_network_config.json", "bc_network_config.json", "config.json"];
/// Of folders that are searched, and of a checkpoint's files. A real one has about 15.
const MAX_ENTRIES: usize = 10_000;
const MOST_STEPS_LISTED: usize = 5;

/// The checkpoint of one training step.
pub struct Orbax {
    pub folder: PathBuf,
}

impl Orbax {
    /// `path` is the step's folder, a file that marks it, or a folder above that has no other step.
    pub fn find(path: &Path) -> Result<Option<Orbax>> {
        if MARKS.iter().any(|mark| path.ends_with(mark)) && path.is_file() {
            let folder = path.parent().filter(|folder| *folder != Path::new(""));
            return Ok(Some(Orbax { folder: folder.unwrap_or(".".as_ref()).to_owned() }));
        }
        let (mut steps, mut pending, mut searched) = (Vec::new(), vec![path.to_owned()], 0);
        while let Some(folder) = pending.pop() {
            searched += 1;
            ensure!(searched <= MAX_ENTRIES, too_many());
            if MARKS.iter().any(|mark| folder.join(mark).is_file()) {
                steps.push(folder);
                continue;
            }
            for name in names_in(&folder).unwrap_or_default() {
                if leads_to_a_step(&name) {
                    pending.push(folder.join(name));
                }
            }
        }
        if steps.len() > 1 {
            let mut listed = String::new();
            for step in steps.iter().take(MOST_STEPS_LISTED) {
                listed += &format!("{}, ", step.display());
            }
            let more = if steps.len() > MOST_STEPS_LISTED { "and so on, " } else { "" };
            bail!(
                "it holds the Orbax checkpoints of {} steps: {listed}{more}latest first; name one \
                 of those",
                steps.len()
            );
        }
        Ok(steps.pop().map(|folder| Orbax { folder }))
    }

    /// Those that Orbax and Brax wrote, by their paths in the folder, always in the same order.
    pub fn files(&self) -> Result<Vec<String>> {
        let (mut files, mut pending, mut count) = (Vec::new(), vec![String::new()], 0);
        while let Some(inside) = pending.pop() {
            let folder = self.folder.join(&inside);
            let unreadable = || format!("cannot read {}", folder.display());
            for name in names_in(&folder).with_context(unreadable)? {
                count += 1;
                ensure!(count <= MAX_ENTRIES, too_many());
                let path = folder.join(&name);
                if inside.is_empty() && !is_of_the_checkpoint(&name, &path) {
                    continue;
                }
                let kind = path.symlink_metadata().with_context(unreadable)?;
                // What a link leads to could end up in the weights of a file that is passed on.
                ensure!(
                    kind.is_dir() || kind.is_file(),
                    "{} is a symbolic link or a device, which could lead out of the checkpoint; if \
                     you trust it, copy the folder with `cp -RL`",
                    path.display()
                );
                match kind.is_dir() {
                    true => pending.push(format!("{inside}{name}/")),
                    false => files.push(format!("{inside}{name}")),
                }
            }
        }
        Ok(files)
    }

    /// `arrays` is a pickle of the folder's tree, as lists, dictionaries and NumPy arrays.
    pub fn import(&self, arrays: &[u8], options: &Options) -> Result<Imported> {
        super::FORMAT.import(&self.folder, arrays, options)
    }

    /// What to call a file that is made from it: its run and its step, as in `go1_20480`.
    pub fn name(&self) -> String {
        let whole = self.folder.canonicalize().unwrap_or_default();
        let mut step = String::new();
        for name in whole.iter().rev().map(|name| name.to_string_lossy()) {
            match name.parse::<u64>() {
                Ok(number) if step.is_empty() => step = format!("_{number}"),
                Err(_) if leads_to_a_step(&name) => {}
                _ if name == "/" => break,
                _ => return format!("{name}{step}"),
            }
        }
        format!("policy{step}")
    }
}

/// Nothing, for a pickle: Brax writes no config beside one, so any there may be of another run.
pub fn config_in(folder: &Path) -> Option<PathBuf> {
    CONFIGS.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// The user may have put other things in a step's folder, such as an export.
fn is_of_the_checkpoint(name: &str, path: &Path) -> bool {
    const OTHERS: [&str; 5] =
        ["d", "array_metadatas", "commit_success.txt", "_CHECKPOINT_METADATA", "_sharding"];
    // Without OCDBT, each array has a Zarr folder of its own.
    let is_array = || [".zarray", "zarr.json"].iter().any(|mark| path.join(mark).exists());
    MARKS.iter().chain(&CONFIGS).chain(&OTHERS).any(|known| *known == name)
        || name.starts_with("ocdbt.process_")
        || is_array()
}

/// Playground saves `checkpoints/<step>`, and Orbax's manager `<step>/default`. A step that is still
/// being written has a suffix.
fn leads_to_a_step(name: &str) -> bool {
    ["checkpoints", "ckpts", "default"].contains(&name) || name.parse::<u64>().is_ok()
}

/// Shorter names come first, so that steps are in order with or without leading zeros.
fn names_in(folder: &Path) -> std::io::Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    for entry in folder.read_dir()?.take(MAX_ENTRIES + 1) {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let place = names.partition_point(|other| (other.len(), other) < (name.len(), &name));
        names.insert(place, name);
    }
    Ok(names)
}

fn too_many() -> String {
    format!("it is over the limit of {MAX_ENTRIES} files and folders; name one step's folder")
}
