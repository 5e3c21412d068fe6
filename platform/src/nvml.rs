//! NVIDIA GPUs through NVML. Any call may be unsupported or hang, so each is a sensor of its own.

use std::ffi::OsStr;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

use crate::files::{NVML_VARIABLE, overridden};
use crate::patience::within;
use crate::reading::{Quantity, Sample};
use crate::sampler::Sensor;
use crate::sensors::{EnergyCounter, MB};

pub(crate) const IS_BUILT_IN: bool = true;

/// The bits of `nvmlDeviceGetCurrentClocksThrottleReasons`, after the first: that means idle.
const THROTTLE_REASONS: [&str; 8] = [
    "GPU application clocks",
    "GPU power cap",
    "GPU hardware slowdown",
    "GPU sync boost",
    "GPU software thermal slowdown",
    "GPU hardware thermal slowdown",
    "GPU power brake",
    "GPU display clock",
];

type Names = Vec<Option<String>>;

/// It is never shut down, since a call may still be stuck in it.
static LIBRARY: OnceLock<Result<(Box<Nvml>, Names), String>> = OnceLock::new();
static CALLS_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

fn start() -> Result<(Box<Nvml>, Names), String> {
    let path = overridden(NVML_VARIABLE);
    let path = path.as_ref().map_or(OsStr::new("libnvidia-ml.so.1"), |path| path.as_os_str());
    let explain = |error| {
        let cause = match error {
            NvmlError::LibloadingError(_) => "cannot be loaded; install NVIDIA's driver",
            NvmlError::DriverNotLoaded => "finds no driver running",
            NvmlError::NoPermission => "is not allowed to reach the driver",
            NvmlError::LibRmVersionMismatch => "does not match the running driver; reboot",
            _ => "does not start; see what nvidia-smi says",
        };
        format!("NVML ({}) {cause}", path.display())
    };
    let nvml = Box::new(Nvml::builder().lib_path(path).init().map_err(explain)?);
    let name = |index| nvml.device_by_index(index).ok()?.name().ok();
    let names = (0..nvml.device_count().map_err(explain)?).map(name).collect();
    Ok((nvml, names))
}

/// Each GPU's name, in the order of their indices.
pub(crate) fn gpus(patience: Duration) -> Result<Names, String> {
    let work = || {
        CALLS_UNDER_WAY.fetch_add(1, Ordering::SeqCst);
        LIBRARY.get_or_init(start);
        CALLS_UNDER_WAY.fetch_sub(1, Ordering::SeqCst);
    };
    within(patience, Box::new(work));
    match LIBRARY.get() {
        Some(Ok((_, names))) => Ok(names.clone()),
        Some(Err(reason)) => Err(reason.clone()),
        None => Err("NVML does not answer; see whether nvidia-smi does".to_owned()),
    }
}

/// Whether the user named a library, or one was found and hangs.
pub(crate) fn is_expected() -> bool {
    overridden(NVML_VARIABLE).is_some() || LIBRARY.get().is_none()
}

type Call = fn(&Device<'_>, &mut EnergyCounter, &mut Sample) -> Option<()>;

const CALLS: [(&str, Call); 8] = [
    ("utilization", |gpu, _, sample| {
        sample.put(Quantity::GpuPercent, "", gpu.utilization_rates().ok()?.gpu.into());
        Some(())
    }),
    ("energy", |gpu, counter, sample| {
        let joules = gpu.total_energy_consumption().ok().map(|mj| vec![(mj as f64 / 1e3, None)]);
        counter.update(joules, Quantity::GpuCounterWatts, sample)
    }),
    ("power", |gpu, _, sample| {
        let milliwatts = gpu.power_usage().ok().filter(|&milliwatts| milliwatts > 0)?;
        sample.put(Quantity::GpuWatts, "", f64::from(milliwatts) / 1e3);
        Some(())
    }),
    ("memory", |gpu, _, sample| {
        let memory = gpu.memory_info().ok()?;
        sample.put(Quantity::GpuMemoryUsedMb, "", memory.used as f64 / MB);
        sample.put(Quantity::GpuMemoryTotalMb, "", memory.total as f64 / MB);
        Some(())
    }),
    ("temperature", |gpu, _, sample| {
        sample.put_temperature("gpu", gpu.temperature(TemperatureSensor::Gpu).ok()?.into());
        Some(())
    }),
    ("clock", |gpu, _, sample| {
        sample.put(Quantity::ClockMhz, "gpu", gpu.clock_info(Clock::Graphics).ok()?.into());
        Some(())
    }),
    ("memory clock", |gpu, _, sample| {
        sample.put(Quantity::ClockMhz, "gpu_memory", gpu.clock_info(Clock::Memory).ok()?.into());
        Some(())
    }),
    ("throttling", |gpu, _, sample| {
        let bits = gpu.current_throttle_reasons().ok()?.bits();
        for (place, reason) in THROTTLE_REASONS.iter().enumerate() {
            sample.put(Quantity::Throttled, reason, ((bits >> (place + 1)) & 1) as f64);
        }
        Some(())
    }),
];

/// To be called once [`gpus`] has succeeded.
pub(crate) fn add_sensors(sensors: &mut Vec<Sensor>, index: u32, only_utilization: bool) {
    let Some(Ok((nvml, _))) = LIBRARY.get() else { return };
    for &(label, call) in &CALLS[..if only_utilization { 1 } else { CALLS.len() }] {
        let mut counter = EnergyCounter::default();
        let read = move |sample: &mut Sample| {
            CALLS_UNDER_WAY.fetch_add(1, Ordering::SeqCst);
            let gpu = nvml.device_by_index(index).ok();
            let read = gpu.and_then(|gpu| call(&gpu, &mut counter, sample));
            CALLS_UNDER_WAY.fetch_sub(1, Ordering::SeqCst);
            read
        };
        sensors.push(Sensor::new(format!("NVML {label}"), Box::new(read)));
    }
}

/// Ends the process if a call is under way, since the library's exit handlers could wait for it.
pub fn exit_if_nvml_is_stuck(status: i32) {
    if CALLS_UNDER_WAY.load(Ordering::SeqCst) > 0 {
        let _ = std::io::stdout().flush();
        // SAFETY: `_exit` takes no pointer, and nothing is left in a buffer.
        unsafe { libc::_exit(status) };
    }
}
