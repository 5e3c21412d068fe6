//! Identifies the machine.

use std::path::Path;
use std::time::Duration;

use procfs::{CpuInfo, FromRead};

use crate::files::{entries, hardware_root, text};
use crate::jetson::{self, Jetson};
use crate::nvml;
use crate::patience::within;
use crate::sensors::MonitorSource;
use crate::usage::memory;

/// Every command waits for detection.
const PATIENCE: Duration = Duration::from_millis(500);
/// For those that are about the GPU. Waking one that nothing holds open can take seconds.
pub(crate) const NVML_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Machine {
    pub kernel: Option<String>,
    pub hostname: Option<String>,
    pub board: Option<String>,
    pub cpu_name: Option<String>,
    pub cpu_count: Option<usize>,
    pub cpu_governor: Option<String>,
    pub memory_bytes: Option<u64>,
    pub jetson: Option<Jetson>,
    /// One entry for each NVIDIA GPU that has a driver, with its name if that is known.
    pub nvidia_gpus: Vec<Option<String>>,
    /// What [`MonitorSource::Auto`] stands for here.
    pub source: MonitorSource,
}

/// A part of detection, which is given up if it hangs.
type Step = fn(&Path, &mut Machine);

const STEPS: [Step; 4] = [
    |root, machine| machine.jetson = Jetson::identify(root),
    |root, machine| {
        machine.board = jetson::device_tree(root, "model");
        machine.nvidia_gpus = driver_gpus(root);
    },
    |root, machine| {
        machine.jetson.iter_mut().for_each(|it| it.power_mode = jetson::power_mode(root))
    },
    |root, machine| {
        machine.cpu_governor = governors(root);
        machine.jetson.iter_mut().for_each(|it| it.clocks_pinned = jetson::clocks_pinned(root));
    },
];

impl Machine {
    pub fn detect() -> Machine {
        let mut machine = Machine::read(Path::new("/"), &hardware_root());
        // NVML is slow to start, so it is asked only where the driver lists nothing, as under WSL.
        if machine.nvidia_gpus.is_empty() {
            machine.nvidia_gpus = nvml::gpus(PATIENCE).unwrap_or_default();
        }
        machine.source = match machine.jetson {
            Some(_) => MonitorSource::Jetson,
            None if nvml::IS_BUILT_IN && !machine.nvidia_gpus.is_empty() => MonitorSource::Nvidia,
            None => MonitorSource::Cpu,
        };
        machine
    }

    fn read(root: &Path, hardware: &Path) -> Machine {
        let cpus = CpuInfo::from_file(root.join("proc/cpuinfo")).ok();
        let mut machine = Machine {
            kernel: text(&root.join("proc/sys/kernel/osrelease")),
            hostname: text(&root.join("proc/sys/kernel/hostname")),
            cpu_name: cpus.as_ref().and_then(|cpus| cpus.model_name(0)).map(String::from),
            cpu_count: cpus.map(|cpus| cpus.num_cores()).filter(|&count| count > 0),
            memory_bytes: memory(root).map(|memory| memory.total_bytes),
            ..Machine::default()
        };
        for step in STEPS {
            let (hardware, mut further) = (hardware.to_owned(), machine.clone());
            let work = move || {
                step(&hardware, &mut further);
                further
            };
            machine = within(PATIENCE, Box::new(work)).unwrap_or(machine);
        }
        if machine.jetson.is_some() && machine.nvidia_gpus.is_empty() {
            machine.nvidia_gpus.push(None);
        }
        machine
    }

    /// Takes the list of GPUs from NVML.
    pub(crate) fn ask_nvml(&mut self) -> Result<(), String> {
        let gpus = nvml::gpus(NVML_PATIENCE)?;
        if gpus.is_empty() {
            return Err("NVML finds no GPU".to_owned());
        }
        self.nvidia_gpus = gpus;
        Ok(())
    }

    /// Finds out whether the GPUs can be monitored. Returns a warning if some should be, and cannot.
    pub fn confirm_gpus(&mut self) -> Option<String> {
        if self.jetson.is_some() {
            return None;
        }
        let obstacle = self.ask_nvml().err();
        self.source = if obstacle.is_none() { MonitorSource::Nvidia } else { MonitorSource::Cpu };
        let is_expected = !self.nvidia_gpus.is_empty() || nvml::is_expected();
        obstacle.filter(|_| is_expected).map(|obstacle| format!("no GPU is monitored: {obstacle}"))
    }
}

fn governors(root: &Path) -> Option<String> {
    let mut names = Vec::new();
    for policy in jetson::cpu_policies(root) {
        let name = text(&policy.join("scaling_governor")).filter(|name| !names.contains(name));
        names.extend(name);
    }
    (!names.is_empty()).then(|| names.join(","))
}

fn driver_gpus(root: &Path) -> Vec<Option<String>> {
    let name = |folder: &Path| gpu_name(&text(&folder.join("information"))?);
    entries(&root.join("proc/driver/nvidia/gpus"), "").iter().map(|folder| name(folder)).collect()
}

pub(crate) fn gpu_name(information: &str) -> Option<String> {
    let name = information.lines().find_map(|line| line.strip_prefix("Model:"))?.trim();
    (name != "Unknown").then(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake_root;

    #[test]
    fn what_cannot_be_read_is_absent() {
        let machine = Machine::read(fake_root(&[]).path(), Path::new("/nowhere"));
        assert_eq!((machine.cpu_count, machine.memory_bytes, machine.board), (None, None, None));
        assert!(machine.jetson.is_none() && machine.nvidia_gpus.is_empty());
    }

    #[test]
    fn a_jetson_is_known_by_its_device_tree() {
        let root = fake_root(&[
            ("proc/device-tree/compatible", "nvidia,p3768\0nvidia,tegra234\0"),
            ("sys/firmware/devicetree/base/model", "NVIDIA Jetson Orin Nano\0"),
        ]);
        let machine = Machine::read(root.path(), root.path());
        assert_eq!(machine.jetson.unwrap().soc.unwrap(), "tegra234");
        assert_eq!(machine.board.as_deref(), Some("NVIDIA Jetson Orin Nano"));
        assert_eq!(machine.nvidia_gpus, [None]);
    }

    #[test]
    fn each_gpu_of_the_driver_is_listed() {
        let root = fake_root(&[
            ("proc/driver/nvidia/gpus/0000:01:00.0/information", "Model: \t\t NVIDIA T4\nIRQ: 9\n"),
            ("proc/driver/nvidia/gpus/0000:02:00.0/information", "Model: \t\t Unknown\n"),
        ]);
        assert_eq!(
            Machine::read(root.path(), root.path()).nvidia_gpus,
            [Some("NVIDIA T4".to_owned()), None]
        );
    }
}
