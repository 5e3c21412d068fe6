//! Columns that are named after a robot's joints.

use std::collections::{BTreeMap, HashMap};

use crate::names::plain;

/// Each stretch of a name's words is looked up, and no real name is longer.
const MAX_WORDS: usize = 16;

pub struct Joints {
    count: usize,
    /// Each joint's number, by its plain name.
    numbers: HashMap<String, usize>,
}

/// Columns whose names differ only in their joint, as `hip_vel` and `knee_vel` do.
pub struct Group {
    /// Each member's place among the columns that were searched, and its joint's number.
    pub members: Vec<(usize, usize)>,
    /// It has each joint once.
    pub is_complete: bool,
    /// Its names are the joints' own, with nothing added.
    pub is_bare: bool,
}

impl Joints {
    pub fn new(names: &[String]) -> Joints {
        let mut numbers: HashMap<String, usize> =
            names.iter().map(|name| plain(name)).zip(0..).collect();
        // A robot's file says `FL_hip_joint` where its logs say `FL_hip`.
        for (number, name) in names.iter().enumerate() {
            if let Some(short) = plain(name).strip_suffix("_joint") {
                numbers.entry(short.to_owned()).or_insert(number);
            }
        }
        // A hand may call its joints 1, 0, 2, which says nothing of the column `obs_1`.
        numbers.retain(|name, _| name.contains(char::is_alphabetic));
        Joints { count: names.len(), numbers }
    }

    pub fn groups<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<Group> {
        let mut groups = BTreeMap::<String, Vec<(usize, usize)>>::new();
        for (place, name) in names.enumerate().take_while(|_| self.count > 1) {
            if let Some((pattern, joint)) = self.find_in(name) {
                groups.entry(pattern).or_default().push((place, joint));
            }
        }
        let is_complete = |members: &[(usize, usize)]| {
            let mut joints: Vec<usize> = members.iter().map(|&(_, joint)| joint).collect();
            joints.sort_unstable();
            joints.into_iter().eq(0..self.count)
        };
        let mut found = Vec::new();
        for (pattern, members) in groups {
            // Under a header of two levels, the joints come once for each quantity.
            let is_complete = members.chunks(self.count).all(is_complete);
            let sets = members.chunks(if is_complete { self.count } else { members.len() });
            let is_bare = pattern == "*";
            found.extend(sets.map(|set| Group { members: set.to_vec(), is_complete, is_bare }));
        }
        found
    }

    /// The name with `*` for the longest joint's name in it, and that joint's number.
    fn find_in(&self, name: &str) -> Option<(String, usize)> {
        let name = plain(name);
        let words: Vec<&str> = name.splitn(MAX_WORDS, '_').collect();
        let count = words.len();
        let mut stretches = (1..=count)
            .rev()
            .flat_map(|length| (0..=count - length).map(move |start| (start, start + length)));
        stretches.find_map(|(start, end)| {
            let joint = *self.numbers.get(&words[start..end].join("_"))?;
            Some(([&words[..start], &["*"], &words[end..]].concat().join("_"), joint))
        })
    }
}

impl Group {
    /// Moves a complete group's columns, among the places that they have, into the joints' order.
    pub fn put_in_order(&self, columns: &mut [usize]) {
        if self.is_complete {
            let found: Vec<usize> = self.members.iter().map(|&(at, _)| columns[at]).collect();
            for (column, &(_, joint)) in found.into_iter().zip(&self.members) {
                columns[self.members[joint].0] = column;
            }
        }
    }
}
