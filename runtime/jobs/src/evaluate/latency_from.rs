//! The latencies in a file of benchmark records, as delays in an environment's steps.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use rldb_env::Spec;
use rldb_measure::rollout::Delay;
use rldb_onnx::Model;
use rldb_record::{self as record, ModelId, fill};
use serde_json::Value;

/// A histogram is turned into this many samples.
const HISTOGRAM_SAMPLES: f64 = 100_000.0;

#[derive(Clone)]
pub struct Measured {
    latencies_ms: Vec<f64>,
    measured_on: String,
    warnings: Vec<String>,
}

/// One for each benchmark of single observations. Those of `model` are preferred to the others.
pub fn read(path: &Path, model: Option<&ModelId>) -> Result<Vec<Measured>> {
    let read = || {
        let bytes = Model::read_bytes(path)?;
        // Files that were joined each bring their own byte order mark.
        let text = String::from_utf8_lossy(&bytes).replace('\u{feff}', "");
        let mut records = Vec::new();
        for value in serde_json::Deserializer::from_slice(text.as_bytes()).into_iter() {
            match value
                .context("it is not JSON records in UTF-8; save those of `rldb benchmark`")?
            {
                Value::Array(listed) => records.extend(listed),
                record => records.push(record),
            }
        }
        records.retain(|record| {
            record["kind"] == "benchmark"
                && record["batch_size"].as_u64().is_none_or(|size| size == 1)
        });
        ensure!(
            !records.is_empty(),
            "it has no benchmark at batch size 1; save one with `rldb benchmark`"
        );
        let hash = model.and_then(|model| model.sha256.as_deref());
        let is_own = |record: &Value| hash.is_some() && record["model"]["sha256"].as_str() == hash;
        if records.iter().any(is_own) {
            records.retain(is_own);
        }
        records.iter().map(|record| Measured::of(record, is_own(record))).collect::<Result<_>>()
    };
    read().with_context(|| format!("cannot take latencies from {}", path.display()))
}

impl Measured {
    fn of(record: &Value, is_own: bool) -> Result<Measured> {
        let mut latencies_ms = samples(&record["latency"])
            .filter(|all| !all.is_empty() && all.iter().all(|&ms| ms >= 0.0))
            .context("a benchmark has no valid latencies_ms or histogram; measure it again")?;
        let (deadline, mut warnings) = (&record["deadline"], Vec::new());
        // Waking up is part of the wait. In a loop that fell behind, lateness is its queue.
        let kept_up =
            deadline["misses"].as_f64().map(|misses| 2.0 * misses) < deadline["ticks"].as_f64();
        let waking_ms = deadline["lateness"]["p50_ms"].as_f64().filter(|_| kept_up);
        latencies_ms.iter_mut().for_each(|ms| *ms += waking_ms.unwrap_or(0.0));
        if deadline["rate_hz"].is_null() {
            warnings.push(
                "the latencies were measured back to back, and a control loop sees longer ones; \
                 benchmark with --rate"
                    .to_owned(),
            );
        }
        let other = record["model"]["path"].as_str().filter(|_| !is_own);
        warnings
            .extend(other.map(|path| format!("the latencies are those of another file, {path}")));
        let backend = record["backend"]["name"].as_str().unwrap_or("an unknown backend");
        let machine = ["board", "hostname", "cpu_name"]
            .iter()
            .find_map(|key| record["platform"][key].as_str());
        let measured_on =
            machine.map_or(backend.to_owned(), |machine| format!("{backend}, {machine}"));
        Ok(Measured { latencies_ms, measured_on, warnings })
    }

    pub fn as_delay(
        &self,
        spec: &Spec,
        step_ms: Option<f64>,
        warnings: &mut Vec<String>,
    ) -> Result<(Delay, record::Delay)> {
        warnings.extend(self.warnings.iter().cloned());
        let step_ms = match step_ms.or(spec.step_s.map(|seconds| seconds * 1e3)) {
            Some(step_ms) => step_ms,
            None => {
                let rate = spec.frames_per_s.with_context(|| {
                    format!("{} does not say how long a step is; pass --step-ms", spec.id)
                })?;
                warnings.push(format!(
                    "{} has no physical time, so a step is taken to be one of its {rate} frames a \
                     second; --step-ms changes that",
                    spec.id
                ));
                1e3 / rate
            }
        };
        let mut sorted = self.latencies_ms.clone();
        rldb_measure::moments::sort(&mut sorted);
        let (median, longest) = (sorted[sorted.len() / 2], sorted[sorted.len() - 1]);
        if (0.25..1.0).contains(&(median / step_ms)) {
            warnings.push(format!(
                "an action takes {:.0}% of a step and counts as on time, since a step cannot be \
                 split; a real system would feel that",
                100.0 * median / step_ms
            ));
        }
        let described = fill!(record::Delay {
            measured_on: Some(self.measured_on.clone()),
            latency_p50_ms: Some(median),
            latency_max_ms: Some(longest),
            step_ms: Some(step_ms),
        });
        let in_steps = self.latencies_ms.iter().map(|ms| (ms / step_ms).min(1e12));
        Ok((Delay::Replayed(in_steps.collect()), described))
    }
}

/// A histogram has lost its order, and its rarest bucket is kept however rare it is.
fn samples(latency: &Value) -> Option<Vec<f64>> {
    if let Some(listed) = latency["latencies_ms"].as_array() {
        return listed.iter().map(Value::as_f64).collect();
    }
    let bucket = |pair: &Value| pair[0].as_f64().zip(pair[1].as_u64().map(|count| count as f64));
    let buckets: Vec<_> =
        latency["histogram"].as_array()?.iter().map(bucket).collect::<Option<_>>()?;
    let total: f64 = buckets.iter().map(|(_, count)| count).sum();
    let (mut samples, mut below) = (Vec::new(), 0.0);
    for (ms, count) in buckets {
        below += count;
        samples.resize((below / total * HISTOGRAM_SAMPLES) as usize, ms);
    }
    samples.shuffle(&mut Pcg64::seed_from_u64(0));
    Some(samples)
}
