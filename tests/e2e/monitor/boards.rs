//! Fake sysfs trees, one for each generation of Jetson. None was copied from a device.

use rldb_tests::Sandbox;

/// Each line is a path and the file's text, in which `|` stands for NUL.
pub fn put(sandbox: &Sandbox, folder: &str, files: &str) {
    for line in files.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (path, text) = line.split_once(' ').unwrap();
        let text = if text.contains('|') { text.replace('|', "\0") } else { format!("{text}\n") };
        sandbox.write(&format!("root/{folder}/{path}"), text);
    }
}

pub fn empty() -> Sandbox {
    let mut sandbox = Sandbox::default();
    sandbox.set("RLDB_SYSFS_ROOT", "root");
    sandbox
}

/// Its GPU is 42.5% busy at 612 MHz. Its CPU is at 45.5 C, and its GPU at 44 C.
fn jetson(chip: u32, release: &str, gpu: &str, zones: [&str; 2]) -> Sandbox {
    let sandbox = empty();
    let ((major, revision), [cpu_zone, gpu_zone]) = (release.split_once('.').unwrap(), zones);
    let files = format!(
        "etc/nv_tegra_release # R{major} (release), REVISION: {revision}, GCID: 1, BOARD: generic
        sys/firmware/devicetree/base/model Fake Jetson {chip}|
        sys/firmware/devicetree/base/compatible nvidia,p0000|nvidia,tegra{chip}|
        sys/class/devfreq/15340000.vic/device/of_node/name vic|
        sys/class/devfreq/15340000.vic/device/load 999
        sys/class/devfreq/15340000.vic/cur_freq 999000000
        sys/class/devfreq/{gpu}/cur_freq 612000000
        sys/class/devfreq/{gpu}/min_freq 306000000
        sys/class/devfreq/{gpu}/max_freq 612000000
        sys/class/devfreq/{gpu}/device/load 425
        sys/class/devfreq/{gpu}/device/of_node/name {node}|
        sys/class/thermal/thermal_zone0/type {cpu_zone}
        sys/class/thermal/thermal_zone0/temp 45500
        sys/class/thermal/thermal_zone1/type {gpu_zone}
        sys/class/thermal/thermal_zone1/temp 44000
        sys/class/thermal/thermal_zone2/type PMIC-Die
        sys/class/thermal/thermal_zone2/temp 100000
        sys/class/thermal/thermal_zone3/type cv0-thermal
        sys/class/thermal/thermal_zone3/temp -256000
        sys/class/thermal/cooling_device0/type pwm-fan
        sys/class/thermal/cooling_device0/cur_state 2
        sys/class/thermal/cooling_device1/type cpufreq-cpu0
        sys/class/thermal/cooling_device1/cur_state 0
        sys/class/hwmon/hwmon9/name soctherm_oc
        sys/class/hwmon/hwmon9/oc3_event_cnt 17
        sys/devices/system/cpu/cpufreq/policy0/scaling_cur_freq 1728000
        sys/devices/system/cpu/cpufreq/policy0/scaling_min_freq 1728000
        sys/devices/system/cpu/cpufreq/policy0/scaling_max_freq 1728000
        sys/devices/system/cpu/cpufreq/policy0/scaling_governor schedutil
        var/lib/nvpmodel/status pmode:0002 fmode:quiet",
        node = gpu.rsplit('.').next().unwrap()
    );
    put(&sandbox, ".", &files);
    let modes = "# < POWER_MODEL ID=2 NAME=NOTE >\n< POWER_MODEL ID=20 NAME=MAXN >\n\
                 < POWER_MODEL ID=2 NAME=15W >\n";
    sandbox.write("root/etc/nvpmodel.conf", modes);
    sandbox
}

/// As on JetPack 4.
fn iio_rails(sandbox: &Sandbox, address: u32, rails: &[(&str, u32)]) {
    let chip = format!("sys/bus/i2c/devices/1-00{address}");
    put(sandbox, &chip, "name ina3221x");
    for (n, (name, milliwatts)) in rails.iter().enumerate() {
        let files = format!("rail_name_{n} {name}\nin_power{n}_input {milliwatts}");
        put(sandbox, &format!("{chip}/iio:device{}", address % 2), &files);
    }
}

/// As from JetPack 5 on, each at 5 V.
fn hwmon_rails(sandbox: &Sandbox, address: u32, rails: &[(&str, u32)]) {
    let chip = format!("sys/bus/i2c/devices/1-00{address}");
    let folder = format!("{chip}/hwmon/hwmon{}", address % 10);
    put(sandbox, &chip, "name ina3221");
    put(sandbox, &folder, "in7_label sum of shunt voltages\nin7_input 900\ncurr7_input 900");
    for (n, (name, milliwatts)) in (1..).zip(rails) {
        let milliamps = milliwatts / 5;
        let files = format!("in{n}_label {name}\nin{n}_input 5000\ncurr{n}_input {milliamps}");
        put(sandbox, &folder, &files);
    }
}

const OLD_ZONES: [&str; 2] = ["CPU-therm", "GPU-therm"];
const NEW_ZONES: [&str; 2] = ["cpu-thermal", "gpu-thermal"];

pub fn nano() -> Sandbox {
    let sandbox = jetson(210, "32.7.1", "57000000.gpu", OLD_ZONES);
    iio_rails(&sandbox, 40, &[("POM_5V_IN", 3000), ("POM_5V_GPU", 500), ("POM_5V_CPU", 900)]);
    sandbox
}

pub fn tx2() -> Sandbox {
    let sandbox = jetson(186, "32.4.4", "17000000.gp10b", ["BCPU-therm", "GPU-therm"]);
    iio_rails(&sandbox, 40, &[("VDD_SYS_GPU", 500), ("VDD_SYS_SOC", 400)]);
    iio_rails(&sandbox, 41, &[("VDD_IN", 4000), ("VDD_SYS_CPU", 900)]);
    sandbox
}

pub fn agx_xavier() -> Sandbox {
    let sandbox = jetson(194, "35.4.1", "17000000.gv11b", OLD_ZONES);
    hwmon_rails(&sandbox, 40, &[("GPU", 500), ("CPU", 900), ("SOC", 1000)]);
    hwmon_rails(&sandbox, 41, &[("CV", 0), ("VDDRQ", 100), ("SYS5V", 2500)]);
    sandbox
}

pub fn agx_orin() -> Sandbox {
    let sandbox = jetson(234, "36.4.3", "17000000.ga10b", NEW_ZONES);
    let rails = [("VDD_GPU_SOC", 2000), ("VDD_CPU_CV", 1000), ("VIN_SYS_5V0", 3000)];
    hwmon_rails(&sandbox, 40, &rails);
    hwmon_rails(&sandbox, 41, &[("NC", 0), ("VDDQ_VDD2_1V8AO", 500)]);
    sandbox
}

/// The current on its input rail.
pub const ORIN_NANO_INPUT: &str = "root/sys/bus/i2c/devices/1-0040/hwmon/hwmon0/curr1_input";

pub fn orin_nano() -> Sandbox {
    let sandbox = jetson(234, "36.9.9", "17000000.gpu", NEW_ZONES);
    hwmon_rails(&sandbox, 40, &[("VDD_IN", 7000), ("VDD_CPU_GPU_CV", 2000), ("VDD_SOC", 1500)]);
    sandbox
}

pub fn thor() -> Sandbox {
    let sandbox = jetson(264, "38.4.0", "gpu-gpc-0", NEW_ZONES);
    let rails = [("VDD_GPU", 500), ("VDD_CPU_SOC_MSS", 6000), ("VIN_SYS_5V0", 5000)];
    hwmon_rails(&sandbox, 40, &rails);
    let chips = "2-0044/name ina238
        2-0044/hwmon/hwmon5/name ina238
        2-0044/hwmon/hwmon5/power1_input 20000000
        3-0008/name ucsi-ccg
        3-0008/hwmon/hwmon6/name ucsi-source-psy-1
        3-0008/hwmon/hwmon6/power1_input 99000000";
    put(&sandbox, "sys/bus/i2c/devices", chips);
    sandbox
}
