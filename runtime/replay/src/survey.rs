//! Finds how each of a log's arrays is rounded.

use crate::{Digits, Portion, Rounding};

/// An array that changes in under this share of the rows that another does was set and not measured,
/// as a command is. Its values may be round by design.
const RARELY: f64 = 0.25;

/// It is given the log's portions in turn, and all of them have the same arrays in the same order.
#[derive(Default)]
pub struct Survey {
    /// Each array's key, its digits, and how many of its rows differ from the one before.
    arrays: Vec<(String, Digits, usize)>,
}

impl Survey {
    pub fn add(&mut self, portion: &Portion) {
        self.arrays.resize_with(portion.arrays.len(), Default::default);
        for ((key, values), (own, digits, changes)) in portion.arrays.iter().zip(&mut self.arrays) {
            let width = values.len() / portion.rows;
            own.clone_from(key);
            digits.add(values);
            *changes += values
                .chunks(width)
                .zip(values.chunks(width).skip(1))
                .filter(|(a, b)| a != b)
                .count();
        }
    }

    /// Whether each of these arrays has shown all its digits, so that more rows can tell no more.
    pub fn is_over(&self, is_wanted: &dyn Fn(&str) -> bool) -> bool {
        self.arrays.iter().all(|(key, digits, _)| digits.are_all_there() || !is_wanted(key))
    }

    pub fn rounding(&self, key: &str) -> Rounding {
        self.arrays.iter().find(|(own, ..)| own == key).map_or(Rounding::None, |it| it.1.rounding())
    }

    /// Those that are rounded, of the arrays that a policy's observation is made from.
    pub fn of_inputs(&self, is_input: &dyn Fn(&str) -> bool) -> Vec<(String, Rounding)> {
        let inputs = self.arrays.iter().filter(|(key, ..)| is_input(key));
        let Some((_, busiest, most)) = inputs.clone().max_by_key(|(.., changes)| *changes) else {
            return Vec::new();
        };
        let mut rounded = Vec::new();
        for (key, digits, changes) in inputs.filter(|(_, digits, _)| !digits.are_whole()) {
            let rounding =
                if (*changes as f64) < RARELY * *most as f64 { busiest } else { digits }.rounding();
            rounded.extend((rounding != Rounding::None).then(|| (key.clone(), rounding)));
        }
        rounded
    }
}
