//! Files that are too large, too deep or not files, under a cap on memory and time.

use rldb_tests::Sandbox;

/// Python's standard library makes the files, since it can write what NumPy would not.
const TOOLS: &str = r#"
import struct, zipfile
def npy(shape, padding=0):
    header = b"{'descr': '<f4', 'fortran_order': True, 'shape': (%b)}" % shape + b" " * padding
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header
def write(name, contents): open(name, "wb").write(contents)
def npz(name, members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for key, contents in members.items(): archive.writestr(key, contents)
"#;

fn refuses(making: &str, cases: &[(&str, &str)]) {
    let sandbox = Sandbox::default();
    sandbox.write("make.py", format!("{TOOLS}{making}"));
    sandbox.run("python3 make.py").exits(0);
    for (file, cause) in cases {
        let line = format!("rldb infer pendulum.onnx --observations {file}");
        sandbox.run_capped(&line).exits(2).says(&[file, cause]);
    }
}

#[test]
fn arrays_that_declare_too_much_are_refused() {
    let making = r#"
write("huge.npy", npy(b"4294967296, 4294967296"))
write("short.npy", npy(b"100000000, 3"))
write("deep.npy", npy(b"1," * 65) + bytes(4))
write("header.npy", npy(b"1,", 20000))
write("hollow.npy", npy(b"500000000, 0"))
npz("bomb.npz", {"observations.npy": npy(b"1000000000, 3") + bytes(10**7)})
npz("many.npz", {f"{n}.npy": b"" for n in range(10001)})
npz("sheet.xlsx", {"xl/workbook.xml": b""})
"#;
    refuses(
        making,
        &[
            ("huge.npy", "limit of 2 GiB"),
            ("short.npy", "ends after 0 of"),
            ("deep.npy", "limit of 64 axes"),
            ("header.npy", "limit of 10000 bytes"),
            ("hollow.npy", "takes 3 values a row, and got 0"),
            ("bomb.npz", "limit of 2 GiB"),
            ("many.npz", "limit of 10000 arrays"),
            ("sheet.xlsx", "save it as CSV"),
        ],
    );
}

#[test]
fn text_without_bounds_and_what_is_no_file_are_refused() {
    let making = r#"
write("line.csv", b"1" * (17 << 20))
write("wide.csv", b"1," * 1000001)
for name, size in [("over.csv", 3 << 30), ("large.csv", 1 << 30)]:
    with open(name, "w") as file: file.write("1,2,3\n" * 100); file.truncate(size)
header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (80000000, 3)}\n"
with open("large.npy", "wb") as file:
    file.write(b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header); file.truncate(1 << 30)
"#;
    refuses(
        making,
        &[
            ("line.csv", "limit of 16 MB"),
            ("wide.csv", "limit of 1000000 columns"),
            ("over.csv", "limit of 2 GiB"),
            ("large.csv", "limit of 16 MB"),
            ("large.npy", "does not fit in memory"),
            ("/dev/zero", "not .npz, .npy or CSV"),
            ("/dev/null", "no rows"),
            ("/dev", "it is a folder"),
        ],
    );
}

#[test]
fn a_log_line_of_endless_fields_is_skipped() {
    let sandbox = Sandbox::default();
    let rails: String = (0..200_000).map(|rail| format!(" R{rail} 1/1")).collect();
    sandbox.write("log", format!("RAM 1/2MB{rails}\nRAM 1/2MB\n"));
    let run = sandbox.run_capped("rldb monitor --tegrastats-log log").exits(0);
    assert_eq!(run.says(&["first at line 1"]).only("sample")["line"], 2);
}

#[test]
fn settings_beside_an_agent_that_multiply_are_refused() {
    let sandbox = Sandbox::default();
    sandbox.copy(&rldb_tests::in_repository("examples/pendulum.zip"), "agent.zip");
    let doubling: String =
        (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for (text, cause) in [
        (format!("a0: &a0 x\n{doubling}"), "limit of 1 MB"),
        ("#".repeat(2 << 20), "limit of 1 MB"),
        ("- ".repeat(1000), "limit of 32"),
        ("n\0o\0r\0m\0".to_owned(), "UTF-16"),
    ] {
        sandbox.write("agent/config.yml", text);
        sandbox.run_capped("rldb export agent.zip").exits(2).says(&["config.yml", cause]);
    }
    // A key that is a mapping is never turned into text, which would double at each level.
    sandbox.write("agent/config.yml", format!("{}'\"'{}", "{? ".repeat(31), ": 1}".repeat(31)));
    sandbox.run_capped("rldb export agent.zip").exits(0);
}
