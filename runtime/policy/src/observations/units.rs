//! Finds observations in the wrong units or the wrong order, by the graph's own normaliser. The
//! model would still act on them, with every value at its clip.

use rldb_onnx::facts::Facts;
use rldb_onnx::normaliser::Normaliser;
use rldb_onnx::signature::{InputRole, OutputRole};

use super::ObservationFile;
use crate::internal::{Graph, ModelFile};

/// In deviations. A fall takes a few rows this far, and never most of them.
const FAR: f64 = 10.0;
/// This many values, in rows that are evenly spread, are enough for the medians.
const SAMPLED_VALUES: usize = 1 << 18;
const MIN_SAMPLED_ROWS: usize = 16;

impl ObservationFile {
    /// A note for each input that has such values. A file that does not fit the model gets none,
    /// since it is refused when it is used.
    pub(super) fn far_from_training(&self, model: &ModelFile) -> Option<Vec<String>> {
        let Graph { model: graph, signature } = model.graph().filter(|_| !self.holds_calls())?;
        let plan = self.plan(model, None).ok()?;
        let batch_size = signature.batch.only_size().unwrap_or(1);
        let shapes =
            signature.input_shapes(batch_size, &model.row_shapes(signature, &plan).ok()?).ok()?;
        let actions = signature.outputs_with(OutputRole::Action).map(|it| it.port.name.as_str());
        let prepared = graph.prepared(&shapes, &Vec::from_iter(actions)).ok()?;
        let facts = Facts::of(&prepared);
        let note = |index: usize| {
            let input = &signature.inputs[index];
            // An image's rows may come with their channels on another axis.
            let is_plain = input.role == InputRole::Observation && !input.is_image;
            let stored = self.stored(signature, index, "").ok()?.filter(|_| is_plain)?;
            let width: usize = input.row_of(&shapes[index]).iter().product();
            let normaliser = Normaliser::of(&prepared, &facts, &input.port.name, width)?;
            let count = Some(stored.len()).filter(|&all| width > 0 && all.is_multiple_of(width))?;
            let step = (count / width).div_ceil((SAMPLED_VALUES / width).max(MIN_SAMPLED_ROWS));
            let is_sampled = |at: usize| (at / width).is_multiple_of(step);
            let sampled = stored.iter_f64().enumerate().filter(|(at, _)| is_sampled(*at));
            let values: Vec<f64> = sampled.map(|(_, value)| value).collect();
            far_values(&normaliser, &values, width, &input.port.name)
        };
        Some((0..signature.inputs.len()).filter_map(note).collect())
    }
}

fn far_values(
    normaliser: &Normaliser,
    values: &[f64],
    width: usize,
    input: &str,
) -> Option<String> {
    let median_distance = |at: usize| {
        let column = values.iter().skip(at).step_by(width);
        let mut distances: Vec<f64> = column.map(|&value| normaliser.distance(at, value)).collect();
        distances.retain(|distance| distance.is_finite());
        distances.sort_unstable_by(f64::total_cmp);
        Some((at, *distances.get(distances.len() / 2)?))
    };
    let far: Vec<(usize, f64)> =
        (0..width).filter_map(median_distance).filter(|(_, distance)| *distance > FAR).collect();
    let (at, distance) = far.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(format!(
        "{} of the {width} values of '{input}' lie far outside what the graph's normaliser expects; \
         value {at} (from 0) is typically {distance:.0} deviations from its mean. Check the units \
         and the order of the columns, and that they are not normalised already",
        far.len()
    ))
}
