//! The graph that `export` writes: the source's own, or that and the files that feed it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rldb_onnx::signature::{OutputRole, Overrides, Topic};
use rldb_onnx::{Model, Port, metadata};
use rldb_policy::internal::{Graph, ModelFile, read_graph, resolve};

use super::Settings;
use crate::{Job, ModelOptions, ours};

pub(super) fn open(job: &mut Job, settings: &Settings) -> Result<ModelFile> {
    let Settings { source, model_options: options, joined, feeds, .. } = settings;
    if joined.is_empty() {
        ensure!(feeds.is_empty(), "--feed needs the file that it comes from; add --join FILE");
        return job.open_model(source, options);
    }
    // The user's word on inputs is about those of the whole, which the policy alone may lack.
    let Overrides { action_outputs, scores_outputs, .. } = options.overrides.clone();
    let overrides = Overrides { action_outputs, scores_outputs, ..Overrides::default() };
    let policy = job.open_model(source, &ModelOptions { overrides, ..options.clone() })?;
    let graph = policy.graph().context("it has no graph to join; name its ONNX file")?;
    if let Some(doubt) = graph.signature.doubts.iter().find(|it| it.topic == Topic::Action) {
        bail!(Topic::Action.with(format!("{doubt}. A joined file records it, so name it now")));
    }

    let (mut stages, mut files) = (Vec::new(), policy.files.clone());
    let mut warnings = policy.import_warnings.clone();
    for location in joined {
        let path = resolve(location);
        job.output.protect(&path)?;
        let read = read_graph(&path).with_context(|| location.clone())?;
        add_stage(&mut stages, &path, read.model);
        files.push(path);
        files.extend(read.weight_files);
        warnings.extend(read.warnings);
    }
    add_stage(&mut stages, &resolve(source), graph.model.clone());
    let model = rldb_import::join(&stages, feeds, &options.overrides, options.import.opset)?;

    let mut overrides = options.overrides.clone();
    let heads = graph.signature.outputs_with(OutputRole::Action);
    overrides.action_outputs = heads.map(|head| head.port.name.clone()).collect();
    let options = ModelOptions { overrides, ..ModelOptions::default() };
    let mut whole = ModelFile::of_graph(source, model, &options)?;
    // Names and shapes pair state within one file. Between two, they more likely show a missing feed.
    let has = |ports: &[Port], name: &str| ports.iter().any(|port| port.name == name);
    for input in whole.graph().into_iter().flat_map(|whole| &whole.signature.inputs) {
        let (name, Some(output)) = (&input.port.name, input.role.fed_from()) else { continue };
        ensure!(
            has(graph.model.inputs(), name) == has(graph.model.outputs(), output)
                || options.overrides.states.iter().any(|(named, _)| named == name),
            Topic::State.with(format!(
                "'{name}' would get '{output}' of another file a step late, as state; add --feed \
                 {output}={name} if it is of the same step, or else say what '{name}' is"
            ))
        );
    }
    (whole.files, whole.import_warnings) = (files, warnings);
    // A role that is in doubt is not recorded, which the user should hear now.
    whole.import_warnings = whole.warnings();
    Ok(whole)
}

/// A file goes by its name less the suffix, and by its place too if an earlier one has that name.
fn add_stage(stages: &mut Vec<(String, Model)>, path: &Path, model: Model) {
    let mut name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    if stages.iter().any(|(taken, _)| *taken == name) {
        name = format!("{name}_{}", stages.len() + 1);
    }
    stages.push((name, model));
}

/// A graph that was joined from several files keeps the roles that it is exported with.
pub(super) fn encode(Graph { model, signature }: &Graph) -> Vec<u8> {
    // A file that states only its state has said nothing of an order, and must not be given one.
    if model.metadata(metadata::STATE).and(model.metadata(metadata::OBSERVATION_ROW)).is_none() {
        return ours::encode_marked(model);
    }
    let mut model = model.clone();
    signature.state_roles(&mut model);
    ours::encode_marked(&model)
}
