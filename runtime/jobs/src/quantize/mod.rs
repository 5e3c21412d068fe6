//! `rldb quantize`: a policy with narrower layers, and what that did to it.

mod actions;
mod quantizer;
mod samples;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
pub(crate) use quantizer::{Quantized, Quantizer};
pub use rldb_quantize::{Mode, Ranges};
use rldb_record::Body;

use crate::model_file::{ModelFile, resolve};
use crate::observations::ObservationFile;
use crate::output::OutputFile;
use crate::{Backends, Choice, Job, ModelOptions, inspect};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Recipe {
    pub mode: Mode,
    /// Only `static` has any.
    pub ranges: Ranges,
    /// The layers to leave in FP32, besides the thin ones.
    pub keep: Vec<String>,
}

pub struct Settings {
    pub model: String,
    pub model_options: ModelOptions,
    pub backends: Backends,
    pub recipe: Recipe,
    /// By default the model's name and the mode, in the current folder.
    pub output: Option<PathBuf>,
    pub calibration_file: Option<PathBuf>,
    pub calibration_samples: Option<usize>,
    pub seed: u64,
}

pub fn run(job: &mut Job, settings: &Settings) -> Result<()> {
    let is_one = matches!(settings.backends.choices[..], [Choice::Auto | Choice::Named(_)]);
    ensure!(is_one, "quantize runs on one backend; to try others on its result, use `rldb verify`");
    let source = ModelFile::open(job, &settings.model, &settings.model_options)?;
    let output = output_file(settings, &source)?;
    let file = settings.calibration_file.as_deref();
    let calibration = file.map(|path| ObservationFile::read(job, path)).transpose()?;
    let Settings { backends, calibration_samples, seed, .. } = settings;
    let mut quantizer =
        Quantizer::new(job, &source, backends, calibration.as_ref(), *calibration_samples, *seed)?;
    let quantized = quantizer.make(&settings.recipe)?;
    output.write(&quantized.bytes)?;
    let mut record = describe(job, &source, &output, quantized)?;
    record.backend = Some(quantizer.backend().clone());
    record.seed = calibration.is_none().then_some(*seed);
    job.emit(&record)
}

fn output_file(settings: &Settings, source: &ModelFile) -> Result<OutputFile> {
    let path = settings.output.clone().unwrap_or_else(|| {
        let (model, mode) = (resolve(&settings.model), settings.recipe.mode);
        let stem = model.file_stem().unwrap_or_default().to_string_lossy();
        let precision = if mode == Mode::Fp16 { "" } else { "int8_" };
        format!("{stem}_{precision}{}.onnx", mode.name()).into()
    });
    let output = OutputFile::new(path)?;
    let mut inputs = source.files.iter().chain(&settings.calibration_file);
    inputs.try_for_each(|input| output.refuse_to_replace(input))?;
    ensure!(
        output.path().extension().is_some_and(|suffix| suffix == "onnx"),
        "the result is ONNX; end the name of {} in .onnx",
        output.path().display()
    );
    Ok(output)
}

/// From here on, the job's records are about the result.
fn describe(
    job: &mut Job,
    source: &ModelFile,
    output: &OutputFile,
    quantized: Quantized,
) -> Result<rldb_record::Record> {
    let Quantized { bytes, report, mut warnings } = quantized;
    let file = source.rewritten(output.path(), bytes)?;
    let mut described = inspect::describe(&file, &mut warnings);
    let mut options = BTreeMap::new();
    options.insert("mode".to_owned(), report.mode.clone());
    described.quantization = Some(report);
    job.model = Some(file.id);
    let mut record = job.record(Body::Model(described.into()));
    (record.options, record.warnings) = (options, warnings);
    Ok(record)
}
