//! Which of a bundle's outputs are the action, and which joints it moves.

use rldb_onnx::{Model, metadata};
use rldb_record::{Warning, WarningCode};

use super::description::{Description, Origin, Slot};

impl Slot<'_> {
    /// LEAPP's kinds were `target/joint/position` and the like, and are becoming `joint/position`.
    fn is_target(&self) -> bool {
        self.kind.starts_with("target/") || (self.kind.starts_with("joint/") && !self.is_gain())
    }

    fn is_gain(&self) -> bool {
        let quantity = self.kind.rsplit('/').next();
        matches!(quantity, Some("kp" | "kd" | "stiffness" | "damping"))
    }
}

/// LEAPP lists only the outputs that feed nothing, so it leaves out a target that is also fed back
/// as the last action.
pub(super) fn publish_fed_back_targets(bundle: &mut Description<'_>) {
    if bundle.published.iter().all(|&output| !bundle.outputs[output].is_target()) {
        let is_fed_back = |&output: &usize| bundle.origins.contains(&Origin::Feedback(output));
        let targets = (0..bundle.outputs.len()).filter(|&at| bundle.outputs[at].is_target());
        bundle.published.splice(0..0, targets.filter(is_fed_back).collect::<Vec<_>>());
    }
}

/// States the action in the metadata of `model`, whose first outputs are the published ones.
///
/// It is the targets, or else the one output that is no gain, together with the gains that the
/// policy computes. Constant gains would only thin out its errors. Where the kinds do not settle it,
/// nothing is stated, and the outputs are weighed as in any ONNX file.
pub(super) fn state_action(bundle: &Description<'_>, model: &mut Model) -> Option<Warning> {
    let inputs = model.inputs().iter().map(|input| input.name.as_str());
    let varying = model.graph().downstream(inputs, |node, reached| {
        (reached && !matches!(node.standard_op(), Some("Shape" | "Size"))) || node.samples()
    });
    let mut outputs = Vec::new();
    for (&index, port) in bundle.published.iter().zip(model.outputs()) {
        if varying.contains(port.name.as_str()) {
            outputs.push((&bundle.outputs[index], port.name.as_str()));
        }
    }
    let has_target = outputs.iter().any(|(slot, _)| slot.is_target());
    if !has_target && outputs.iter().filter(|(slot, _)| !slot.is_gain()).count() != 1 {
        return None;
    }
    let (mut heads, mut others, mut moving) = (Vec::new(), Vec::new(), Vec::new());
    for (slot, name) in outputs {
        if slot.is_gain() {
            heads.push(name);
        } else if slot.is_target() || !has_target {
            heads.push(name);
            moving.push(slot);
        } else {
            others.push(name);
        }
    }
    let warning = (!others.is_empty()).then(|| {
        WarningCode::GuessedAction.with(format!(
            "the bundle does not mark '{}' as a target, so no verdict covers it; if the robot acts \
             on it, name each output that it acts on",
            others.join("' or '")
        ))
    });
    model.set_metadata(metadata::ACTION_OUTPUTS, heads.join("\n"));
    state_joints(bundle, &moving, model);
    warning
}

fn state_joints(bundle: &Description<'_>, moving: &[&Slot<'_>], model: &mut Model) {
    let mut joints = Vec::new();
    for slot in moving {
        let is_for_joints = slot.kind.is_empty() || slot.kind.contains("joint");
        // The list has commas between its names.
        let is_plain = |label: &&str| metadata::items(label) == [*label];
        if !is_for_joints || slot.labels.is_empty() || !slot.labels.iter().all(is_plain) {
            return;
        }
        // Positions and velocities may be targets for the same joints.
        if joints != slot.labels {
            joints.extend(&slot.labels);
        }
    }
    model.set_metadata(metadata::JOINT_NAMES, joints.join(","));

    // A log's columns are put in the order of the joints, which must then be the inputs' own.
    let labels = bundle.observed.iter().map(|&input| &bundle.inputs[input].labels);
    let known = rldb_onnx::places(joints.iter().copied());
    let mut orders = labels.filter(|labels| labels.iter().any(|label| known.contains_key(label)));
    let Some(first) = orders.next() else { return };
    if !orders.all(|other| other == first) {
        model.set_metadata(metadata::OBSERVED_JOINTS, String::new());
    } else if *first != joints {
        model.set_metadata(metadata::OBSERVED_JOINTS, first.join(","));
    }
}
