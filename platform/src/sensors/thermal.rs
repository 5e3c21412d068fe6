//! Temperatures, and whatever holds the clocks down.

use std::path::{Path, PathBuf};

use super::{label, named};
use crate::files::{entries, number};
use crate::reading::{Quantity, Sample};
use crate::sampler::{Read, Sensor};

pub(super) fn add_temperatures(sensors: &mut Vec<Sensor>, root: &Path) {
    for zone in entries(&root.join("sys/class/thermal"), "thermal_zone") {
        let file = zone.join("temp");
        let read = move |name: &str, sample: &mut Sample| {
            sample.put_temperature(name, number(&file)? / 1e3);
            Some(())
        };
        sensors.push(named(zone.join("type"), Box::new(read)));
    }
    for chip in entries(&root.join("sys/class/hwmon"), "hwmon") {
        let file = chip.join("temp1_input");
        let read = move |name: &str, sample: &mut Sample| {
            if matches!(name, "coretemp" | "k10temp") {
                sample.put_temperature(name, number(&file)? / 1e3);
            }
            Some(())
        };
        sensors.push(named(chip.join("name"), Box::new(read)));
    }
}

pub(super) fn add_throttling(sensors: &mut Vec<Sensor>, root: &Path) {
    for device in entries(&root.join("sys/class/thermal"), "cooling_device") {
        let file = device.join("cur_state");
        let read = move |name: &str, sample: &mut Sample| {
            if caps_a_clock(name) {
                sample.put(Quantity::Throttled, &format!("thermal {name}"), number(&file)?);
            }
            Some(())
        };
        sensors.push(named(device.join("type"), Box::new(read)));
    }
    let mut counters = Vec::new();
    for chip in entries(&root.join("sys/class/hwmon"), "hwmon") {
        for alarm in ["oc1", "oc2", "oc3"] {
            let file = chip.join(format!("{alarm}_event_cnt"));
            counters.push((file, format!("over-current {alarm}")));
        }
    }
    let package = "sys/devices/system/cpu/cpu0/thermal_throttle/package_throttle_count";
    counters.push((root.join(package), "thermal CPU package".to_owned()));
    for (file, cause) in counters.into_iter().filter(|(file, _)| file.exists()) {
        sensors.push(Sensor::new(label(&file), events(file, cause)));
    }
}

/// A fan or a warning of a hot surface is a cooling device too, and slows nothing.
fn caps_a_clock(device: &str) -> bool {
    let parts = ["cpufreq", "devfreq", "-throttle-alert", "-balanced", "Processor", "powerclamp"];
    parts.iter().any(|part| device.contains(part))
}

/// The count is since boot, so only its rise says anything of the run.
fn events(file: PathBuf, cause: String) -> Read {
    let mut last = None;
    Box::new(move |sample| {
        let count = number(&file)?;
        sample.put(Quantity::Throttled, &cause, count - last.replace(count).unwrap_or(count));
        Some(())
    })
}
