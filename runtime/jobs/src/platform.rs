//! The machine, as every record describes it.

use rldb_platform::{Machine, MonitorSource};
use rldb_record::{Gpu, Platform, fill};

pub fn describe(machine: Machine) -> Platform {
    let is_jetson = machine.jetson.is_some();
    let jetson = machine.jetson.unwrap_or_default();
    let gpus = machine.nvidia_gpus.iter().cloned().enumerate();
    let gpus: Vec<Gpu> = gpus.map(|(index, name)| fill!(Gpu { index, name })).collect();
    let source = if machine.source == MonitorSource::Tegrastats {
        MonitorSource::Jetson
    } else {
        machine.source
    };
    fill!(Platform {
        os: std::env::consts::OS.to_owned(),
        arch: std::env::consts::ARCH.to_owned(),
        kernel: machine.kernel,
        hostname: machine.hostname,
        board: machine.board,
        cpu_name: machine.cpu_name,
        cpu_count: machine.cpu_count,
        total_memory_gb: machine.memory_bytes.map(|bytes| bytes as f64 / f64::from(1 << 30)),
        has_nvidia_gpu: !machine.nvidia_gpus.is_empty(),
        is_jetson,
        gpu_name: machine.nvidia_gpus.first().cloned().flatten(),
        gpu_count: machine.nvidia_gpus.len(),
        gpus: Some(gpus).filter(|gpus| !gpus.is_empty()),
        monitor: source.name().to_owned(),
        soc: jetson.soc,
        l4t: jetson.l4t,
        jetpack: jetson.jetpack,
        power_mode: jetson.power_mode,
        clocks_pinned: jetson.clocks_pinned,
        cpu_governor: machine.cpu_governor,
    })
}
