//! Clips the action of a graph whose importer, if it had one, did not apply the bounds.

use anyhow::Result;
use rldb_onnx::facts::Facts;
use rldb_onnx::signature::{Output, OutputRole};

use super::{Graph, ModelFile, Plan};

pub(super) fn clipped(file: &ModelFile, Graph { model, signature }: &Graph) -> Result<Vec<u8>> {
    // Exporters often leave the length of an output open, though the graph fixes it.
    let pinned = file.prepare(&Plan::default()).ok().and_then(|prepared| prepared.graph);
    let facts = pinned.as_ref().map(Facts::of);
    let width = |head: &Output| match facts.as_ref().and_then(|facts| facts.get(&head.port.name)) {
        // With nothing but a batch axis, it has one value for each observation.
        Some(fact) if fact.element_count() == signature.batch.only_size().unwrap_or(1) => Some(1),
        Some(fact) => fact.shape.last().copied(),
        None => head.port.dims().last()?.fixed(),
    };
    let continuous = (signature.outputs_with(OutputRole::Action))
        .filter(|head| head.port.data_type.is_float() && !head.is_named_as_scores());
    let heads: Vec<_> = continuous.map(|head| (&head.port, width(head))).collect();
    let size_of = |head: &Output| {
        let count = facts.as_ref()?.get(&head.port.name)?.element_count();
        count.checked_div(signature.batch.only_size().unwrap_or(1))
    };
    let all = || signature.outputs_with(OutputRole::Action);
    let size = all().try_fold(0, |sum: usize, head| sum.checked_add(size_of(head)?));
    let size = size.filter(|_| all().count() == heads.len());
    rldb_import::with_clip(model, &heads, size, &file.options.import)
}
