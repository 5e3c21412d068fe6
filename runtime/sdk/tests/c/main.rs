//! C programs, compiled against the header and run with the library that was built.

mod controller;
mod files;
mod policy;

use std::path::Path;
use std::process::Command;

use rldb_arrays::Arrays;
use rldb_tests::{Run, Sandbox, built, in_repository};

const BACKENDS: [&str; 2] = ["native", "ort"];
/// `RLDB_ERROR_NOT_FINITE`.
const NOT_FINITE: f32 = 7.0;

/// One of the programs in this folder. The plugins are beside its library, and not beside it.
struct Program {
    sandbox: Sandbox,
}

impl Program {
    fn new(source: &str) -> Program {
        Program::linked(source, Sandbox::default(), &built("librldb.so"), "librldb.so.1")
    }

    /// It can find `library` only by the name `soname`.
    fn linked(source: &str, sandbox: Sandbox, library: &Path, soname: &str) -> Program {
        std::fs::create_dir(sandbox.path("lib")).unwrap();
        std::os::unix::fs::symlink(library, sandbox.path("lib").join(soname)).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-std=gnu99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-o"])
            .arg(sandbox.path("program"));
        for folder in ["runtime/sdk/include", "backends/abi/include"] {
            cc.arg("-I").arg(in_repository(folder));
        }
        cc.arg(in_repository("runtime/sdk/tests/c").join(source)).arg(library);
        Run::of(cc.args(["-Wl,-rpath,$ORIGIN/lib", "-lm", "-ldl", "-lpthread"])).exits(0);
        Program { sandbox }
    }

    fn run(&self, arguments: &[&str]) -> Run {
        let mut program = Command::new(self.sandbox.path("program"));
        program.env_remove("RLDB_PLUGIN_PATH").env_remove("LD_LIBRARY_PATH");
        Run::of(program.args(arguments).current_dir(self.sandbox.path("")))
    }

    /// For a program of `loop.h`: each row's error kind, and what the buffer held after it.
    #[track_caller]
    fn play(&self, arguments: &[&str], backend: &str, rows: &[Vec<f32>]) -> Vec<Vec<f32>> {
        self.sandbox
            .write("rows", Vec::from_iter(rows.concat().into_iter().flat_map(f32::to_ne_bytes)));
        let run = self.run(arguments).exits(0).prints(&[&format!("on {backend}")]);
        // The test harness would hide what a macro prints.
        std::io::Write::write_all(&mut std::io::stderr(), run.stderr.as_bytes()).unwrap();
        let bytes = self.sandbox.read("results");
        let all = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes));
        all.chunks(all.len() / rows.len()).map(<[f32]>::to_vec).collect()
    }

    /// As [`Program::play`], with a spoilt copy before each row, which must change nothing. It gives
    /// the buffer after each of the good rows.
    #[track_caller]
    fn play_with_faults(
        &self,
        arguments: &[&str],
        backend: &str,
        rows: &[Vec<f32>],
    ) -> Vec<Vec<f32>> {
        let with_fault =
            |row: &Vec<f32>| [[&row[..1], &[f32::NAN], &row[2..]].concat(), row.clone()];
        let results =
            self.play(arguments, backend, &Vec::from_iter(rows.iter().flat_map(with_fault)));
        for (at, pair) in results.chunks(2).enumerate() {
            assert_eq!([pair[0][0], pair[1][0]], [NOT_FINITE, 0.0], "row {at}");
            assert!(at == 0 || pair[0][1..] == results[2 * at - 1][1..], "row {at}");
        }
        results.iter().skip(1).step_by(2).map(|row| row[1..].to_vec()).collect()
    }
}

fn rows_of(arrays: &Arrays, key: &str) -> Option<Vec<Vec<f32>>> {
    let all = arrays.get(key).unwrap()?;
    let values = Vec::from_iter(all.iter_f64().map(|value| value as f32));
    Some(values.chunks(all.len() / all.shape()[0]).map(<[f32]>::to_vec).collect())
}

#[track_caller]
fn assert_near(ours: &[Vec<f32>], theirs: &[Vec<f32>], what: &str) {
    assert_eq!(ours.concat().len(), theirs.concat().len());
    for (step, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        let is_near = ours.iter().zip(theirs).all(|(a, b)| a == b || (a - b).abs() <= 1e-4);
        assert!(is_near, "{what}, step {step}: {ours:?}, expected {theirs:?}");
    }
}
