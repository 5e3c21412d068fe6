//! What a deadline for action chunks takes for granted.

use rldb_record::Deadline;

use crate::units::count;

pub fn assumption(deadline: Option<&Deadline>) -> Option<String> {
    let deadline = deadline?;
    let is_one_tick =
        deadline.deadline_ms.zip(deadline.rate_hz).is_some_and(|(ms, hz)| ms * hz <= 1e3);
    let steps = deadline.chunk_steps.filter(|&steps| steps > 1 && !is_one_tick)?;
    Some(format!(
        "One call serves {} ticks. The deadline assumes that it runs beside the control loop, \
         while the last chunk plays.",
        count(steps)
    ))
}

/// The calls that a loop which waits for them would have missed.
pub fn over_one_tick(deadline: &Deadline) -> Option<String> {
    Some(format!("{} of {}", count(deadline.blocking_misses?), count(deadline.ticks)))
}
