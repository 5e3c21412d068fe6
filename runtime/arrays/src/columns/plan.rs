//! Which columns make which array: by the user's choice, else by their names, else all of them.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::doubts::is_bookkeeping;
use super::joints::Joints;
use super::series::{Finder, wrong_size};
use super::suffixes::{self, Suffix};
use super::{Columns, MAX_COLUMNS};
use crate::choice::Part;
use crate::names::{Found, NamedInput, Names, Series, plain};
use crate::{OBSERVATIONS, STARTS, is_observed, shown};

#[derive(Default)]
pub struct Plan {
    /// Each array's key, and the places of its columns.
    pub arrays: Vec<(String, Vec<usize>)>,
    pub notes: Vec<String>,
    /// How many columns went to an input for having its name.
    pub named_columns: usize,
    pub found: Vec<Found>,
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
        choice.iter().try_for_each(|part| planner.add_chosen(part, &names.series))?;
        planner.add_named(choice, &names.inputs);
        if !names.series.is_empty() {
            planner.add_logged(names)?;
        } else if choice.is_empty() && !planner.has(&is_observed) {
            planner.add_rest(planner.free());
        }
        Ok(planner.plan)
    }
}

impl Planner<'_> {
    fn add(&mut self, key: &str, places: Vec<usize>) {
        self.plan.notes.extend(self.columns.doubts_of_order(&places, &self.joints));
        self.plan.arrays.push((key.to_owned(), places));
    }

    fn has(&self, is_wanted: &dyn Fn(&str) -> bool) -> bool {
        self.plan.arrays.iter().any(|(key, _)| is_wanted(key))
    }

    /// The columns that no array has yet, less any index.
    fn free(&self) -> Vec<usize> {
        let taken: HashSet<&usize> = self.plan.arrays.iter().flat_map(|(_, all)| all).collect();
        let is_free = |place: &usize| !taken.contains(place) && !self.columns.is_index(*place);
        (0..self.columns.count()).filter(is_free).collect()
    }

    /// Any columns that are not in the file's order as they come are in that of their numbers.
    fn in_joint_order(&mut self, given: &[usize]) -> Vec<usize> {
        let mut places = given.to_vec();
        let names = given.iter().map(|&place| self.columns.name(place));
        self.joints.groups(names).iter().for_each(|group| group.put_in_order(&mut places));
        let order = if places == given { "their numbers" } else { "the model's joints" };
        self.note_any_move(&places, order);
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
    fn add_chosen(&mut self, part: &Part<'_>, series: &[Series]) -> Result<()> {
        let series = series.iter().find(|series| series.key == part.key);
        // A series has its own joints or axes to be put in the order of.
        let own_joints =
            series.filter(|it| !it.labels.is_empty()).map(|it| Joints::new(&it.labels));
        let joints = own_joints.map(|own| std::mem::replace(&mut self.joints, own));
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
        if let Some(series) = series {
            let (name, count) = (part.items.join(","), self.columns.values_in(&places));
            let size = series.size.filter(|_| !self.columns.are_arrays).unwrap_or(count);
            ensure!(count == size, "{}; choose others", wrong_size(&name, count, size, series.key));
            let groups = self.joints.groups(places.iter().map(|&place| self.columns.name(place)));
            let is_labelled = joints.is_some()
                && groups.iter().any(|it| it.members.iter().map(|it| it.1).eq(0..places.len()));
            self.plan.found.push(Found { stem: None, is_labelled, ..Found::new(series, "") });
        }
        self.add(&part.key, places);
        if let Some(joints) = joints {
            self.joints = joints;
        }
        Ok(())
    }

    /// Gives the inputs that the user chose nothing for the columns that are named after them.
    fn add_named(&mut self, choice: &[Part<'_>], inputs: &[NamedInput]) {
        if self.columns.names.is_empty() {
            return;
        }
        let starts = NamedInput { name: STARTS.to_owned(), key: STARTS.to_owned(), size: Some(1) };
        let inputs: Vec<&NamedInput> = inputs.iter().chain([&starts]).collect();
        let mut unfilled_main = None;
        for (input, named) in inputs.iter().zip(self.named_after(&inputs)) {
            let own_key = crate::key_of_input(&input.name).to_lowercase();
            let is_chosen =
                |part: &Part<'_>| part.key == input.key || part.key.to_lowercase() == own_key;
            if choice.iter().any(is_chosen) {
                continue;
            }
            if let Some(places) = self.columns_for(input, &named) {
                let places = self.in_joint_order(&places);
                self.plan.named_columns += places.len();
                self.add(&input.key, places);
            } else if input.key == OBSERVATIONS {
                unfilled_main = input.size;
            }
        }
        if let Some(places) = unfilled_main.and_then(|size| self.bare_joints(size)) {
            let places = self.in_joint_order(&places);
            self.add(OBSERVATIONS, places);
        }
    }

    /// For each input, the free columns whose names begin with its own, and the rest of each name.
    /// The longest name wins, so `pos_target_0` is not for `pos` if there is a `pos_target`.
    fn named_after(&self, inputs: &[&NamedInput]) -> Vec<Vec<Suffix>> {
        let mut stems = Vec::new();
        for (number, input) in inputs.iter().enumerate() {
            let name = plain(&input.name);
            stems.extend([(number, format!("obs_{name}")), (number, name)]);
        }
        let mut named = Vec::from_iter(inputs.iter().map(|_| Vec::new()));
        for place in self.free() {
            let name = plain(self.columns.name(place));
            let rests = stems.iter().filter_map(|(number, stem)| {
                let rest = name.strip_prefix(stem).filter(|_| !stem.is_empty())?;
                (!rest.starts_with(char::is_alphabetic)).then_some((*number, rest))
            });
            if let Some((number, rest)) = rests.min_by_key(|(_, rest)| rest.len()) {
                named[number].push(Suffix::new(place, self.columns.name(place), rest));
            }
        }
        named
    }

    /// The first reading of the names that gives the input as many values as it takes.
    fn columns_for(&self, input: &NamedInput, named: &[Suffix]) -> Option<Vec<usize>> {
        let values_in = |places: &[usize]| self.columns.values_in(places);
        let has_size = |places: &Vec<usize>| input.size == Some(values_in(places));
        // `obs_0` outranks `obs_next_0`, and with no such rival `obs/data.0` is as good.
        let is_one_run = named.iter().all(|it| it.is_numbered() && it.label == named[0].label);
        let numbered: Vec<&Suffix> = (named.iter())
            .filter(|it| is_one_run || (it.is_numbered() && it.label.is_empty()))
            .collect();
        if !numbered.is_empty() {
            let places = suffixes::in_order(numbered);
            if let Some(places) = places.filter(|places| input.size.is_none() || has_size(places)) {
                return Some(places);
            }
        }
        let whole = named.iter().filter(|it| it.label.is_empty() && !it.is_numbered());
        let whole: Vec<usize> = whole.map(|it| it.place).collect();
        if has_size(&whole) || (input.size.is_none() && values_in(&whole) > whole.len()) {
            return Some(whole);
        }
        // Labels never make up for numbered columns that are too few.
        let is_label = |it: &Suffix| !it.label.is_empty() && !is_bookkeeping(&it.label);
        let all = named.iter().map(|it| it.place).collect();
        (!is_one_run && named.iter().all(is_label) && has_size(&all)).then_some(all)
    }

    /// The free columns that have the joints' own names, if they give `size` values and the others
    /// could not. Where the others could, the joints' columns may as well be the actions.
    fn bare_joints(&self, size: usize) -> Option<Vec<usize>> {
        let (columns, mut free) = (self.columns, self.free());
        free.retain(|&place| !is_bookkeeping(columns.name(place)));
        let groups = self.joints.groups(free.iter().map(|&place| columns.name(place)));
        let bare = groups.iter().filter(|group| group.is_bare && group.is_complete);
        let places: Vec<usize> = bare.flat_map(|it| &it.members).map(|it| free[it.0]).collect();
        (columns.values_in(&places) == size && columns.values_in(&free) - size < size)
            .then_some(places)
    }

    /// Finds a log's series, and then its observations if they do not have their input's name.
    fn add_logged(&mut self, names: &Names) -> Result<()> {
        let usual = Series::new(OBSERVATIONS, "observations observation obs", Vec::new());
        let usual = Series { size: None, ..usual };
        for is_last_round in [false, true] {
            for series in names.series.iter().chain([&usual]) {
                let is_usual = series.key == OBSERVATIONS;
                if self.has(&|key| key == series.key || (is_usual && is_observed(key))) {
                    continue;
                }
                let mut finder = Finder::new(self.columns, self.free());
                let mut found = finder.find(series)?;
                if found.is_none() && is_last_round {
                    found = finder.find_loosely(series)?;
                    self.plan.notes.extend(finder.near_miss);
                }
                let Some((mut places, found)) = found else { continue };
                if is_usual {
                    places = self.in_joint_order(&places);
                } else if !found.names.is_empty() && !series.labels.is_empty() {
                    self.plan.notes.push(format!(
                        "'{}' and the columns like it do not have the names of the joints, such as \
                         '{}', so they are taken in the file's order",
                        found.names[0], series.labels[0]
                    ));
                }
                self.plan.named_columns += places.len();
                self.plan.found.extend((!is_usual).then_some(found));
                self.plan.arrays.push((series.key.to_owned(), places));
            }
        }
        // What is left is the observation only if it is just enough for that.
        let mut rest = self.free();
        rest.retain(|&place| !is_bookkeeping(self.columns.name(place)));
        let observed = names.inputs.iter().filter(|input| is_observed(&input.key));
        let size: Option<usize> = observed.map(|input| input.size).sum();
        let is_enough = size == Some(self.columns.values_in(&rest)) && !rest.is_empty();
        if is_enough && !self.has(&is_observed) && !self.columns.are_arrays {
            self.add_rest(rest);
        }
        Ok(())
    }

    fn add_rest(&mut self, places: Vec<usize>) {
        let places = self.in_joint_order(&places);
        self.plan.notes.extend(self.columns.index_note());
        self.plan.notes.extend(self.columns.doubt_of_bookkeeping(&places));
        self.add(OBSERVATIONS, places);
    }
}
