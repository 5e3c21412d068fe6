//! Which columns make which array: by the user's choice, else by their names, else all of them.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::joints::Joints;
use super::{Columns, MAX_COLUMNS};
use crate::choice::{self, Part};
use crate::names::{NamedInput, Names, plain};
use crate::{MASKS, OBSERVATIONS, STARTS, shown};

#[derive(Default)]
pub struct Plan {
    /// Each array's key, and the places of its columns.
    pub arrays: Vec<(String, Vec<usize>)>,
    pub notes: Vec<String>,
}

struct Planner<'a> {
    columns: &'a Columns,
    joints: Joints,
    plan: Plan,
}

impl Columns {
    pub(crate) fn plan(&self, choice: &[Part<'_>], names: &Names) -> Result<Plan> {
        let joints = Joints::new(&names.joints);
        let mut planner = Planner { columns: self, joints, plan: Plan::default() };
        choice.iter().try_for_each(|part| planner.add_chosen(part))?;
        planner.add_named(choice, &names.inputs);
        if choice.is_empty() && !planner.plan.arrays.iter().any(|(key, _)| is_observed(key)) {
            planner.add_rest();
        }
        Ok(planner.plan)
    }

    /// For a table that was read before these names were known: whether they would have put other
    /// columns into its arrays, or the same ones in another order.
    pub fn depend_on(&self, names: &Names) -> bool {
        let Some(choice) = &self.choice_without_names else { return false };
        let choice = choice::parts(choice.as_deref()).unwrap_or_default();
        let arrays = |names| self.plan(&choice, names).map(|plan| plan.arrays).ok();
        arrays(names) != arrays(&Names::default())
    }
}

fn is_observed(key: &str) -> bool {
    key == OBSERVATIONS || key.starts_with("obs.")
}

impl Planner<'_> {
    fn add(&mut self, key: &str, places: Vec<usize>) {
        self.plan.notes.extend(self.columns.doubts_of_order(&places, &self.joints));
        self.plan.arrays.push((key.to_owned(), places));
    }

    /// The columns that no array has yet, less any index.
    fn free(&self) -> Vec<usize> {
        let taken: HashSet<&usize> = self.plan.arrays.iter().flat_map(|(_, all)| all).collect();
        let is_free = |place: &usize| !taken.contains(place) && !self.columns.is_index(*place);
        (0..self.columns.count()).filter(is_free).collect()
    }

    fn in_joint_order(&mut self, as_filed: &[usize]) -> Vec<usize> {
        let mut places = as_filed.to_vec();
        let names = as_filed.iter().map(|&place| self.columns.name(place));
        self.joints.groups(names).iter().for_each(|group| group.put_in_order(&mut places));
        self.note_any_move(&places, "the model's joints");
        places
    }

    fn note_any_move(&mut self, places: &[usize], order: &str) {
        if let Some(pair) = places.windows(2).find(|pair| pair[0] > pair[1]) {
            let [first, second] = [pair[0], pair[1]].map(|place| shown(self.columns.name(place)));
            self.plan.notes.push(format!(
                "its columns are taken in the order of {order}, and not the file's: '{first}' \
                 comes before '{second}'"
            ));
        }
    }

    /// Columns that the user lists one by one, or by place, stay in the user's order.
    fn add_chosen(&mut self, part: &Part<'_>) -> Result<()> {
        let mut places = Vec::new();
        for item in &part.items {
            let picked = self.columns.pick(item)?;
            let is_by_name = item.contains('*') || item.contains("..");
            places.extend(if is_by_name { self.in_joint_order(&picked) } else { picked });
            ensure!(places.len() <= MAX_COLUMNS, "over {MAX_COLUMNS} columns are chosen");
        }
        let index = places.iter().find(|&&place| self.columns.is_index(place));
        if let Some(place) = index.filter(|_| is_observed(&part.key)) {
            let number = place + 1;
            self.plan.notes.push(format!("column {number} is chosen, and looks like an index"));
        }
        self.add(&part.key, places);
        Ok(())
    }

    /// Gives the inputs that the user chose nothing for the columns that are named after them.
    fn add_named(&mut self, choice: &[Part<'_>], inputs: &[NamedInput]) {
        if self.columns.names.is_empty() {
            return;
        }
        let starts = NamedInput { name: STARTS.to_owned(), key: STARTS.to_owned(), size: Some(1) };
        let inputs: Vec<&NamedInput> = inputs.iter().chain([&starts]).collect();
        let chooses_observations = choice.iter().any(|part| is_observed(&part.key));
        for (input, named) in inputs.iter().zip(self.named_after(&inputs)) {
            let own_key = format!("obs.{}", input.name).to_lowercase();
            let is_chosen =
                |part: &Part<'_>| part.key == input.key || part.key.to_lowercase() == own_key;
            let is_flags = input.key == STARTS || input.key == MASKS;
            if choice.iter().any(is_chosen) || (is_flags && chooses_observations) {
                continue;
            }
            if let Some(places) = self.columns_for(input, &named) {
                self.add(&input.key, places);
            }
        }
    }

    /// For each input, the free columns whose names begin with its own, and the rest of each name.
    /// The longest name wins, so `pos_target_0` is not for `pos` if there is a `pos_target`.
    fn named_after(&self, inputs: &[&NamedInput]) -> Vec<Vec<(usize, String)>> {
        let mut stems = Vec::new();
        for (number, input) in inputs.iter().enumerate() {
            let name = plain(&input.name);
            stems.extend([(number, format!("obs_{name}")), (number, name)]);
        }
        let mut named = vec![Vec::new(); inputs.len()];
        for place in self.free() {
            let name = plain(self.columns.name(place));
            let rests = stems.iter().filter_map(|(number, stem)| {
                let rest = name.strip_prefix(stem).filter(|_| !stem.is_empty())?;
                (!rest.starts_with(char::is_alphabetic)).then_some((*number, rest))
            });
            if let Some((number, rest)) = rests.min_by_key(|(_, rest)| rest.len()) {
                named[number].push((place, rest.trim_start_matches('_').to_owned()));
            }
        }
        named
    }

    /// The first reading of the names that gives the input as many values as it takes.
    fn columns_for(&mut self, input: &NamedInput, named: &[(usize, String)]) -> Option<Vec<usize>> {
        let columns = self.columns;
        let has_size = |places: &[usize]| input.size == Some(columns.values_in(places));
        let numbers = |rest: &str| rest.split('_').map(|word| word.parse().ok()).collect();
        let mut numbered: Vec<(Vec<u64>, usize)> = named
            .iter()
            .filter_map(|(place, rest)| Option::zip(numbers(rest), Some(*place)))
            .collect();
        numbered.sort();
        let numbered: Vec<usize> = numbered.into_iter().map(|(_, place)| place).collect();
        if has_size(&numbered) || (input.size.is_none() && !numbered.is_empty()) {
            self.note_any_move(&numbered, "their numbers");
            return Some(numbered);
        }
        let whole: Vec<usize> =
            named.iter().filter(|(_, rest)| rest.is_empty()).map(|&(place, _)| place).collect();
        if has_size(&whole) || (input.size.is_none() && columns.values_in(&whole) > whole.len()) {
            return Some(whole);
        }
        let all = named.iter().map(|&(place, _)| place).collect();
        let joints = if input.key == OBSERVATIONS { self.bare_joints() } else { Vec::new() };
        let places = [all, joints].into_iter().find(|places| has_size(places))?;
        Some(self.in_joint_order(&places))
    }

    /// The free columns that have the joints' own names, if each joint has one.
    fn bare_joints(&self) -> Vec<usize> {
        let free = self.free();
        let groups = self.joints.groups(free.iter().map(|&place| self.columns.name(place)));
        let bare = groups.iter().filter(|group| group.is_bare && group.is_complete);
        bare.flat_map(|group| &group.members).map(|&(at, _)| free[at]).collect()
    }

    fn add_rest(&mut self) {
        let places = self.in_joint_order(&self.free());
        self.plan.notes.extend(self.columns.index_note());
        self.plan.notes.extend(self.columns.doubt_of_bookkeeping(&places));
        self.add(OBSERVATIONS, places);
    }
}
