//! Puts several graphs into one, in which the outputs of some are the inputs of others.

mod feeds;
mod links;

use anyhow::{Context, Result, ensure};
pub use feeds::join;
pub use links::Feed;
use rldb_onnx::build::Builder;
use rldb_onnx::proto::Graph;
use rldb_onnx::{Model, Port};
use rldb_record::ErrorCode;

/// Graphs are brought to this opset at least, so that what is added between them has one form.
const FIRST_OPSET: i64 = 13;

pub(crate) const MAX_STAGES: usize = 64;

/// An input or an output of the joined graph.
pub(crate) struct Exposed<'a> {
    pub port: Port,
    /// The stage whose name tells it from another port of its name. Without one, it keeps its name.
    pub stage: Option<&'a str>,
}

/// Gives each port a name of its own: the plain one if that is free, and otherwise `stage/name`. An
/// input and an output of one stage get `_in` and `_out`, as LEAPP gives them in ONNX.
pub(crate) fn name_apart<'a>(
    inputs: &mut [Exposed<'a>],
    outputs: &mut [Exposed<'a>],
) -> Result<()> {
    for attempt in 0..3 {
        let names: Vec<String> =
            inputs.iter().chain(&*outputs).map(|it| it.port.name.clone()).collect();
        for (at, name) in names.iter().enumerate() {
            // The metadata lists them in lines, and pairs them with a tab.
            ensure!(
                !name.contains(char::is_control),
                "{name:?} is no fit name; rename that tensor"
            );
            if names.iter().filter(|other| *other == name).count() == 1 {
                continue;
            }
            ensure!(attempt < 2, "two of its tensors are named '{name}'; rename one");
            let (exposed, end) = match at.checked_sub(inputs.len()) {
                None => (&mut inputs[at], "in"),
                Some(at) => (&mut outputs[at], "out"),
            };
            match exposed.stage {
                Some(stage) if attempt == 0 => exposed.port.name = format!("{stage}/{name}"),
                Some(_) => exposed.port.name = format!("{name}_{end}"),
                None => {}
            }
        }
    }
    Ok(())
}

pub(crate) struct Joiner {
    /// For the nodes between the stages.
    pub builder: Builder,
    opset: i64,
    stages: usize,
}

impl Joiner {
    /// `latest` is the latest opset among the stages, and `asked` the one that the user chose.
    pub fn new(inputs: &[Exposed<'_>], latest: i64, asked: Option<i64>) -> Result<Joiner> {
        let least = latest.max(FIRST_OPSET);
        let opset = asked.unwrap_or(least);
        ensure!(
            opset >= least,
            ErrorCode::Opset.with(format!(
                "its parts need opset {least}, and cannot be taken back to {opset}; choose {least} \
                 or later, or leave it out"
            ))
        );
        let mut builder = Builder::new(opset);
        builder.proto.graph.inputs.extend(inputs.iter().map(|input| input.port.to_proto()));
        Ok(Joiner { builder, opset, stages: 0 })
    }

    /// Adds a stage that reads one of `values` for each of its inputs, and returns the values that
    /// are its outputs.
    pub fn add(&mut self, name: &str, model: &Model, values: &[String]) -> Result<Vec<String>> {
        let mut stage = rldb_quantize::with_opset(model, self.opset)?;
        // The number keeps the values of two stages apart, whatever the stages are called.
        let prefix = format!("{}.{name}/", self.stages);
        self.stages += 1;
        rename(&mut stage.graph, &prefix, model.inputs(), values);

        let whole = &mut self.builder.proto;
        whole.ir_version = whole.ir_version.max(stage.ir_version);
        for import in stage.opset_import {
            let domain = if import.domain == "ai.onnx" { "" } else { &import.domain };
            match whole.opset_import.iter().find(|known| known.domain == domain) {
                // Exporters also declare domains that none of their nodes uses.
                _ if stage.graph.all_nodes().iter().all(|node| node.domain != domain) => {}
                Some(known) => ensure!(
                    known.version == import.version,
                    "it has version {} of the operators '{domain}', and an earlier part has {}; \
                     export both with one version",
                    import.version,
                    known.version
                ),
                None => whole.opset_import.push(import),
            }
        }
        whole.graph.initializers.append(&mut stage.graph.initializers);
        whole.graph.nodes.append(&mut stage.graph.nodes);
        Ok(stage.graph.outputs.iter().map(|output| output.name.clone()).collect())
    }

    /// One value may come out under several names, or be an input too.
    pub fn output(&mut self, value: &str, port: &Port) {
        self.builder.node("Identity", &[value], &[&port.name], &[]);
        self.builder.proto.graph.outputs.push(port.to_proto());
    }

    pub fn finish(self) -> Result<Model> {
        const CLASH: &str = "its parts cannot be joined";
        let input_count = self.builder.proto.graph.inputs.len();
        let mut model = self.builder.finish().context(CLASH)?;
        // Reading a graph takes an input that has the name of a weight for that weight.
        ensure!(model.inputs().len() == input_count, "{CLASH}: an input is named like a weight");
        model.prune();
        Ok(model)
    }
}

/// Each of `inputs` becomes one of `values`, and every other name gets the prefix.
fn rename(graph: &mut Graph, prefix: &str, inputs: &[Port], values: &[String]) {
    let change = |name: &mut String| match inputs.iter().position(|input| input.name == *name) {
        Some(at) => name.clone_from(&values[at]),
        None if name.is_empty() => {}
        None => name.insert_str(0, prefix),
    };
    graph.value_info.clear();
    for port in graph.inputs.iter_mut().chain(&mut graph.outputs) {
        change(&mut port.name);
    }
    for weight in &mut graph.initializers {
        change(&mut weight.name);
    }
    for node in &mut graph.nodes {
        if !node.name.is_empty() {
            node.name.insert_str(0, prefix);
        }
        node.inputs.iter_mut().chain(&mut node.outputs).for_each(change);
        for inner in node.attributes.iter_mut().filter_map(|attribute| attribute.graph.as_mut()) {
            rename(inner, prefix, inputs, values);
        }
    }
}
