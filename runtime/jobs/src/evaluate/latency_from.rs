//! The latencies in a file of benchmark records, as delays in an environment's steps.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use rldb_env::Spec;
use rldb_measure::rollout::Delay;
use rldb_record::{self as record, ModelId, fill};
use serde_json::Value;

/// A histogram is turned into this many samples.
const HISTOGRAM_SAMPLES: f64 = 100_000.0;
const MAX_FILE_BYTES: u64 = 200_000_000;
/// A benchmark with all its samples has about one.
const MAX_RECORD_BYTES: usize = 16 << 20;
const MAX_BENCHMARKS: usize = 1000;

pub struct Measured {
    latencies: Latencies,
    waking_ms: f64,
    measured_on: String,
    warnings: Vec<String>,
}

enum Latencies {
    InOrder(Vec<f64>),
    /// Each time with its count.
    Counted(Vec<(f64, f64)>),
}

/// One for each benchmark of single observations. Those of `model` are preferred to the others.
pub fn read(path: &Path, model: Option<&ModelId>) -> Result<Vec<Measured>> {
    let read = || {
        const TOO_LARGE: &str = "it is over the limit of 200 MB; keep fewer records in it";
        let unreadable = |error| anyhow!("{error}; check the path");
        let (file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
        ensure!(file.metadata()?.len() <= MAX_FILE_BYTES, TOO_LARGE);
        let size = file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        ensure!(size as u64 <= MAX_FILE_BYTES, TOO_LARGE);
        parse(&bytes, model.and_then(|model| model.sha256.as_deref()))
    };
    read().with_context(|| format!("cannot take latencies from {}", path.display()))
}

fn parse(bytes: &[u8], own_hash: Option<&str>) -> Result<Vec<Measured>> {
    let (text, mut found) = (String::from_utf8_lossy(bytes), Vec::new());
    // Files that were joined each bring their own byte order mark.
    let is_filler = |letter: char| letter.is_whitespace() || letter == '\u{feff}';
    let mut rest = text.trim_start_matches(is_filler);
    while !rest.is_empty() {
        let window = &rest.as_bytes()[..rest.len().min(MAX_RECORD_BYTES)];
        let mut values = serde_json::Deserializer::from_slice(window).into_iter();
        let records = match values.next() {
            Some(Ok(Value::Array(listed))) => listed,
            Some(Ok(record)) => vec![record],
            Some(Err(error)) if error.is_eof() && window.len() < rest.len() => {
                bail!("a record is over the limit of 16 MiB; save them one to a line")
            }
            _ => bail!("it is not JSON records in UTF-8; save those of `rldb benchmark`"),
        };
        rest = rest[values.byte_offset()..].trim_start_matches(is_filler);
        for record in records.iter().filter(|record| record["kind"] == "benchmark") {
            if record["batch_size"].as_u64().is_none_or(|size| size == 1) {
                let is_own = own_hash.is_some() && record["model"]["sha256"].as_str() == own_hash;
                found.push((is_own, Measured::of(record, is_own)));
            }
        }
        ensure!(
            found.len() <= MAX_BENCHMARKS,
            "it is over the limit of {MAX_BENCHMARKS} benchmarks; keep fewer records in it"
        );
    }
    ensure!(
        !found.is_empty(),
        "it has no benchmark at batch size 1; save one with `rldb benchmark`"
    );
    let has_own = found.iter().any(|(is_own, _)| *is_own);
    found.into_iter().filter(|(is_own, _)| *is_own == has_own).map(|(_, one)| one).collect()
}

impl Measured {
    fn of(record: &Value, is_own: bool) -> Result<Measured> {
        let latencies = Latencies::of(&record["latency"])
            .context("a benchmark has no valid latencies_ms or histogram; measure it again")?;
        let (deadline, mut warnings) = (&record["deadline"], Vec::new());
        // Waking up is part of the wait. In a loop that fell behind, lateness is its queue.
        let kept_up =
            deadline["misses"].as_f64().map(|misses| 2.0 * misses) < deadline["ticks"].as_f64();
        let waking_ms = deadline["lateness"]["p50_ms"].as_f64().filter(|_| kept_up);
        let waking_ms = waking_ms.unwrap_or(0.0);
        ensure!(is_time(waking_ms), "a benchmark's lateness is no time; measure it again");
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
        Ok(Measured { latencies, waking_ms, measured_on, warnings })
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
        let mut latencies_ms = self.latencies.samples();
        latencies_ms.iter_mut().for_each(|ms| *ms += self.waking_ms);
        let mut sorted = latencies_ms.clone();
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
        let in_steps = latencies_ms.iter().map(|ms| (ms / step_ms).min(1e12));
        Ok((Delay::Replayed(in_steps.collect()), described))
    }
}

fn is_time(ms: f64) -> bool {
    (0.0..1e15).contains(&ms)
}

impl Latencies {
    fn of(latency: &Value) -> Option<Latencies> {
        let time = |ms: &Value| ms.as_f64().filter(|&ms| is_time(ms));
        if let Some(listed) = latency["latencies_ms"].as_array() {
            let all: Vec<f64> = listed.iter().map(time).collect::<Option<_>>()?;
            return (!all.is_empty()).then_some(Latencies::InOrder(all));
        }
        let bucket = |pair: &Value| time(&pair[0]).zip(pair[1].as_u64().map(|count| count as f64));
        let buckets: Vec<_> =
            latency["histogram"].as_array()?.iter().map(bucket).collect::<Option<_>>()?;
        buckets.iter().any(|(_, count)| *count > 0.0).then_some(Latencies::Counted(buckets))
    }

    /// A histogram has lost its order, and its slowest bucket is kept however rare it is.
    fn samples(&self) -> Vec<f64> {
        let buckets = match self {
            Latencies::InOrder(all) => return all.clone(),
            Latencies::Counted(buckets) => buckets,
        };
        let total: f64 = buckets.iter().map(|(_, count)| count).sum();
        let (mut samples, mut below) = (Vec::new(), 0.0);
        for &(ms, count) in buckets {
            below += count;
            samples.resize((below / total * HISTOGRAM_SAMPLES) as usize, ms);
        }
        samples.shuffle(&mut Pcg64::seed_from_u64(0));
        samples
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PACED: &str = r#"{"kind":"benchmark","model":{"sha256":"ab"},"latency":{"latencies_ms":[0.5,60]},
        "deadline":{"rate_hz":20,"ticks":9,"misses":1,"lateness":{"p50_ms":0.25}}}"#;
    const COUNTED: &str =
        r#"[{"kind":"benchmark","batch_size":1,"latency":{"histogram":[[1,9],[70,1]]}}]"#;

    #[test]
    fn fuzz_latency_records() {
        let seeds =
            [PACED.to_owned(), format!("\u{feff}{COUNTED}\n\u{feff}{PACED}"), COUNTED.into()];
        let tokens: &[&[u8]] = &[b"-", b"1e308", b"null", b"[]", b"\"histogram\":[[0,0]],"];
        let mut histograms = 0;
        rldb_fuzz::Target::new("latency records").tokens(tokens).bytes(&seeds, |bytes| {
            let Ok(all) = parse(bytes, Some("ab")) else { return false };
            // Drawing from a histogram takes as long as a thousand other inputs.
            let is_counted = matches!(all[0].latencies, Latencies::Counted(_));
            histograms += u32::from(is_counted);
            if !is_counted || histograms % 32 == 1 {
                let (_, delay) = all[0].as_delay(&Spec::default(), Some(1.0), &mut vec![]).unwrap();
                assert!(delay.latency_p50_ms >= Some(0.0) && delay.latency_max_ms < Some(f64::MAX));
            }
            true
        });
    }

    #[test]
    fn a_negative_lateness_cannot_shorten_the_latencies() {
        assert!(parse(PACED.replace("0.25", "-50").as_bytes(), None).is_err());
    }
}
