//! What the names of columns suggest is wrong with taking them as one array.

use std::collections::HashSet;

use super::joints::Joints;
use super::{Columns, numbered};
use crate::shown;

/// What loggers call the columns that only say when a row was written.
const BOOKKEEPING: &str =
    "t time times timestamp stamp time_s step steps timestep index level_0 episode";

pub(super) fn is_bookkeeping(name: &str) -> bool {
    let plain = name.trim_start_matches(['%', '_']);
    BOOKKEEPING.split(' ').any(|word| word.eq_ignore_ascii_case(plain))
}

impl Columns {
    pub(super) fn doubt_of_bookkeeping(&self, places: &[usize]) -> Option<String> {
        let name =
            places.iter().map(|&place| self.name(place)).find(|name| is_bookkeeping(name))?;
        Some(format!(
            "the column '{}' is taken to be part of the observation; if it is not, choose the \
             columns, as in FILE:2-{}",
            shown(name),
            self.count()
        ))
    }

    pub(super) fn doubts_of_order(&self, places: &[usize], joints: &Joints) -> Vec<String> {
        let name = |at: usize| self.name(places[at]);
        let groups = joints.groups((0..places.len()).map(name));
        let mut notes = Vec::new();
        let mut pairs = groups.iter().flat_map(|group| group.members.windows(2));
        if let Some(pair) = pairs.find(|pair| pair[0].1 > pair[1].1) {
            notes.push(format!(
                "'{}' is taken before '{}', though the model has those joints the other way round; \
                 list the columns after the file's name, in the order that it takes them",
                shown(name(pair[0].0)),
                shown(name(pair[1].0))
            ));
        }
        let complete = groups.iter().filter(|group| group.is_complete);
        let mut pairs = complete.clone().flat_map(|group| group.members.windows(2));
        if let Some(pair) = pairs.find(|pair| pair[1].0 > pair[0].0 + 1) {
            notes.push(format!(
                "'{}' is taken between two joints' columns of another kind, as in the file; if the \
                 model takes one kind after another, choose them so, as in FILE:*_pos,*_vel",
                shown(name(pair[0].0 + 1))
            ));
        }
        // The joints have settled the order of their own columns.
        let settled: HashSet<usize> = complete.flat_map(|it| &it.members).map(|it| it.0).collect();
        let mut seen = HashSet::new();
        let backwards = (1..places.len()).find(|&at| {
            seen.insert(name(at - 1));
            // In `x,y,z,x,y,z` the second `x` begins another vector.
            let by_letter = !seen.contains(name(at)) && letters_go_back(name(at - 1), name(at));
            places[at] > places[at - 1]
                && !settled.contains(&at)
                && (by_letter || numbers_go_back(name(at - 1), name(at)))
        });
        notes.extend(backwards.map(|at| {
            format!(
                "'{}' is taken before '{}', as in the file; for another order, list the columns \
                 after the file's name",
                shown(name(at - 1)),
                shown(name(at))
            )
        }));
        notes
    }
}

/// Sorted as text, 10 comes before 2.
fn numbers_go_back(earlier: &str, later: &str) -> bool {
    let (earlier, later) = (numbered(earlier), numbered(later));
    earlier.0.eq_ignore_ascii_case(later.0) && earlier.1 > later.1
}

/// As in `vel_z, vel_x`, or in `c, b`.
fn letters_go_back(earlier: &str, later: &str) -> bool {
    let split = |name: &str| {
        let mut stem = name.to_lowercase();
        stem.pop().filter(char::is_ascii_lowercase).map(|last| (stem, last as u8))
    };
    split(earlier).zip(split(later)).is_some_and(|((stem, one), (next_stem, next))| {
        let are_axes = one > next && next >= b'x';
        stem == next_stem && (are_axes || (stem.is_empty() && one == next + 1))
    })
}
