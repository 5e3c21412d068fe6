//! What a deadline for action chunks takes for granted.

use rldb_record::Deadline;

use crate::units::count;

pub fn assumption(deadline: Option<&Deadline>) -> Option<String> {
    let steps = deadline?.chunk_steps.filter(|&steps| steps > 1)?;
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
