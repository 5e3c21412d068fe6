use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use argh::FromArgs;
use rldb_jobs::Job;
use rldb_jobs::monitor::{self, MonitorSource, Monitoring, Settings};

use crate::values;

const USUAL_INTERVAL: Duration = Duration::from_millis(500);

/// Stream the machine's load, power and temperatures, or convert a tegrastats log.
#[derive(FromArgs)]
#[argh(subcommand, name = "monitor", help_triggers("-h", "--help"))]
#[argh(example = "{command_name} --duration 10 --interval-ms 200")]
pub struct Monitor {
    /// seconds to go on for (default: until Ctrl-C)
    #[argh(option, arg_name = "s", from_str_fn(values::time))]
    duration: Option<f64>,

    /// the time between samples (default 500)
    #[argh(option, arg_name = "ms", from_str_fn(values::interval))]
    interval_ms: Option<Duration>,

    /// auto (default), cpu, jetson, tegrastats or nvidia
    #[argh(option, arg_name = "name", from_str_fn(values::monitor_source))]
    monitor_source: Option<MonitorSource>,

    /// the NVIDIA GPU to monitor, as `rldb info` numbers them (default 0)
    #[argh(option, arg_name = "n", from_str_fn(values::gpu_index))]
    gpu_index: Option<u32>,

    /// convert this log, or standard input for -, and read no sensor
    #[argh(option, arg_name = "file")]
    tegrastats_log: Option<PathBuf>,

    /// also write the records (.jsonl, .json) or a report (.md, .html, .csv, .txt)
    #[argh(option, short = 'o', arg_name = "file")]
    output: Option<PathBuf>,
}

impl Monitor {
    pub fn run(self, job: &mut Job) -> anyhow::Result<()> {
        job.keep_records_in(self.output)?;
        let Some(log) = self.tegrastats_log else {
            let monitoring = Monitoring {
                source: self.monitor_source.unwrap_or_default(),
                gpu_index: self.gpu_index,
                interval: self.interval_ms.unwrap_or(USUAL_INTERVAL),
            };
            let duration = self.duration.map(Duration::from_secs_f64);
            return monitor::run(job, Settings::Live { monitoring, duration });
        };
        ensure!(
            self.duration.is_none()
                && self.interval_ms.is_none()
                && self.gpu_index.is_none()
                && matches!(
                    self.monitor_source,
                    None | Some(MonitorSource::Auto | MonitorSource::Tegrastats)
                ),
            "--tegrastats-log converts each line of a log; drop --duration, --interval-ms, \
             --monitor-source and --gpu-index"
        );
        monitor::run(job, Settings::Log(log))
    }
}
