//! Finds which new subject follows on from which of the baseline's.
//!
//! The task must be the same. The model, the settings and the machine are let go a step at a time,
//! and two subjects pair up when no other is as like them. Whatever is in both files is never let
//! go: a model that lost one backend must not be paired with another model that has it.

use std::collections::{BTreeMap, BTreeSet};

use super::subject::{Facts, Subject};

#[derive(Clone, Copy)]
enum ModelBy {
    Path,
    /// The path after the start that it shares with the file's other models.
    Ending,
    FileName,
    Hash,
    Nothing,
}

/// The facts of a machine that must agree, from the most to the fewest. `None` is all of them.
const MACHINE_BY: [Option<&[&str]>; 4] =
    [None, Some(&["device", "board", "CPU", "GPU"]), Some(&["device"]), Some(&[])];

/// For each subject of the baseline, the place of the new one.
pub fn pair(
    old: &[Subject<'_>],
    new: &[Subject<'_>],
    renames: &[(String, String)],
) -> Vec<Option<usize>> {
    let sides = [Side::new(old, renames), Side::new(new, &[])];
    let mut partners = vec![None; old.len()];
    let mut is_taken = vec![false; new.len()];
    let models =
        [ModelBy::Path, ModelBy::Ending, ModelBy::FileName, ModelBy::Hash, ModelBy::Nothing];
    for machine_by in MACHINE_BY {
        for (model_by, by_settings) in models.into_iter().flat_map(|by| [(by, true), (by, false)]) {
            let mut alike = BTreeMap::<_, [Vec<usize>; 2]>::new();
            let waiting = (0..old.len()).filter(|&at| partners[at].is_none()).map(|at| (0, at));
            for (side, at) in
                waiting.chain((0..new.len()).filter(|&at| !is_taken[at]).map(|at| (1, at)))
            {
                let (own, other) = (&sides[side], &sides[1 - side]);
                let id = &own.subjects[at].id;
                let keeps_settings =
                    by_settings || other.settings.contains(&(&id.task, &id.settings));
                let machine_by = machine_by.filter(|_| !other.machines.contains(&id.machine));
                let machine = id.machine.iter();
                let machine: Vec<_> = machine
                    .filter(|(key, _)| machine_by.is_none_or(|by| by.contains(&key.as_str())))
                    .collect();
                if let Some(model) = own.model(at, model_by, other) {
                    let key = (&id.task, model, keeps_settings.then_some(&id.settings), machine);
                    alike.entry(key).or_default()[side].push(at);
                }
            }
            for [olds, news] in alike.values() {
                if let (&[old], &[new]) = (&olds[..], &news[..]) {
                    partners[old] = Some(new);
                    is_taken[new] = true;
                }
            }
        }
    }
    partners
}

struct Side<'a> {
    subjects: &'a [Subject<'a>],
    /// Of each subject's model, after `--rename`.
    paths: Vec<&'a str>,
    all_paths: BTreeSet<&'a str>,
    all_names: BTreeSet<&'a str>,
    shared_start: usize,
    machines: BTreeSet<&'a Facts>,
    settings: BTreeSet<(&'a Vec<String>, &'a Facts)>,
}

impl<'a> Side<'a> {
    fn new(subjects: &'a [Subject<'a>], renames: &'a [(String, String)]) -> Side<'a> {
        let ids = || subjects.iter().map(|subject| &subject.id);
        let renamed = |path: &'a String| {
            renames.iter().find(|(old, _)| old == path).map_or(path, |(_, new)| new).as_str()
        };
        let paths: Vec<&str> = ids().map(|id| renamed(&id.model)).collect();
        let first = paths.first().copied().unwrap_or_default();
        let mut breaks = first.rmatch_indices(['/', '_', '-', '.']).map(|(at, _)| at + 1);
        let is_shared = |&end: &usize| paths.iter().all(|path| path.starts_with(&first[..end]));
        Side {
            subjects,
            shared_start: breaks.find(is_shared).unwrap_or(0),
            all_paths: paths.iter().copied().collect(),
            all_names: paths.iter().map(|path| file_name(path)).collect(),
            paths,
            machines: ids().map(|id| &id.machine).collect(),
            settings: ids().map(|id| (&id.task, &id.settings)).collect(),
        }
    }

    fn model(&self, at: usize, by: ModelBy, other: &Side<'_>) -> Option<&'a str> {
        let path = self.paths[at];
        match by {
            _ if other.all_paths.contains(path) => Some(path),
            ModelBy::Path => Some(path),
            ModelBy::Ending => {
                let have_several = self.all_paths.len().min(other.all_paths.len()) > 1;
                have_several.then(|| &path[self.shared_start..])
            }
            ModelBy::FileName => Some(file_name(path)),
            ModelBy::Hash => self.subjects[at].hash,
            ModelBy::Nothing => (!other.all_names.contains(file_name(path))).then_some(""),
        }
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
