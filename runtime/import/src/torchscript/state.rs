//! Finds the tensors in a module's attributes that a step changes, and makes inputs of them.

use anyhow::{Result, bail, ensure};
use rldb_tensor::DataType;

use super::array::Array;
use super::file::MAX_MODULE_DEPTH;
use super::graph::batch_of;
use super::interpreter::Run;
use super::ports::{self, Carried, STARTED_INPUT};
use super::value::{Heap, VIEW_BYTES, Value, View};
use super::{over_limit, unsupported};

/// A value that is no container, and the attribute that it is in.
#[derive(Clone, Copy)]
pub struct Leaf<'a> {
    name: &'a str,
    value: Value<'a>,
    /// The list that holds it, and its place there.
    place: (usize, usize),
    /// Its number among all of the module's leaves.
    number: usize,
}

impl Leaf<'_> {
    pub fn tensor(&self) -> Option<usize> {
        if let Value::Tensor(tensor) = self.value { Some(tensor) } else { None }
    }

    fn view<'h>(&self, heap: &'h Heap<'_>) -> Option<&'h View> {
        Some(&heap.views[self.tensor()?])
    }
}

/// In the companion's order: a module's attributes by name, and then its submodules.
pub fn leaves<'a>(run: &Run<'a>, heap: &Heap<'a>, root: Value<'a>) -> Result<Vec<Leaf<'a>>> {
    let mut found = Vec::new();
    let (mut pending, mut is_visited) = (
        vec![(Leaf { name: "", value: root, place: (0, 0), number: 0 }, 0)],
        vec![false; heap.lists.len()],
    );
    while let Some((leaf, depth)) = pending.pop() {
        ensure!(depth < MAX_MODULE_DEPTH, over_limit(MAX_MODULE_DEPTH, "nested objects"));
        let (list, first, step) = match leaf.value {
            Value::List(list) => (list, 0, 1),
            Value::Dict(list) => (list, 1, 2),
            Value::Object(_, list) if std::mem::replace(&mut is_visited[list], true) => continue,
            Value::Object(_, list) => (list, 1, 2),
            _ => {
                found.push(Leaf { number: found.len(), ..leaf });
                continue;
            }
        };
        let (items, start) = (&heap.lists[list], pending.len());
        run.graph.spend((items.len() + 1) * size_of::<Leaf>())?;
        // The last to be visited goes onto the stack first.
        for at in (first..items.len()).step_by(step).rev() {
            let mut inner = Leaf { value: items[at], place: (list, at), ..leaf };
            let mut rank = pending.len() - start;
            if let (Value::Object(..), Value::Text(name)) = (leaf.value, items[at - first]) {
                inner.name = name;
                let is_object = |leaf: &Leaf<'_>| matches!(leaf.value, Value::Object(..));
                rank = pending[start..].partition_point(|(other, _)| {
                    is_object(other) || (!is_object(&inner) && other.name > name)
                });
                run.graph.take_steps((pending.len() - start - rank) / 8)?;
            }
            pending.insert(start + rank, (inner, depth + 1));
        }
    }
    Ok(found)
}

/// The module's leaves before and after a run, with whether each has changed.
fn compared<'a>(
    run: &Run<'a>,
    before: &Heap<'a>,
    root: Value<'a>,
) -> Result<Vec<(Leaf<'a>, Leaf<'a>, bool)>> {
    let after = run.heap.borrow();
    for constant in leaves(run, before, Value::List(run.constants))? {
        let is_kept = |view| {
            Some(view) == constant.view(&after)
                && before.writes_into(view) == after.writes_into(view)
        };
        ensure!(
            constant.view(before).is_none_or(is_kept),
            unsupported(format_args!("writes into a constant"))
        );
    }
    let (old, new) = (leaves(run, before, root)?, leaves(run, &after, root)?);
    let mut all = Vec::new();
    for at in 0..old.len().max(new.len()) {
        let name = old.get(at).or(new.get(at)).map_or("", |leaf| leaf.name);
        let refusal = || {
            unsupported(format_args!(
                "changes the attribute '{name}' in more than a tensor's values"
            ))
        };
        let (Some(&old), Some(&new)) = (old.get(at), new.get(at)) else { bail!(refusal()) };
        let has_changed = match (old.view(before), new.view(&after)) {
            _ if old.name != new.name => bail!(refusal()),
            (Some(first), Some(last)) => {
                let kind = |heap: &Heap<'_>, view: &View| {
                    let data_type = heap.storages[view.storage].contents.data_type;
                    (!data_type.is_float()).then_some(data_type)
                };
                ensure!(
                    first.at.shape == last.at.shape && kind(before, first) == kind(&after, last),
                    refusal()
                );
                first != last || before.writes_into(first) != after.writes_into(first)
            }
            _ if old.value == new.value
                || old.value.number().is_some_and(f64::is_nan)
                    && new.value.number().is_some_and(f64::is_nan) =>
            {
                false
            }
            _ => bail!(refusal()),
        };
        all.push((old, new, has_changed));
    }
    Ok(all)
}

/// The leaves of `before` that differ after the run.
///
/// The graph gives each its own memory. That is right unless one is written in place while it
/// shares its memory with another, as it may since it was saved or since the last step.
pub fn changed<'a>(run: &Run<'a>, before: &Heap<'a>, root: Value<'a>) -> Result<Vec<Leaf<'a>>> {
    let (all, after) = (compared(run, before, root)?, run.heap.borrow());
    let is_written = |leaf: &Leaf<'_>| {
        leaf.view(before).is_some_and(|view| before.writes_into(view) != after.writes_into(view))
    };
    let writes_in_place = all.iter().any(|(old, ..)| is_written(old));
    let constants = leaves(run, before, Value::List(run.constants))?;
    let mut changed = Vec::new();
    for &(old, new, _) in all.iter().filter(|(.., has_changed)| *has_changed) {
        run.graph.take_steps((all.len() + constants.len()) / 4)?;
        let group =
            |leaf: &Leaf<'_>, heap: &Heap<'_>| Some(heap.storages[leaf.view(heap)?.storage].group);
        let shares = |first: &Leaf<'_>, last: &Leaf<'_>| {
            group(first, before) == group(&old, before)
                || group(last, &after) == group(&new, &after)
        };
        let is_shared = all.iter().filter(|(first, last, _)| shares(first, last)).count() > 1
            || constants.iter().any(|constant| shares(constant, constant))
            || new.view(&after).is_some_and(|view| view.at.repeats());
        ensure!(
            !(writes_in_place && is_shared),
            unsupported(format_args!("writes into state while '{}' shares its memory", old.name))
        );
        changed.push(old);
    }
    Ok(changed)
}

pub fn values(run: &Run<'_>, leaves: &[Leaf<'_>]) -> Result<Vec<Array>> {
    let mut values = Vec::new();
    for tensor in leaves.iter().filter_map(Leaf::tensor) {
        values.push(run.read(&run.view(tensor))?);
    }
    Ok(values)
}

/// Puts an input in the place of each leaf. Inputs are zero when an episode starts, so where a leaf
/// is not, the graph takes its stored values until `started` is set.
pub fn carry<'a>(run: &Run<'a>, changed: &[Leaf<'a>]) -> Result<Vec<Carried<'a>>> {
    let (graph, mut carried) = (&run.graph, Vec::new());
    let started = graph.computed(STARTED_INPUT.to_owned(), batch_of(&[1]), &[], DataType::F32)?;
    let has_started = graph.with_scalar("Greater", &started, 0.0)?;
    for (leaf, start) in changed.iter().zip(values(run, changed)?) {
        graph.spend(VIEW_BYTES + start.len())?;
        graph.is_narrowed.update(|so_far| so_far || start.data_type == DataType::F64);
        let input = format!("state/{}", carried.len());
        let mut now = ports::state_input(graph, input.clone(), &start.shape, start.data_type)?;
        let is_preset =
            start.constant().is_some_and(|stored| stored.iter_f64().any(|value| value != 0.0));
        if is_preset {
            now = graph.choice(&has_started, &now, &start)?;
        }
        let tensor = run.new_tensor(now)?;
        let mut heap = run.heap.borrow_mut();
        // A list that two attributes share would be set twice.
        let held = std::mem::replace(&mut heap.lists[leaf.place.0][leaf.place.1], tensor);
        ensure!(
            held == leaf.value,
            unsupported(format_args!("has '{}' under two names", leaf.name))
        );
        carried.push(Carried { name: leaf.name, input, is_preset, end: start });
    }
    Ok(carried)
}

/// Takes each one's value after the run. Nothing else may have changed.
pub fn finish<'a>(
    run: &Run<'a>,
    before: &Heap<'a>,
    root: Value<'a>,
    changed: &[Leaf<'a>],
    carried: &mut [Carried<'a>],
) -> Result<()> {
    let mut slots = changed.iter().zip(carried).peekable();
    for (old, new, has_changed) in compared(run, before, root)? {
        match (slots.next_if(|(leaf, _)| leaf.number == old.number), new.tensor()) {
            (Some((_, carried)), Some(tensor)) => carried.end = run.read(&run.view(tensor))?,
            _ => ensure!(
                !has_changed,
                unsupported(format_args!("changes '{}' only at times", old.name))
            ),
        }
    }
    Ok(())
}
