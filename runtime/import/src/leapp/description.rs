//! A bundle's YAML: its stages, their tensors, and where each input comes from.

use anyhow::{Context, Result, bail, ensure};
use rldb_onnx::Port;
use rldb_tensor::DataType;
use rldb_yaml::{Node, Value};

use crate::join::MAX_STAGES;

/// Of inputs, and of outputs, in all the stages together.
const MAX_TENSORS: usize = 1024;
const REMEDY: &str = "export the bundle again";

pub(super) struct Description<'a> {
    pub stages: Vec<Stage<'a>>,
    /// Those of all the stages, in the file's order.
    pub inputs: Vec<Slot<'a>>,
    pub outputs: Vec<Slot<'a>>,
    /// One for each of `inputs`.
    pub origins: Vec<Origin>,
    /// The indices of the pipeline's own inputs and outputs, in the order that it lists them.
    pub observed: Vec<usize>,
    pub published: Vec<usize>,
    pub initial_values: Option<&'a str>,
    pub frequency_hz: Option<f64>,
}

pub(super) struct Stage<'a> {
    pub name: &'a str,
    pub path: Option<&'a str>,
    pub backend: &'a str,
    pub sha256: Option<&'a str>,
}

/// An input or an output of a stage.
pub(super) struct Slot<'a> {
    pub stage: usize,
    /// `stage/name`, as the pipeline and the initial values name it.
    pub key: String,
    pub port: Port,
    /// Such as `target/joint/position`. It is empty where the file gives none.
    pub kind: &'a str,
    /// The labels along its last axis, if it has them.
    pub labels: Vec<&'a str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Observed,
    /// The index of an output, as it is in this step.
    Output(usize),
    /// The index of an output, as it was in the step before.
    Feedback(usize),
}

pub(super) fn is_bundle(root: &Node) -> bool {
    ["models", "pipeline"].iter().all(|key| root.get(key).and_then(Node::as_map).is_some())
}

fn fault(node: &Node, what: &str) -> anyhow::Error {
    anyhow::anyhow!("line {}: {what}; {REMEDY}", node.line)
}

fn field<'a>(node: &'a Node, key: &str) -> Result<&'a Node> {
    node.get(key).ok_or_else(|| fault(node, &format!("'{key}' is missing")))
}

fn text(node: &Node) -> Result<&str> {
    node.as_text().ok_or_else(|| fault(node, "a name is expected"))
}

fn optional_text<'a>(node: &'a Node, key: &str) -> Result<Option<&'a str>> {
    node.get(key).filter(|value| !value.is_null()).map(text).transpose()
}

fn list(node: &Node) -> Result<&[Node]> {
    node.as_list().ok_or_else(|| fault(node, "a list is expected"))
}

fn entries<'a>(node: &'a Node, key: &str) -> Result<&'a [(String, Node)]> {
    match node.get(key).filter(|value| !value.is_null()) {
        Some(map) => map.as_map().ok_or_else(|| fault(map, "a mapping is expected")),
        None => Ok(&[]),
    }
}

fn find(slots: &[Slot<'_>], key: &str, node: &Node, side: &str) -> Result<usize> {
    let found = slots.iter().position(|slot| slot.key == key);
    found.ok_or_else(|| fault(node, &format!("no stage has the {side} '{key}'")))
}

impl<'a> Description<'a> {
    pub fn of(root: &'a Node) -> Result<Description<'a>> {
        let (models, pipeline) = (entries(root, "models")?, field(root, "pipeline")?);
        ensure!(models.len() <= MAX_STAGES, "it is over the limit of {MAX_STAGES} stages");
        let frequency = pipeline.get("configs").and_then(|configs| configs.get("frequency"));
        let mut bundle = Description {
            stages: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            origins: Vec::new(),
            observed: Vec::new(),
            published: Vec::new(),
            initial_values: optional_text(pipeline, "initial_values")?,
            frequency_hz: frequency
                .and_then(|it| it.as_number().or_else(|| it.as_text()?.parse().ok()))
                .filter(|&hz| hz > 0.0),
        };
        for (stage, (name, model)) in models.iter().enumerate() {
            let parameters = field(model, "parameters")?;
            bundle.stages.push(Stage {
                name,
                path: optional_text(parameters, "model_path")?,
                backend: optional_text(parameters, "backend")?.unwrap_or("none"),
                sha256: optional_text(parameters, "sha256sum")?,
            });
            for (side, slots) in [("inputs", &mut bundle.inputs), ("outputs", &mut bundle.outputs)]
            {
                for entry in list(field(model, side)?)? {
                    ensure!(
                        slots.len() < MAX_TENSORS,
                        "it is over the limit of {MAX_TENSORS} {side}"
                    );
                    let slot = Slot::of(stage, name, entry)?;
                    let is_new = slots.iter().all(|other| other.key != slot.key);
                    ensure!(is_new, fault(entry, &format!("'{}' is listed twice", slot.key)));
                    slots.push(slot);
                }
            }
        }
        bundle.connect(pipeline).map(|()| bundle)
    }

    fn connect(&mut self, pipeline: &Node) -> Result<()> {
        let mut fed = Vec::new();
        for (stage, names) in entries(pipeline, "inputs")? {
            for name in list(names)? {
                let input = find(&self.inputs, &format!("{stage}/{}", text(name)?), name, "input")?;
                fed.push((input, Origin::Observed));
                self.observed.push(input);
            }
        }
        for (stage, names) in entries(pipeline, "outputs")? {
            for name in list(names)? {
                let key = format!("{stage}/{}", text(name)?);
                let output = find(&self.outputs, &key, name, "output")?;
                let is_new = !self.published.contains(&output);
                ensure!(is_new, fault(name, &format!("'{key}' is listed twice")));
                self.published.push(output);
            }
        }
        for flow in ["data_flow", "feedback_flow"] {
            for (source, targets) in entries(pipeline, flow)? {
                let output = find(&self.outputs, source, targets, "output")?;
                for target in list(targets)? {
                    let input = find(&self.inputs, text(target)?, target, "input")?;
                    fed.push((input, self.origin(flow, output, input, target)?));
                }
            }
        }
        for (index, Slot { key, .. }) in self.inputs.iter().enumerate() {
            let mut own = fed.iter().filter(|(input, _)| *input == index);
            self.origins.push(match (own.next(), own.next()) {
                (Some(&(_, origin)), None) => origin,
                (None, _) => bail!(fault(pipeline, &format!("nothing feeds '{key}'"))),
                _ => bail!(fault(pipeline, &format!("'{key}' is fed twice"))),
            });
        }
        ensure!(!self.observed.is_empty(), fault(pipeline, "the pipeline has no inputs"));
        Ok(())
    }

    fn origin(&self, flow: &str, output: usize, input: usize, node: &Node) -> Result<Origin> {
        let (from, to) = (&self.outputs[output], &self.inputs[input]);
        let refusal = |why: &str| fault(node, &format!("'{}' feeds '{}', {why}", from.key, to.key));
        ensure!(
            (from.port.data_type, &from.port.shape) == (to.port.data_type, &to.port.shape),
            refusal("which has another type or shape")
        );
        // LEAPP's own runtime goes by the order of the stages, and its manual by the kind of flow.
        // They agree in every file that it writes.
        match (flow, from.stage < to.stage) {
            ("data_flow", true) => Ok(Origin::Output(output)),
            ("feedback_flow", false) => Ok(Origin::Feedback(output)),
            _ => bail!(refusal(&format!("but the order of the models does not fit a {flow}"))),
        }
    }
}

impl<'a> Slot<'a> {
    fn of(stage: usize, stage_name: &str, entry: &'a Node) -> Result<Slot<'a>> {
        let (name, dtype) = (text(field(entry, "name")?)?, text(field(entry, "dtype")?)?);
        let Some(&data_type) = DataType::ALL.iter().find(|known| known.name() == dtype) else {
            bail!(
                "line {}: '{name}' is {dtype}, which is not supported; export it as float32",
                entry.line
            );
        };
        let shape = shape(field(entry, "shape")?)?;
        rldb_tensor::checked_size(data_type, &shape).with_context(|| format!("'{name}'"))?;
        Ok(Slot {
            stage,
            key: format!("{stage_name}/{name}"),
            port: Port::fixed(name, data_type, &shape),
            kind: entry.get("kind").and_then(Node::as_text).unwrap_or_default(),
            labels: labels(entry)
                .filter(|all| Some(&all.len()) == shape.last())
                .unwrap_or_default(),
        })
    }
}

fn shape(node: &Node) -> Result<Vec<usize>> {
    // Early versions wrote the list as text.
    let parsed = node.as_text().and_then(|text| rldb_yaml::parse(text).ok());
    let mut shape = Vec::new();
    for length in list(parsed.as_ref().filter(|it| it.as_list().is_some()).unwrap_or(node))? {
        match length.value {
            Value::Integer(length @ 0..) => shape.push(length as usize),
            _ => bail!(fault(node, "a shape of fixed sizes is expected")),
        }
    }
    Ok(shape)
}

/// `axes` has a mapping for each axis. The older `element_names` is one list, or a list for each.
fn labels(entry: &Node) -> Option<Vec<&str>> {
    let names = match entry.get("axes") {
        Some(axes) => axes.as_list()?.last()?.get("names")?.as_list()?,
        None => {
            let all = entry.get("element_names")?.as_list()?;
            all.last()?.as_list().unwrap_or(all)
        }
    };
    names.iter().map(Node::as_text).collect()
}
