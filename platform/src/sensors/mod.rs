//! Chooses the sensors to read. Finding them only lists folders: reading a file could hang.

mod counter;
mod cpu;
mod live_tegrastats;
mod tegra;
mod thermal;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Error, Result, bail, ensure};

pub(crate) use self::counter::EnergyCounter;
use crate::files::{hardware_root, text};
use crate::machine::{Machine, NVML_PATIENCE};
use crate::nvml;
use crate::reading::{Quantity, Sample};
use crate::sampler::{Sampler, Sensor};

pub(crate) const MB: f64 = (1 << 20) as f64;

/// Each includes the CPU's sensors.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum MonitorSource {
    #[default]
    Auto,
    Cpu,
    Jetson,
    Tegrastats,
    Nvidia,
}

impl MonitorSource {
    pub const ALL: [MonitorSource; 5] = [
        MonitorSource::Auto,
        MonitorSource::Cpu,
        MonitorSource::Jetson,
        MonitorSource::Tegrastats,
        MonitorSource::Nvidia,
    ];

    pub fn name(self) -> &'static str {
        ["auto", "cpu", "jetson", "tegrastats", "nvidia"][self as usize]
    }
}

pub struct Sensors {
    /// Never `Auto`.
    pub source: MonitorSource,
    pub sampler: Sampler,
    /// It starts the counters, and shows what can be read.
    pub first: Sample,
    pub warnings: Vec<String>,
}

impl Sensors {
    /// A source or a GPU that is asked for and cannot be had is an error.
    ///
    /// `tegrastats` is killed when the calling thread ends.
    pub fn open(
        machine: &mut Machine,
        wanted: MonitorSource,
        gpu_index: Option<u32>,
        interval: Duration,
    ) -> Result<Sensors> {
        let (root, mut sensors, mut warnings) = (hardware_root(), Vec::new(), Vec::new());
        let source = choose(machine, wanted, &mut warnings)?;
        let gpu_count = match source {
            MonitorSource::Nvidia => machine.nvidia_gpus.len(),
            MonitorSource::Jetson | MonitorSource::Tegrastats => 1,
            MonitorSource::Auto | MonitorSource::Cpu => 0,
        };
        match gpu_index {
            Some(0) if gpu_count == 0 => {
                warnings.push("no GPU is monitored, so the GPU's index has no effect".to_owned())
            }
            Some(index) => ensure!(
                (index as usize) < gpu_count,
                crate::Refusal::Gpu(format!(
                    "there is no GPU {index}: the {} monitor has {gpu_count}, counted from 0; choose \
                     another",
                    source.name()
                ))
            ),
            None => {}
        }
        if source == MonitorSource::Tegrastats {
            sensors.push(live_tegrastats::start(interval)?);
        } else {
            cpu::add(&mut sensors, &root);
            thermal::add_temperatures(&mut sensors, &root);
        }
        thermal::add_throttling(&mut sensors, &root);
        match source {
            MonitorSource::Jetson => tegra::add(&mut sensors, &root),
            MonitorSource::Nvidia => nvml::add_sensors(&mut sensors, gpu_index.unwrap_or(0), false),
            _ => {}
        }
        // Thor has no load file, and its NVML has little else.
        if source == MonitorSource::Jetson
            && tegra::is_thor(&root)
            && nvml::gpus(NVML_PATIENCE).is_ok()
        {
            nvml::add_sensors(&mut sensors, 0, true);
        }
        let mut sampler = Sampler::new(sensors);
        let first = sampler.sample();
        let is_tegra = matches!(source, MonitorSource::Jetson | MonitorSource::Tegrastats);
        if is_tegra && first.get(Quantity::BoardWatts).is_none() {
            warnings.push(
                "the board's power cannot be read: its rails are absent or unknown, or as on \
                 JetPack 4 they need root"
                    .to_owned(),
            );
        }
        Ok(Sensors { source, sampler, first, warnings })
    }

    pub fn has_power_sensor(&self) -> bool {
        let telling = [Quantity::BoardWatts, Quantity::GpuWatts, Quantity::HasCounter];
        telling.iter().any(|&quantity| self.first.get(quantity).is_some())
    }
}

fn choose(
    machine: &mut Machine,
    wanted: MonitorSource,
    warnings: &mut Vec<String>,
) -> Result<MonitorSource> {
    match wanted {
        MonitorSource::Auto | MonitorSource::Jetson if machine.jetson.is_some() => {
            Ok(MonitorSource::Jetson)
        }
        MonitorSource::Jetson => bail!(crate::Refusal::Monitor(
            "this is not a Jetson, or a container hides both /etc/nv_tegra_release and the device \
             tree; choose another source"
                .into()
        )),
        MonitorSource::Nvidia => machine.ask_nvml().map(|()| wanted).map_err(Error::msg),
        MonitorSource::Auto => {
            warnings.extend(machine.confirm_gpus());
            Ok(machine.source)
        }
        MonitorSource::Cpu | MonitorSource::Tegrastats => Ok(wanted),
    }
}

type ReadNamed = Box<dyn FnMut(&str, &mut Sample) -> Option<()> + Send>;

/// A sensor whose name is in a file, which is read only until it has answered.
fn named(name_file: PathBuf, mut read: ReadNamed) -> Sensor {
    let (label, mut name) = (label(name_file.parent().unwrap_or(&name_file)), None);
    let read = move |sample: &mut Sample| {
        if name.is_none() {
            name = text(&name_file);
        }
        read(name.as_deref()?, sample)
    };
    Sensor::new(label, Box::new(read))
}

fn clock(file: PathBuf, name: &'static str, units_per_mhz: f64) -> Sensor {
    let label = label(&file);
    let read = move |sample: &mut Sample| {
        sample.put(Quantity::ClockMhz, name, crate::files::number(&file)? / units_per_mhz);
        Some(())
    };
    Sensor::new(label, Box::new(read))
}

fn label(path: &Path) -> String {
    path.display().to_string()
}
