//! For a log with no observations: the mistakes with which the policy gives the logged actions.
//!
//! They are tried on a few rows only. The caller holds each that fits against the whole log.

use anyhow::Result;
use rldb_record::Diagnosis;

use super::describe::describe;
use super::mistake::{Change, Mistake};
use super::numeric::{minimum, roundest};
use super::scan::Scan;
use super::suspects::{self, MAX_JOINTS, joint_groups, raw_or_not, signs_and_degrees};
use super::window::{Policy, Window};
use super::{NamedTerm, phase};
use crate::Rebuilder;

/// A mistake is a suspect if it leaves less than this share of the squared error.
const PROMISING: f64 = 0.02;
/// One that leaves less than this ends the search, whose later parts cost more.
const CONVINCING: f64 = 1e-4;
/// With more suspects than these, the rows tell too little.
const MAX_SUSPECTS: usize = 12;
/// Up to so many terms are tried in other orders.
const MAX_TERMS: usize = 16;

pub struct Suspect {
    pub fault: Diagnosis,
    /// It makes the mistake.
    pub rebuilder: Rebuilder,
    /// The controller sends its actions in the same wrong order in which it reads the joints.
    pub moves_actions: bool,
}

struct Search<'a, 'w, 'p> {
    scan: &'a Scan<'w>,
    window: Window,
    policy: &'a mut Policy<'p>,
    /// With no mistake.
    usual_cost: f64,
    tried: Vec<(Mistake, f64)>,
}

/// `first_row` is the first whose action is not the policy's.
pub fn suspects(
    scan: &mut Scan<'_>,
    policy: &mut Policy<'_>,
    first_row: usize,
) -> Result<Vec<Suspect>> {
    let window = Window::at(scan, first_row, policy.is_recurrent)?;
    let mut search = Search { scan, window, policy, usual_cost: 0.0, tried: Vec::new() };
    let mut start_s = search.fit_clock(&Mistake::none())?;
    search.run()?;
    // The clock's time was found while the mistake was not known, so it may be a little off.
    if let Some((best, _)) = search.best().filter(|best| best.1 > CONVINCING * search.usual_cost) {
        let found = search.fit_clock(&best.clone())?;
        if found != std::mem::replace(&mut start_s, found) {
            search.run()?;
        }
    }
    let least = search.best().map_or(0.0, |best| best.1);
    let limit = (PROMISING * search.usual_cost).min(10.0 * least + 1e-9 * search.usual_cost);
    let mut rebuilder = scan.rebuilder.clone();
    rebuilder.start_s = start_s;
    let (mut found, mut seen) = (Vec::new(), Vec::new());
    for (mistake, _) in search.tried.iter().filter(|(_, cost)| *cost < limit) {
        let fault = describe(mistake, &scan.terms);
        if !seen.contains(&(&mistake.terms, &mistake.change)) {
            seen.push((&mistake.terms, &mistake.change));
            let moves_actions = !action_order(&scan.terms, mistake).is_empty();
            found.push(Suspect { fault, rebuilder: mistake.made_by(&rebuilder), moves_actions });
        }
    }
    Ok(if found.len() > MAX_SUSPECTS { Vec::new() } else { found })
}

/// A controller that reads its joints in the wrong order and also drives them in it remembers its
/// last action rightly. That only seems to be out of order, since the log names it after the joints.
fn action_order<'a>(terms: &[NamedTerm], mistake: &'a Mistake) -> &'a [usize] {
    let has =
        |is_action: bool| mistake.terms.iter().any(|&at| terms[at].is_last_action() == is_action);
    match &mistake.change {
        Change::Linear { sources, .. } if has(true) && has(false) => sources,
        _ => &[],
    }
}

/// The squared error that is left in the window's actions if the controller makes this mistake.
fn cost(
    scan: &Scan<'_>,
    window: &Window,
    policy: &mut Policy<'_>,
    mistake: &Mistake,
) -> Result<f64> {
    let cells = mistake.applied_to(&scan.recipe, &scan.rebuilder.task, &scan.terms).cells();
    window.action_cost(&cells, action_order(&scan.terms, mistake), policy)
}

impl Search<'_, '_, '_> {
    fn best(&self) -> Option<&(Mistake, f64)> {
        self.tried.iter().min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The clock's time at the log's first row that best fits the actions, given this mistake.
    fn fit_clock(&mut self, mistake: &Mistake) -> Result<f64> {
        let Search { scan, window, policy, .. } = self;
        phase::best(scan, window, phase::LIKELIER, &mut |window| {
            cost(scan, window, policy, mistake)
        })
    }

    fn is_convinced(&self) -> bool {
        self.best().is_some_and(|best| best.1 <= CONVINCING * self.usual_cost)
    }

    fn cost(&mut self, terms: &[usize], change: Change) -> Result<f64> {
        cost(self.scan, &self.window, self.policy, &Mistake { terms: terms.to_vec(), change })
    }

    fn add(&mut self, terms: &[usize], change: Change) -> Result<f64> {
        let cost = self.cost(terms, change.clone())?;
        self.tried.push((Mistake { terms: terms.to_vec(), change }, cost));
        Ok(cost)
    }

    /// Tries the mistakes that can be listed, and then, unless one has convinced, those that must
    /// be fitted.
    fn run(&mut self) -> Result<()> {
        let (scan, terms) = (self.scan, &self.scan.terms);
        self.tried.clear();
        self.usual_cost = cost(scan, &self.window, self.policy, &Mistake::none())?;
        for input in 0..scan.recipe.inputs.len() {
            let mistakes = suspects::of_input(terms, input);
            self.move_terms(&mistakes[0].terms)?;
            for Mistake { terms, change } in mistakes {
                self.add(&terms, change)?;
            }
        }
        // One sensor is misread alike in every input that has it.
        let mut sensors: Vec<Vec<usize>> = Vec::new();
        for (at, named) in terms.iter().enumerate() {
            match sensors.iter_mut().find(|own| terms[own[0]].term.quantity == named.term.quantity)
            {
                Some(own) => own.push(at),
                None => sensors.push(vec![at]),
            }
        }
        for own in &sensors {
            for change in suspects::of_sensor(&terms[own[0]]) {
                self.add(own, change)?;
            }
        }
        let groups = joint_groups(terms);
        for own in groups.iter().filter(|own| !own.iter().any(|&at| terms[at].is_last_action())) {
            for change in signs_and_degrees(&terms[own[0]]) {
                self.add(own, change)?;
            }
        }
        for own in &sensors {
            if !self.is_convinced() {
                self.fit_scales(own)?;
            }
        }
        for own in groups.iter().chain(sensors.iter().filter(|own| terms[own[0]].is_of_joints())) {
            for is_raw in raw_or_not(&terms[own[0]]) {
                if !self.is_convinced() {
                    self.fit_order(own, *is_raw)?;
                }
            }
        }
        Ok(())
    }

    /// Each term in each other place, and each two in each other's.
    fn move_terms(&mut self, own: &[usize]) -> Result<()> {
        for from in (0..own.len()).take_while(|_| own.len() <= MAX_TERMS) {
            for to in (0..own.len()).filter(|&to| to != from) {
                let (mut moved, mut swapped) = (own.to_vec(), own.to_vec());
                let term = moved.remove(from);
                moved.insert(to, term);
                swapped.swap(from, to);
                let orders = [(from.abs_diff(to) > 1, moved), (from < to, swapped)];
                for (_, order) in orders.into_iter().filter(|(is_new, _)| *is_new) {
                    let displaced = own.iter().zip(&order).filter(|(a, b)| a != b).map(|it| *it.0);
                    self.add(&displaced.collect::<Vec<usize>>(), Change::TermOrder(order))?;
                }
            }
        }
        Ok(())
    }

    /// One factor for the whole term or, for a vector, for any one axis or the first two.
    fn fit_scales(&mut self, own: &[usize]) -> Result<()> {
        let named = &self.scan.terms[own[0]];
        let size = named.size();
        let parts = [0..size, 0..2, 0..1, 1..2, 2..3];
        for part in &parts[..if size == 3 { parts.len() } else { 1 }] {
            let change = |factor: f64| {
                Change::scaled(
                    (0..size).map(|at| if part.contains(&at) { factor } else { 1.0 }).collect(),
                    false,
                )
            };
            let mut best = (0.0, self.usual_cost);
            for power in [-5, -3, -2, -1, 1, 2, 3, 5].map(f64::from) {
                let found = self.cost(own, change(power.exp2()))?;
                best = if found < best.1 { (power, found) } else { best };
            }
            let mut cost_of = |power: f64| self.cost(own, change(power.exp2()));
            let (power, rough) = minimum((best.0 - 2.0, best.0 + 2.0), 8, &mut cost_of)?;
            if rough < 0.5 * self.usual_cost {
                let mut cost_of = |power: f64| self.cost(own, change(power.exp2()));
                let (power, least) = minimum((power - 0.1, power + 0.1), 24, &mut cost_of)?;
                // People write round numbers, and the log's rounding moves the best fit off them.
                for slack in [1e-2, 1e-3, 1e-4, 0.0] {
                    let factor =
                        roundest(power.exp2() * (1.0 - slack), power.exp2() * (1.0 + slack));
                    if self.cost(own, change(factor))? <= 1.5 * least {
                        self.add(own, change(factor))?;
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Swaps two joints for as long as that helps. A policy is near enough to linear in each joint
    /// that this mostly ends at the controller's order, if there is one.
    fn fit_order(&mut self, own: &[usize], is_raw: bool) -> Result<()> {
        let size = self.scan.terms[own[0]].size();
        let (mut sources, mut least): (Vec<usize>, f64) = ((0..size).collect(), self.usual_cost);
        for _ in (0..8).take_while(|_| size <= MAX_JOINTS) {
            let before = least;
            for (a, b) in (0..size).flat_map(|a| (0..a).map(move |b| (a, b))) {
                sources.swap(a, b);
                let found = self.cost(own, Change::ordered(sources.clone(), is_raw))?;
                match found < least {
                    true => least = found,
                    false => sources.swap(a, b),
                }
            }
            if least > 0.9 * before || least < 1e-9 * self.usual_cost {
                break;
            }
        }
        self.add(own, Change::ordered(sources, is_raw)).map(drop)
    }
}
