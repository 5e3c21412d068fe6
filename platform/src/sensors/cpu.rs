//! The CPU's load, memory, clocks and energy.

use std::path::{Path, PathBuf};

use super::{EnergyCounter, MB, clock};
use crate::files::{entries, number, text};
use crate::jetson::cpu_policies;
use crate::reading::{Quantity, Sample};
use crate::sampler::Sensor;
use crate::usage::{Ticks, memory};

pub(super) fn add(sensors: &mut Vec<Sensor>, root: &Path) {
    let (mut start, mut percent) = (None::<Ticks>, None);
    // Samples that come faster than the kernel's counters repeat the last figure.
    let load = move |sample: &mut Sample| {
        let now = Ticks::read(Path::new("/"), None)?;
        if let Some(latest) = now.percent_since(*start.get_or_insert(now)) {
            (start, percent) = (Some(now), Some(latest));
        }
        sample.put(Quantity::CpuPercent, "", percent?);
        Some(())
    };
    let memory = |sample: &mut Sample| {
        let memory = memory(Path::new("/"))?;
        sample.put(Quantity::MemoryTotalMb, "", memory.total_bytes as f64 / MB);
        sample.put(Quantity::MemoryUsedMb, "", memory.used_bytes? as f64 / MB);
        Some(())
    };
    sensors.push(Sensor::new("/proc/stat".to_owned(), Box::new(load)));
    sensors.push(Sensor::new("/proc/meminfo".to_owned(), Box::new(memory)));
    for policy in cpu_policies(root) {
        sensors.push(clock(policy.join("scaling_cur_freq"), "cpu", 1e3));
    }
    let domains = entries(&root.join("sys/class/powercap"), "intel-rapl:");
    let mut counter = EnergyCounter::default();
    let rapl = move |sample: &mut Sample| {
        counter.update(packages(&domains), Quantity::CpuCounterWatts, sample)
    };
    sensors.push(Sensor::new("RAPL".to_owned(), Box::new(rapl)));
}

/// Each package's joules, and where they wrap. `core` is inside a package, and `psys` around it.
fn packages(domains: &[PathBuf]) -> Option<Vec<(f64, Option<f64>)>> {
    let mut counts = Vec::new();
    for domain in domains {
        if text(&domain.join("name"))?.starts_with("package") {
            let joules = |file| Some(number(&domain.join(file))? / 1e6);
            counts.push((joules("energy_uj")?, joules("max_energy_range_uj")));
        }
    }
    (!counts.is_empty()).then_some(counts)
}
