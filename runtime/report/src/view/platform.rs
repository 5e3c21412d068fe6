//! The machine and its backends.

use rldb_record::{BackendStatus, Info, Installation, Platform, Record};

use crate::document::{Document, TableOf};
use crate::units::significant;

pub fn add(document: &mut Document, info: &Info) {
    document.heading("Platform");
    document.paragraph(format!(
        "{}. Monitor: {}.",
        describe(&info.platform),
        info.platform.monitor
    ));
    let gpus = info.platform.gpus.iter().flatten();
    document
        .list(gpus.filter_map(|gpu| Some(format!("GPU {}: {}", gpu.index, gpu.name.as_ref()?))));
    add_backends(document, &info.backends, "available");
    let simulators = info.simulator.as_slice();
    document.table(
        TableOf::new(simulators)
            .text("simulator", |simulator| simulator.name.clone())
            .text("available", |simulator| yes_or_no(simulator.available))
            .text("version", |simulator| simulator.version.clone())
            .text("library", |simulator| simulator.path.clone()),
    );
    add_reasons(document, simulators);
}

fn yes_or_no(answer: bool) -> String {
    if answer { "yes" } else { "no" }.to_owned()
}

pub fn add_backends(document: &mut Document, backends: &[BackendStatus], question: &str) {
    let listed = |items: &Option<Vec<String>>| {
        items.as_ref().filter(|all| !all.is_empty()).map(|all| all.join(", "))
    };
    document.table(
        TableOf::new(backends)
            .text("backend", |backend| backend.name.clone())
            .text(question, |backend| yes_or_no(backend.available))
            .text("version", |backend| backend.version.clone())
            .text("precisions", |backend| listed(&backend.precisions))
            .text("options", |backend| listed(&backend.option_keys)),
    );
    add_reasons(document, backends);
}

fn add_reasons(document: &mut Document, backends: &[BackendStatus]) {
    document.list(
        backends
            .iter()
            .filter_map(|backend| Some(format!("{}: {}", backend.name, backend.reason.as_ref()?))),
    );
}

pub fn add_installation(document: &mut Document, installation: &Installation) {
    let packages: Vec<String> =
        installation.packages.iter().map(|(name, version)| format!("{name} {version}")).collect();
    document.paragraph(format!("Installed {} in {}.", packages.join(", "), installation.path));
    if let Some(library) = &installation.library {
        document.paragraph(format!("The library for robot tasks is {library}."));
    }
}

/// Where a record was made.
pub fn origin(record: &Record) -> Option<String> {
    let version =
        record.rldb_version.as_ref().map_or(String::new(), |version| format!("; rldb {version}"));
    let device = record.device.as_ref().map_or(String::new(), |device| format!("{device}: "));
    Some(device + &describe(record.platform.as_ref()?) + &version)
}

fn describe(platform: &Platform) -> String {
    let are_alike = platform.gpus.iter().flatten().all(|gpu| gpu.name == platform.gpu_name);
    let gpu = platform.gpu_name.as_deref().filter(|_| are_alike).unwrap_or("NVIDIA GPU");
    let labelled = |label, value: &Option<String>| Some(format!("{label} {}", value.as_ref()?));
    let clocks = |are_pinned| if are_pinned { "clocks pinned" } else { "clocks not pinned" };
    let parts = [
        platform.hostname.clone(),
        platform.board.clone(),
        platform.cpu_name.clone(),
        platform.cpu_count.map(|count| format!("{count} CPUs")),
        platform.total_memory_gb.map(|gb| format!("{} GB", significant(gb))),
        platform.has_nvidia_gpu.then(|| format!("{} × {gpu}", platform.gpu_count)),
        Some(format!("{} {}", platform.os, platform.arch)),
        labelled("L4T", &platform.l4t),
        labelled("JetPack", &platform.jetpack),
        labelled("power mode", &platform.power_mode),
        platform.clocks_pinned.map(|are_pinned| clocks(are_pinned).to_owned()),
        labelled("governor", &platform.cpu_governor),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
