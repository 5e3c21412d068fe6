//! A model that is loaded in a worker.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use rldb_abi::TensorInfo;
use rldb_engine::Source;
use rldb_measure::to_ms;
use rldb_onnx::Port;
use rldb_onnx::signature::{InputRole, OutputRole, Signature};
use rldb_platform::Scheduling;
use rldb_record::{Backend, Body, LoadParts, Record, fill};
use rldb_tensor::Tensor;

use crate::Job;
use crate::label::Label;
use crate::model_file::{ModelFile, Plan, Prepared};
use crate::open_backend::{Delivery, OpenBackend};
use crate::output::Console;
use crate::rows::output_batch_axis;
use crate::worker::protocol::{Described, Reply, Request};

/// Calls go to a worker in portions of about this much input and output.
const PORTION_BYTES: usize = 1 << 20;

pub const OUT_OF_TURN: &str = "the backend's process answered out of turn";

pub struct Runner {
    pub backend: OpenBackend,
    /// Its inputs and outputs are those below, in order.
    pub signature: Signature,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    pub batch_size: usize,
    /// What it was first loaded for.
    pub plan: Plan,
    pub threads: usize,
    pub load_parts: LoadParts,
    pub warnings: Vec<String>,
    options: Vec<(String, String)>,
}

impl Runner {
    pub fn load(
        mut backend: OpenBackend,
        model: &ModelFile,
        prepared: &Prepared,
        options: Vec<(String, String)>,
        threads: usize,
        console: &mut Console,
    ) -> Result<Runner> {
        let request = LoadOn { model, prepared, options: &options, threads, profile: false };
        let loaded = request.send(&mut backend, console)?;
        let mut warnings = model.warnings();
        warnings.extend(loaded.warnings);
        let used = backend.id.options.get("threads").and_then(|used| used.parse().ok());
        let used = used.unwrap_or(threads);
        if used < threads {
            warnings
                .push(format!("{} uses {used} of the {threads} threads allowed", backend.id.name));
        }
        let load_parts = fill!(LoadParts {
            prepare_ms: to_ms(prepared.ns),
            backend_start_ms: to_ms(backend.abilities.start_ns),
            compile_ms: to_ms(loaded.ns),
        });
        let Loaded { signature, inputs, outputs, batch_size, .. } = loaded;
        Ok(Runner {
            backend,
            signature,
            inputs,
            outputs,
            batch_size,
            plan: prepared.plan.clone(),
            threads: used,
            load_parts,
            warnings,
            options,
        })
    }

    /// Replaces the model in the same worker with another form of it.
    pub fn reload(
        &mut self,
        model: &ModelFile,
        plan: &Plan,
        profile: bool,
        console: &mut Console,
    ) -> Result<()> {
        let (prepared, options) = (&model.prepare(plan)?, &self.options);
        let request = LoadOn { model, prepared, options, threads: self.threads, profile };
        Loaded {
            signature: self.signature,
            inputs: self.inputs,
            outputs: self.outputs,
            batch_size: self.batch_size,
            ..
        } = request.send(&mut self.backend, console)?;
        Ok(())
    }

    /// The same backend, with the same options, in a new worker.
    pub fn copy(
        &self,
        model: &ModelFile,
        plan: &Plan,
        threads: usize,
        console: &mut Console,
    ) -> Result<Runner> {
        let OpenBackend { id, worker, .. } = &self.backend;
        let source = Source::from_parts(id.name.clone(), id.path.as_ref().map(Into::into));
        let backend = OpenBackend::start(&source, worker.timeout(), &Scheduling::default())?;
        Runner::load(backend, model, &model.prepare(plan)?, self.options.clone(), threads, console)
    }

    /// In an environment the wrappers are applied, so the user need not.
    pub fn drop_wrapper_warning(&mut self) {
        self.warnings.retain(|warning| !warning.starts_with(rldb_import::WRAPPER_WARNING));
    }

    pub fn record(&self, job: &Job, body: Body, options: BTreeMap<String, String>) -> Record {
        let mut record = job.record(body);
        record.backend = Some(self.backend.id.clone());
        record.options = options;
        record.warnings = self.warnings.clone();
        record
    }

    pub fn output_indices(&self, role: OutputRole) -> Vec<usize> {
        indices_of(&self.signature, role)
    }

    /// Runs once for each of `resets`. Each of `feeds` is an input's index and its tensors, stacked
    /// on a new first axis; so are the outputs. A mask that is not fed is all true.
    pub fn call(
        &mut self,
        mut feeds: Vec<(usize, Tensor)>,
        resets: &[bool],
    ) -> Result<Vec<Tensor>> {
        let stacked = |info: &TensorInfo| [&[resets.len()], &info.shape[..]].concat();
        for (index, (input, info)) in self.signature.inputs.iter().zip(&self.inputs).enumerate() {
            if input.role == InputRole::Mask && !feeds.iter().any(|(fed, _)| *fed == index) {
                feeds.push((index, Tensor::filled(info.data_type, &stacked(info), 1.0)?));
            }
        }
        for output in &self.outputs {
            rldb_tensor::checked_size(output.data_type, &stacked(output))
                .context("use fewer rows")?;
        }
        let call_bytes: usize =
            self.inputs.iter().chain(&self.outputs).map(TensorInfo::size_bytes).sum();
        let portion = (PORTION_BYTES / call_bytes.max(1)).max(1);
        let mut collected = vec![Vec::new(); self.outputs.len()];
        for (number, resets) in resets.chunks(portion).enumerate() {
            let slices = feeds.iter().map(|(index, tensor)| {
                let size = self.inputs[*index].size_bytes();
                &tensor.bytes()[number * portion * size..][..resets.len() * size]
            });
            let fed = feeds.iter().map(|(index, _)| *index).collect();
            let request = Request::Call { fed, resets: resets.to_vec() };
            let (_, outputs) = self.backend.worker.ask(&request, &slices.collect::<Vec<_>>())?;
            collected.iter_mut().zip(outputs).for_each(|(all, part)| all.extend(part));
        }
        let tensor = |(info, bytes): (&TensorInfo, _)| {
            Tensor::from_bytes(info.data_type, stacked(info), bytes)
        };
        self.outputs.iter().zip(collected).map(tensor).collect()
    }
}

fn indices_of(signature: &Signature, role: OutputRole) -> Vec<usize> {
    (0..signature.outputs.len()).filter(|&index| signature.outputs[index].role == role).collect()
}

struct LoadOn<'a> {
    model: &'a ModelFile,
    prepared: &'a Prepared,
    options: &'a [(String, String)],
    threads: usize,
    profile: bool,
}

struct Loaded {
    signature: Signature,
    inputs: Vec<TensorInfo>,
    outputs: Vec<TensorInfo>,
    batch_size: usize,
    ns: u64,
    warnings: Vec<String>,
}

impl LoadOn<'_> {
    fn send(&self, backend: &mut OpenBackend, console: &mut Console) -> Result<Loaded> {
        let mut options = self.options.to_vec();
        self.model.label().map(|label| label.add_device(&mut options)).transpose()?;
        self.model.add_observed(&backend.abilities.option_keys, &mut options);
        let request = Request::Load {
            location: self.model.id.path.clone(),
            batch_size: self.prepared.batch_size.unwrap_or(1),
            threads: self.threads,
            options: options.clone(),
            profile: self.profile,
        };
        let graph = self.prepared.graph.as_ref().zip(self.prepared.encoded.as_deref());
        let graph = graph.map(|(graph, encoded)| Delivery { graph, encoded, pinned: graph });
        let mut warnings = Vec::new();
        let (reply, _) = backend.deliver(&request, &options, graph, &mut warnings, console)?;
        let Reply::Loaded { inputs, outputs, ns, .. } = reply else { bail!(OUT_OF_TURN) };
        self.model.take_description(&mut backend.id)?;
        for (key, value) in self.model.label().into_iter().flat_map(Label::build_settings) {
            backend.id.options.entry(key.to_owned()).or_insert(value.to_owned());
        }
        let infos = |all: Vec<Described>| {
            all.into_iter()
                .map(Described::into_info)
                .collect::<Option<Vec<_>>>()
                .context(OUT_OF_TURN)
        };
        let mut loaded = self.interpret(infos(inputs)?, infos(outputs)?, &backend.id)?;
        let (Reply::Done { ns: bind_ns }, _) = backend.worker.ask(&loaded.bind_request()?, &[])?
        else {
            bail!(OUT_OF_TURN)
        };
        loaded.ns = ns + bind_ns;
        loaded.warnings.extend(warnings);
        Ok(loaded)
    }

    /// Gives roles to the tensors that the backend describes.
    fn interpret(
        &self,
        inputs: Vec<TensorInfo>,
        outputs: Vec<TensorInfo>,
        backend: &Backend,
    ) -> Result<Loaded> {
        let (signature, batch_size, warning) = match self.graph_signature(&inputs, &outputs) {
            Some(signature) => (signature, self.prepared.batch_size.unwrap_or(1), None),
            None => {
                let ports = |all: &[TensorInfo]| -> Vec<Port> {
                    all.iter()
                        .map(|info| Port::fixed(&info.name, info.data_type, &info.shape))
                        .collect()
                };
                let mut signature = self.model.signature_of(&ports(&inputs), &ports(&outputs))?;
                if let Some(size) = backend.options.get("batch_size") {
                    signature.assume_batch(size.parse()?);
                }
                let batch_size =
                    self.prepared.batch_size.or(signature.batch.only_size()).unwrap_or(1);
                self.model.input_shapes(&signature, batch_size, &Plan::default())?;
                let warning = self.prepared.graph.as_ref().map(|_| {
                    format!(
                        "{} describes other tensors, so it may not run this graph",
                        backend.name
                    )
                });
                (signature, batch_size, warning)
            }
        };
        for (output, info) in signature.outputs.iter().zip(&outputs) {
            if output.role != OutputRole::Other {
                output_batch_axis(&signature, &info.name, &info.shape, batch_size)?;
            }
        }
        Ok(Loaded {
            signature,
            inputs,
            outputs,
            batch_size,
            ns: 0,
            warnings: Vec::from_iter(warning),
        })
    }

    /// The graph's own signature, less the pruned outputs, if the backend agrees with it.
    fn graph_signature(&self, inputs: &[TensorInfo], outputs: &[TensorInfo]) -> Option<Signature> {
        let prepared = self.prepared.graph.as_ref()?;
        let given = prepared.inputs().iter().map(|port| (&port.name, port.fixed_shape()));
        let agrees = given.eq(inputs.iter().map(|info| (&info.name, Some(info.shape.clone()))))
            && prepared
                .outputs()
                .iter()
                .map(|port| &port.name)
                .eq(outputs.iter().map(|info| &info.name));
        let mut signature = self.model.graph().filter(|_| agrees)?.signature.clone();
        signature.outputs.retain(|output| outputs.iter().any(|info| info.name == output.port.name));
        Some(signature)
    }
}

impl Loaded {
    fn bind_request(&self) -> Result<Request> {
        let mut states = Vec::new();
        for (index, input) in self.signature.inputs.iter().enumerate() {
            if let InputRole::State { output } = &input.role {
                let source = self.outputs.iter().position(|info| info.name == *output);
                states.push((
                    source.with_context(|| format!("there is no output '{output}'"))?,
                    index,
                ));
            }
        }
        let actions = indices_of(&self.signature, OutputRole::Action);
        ensure!(!actions.is_empty(), "no output is the action; name one with --action-output");
        Ok(Request::Bind { states, actions })
    }
}
