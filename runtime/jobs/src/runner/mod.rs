//! A model that is loaded in a worker.

mod loading;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use rldb_abi::TensorInfo;
use rldb_engine::Source;
use rldb_measure::to_ms;
use rldb_onnx::signature::{InputRole, OutputRole, Signature};
use rldb_platform::Scheduling;
use rldb_record::{Body, LoadParts, Record, fill};
use rldb_tensor::Tensor;

use self::loading::{LoadOn, Loaded};
use crate::Job;
use crate::model_file::{ModelFile, Plan, Prepared};
use crate::open_backend::OpenBackend;
use crate::output::{Console, progress};
use crate::worker::protocol::Request;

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
        console.progress(&format!("loading {} on {}", model.id.path, self.backend.id.name));
        self.copy_prepared(model, &model.prepare(plan)?, threads, &Scheduling::default(), console)
    }

    pub fn copy_prepared(
        &self,
        model: &ModelFile,
        prepared: &Prepared,
        threads: usize,
        scheduling: &Scheduling,
        console: &mut Console,
    ) -> Result<Runner> {
        let OpenBackend { id, worker, .. } = &self.backend;
        let source = Source::from_parts(id.name.clone(), id.path.as_ref().map(Into::into));
        let backend = OpenBackend::start(&source, worker.timeout(), scheduling)?;
        Runner::load(backend, model, prepared, self.options.clone(), threads, console)
    }

    /// In an environment the wrappers are applied, so the user need not. This goes by the text,
    /// which is all that an engine's label or a server keeps of a warning.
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
        self.signature.output_indices(role)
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
        let calls = resets.len();
        for (number, resets) in resets.chunks(portion).enumerate() {
            if calls > portion {
                let share = (number * portion) as f64 / calls as f64;
                progress::bar(&self.backend.id.name, share, &format!("of {calls} runs"));
            }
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
