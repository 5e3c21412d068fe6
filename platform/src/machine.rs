//! Identifies the machine.

use std::fs;
use std::path::Path;

use procfs::{CpuInfo, FromRead};

use crate::usage::memory;

#[derive(Debug, Clone, PartialEq)]
pub struct Machine {
    pub kernel: Option<String>,
    pub hostname: Option<String>,
    pub board: Option<String>,
    pub cpu_name: Option<String>,
    pub cpu_count: Option<usize>,
    pub memory_bytes: Option<u64>,
    pub is_jetson: bool,
    /// One entry for each NVIDIA GPU that has a driver, with its name if that is known.
    pub nvidia_gpus: Vec<Option<String>>,
}

impl Machine {
    pub fn detect(root: &Path) -> Machine {
        let text = |path: &str| read_text(&root.join(path));
        let cpus = CpuInfo::from_file(root.join("proc/cpuinfo")).ok();
        let is_jetson = root.join("etc/nv_tegra_release").exists()
            || text("proc/device-tree/compatible").is_some_and(|soc| soc.contains("nvidia,tegra"));
        let mut nvidia_gpus = driver_gpus(root);
        if is_jetson && nvidia_gpus.is_empty() {
            nvidia_gpus.push(None);
        }
        Machine {
            kernel: text("proc/sys/kernel/osrelease"),
            hostname: text("proc/sys/kernel/hostname"),
            board: text("sys/firmware/devicetree/base/model"),
            cpu_name: cpus.as_ref().and_then(|cpus| cpus.model_name(0)).map(String::from),
            cpu_count: cpus.map(|cpus| cpus.num_cores()).filter(|&count| count > 0),
            memory_bytes: memory(root).map(|memory| memory.total_bytes),
            is_jetson,
            nvidia_gpus,
        }
    }
}

/// Device tree strings end in NUL.
fn read_text(path: &Path) -> Option<String> {
    let bytes = fs::read(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    Some(text.trim_end_matches(['\0', '\n']).to_owned()).filter(|text| !text.is_empty())
}

fn driver_gpus(root: &Path) -> Vec<Option<String>> {
    let entries = fs::read_dir(root.join("proc/driver/nvidia/gpus")).into_iter().flatten();
    let mut folders: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    folders.sort();
    let name = |folder: &Path| {
        let information = read_text(&folder.join("information"))?;
        let name = information.lines().find_map(|line| line.strip_prefix("Model:"))?.trim();
        (name != "Unknown").then(|| name.to_owned())
    };
    folders.iter().map(|folder| name(folder)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake_root;

    #[test]
    fn what_cannot_be_read_is_absent() {
        let machine = Machine::detect(fake_root(&[]).path());
        assert_eq!((machine.cpu_count, machine.memory_bytes, machine.board), (None, None, None));
        assert!(!machine.is_jetson && machine.nvidia_gpus.is_empty());
    }

    #[test]
    fn a_jetson_is_known_by_its_device_tree() {
        let root = fake_root(&[
            ("proc/device-tree/compatible", "nvidia,p3768\0nvidia,tegra234\0"),
            ("sys/firmware/devicetree/base/model", "NVIDIA Jetson Orin Nano\0"),
        ]);
        let machine = Machine::detect(root.path());
        assert!(machine.is_jetson);
        assert_eq!(machine.board.as_deref(), Some("NVIDIA Jetson Orin Nano"));
        assert_eq!(machine.nvidia_gpus, [None]);
    }

    #[test]
    fn each_gpu_of_the_driver_is_listed() {
        let root = fake_root(&[
            ("proc/driver/nvidia/gpus/0000:01:00.0/information", "Model: \t\t NVIDIA T4\nIRQ: 9\n"),
            ("proc/driver/nvidia/gpus/0000:02:00.0/information", "Model: \t\t Unknown\n"),
        ]);
        assert_eq!(Machine::detect(root.path()).nvidia_gpus, [Some("NVIDIA T4".to_owned()), None]);
    }
}
