//! Whether a task fits a policy, and which of its observation goes to which input.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use rldb_record::ErrorCode;
use rldb_task::{Input, Task};

use crate::Policy;

/// For each of the policy's observed inputs, its columns in the task's observation. Each error
/// begins with the number of the task's line.
pub(super) fn columns(task: &Task, policy: &Policy) -> Result<Vec<Range<usize>>> {
    check_action(task, policy)?;
    let sizes = policy.inputs().iter().map(|info| info.shape.iter().product::<usize>());
    if let ([only], Some(size)) = (&task.inputs[..], policy.inputs.flat_size) {
        check_width(only, size, &format!("the policy ({})", policy.inputs.makeup))?;
        return Ok(end_to_end(sizes));
    }
    for Input { name, line, .. } in task.inputs.iter().filter(|_| task.inputs.len() > 1) {
        let name = name.clone().unwrap_or_default();
        ensure!(
            policy.inputs().iter().any(|info| info.name == name)
                || policy.inputs.unused.contains(&name),
            "line {line}: the model has no input '{name}'; rename or remove it"
        );
    }
    let parts = end_to_end(task.inputs.iter().map(Input::width));
    let mut columns = Vec::new();
    for (info, size) in policy.inputs().iter().zip(sizes) {
        let name = &info.name;
        let Some(at) = task.inputs.iter().position(|it| it.name.as_ref() == Some(name)) else {
            bail!(ErrorCode::StateRole.with(format!(
                "line {}: the observation has nothing for input '{name}'; give it terms, or name \
                 it as recurrent state",
                task.inputs[0].line
            )));
        };
        check_width(&task.inputs[at], size, &format!("input '{name}'"))?;
        columns.push(parts[at].clone());
    }
    Ok(columns)
}

fn end_to_end(sizes: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    sizes.scan(0, |end, size| Some(std::mem::replace(end, *end + size)..*end)).collect()
}

fn check_width(input: &Input, size: usize, taker: &str) -> Result<()> {
    ensure!(
        input.width() == size,
        "line {}: the observation has {} values ({}), and {taker} takes {size}; mend the terms or \
         the history",
        input.line,
        input.width(),
        input.makeup()
    );
    Ok(())
}

fn check_action(task: &Task, policy: &Policy) -> Result<()> {
    let (line, joints, size) = (task.action.line, task.action.joints.len(), policy.action_size());
    ensure!(
        !policy.outputs.choice.is_discrete(),
        "line {line}: the policy's actions are discrete, and drive no joints"
    );
    ensure!(
        !policy.outputs.is_chunk || policy.outputs.player.is_some() || size == joints,
        ErrorCode::ChunkSteps.with(format!(
            "line {line}: the policy gives many steps at once; say how many to play"
        ))
    );
    ensure!(
        size == joints,
        "line {line}: the policy gives {size} action values, and the task drives {joints} joints; \
         list one joint for each action, and any others apart from action.joints"
    );
    Ok(())
}
