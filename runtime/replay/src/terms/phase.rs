//! Where the gait's clock stood at the first row of a log that begins in the middle of a run.

use anyhow::Result;
use rldb_task::Quantity;

use super::numeric::minimum;
use super::recipe::Cell;
use super::scan::Scan;
use super::window::{Policy, Window};
use crate::sensors::{COMMAND, values};

/// The most steps that are tried, of those after which all clocks come round.
const MAX_STEPS: usize = 500;
/// Another time is likelier if it leaves less than this share of the squared error.
pub const LIKELIER: f64 = 0.2;
/// Actions that are logged a row late fit another time quite well, so it takes more than that to
/// believe that a log begins in the middle of a run.
const DECISIVE: f64 = 0.01;

/// Sets the rebuilder's `start_s`. It goes by the logged observations, or else by `policy`.
pub fn find_start_s(scan: &mut Scan<'_>, policy: Option<&mut Policy<'_>>) -> Result<()> {
    let mut standing_below: Option<f64> = None;
    for named in &scan.terms {
        if let Quantity::Clock { standing, standing_below: below, .. } = &named.term.quantity {
            let below = if standing.is_some() { *below } else { 0.0 };
            standing_below = Some(standing_below.map_or(below, |other| other.max(below)));
        }
    }
    let Some(standing_below) = standing_below else { return Ok(()) };
    // A clock that is hidden while the robot stands shows its time only once it walks.
    let mut at = None;
    scan.portions(&mut |portion| {
        let stands = |row| {
            let [x, y, yaw] = values(portion, COMMAND, row);
            x.hypot(y).hypot(yaw) < standing_below
        };
        let found = (0..portion.rows).find(|&row| portion.starts[row] || !stands(row));
        at = found.filter(|&row| !portion.starts[row]).map(|row| portion.first_row + row);
        found.is_none()
    })?;
    let Some(at) = at else { return Ok(()) };
    let mut window = Window::at(scan, at, policy.as_ref().is_some_and(|it| it.is_recurrent))?;
    let cells = scan.recipe.cells();
    scan.rebuilder.start_s = match policy {
        Some(policy) => best(scan, &mut window, DECISIVE, &mut |window| {
            window.action_cost(&cells, &[], policy)
        })?,
        None => {
            let clocks =
                cells.into_iter().enumerate().filter(|it| scan.terms[it.1.term].is_clock());
            let clocks: Vec<(usize, Cell)> = clocks.collect();
            best(scan, &mut window, DECISIVE, &mut |window| Ok(window.observation_cost(&clocks)))?
        }
    };
    Ok(())
}

/// Zero, unless another time leaves less than a `share` of its cost. That is a whole number of steps
/// if it can be.
pub fn best(
    scan: &Scan<'_>,
    window: &mut Window,
    share: f64,
    cost: &mut dyn FnMut(&Window) -> Result<f64>,
) -> Result<f64> {
    let step_s = scan.rebuilder.task.step_s();
    let comes_round = |steps: &usize| {
        scan.terms.iter().all(|named| match named.term.quantity {
            Quantity::Clock { hz, .. } => {
                let turns = *steps as f64 * step_s * hz;
                (turns - turns.round()).abs() < 1e-6
            }
            _ => true,
        })
    };
    let cycle = (1..MAX_STEPS).find(comes_round).unwrap_or(MAX_STEPS);
    if cycle == 1 || !window.depends_on_start() {
        return Ok(scan.rebuilder.start_s);
    }
    let mut cost_of = |start_s: f64| {
        window.set_start(scan, start_s);
        cost(window)
    };
    let at_zero = (0.0, cost_of(0.0)?);
    let mut whole = at_zero;
    for steps in 1..cycle {
        let start_s = steps as f64 * step_s;
        let found = cost_of(start_s)?;
        whole = if found < whole.1 { (start_s, found) } else { whole };
    }
    let any = minimum((whole.0 - step_s, whole.0 + step_s), 32, &mut cost_of)?;
    // A time within a ten-thousandth of a step fits only the log's rounding better.
    let is_apart = (any.0 - whole.0).abs() > 1e-4 * step_s;
    let found = if is_apart && any.1 < LIKELIER * whole.1 { any } else { whole };
    let start_s = if found.1 < share * at_zero.1 { found.0 } else { 0.0 };
    window.set_start(scan, start_s);
    Ok(start_s)
}
