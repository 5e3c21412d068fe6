//! CPU and memory use, from `/proc`.

use std::path::Path;

use procfs::process::Stat;
use procfs::{FromRead, FromReadSI, KernelStats};

/// The kernel counts CPU time in ticks of about 10 ms. Fewer than this make no percentage.
const MIN_TICKS_PER_CPU: u64 = 10;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Memory {
    pub total_bytes: u64,
    pub used_bytes: Option<u64>,
}

pub(crate) fn memory(root: &Path) -> Option<Memory> {
    memory_in(&std::fs::read_to_string(root.join("proc/meminfo")).ok()?)
}

pub(crate) fn memory_in(text: &str) -> Option<Memory> {
    let total_bytes = bytes_after(text, "MemTotal:")?;
    let used_bytes =
        bytes_after(text, "MemAvailable:").map(|free| total_bytes.saturating_sub(free));
    Some(Memory { total_bytes, used_bytes })
}

pub fn peak_rss_bytes(root: &Path, pid: u32) -> Option<u64> {
    bytes_after(&std::fs::read_to_string(root.join(format!("proc/{pid}/status"))).ok()?, "VmHWM:")
}

/// procfs's readers of these two files insist on lines that some kernels and sandboxes leave out.
fn bytes_after(text: &str, key: &str) -> Option<u64> {
    let line = text.lines().find_map(|line| line.strip_prefix(key))?;
    line.trim().strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024)
}

/// Counters since boot.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ticks {
    busy: u64,
    total: u64,
    process: Option<u64>,
    cpu_count: u64,
}

impl Ticks {
    pub fn read(root: &Path, pid: Option<u32>) -> Option<Ticks> {
        let stats = KernelStats::from_file(root.join("proc/stat"), procfs::current_system_info());
        let process =
            pid.and_then(|pid| Stat::from_file(root.join(format!("proc/{pid}/stat"))).ok());
        Ticks::of(&stats.ok()?, process.as_ref())
    }

    pub fn of(stats: &KernelStats, process: Option<&Stat>) -> Option<Ticks> {
        let sum = |all: &[u64]| all.iter().try_fold(0_u64, |sum, &one| sum.checked_add(one));
        let cpu = &stats.total;
        let [irq, softirq, steal, iowait] =
            [cpu.irq, cpu.softirq, cpu.steal, cpu.iowait].map(Option::unwrap_or_default);
        let busy = sum(&[cpu.user, cpu.nice, cpu.system, irq, softirq, steal])?;
        Some(Ticks {
            busy,
            total: sum(&[busy, cpu.idle, iowait])?,
            process: process.and_then(|stat| sum(&[stat.utime, stat.stime])),
            cpu_count: stats.cpu_time.len() as u64,
        })
    }

    /// Of all CPUs together. One sample among many may be coarser than a summary.
    pub fn percent_since(self, start: Ticks) -> Option<f64> {
        let total = self.total.saturating_sub(start.total);
        let busy = self.busy.saturating_sub(start.busy).min(total);
        let is_enough = total.saturating_mul(2) >= MIN_TICKS_PER_CPU * self.cpu_count.max(1);
        is_enough.then(|| 100.0 * busy as f64 / total as f64)
    }
}

/// The load over any number of separate stretches of time.
#[derive(Debug, Clone, Default)]
pub struct Usage {
    busy_ticks: u64,
    total_ticks: u64,
    process_ticks: Option<u64>,
    cpu_count: u64,
    pub peak_memory_used_bytes: Option<u64>,
    pub memory_total_bytes: Option<u64>,
}

impl Usage {
    pub(crate) fn add_stretch(&mut self, start: Ticks, end: Ticks) {
        self.busy_ticks += end.busy.saturating_sub(start.busy);
        self.total_ticks += end.total.saturating_sub(start.total);
        self.cpu_count = end.cpu_count;
        if let Some((start, end)) = start.process.zip(end.process) {
            *self.process_ticks.get_or_insert(0) += end.saturating_sub(start);
        }
    }

    pub(crate) fn add_memory(&mut self, memory: Memory) {
        self.memory_total_bytes = Some(memory.total_bytes);
        self.peak_memory_used_bytes = self.peak_memory_used_bytes.max(memory.used_bytes);
    }

    /// Of all CPUs together.
    pub fn cpu_percent(&self) -> Option<f64> {
        self.percent_of_total(self.busy_ticks)
    }

    /// Of one CPU, so that two busy threads make 200.
    pub fn process_cpu_percent(&self) -> Option<f64> {
        self.percent_of_total(self.process_ticks? * self.cpu_count)
    }

    fn percent_of_total(&self, ticks: u64) -> Option<f64> {
        let is_enough = self.total_ticks >= MIN_TICKS_PER_CPU * self.cpu_count.max(1);
        is_enough.then(|| 100.0 * ticks as f64 / self.total_ticks as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake_root;

    fn ticks(user: u64, idle: u64, process: u64) -> Ticks {
        let cpu = format!("{user} 0 0 {idle} 0 0 0 0 0 0");
        let stat = format!("cpu  {cpu}\ncpu0 {cpu}\ncpu1 {cpu}\nctxt 1\nbtime 1\nprocesses 1\n");
        let process = format!("7 (a b) R{} {process}{}\n", " 0".repeat(10), " 0".repeat(38));
        Ticks::read(fake_root(&[("proc/stat", &stat), ("proc/7/stat", &process)]).path(), Some(7))
            .unwrap()
    }

    #[test]
    fn only_the_watched_stretches_count() {
        let mut usage = Usage::default();
        usage.add_stretch(ticks(0, 0, 0), ticks(60, 40, 50));
        usage.add_stretch(ticks(900, 40, 50), ticks(940, 100, 80));
        assert_eq!((usage.cpu_percent(), usage.process_cpu_percent()), (Some(50.0), Some(80.0)));
    }

    #[test]
    fn a_stretch_too_short_for_the_counters_gives_no_reading() {
        let mut usage = Usage::default();
        usage.add_stretch(ticks(0, 0, 0), ticks(1, 2, 1));
        assert_eq!((usage.cpu_percent(), usage.process_cpu_percent()), (None, None));
    }

    #[test]
    fn memory_in_use_is_what_is_not_available() {
        let meminfo = "MemTotal:   4000 kB\nMemFree:  100 kB\nMemAvailable:  3000 kB\n";
        let memory = memory(fake_root(&[("proc/meminfo", meminfo)]).path()).unwrap();
        assert_eq!((memory.total_bytes, memory.used_bytes), (4_096_000, Some(1_024_000)));
    }
}
