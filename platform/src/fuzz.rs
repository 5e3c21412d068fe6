//! Whatever a log or a system file says is taken or refused.

use procfs::{FromReadSI, KernelStats};
use rldb_fuzz::Target;

use crate::usage::{Ticks, memory_in};
use crate::{TegrastatsLog, files, jetson, machine};

const WORDS: &[&[u8]] = &[
    b"RAM ",
    b"CPU [",
    b"]",
    b"@",
    b"%",
    b"/",
    b",",
    b";",
    b" ",
    b"\n",
    b"off",
    b"mW",
    b"=",
    b"18446744073709551615",
];

fn fuzz_text(name: &'static str, seeds: &[&str], read: impl Fn(&str) -> bool) {
    Target::new(name).tokens(WORDS).bytes(seeds, |bytes| read(&String::from_utf8_lossy(bytes)));
}

#[test]
fn tegrastats_logs() {
    let seeds = [
        "03-04-2026 05:06:07 RAM 2/3MB CPU [1%@72,off] GR3D_FREQ 2%@[6,4] cpu@-3.5C/4C VDD_IN 2mW/1mW",
        "RAM 1/4MB SWAP 1/2MB cpu [7%,3%]@17 EMC 2%@16 GR3D 0%@76 POM_5V_IN 9/8\r\n$ x\rRAM 1/2MB",
    ];
    Target::new("tegrastats log").tokens(WORDS).bytes(&seeds, |mut bytes| {
        let (mut log, mut readings) = (TegrastatsLog::default(), Vec::new());
        while let Some(lines) = log.read(&mut bytes).unwrap() {
            readings.extend(lines.into_iter().flat_map(|line| line.sample.readings));
        }
        assert!(readings.iter().all(|reading| reading.value.is_finite()));
        assert!(log.warnings().iter().all(|warning| !warning.ends_with("line 0")));
        !readings.is_empty()
    });
}

#[test]
fn release_and_power_mode() {
    let seeds = [
        "nvidia,p3768\0nvidia,tegra234-a\0",
        "# R36 (release), REVISION: 4.3, GCID: 1\n",
        "Package: nvidia-l4t-core\nVersion: 35.4.1-2023\n",
        "pmode:0002 fmode:quiet\n< POWER_MODEL ID=2 NAME=15W >\n",
    ];
    fuzz_text("Jetson release and nvpmodel files", &seeds, |text| {
        let l4t = jetson::l4t_of_release(text).or_else(|| jetson::l4t_of_package(text));
        let jetpack = l4t.as_deref().and_then(jetson::jetpack);
        jetpack.or(jetson::soc(text)).or(jetson::power_mode_in(text, text)).is_some()
    });
}

#[test]
fn proc_and_sysfs() {
    let seeds = [
        "-256000 mC\n",
        "Model: \t NVIDIA T4\nIRQ: 9\n",
        "MemTotal:  4000 kB\nMemAvailable: 3000 kB\n",
        "cpu  9 1 2 30 4 5 6 7\ncpu0 9 1 2 30\nctxt 1\nbtime 1\nprocesses 1\n",
    ];
    let ticks = |text: &str| {
        let stats = KernelStats::from_read(text.as_bytes(), procfs::current_system_info());
        Ticks::of(&stats.ok()?, None)
    };
    let start = ticks(seeds[3]).unwrap();
    fuzz_text("/proc and /sys files", &seeds, |text| {
        let percent = ticks(text).map(|now| now.percent_since(start).unwrap_or(0.0));
        assert!(percent.is_none_or(|percent| (0.0..100.001).contains(&percent)));
        percent.is_some()
            | files::number_in(text).is_some()
            | machine::gpu_name(text).is_some()
            | memory_in(text).is_some()
    });
}
