//! Environments that put their last action in their observation.
//!
//! A controller on a robot remembers what its policy said. An environment can only echo what it was
//! given, which under a delay is an older action, and a policy that sees that one does far worse than
//! the delay alone would make it. So the echo is found, and the policy's own action put in its place.

use std::collections::VecDeque;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Environments, Order, Slot, Spec};

/// How many steps back a history of actions is looked for.
const MAX_AGE: usize = 64;
/// Fewer steps than this could agree by chance.
const FEWEST_STEPS: usize = 100;
/// A line needs this many values of the echo between its two ends.
const FEWEST_ON_A_LINE: usize = 12;
/// As a share of the echo's size. It allows for float32 on the way.
const ROUNDING: f64 = 1e-5;

/// One value of the observation that follows from one value of one action alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Echo {
    pub place: usize,
    action: usize,
    /// 0 is the step that gave the observation.
    age: usize,
    form: Form,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Form {
    /// Scaled and shifted, and then clipped.
    Line { slope: f64, offset: f64, low: f64, high: f64 },
    /// For each discrete action that was seen, its echo.
    Table(Vec<(f64, f64)>),
}

impl Form {
    fn of(&self, action: f64) -> Option<f64> {
        match *self {
            Form::Line { slope, offset, low, high } => {
                Some((slope * action + offset).clamp(low, high))
            }
            Form::Table(ref rows) => rows.iter().find(|row| row.0 == action).map(|row| row.1),
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Echoes {
    pub known: Vec<Echo>,
    /// The place and the action of a value that rose or fell with that action at every step, but not
    /// along a line. It is an echo of another form, unless both only moved steadily with time.
    pub suspect: Option<(usize, usize)>,
}

/// Each episode has a row for each step: the observed values at `places`, and then the action that
/// led to them. The actions must have been disturbed at random, or a state that the policy steers
/// could pass for an echo.
pub fn find_echoes(episodes: &[Vec<&[f64]>], places: &[usize], is_discrete: bool) -> Echoes {
    let width = episodes.iter().flatten().next().map_or(0, |row| row.len());
    let mut found: Vec<Option<Echo>> = vec![None; places.len()];
    let mut suspects = vec![None; places.len()];
    for (age, column) in (0..MAX_AGE).flat_map(|age| (places.len()..width).map(move |it| (age, it)))
    {
        let pairs = episodes.iter().flat_map(|rows| rows.iter().zip(rows.iter().skip(age)));
        let mut pairs: Vec<(f64, &[f64])> = pairs.map(|(then, now)| (then[column], *now)).collect();
        if pairs.len() < FEWEST_STEPS {
            break;
        }
        pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        for (at, &place) in places.iter().enumerate() {
            let points = pairs.iter().map(|(action, row)| (*action, row[at]));
            let action = column - places.len();
            let form = match is_discrete {
                _ if found[at].is_some() => continue,
                true => table_of(points),
                false => {
                    let steps = monotonic_steps(points.clone());
                    if steps >= FEWEST_STEPS {
                        suspects[at] = Some((place, action));
                    }
                    (steps > FEWEST_ON_A_LINE)
                        .then(|| line_through(&points.collect::<Vec<_>>()))
                        .flatten()
                }
            };
            found[at] = form.map(|form| Echo { place, action, age, form });
        }
    }
    let suspect =
        suspects.into_iter().zip(&found).find_map(|(it, echo)| it.filter(|_| echo.is_none()));
    Echoes { known: found.into_iter().flatten().collect(), suspect }
}

/// How often the value changes along points that are in the order of their actions. It is 0 unless
/// the value only rises or only falls, and stands still only at its ends, as a clipped one does.
fn monotonic_steps(points: impl Iterator<Item = (f64, f64)> + Clone) -> usize {
    let (mut rises, mut falls, mut ties, mut inner_ties) = (0, 0, 0, 0);
    for ((x, before), (next_x, after)) in points.clone().zip(points.skip(1)) {
        if before == after {
            ties += usize::from(x != next_x && rises + falls > 0);
            continue;
        }
        inner_ties = ties;
        rises += usize::from(after > before);
        falls += usize::from(after < before);
        if (rises > 0 && falls > 0) || x == next_x {
            return 0;
        }
    }
    // Rounding to float32 makes a few neighbours equal.
    if 4 * inner_ties > rises + falls { 0 } else { rises + falls }
}

fn line_through(points: &[(f64, f64)]) -> Option<Form> {
    let (first, last) = (points[0].1, points[points.len() - 1].1);
    // The two ends may be clipped, so the line comes from the points between them.
    let mut inner = points.iter().filter(|(_, y)| *y != first && *y != last);
    let (&(x0, y0), &(x1, y1)) = (inner.next()?, inner.next_back()?);
    let slope = (y1 - y0) / (x1 - x0);
    let offset = y0 - slope * x0;
    let allowed = ROUNDING * first.abs().max(last.abs());
    // An end that the line overshoots is a clip.
    let (mut low, mut high) = (f64::NEG_INFINITY, f64::INFINITY);
    for (x, y) in [points[0], points[points.len() - 1]] {
        match slope * x + offset - y {
            excess if excess > allowed && y == first.max(last) => high = y,
            excess if excess < -allowed && y == first.min(last) => low = y,
            _ => {}
        }
    }
    let line = Form::Line { slope, offset, low, high };
    points
        .iter()
        .all(|&(x, y)| line.of(x).is_some_and(|it| (it - y).abs() <= allowed))
        .then_some(line)
}

fn table_of(points: impl Iterator<Item = (f64, f64)> + Clone) -> Option<Form> {
    let mut rows: Vec<(f64, f64)> = Vec::new();
    for (action, value) in points.clone() {
        match rows.last() {
            Some(&last) if last == (action, value) => {}
            Some(last) if last.0 == action => return None,
            _ => rows.push((action, value)),
        }
    }
    // Any value follows from actions that never repeat, and a rare one may by chance.
    let (all, first) = (points.clone().count(), rows[0].1);
    let alike = points.filter(|(_, value)| *value == first).count();
    (2 * rows.len() <= all && alike.min(all - alike) >= FEWEST_ON_A_LINE)
        .then_some(Form::Table(rows))
}

/// Gives each echo the policy's own action, from [`Slot::own_action`].
pub struct OwnEchoes {
    inner: Box<dyn Environments>,
    echoes: Vec<Echo>,
    /// For each slot, the policy's actions in this episode, the newest first.
    histories: Vec<VecDeque<Vec<f64>>>,
}

impl OwnEchoes {
    pub fn new(inner: Box<dyn Environments>, echoes: Vec<Echo>, count: usize) -> OwnEchoes {
        OwnEchoes { inner, echoes, histories: vec![VecDeque::new(); count] }
    }
}

impl Environments for OwnEchoes {
    fn spec(&self) -> &Spec {
        self.inner.spec()
    }

    fn advance(&mut self, slots: &mut [Slot]) -> Result<()> {
        self.inner.advance(slots)?;
        for (slot, history) in slots.iter_mut().zip(&mut self.histories) {
            match slot.order {
                Order::Rest => continue,
                Order::Reset { .. } => history.clear(),
                // An action that is on time is echoed as it should be, to the last digit.
                Order::Step if slot.own_action == slot.action => history.push_front(Vec::new()),
                Order::Step => history.push_front(slot.own_action.clone()),
            }
            history.truncate(MAX_AGE);
            for Echo { place, action, age, form } in &self.echoes {
                if let Some(echo) = history.get(*age).and_then(|own| form.of(*own.get(*action)?)) {
                    slot.observation[*place] = echo;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    /// `observe` gets the actions so far, the newest last.
    fn found(is_discrete: bool, observe: impl Fn(&[f64]) -> f64) -> Echoes {
        let (mut random, mut actions, mut rows) =
            (Pcg64::seed_from_u64(0), vec![0.0; 3], Vec::new());
        for _ in 0..200 {
            let action: f64 = random.random_range(-2.0..2.0);
            actions.push(if is_discrete { action.floor() + 2.0 } else { action });
            rows.push([f64::from(observe(&actions) as f32), actions[actions.len() - 1]]);
        }
        find_echoes(&[rows.iter().map(|row| &row[..]).collect()], &[7], is_discrete)
    }

    fn ago(actions: &[f64], steps: usize) -> f64 {
        actions[actions.len() - 1 - steps]
    }

    #[test]
    fn an_echo_is_found_through_a_scale_a_clip_and_a_history() {
        let echoes = found(false, |all| 0.3 - 0.25 * ago(all, 2).clamp(-1.0, 1.5));
        let [Echo { place: 7, action: 0, age: 2, form }] = &echoes.known[..] else {
            panic!("{echoes:?}")
        };
        for (action, echo) in [(-9.0, 0.55), (1.0, 0.05), (9.0, -0.075)] {
            assert!((form.of(action).unwrap() - echo).abs() < 1e-6);
        }
        let plain = found(false, |all| ago(all, 0));
        assert!(
            (plain.known[0].form.of(50.0).unwrap() - 50.0).abs() < 1e-4 && plain.suspect.is_none()
        );
    }

    #[test]
    fn a_discrete_action_is_found_however_it_is_coded() {
        assert_eq!(found(true, |all| ago(all, 0) / 2.0 - 1.0).known[0].form.of(3.0), Some(0.5));
        let flag = &found(true, |all| f64::from(ago(all, 1) == 2.0)).known[0];
        assert_eq!((flag.age, flag.form.of(2.0), flag.form.of(3.0)), (1, Some(1.0), Some(0.0)));
    }

    #[test]
    fn a_state_that_the_action_only_moves_is_no_echo() {
        for is_discrete in [false, true] {
            assert_eq!(
                found(is_discrete, |all| ago(all, 0) + 0.1 * ago(all, 1)),
                Echoes::default()
            );
            assert_eq!(found(is_discrete, |_| 1.0), Echoes::default());
        }
    }

    #[test]
    fn an_echo_of_another_form_is_suspect() {
        assert_eq!(found(false, |all| ago(all, 0).tanh()).suspect, Some((7, 0)));
    }

    #[test]
    fn a_clock_is_cleared_by_a_second_run_with_other_actions() {
        let run =
            |change: f64| Vec::from_iter((0..200).map(f64::from).map(|t| [t * t, t + change]));
        let runs = [run(0.1), run(-0.1)];
        let episodes = runs.each_ref().map(|rows| rows.iter().map(|row| &row[..]).collect());
        assert!(find_echoes(&episodes[..1], &[0], false).suspect.is_some());
        assert_eq!(find_echoes(&episodes, &[0], false), Echoes::default());
    }
}
