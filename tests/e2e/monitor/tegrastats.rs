//! tegrastats, from a log and from a fake of the program.

use rldb_tests::{Sandbox, reference_data};
use serde_json::json;

use super::{ONE_SAMPLE, boards, check};

const LINE: &str = "01-02-2026 03:04:05 RAM 900/7000MB (lfb 3x4MB) CPU [10%@729,30%@729,off] \
                    GR3D_FREQ 55%@[305] gpu@48.5C VDD_IN 4500mW/4000mW VDD_SOC 1000mW/1000mW";

#[test]
fn a_damaged_log_keeps_its_good_lines_and_claims_no_platform() {
    let sandbox = Sandbox::default();
    let cut = &LINE[..LINE.len() - 37];
    sandbox.write("log", format!("\u{feff}{LINE}\r\n\n$ sudo tegrastats\n{cut}\n\0\0{LINE}"));
    for line in [
        "rldb monitor --tegrastats-log log",
        "iconv -f utf-8 -t utf-16 log | rldb monitor --tegrastats-log -",
    ] {
        let samples = sandbox.run(line).exits(0).says(&["first at line 3"]).records("sample");
        assert_eq!(samples.len(), 3);
        for (sample, (line, watts)) in
            samples.iter().zip([(1, Some(4.5)), (4, None), (5, Some(4.5))])
        {
            let expected = json!({
                "line": line, "board_power_w": watts, "cpu_utilization": 20.0, "platform": null,
                "gpu_utilization": 55.0, "logged_time": "2026-01-02T03:04:05",
            });
            check(sample, expected);
        }
    }
}

#[test]
fn a_file_that_is_no_log_is_an_error_and_a_log_is_never_replaced() {
    let sandbox = Sandbox::default();
    sandbox.write("log.txt", LINE);
    for (flags, message) in [
        ("pendulum.onnx", "pendulum.onnx has no line from tegrastats"),
        ("/dev/zero", "not made of lines"),
        ("missing", "cannot read missing"),
        ("log.txt -o log.txt", "is an input"),
        ("log.txt --duration 1", "drop --duration"),
    ] {
        sandbox.run(&format!("rldb monitor --tegrastats-log {flags}")).exits(2).says(&[message]);
    }
    assert_eq!(sandbox.text("log.txt"), LINE);
}

#[test]
fn live_tegrastats_is_read_and_does_not_outlive_a_kill() {
    let sandbox = boards::empty();
    // Once it has gone quiet, no closed pipe can end it.
    let lines = format!("for i in 1 2 3 4 5; do echo '{LINE}'; sleep 0.05; done");
    sandbox.write("bin/tegrastats", format!("#!/bin/sh\necho $$ >pid\n{lines}\nexec sleep 100\n"));
    let monitor = "chmod +x bin/*; PATH=$PWD/bin:$PATH";
    let run = sandbox.run(&format!("{monitor} {ONE_SAMPLE} --monitor-source tegrastats"));
    check(&run.exits(0).only("sample"), json!({"board_power_w": 4.5, "cpu_memory_used_mb": 900.0}));
    sandbox
        .run(&format!(
            "touch seen; {monitor} rldb monitor --monitor-source tegrastats --interval-ms 20 >seen 2>&1 &
             for i in $(seq 3000); do grep sample seen | grep -v board_power_w >stale && break; sleep 0.02; done
             kill -9 $!; [ -s stale ] || exit 1
             for i in $(seq 3000); do grep -qs 'State:.[RSD]' /proc/$(cat pid)/status || exit 0; sleep 0.01; done
             exit 2"
        ))
        .exits(0);
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn each_tegrastats_line_of_the_reference_data_gives_its_expected_values() {
    let (folder, sandbox) = (reference_data().join("tegrastats"), Sandbox::default());
    let expected = std::fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = expected.lines().map(|row| row.split('\t').collect()).collect();
    assert!(rows.len() > 1);
    for row in &rows[1..] {
        let line = format!("rldb monitor --tegrastats-log '{}'", folder.join(row[0]).display());
        let samples = sandbox.run(&line).exits(0).records("sample");
        let sample = &samples[row[1].parse::<usize>().unwrap() - 1];
        for (field, value) in rows[0].iter().zip(row).skip(2) {
            assert_eq!(sample[field].as_f64(), value.parse().ok(), "{field} of {row:?}");
        }
    }
}
