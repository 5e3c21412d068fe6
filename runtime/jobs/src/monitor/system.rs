//! Sensors' readings as a record's fields, and as a line for a terminal.

use std::collections::BTreeMap;
use std::fmt::Write;

use rldb_platform::{Quantity, Sample};
use rldb_record::{System, fill};

pub fn summary(sample: &Sample) -> System {
    let value = |quantity| sample.value(quantity).map(rounded);
    let mut system = fill!(System {
        cpu_utilization: value(Quantity::CpuPercent),
        cpu_memory_used_mb: value(Quantity::MemoryUsedMb),
        cpu_memory_total_mb: value(Quantity::MemoryTotalMb),
        cpu_power_w: sample.cpu_watts().map(rounded),
        cpu_temperature_c: sample.cpu_celsius(),
        gpu_utilization: value(Quantity::GpuPercent),
        gpu_memory_used_mb: value(Quantity::GpuMemoryUsedMb),
        gpu_memory_total_mb: value(Quantity::GpuMemoryTotalMb),
        gpu_power_w: sample.gpu_watts().map(rounded),
        gpu_temperature_c: sample.gpu_celsius(),
        board_power_w: value(Quantity::BoardWatts),
    });
    for reading in &sample.readings {
        let map = match reading.quantity {
            Quantity::RailWatts => &mut system.rails_w,
            Quantity::Celsius => &mut system.temperatures_c,
            Quantity::ClockMhz => &mut system.clocks_mhz,
            Quantity::Throttled => {
                let causes = system.throttling.get_or_insert_default();
                causes.extend((reading.value > 0.0).then(|| reading.name.clone()));
                continue;
            }
            _ => continue,
        };
        map.get_or_insert_with(BTreeMap::new).insert(reading.name.clone(), rounded(reading.value));
    }
    system
}

/// A live sample, or one of a series.
pub fn point(sample: &Sample) -> System {
    let mut system = summary(sample);
    system.elapsed_s = Some(rounded(sample.elapsed_s));
    system
}

/// No sensor is finer, and sums and means would show 17 digits.
fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

pub fn to_mb(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

pub fn line(sample: &System) -> String {
    let clock = |name: &str| sample.clocks_mhz.as_ref()?.get(name).copied();
    let columns = [
        ("", sample.elapsed_s, 1, " s"),
        ("CPU", sample.cpu_utilization, 0, "%"),
        ("CPU", clock("cpu"), 0, " MHz"),
        ("CPU", sample.cpu_temperature_c, 0, " C"),
        ("CPU", sample.cpu_power_w, 1, " W"),
        ("RAM", sample.cpu_memory_used_mb, 0, " MB"),
        ("GPU", sample.gpu_utilization, 0, "%"),
        ("GPU", clock("gpu"), 0, " MHz"),
        ("GPU", sample.gpu_temperature_c, 0, " C"),
        ("GPU", sample.gpu_power_w, 1, " W"),
        ("GPU", sample.gpu_memory_used_mb, 0, " MB"),
        ("board", sample.board_power_w, 2, " W"),
    ];
    let (mut line, mut last_part) = (sample.logged_time.clone().unwrap_or_default(), "");
    for (part, value, decimals, unit) in columns {
        let Some(value) = value else { continue };
        if std::mem::replace(&mut last_part, part) != part {
            let _ = write!(line, "  {part}");
        }
        let _ = write!(line, " {value:4.decimals$}{unit}");
    }
    for cause in sample.throttling.iter().flatten() {
        let _ = write!(line, "  throttled: {}", cause.replace(char::is_control, " "));
    }
    line
}
