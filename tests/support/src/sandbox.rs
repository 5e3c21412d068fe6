//! A folder of a test's own, in which it runs the real programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use rldb_arrays::Arrays;
use rldb_onnx::build::Builder;
use rldb_tensor::Tensor;
use tempfile::TempDir;

use crate::{Run, built, in_repository};

/// It starts with the example policy as `pendulum.onnx` and `pendulum.golden.npz`.
pub struct Sandbox {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

impl Default for Sandbox {
    fn default() -> Sandbox {
        let sandbox = Sandbox { folder: tempfile::tempdir().unwrap(), variables: Vec::new() };
        sandbox.copy(&in_repository("examples/pendulum.onnx"), "pendulum.onnx");
        sandbox.copy(&in_repository("examples/pendulum.golden.npz"), "pendulum.golden.npz");
        sandbox
    }
}

impl Sandbox {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn set(&mut self, variable: &str, value: &str) {
        self.variables.push((variable.to_owned(), value.to_owned()));
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn copy(&self, from: &Path, name: &str) {
        self.write(name, std::fs::read(from).unwrap());
    }

    pub fn model(&self, name: &str, model: &Builder) {
        self.write(name, model.encode());
    }

    pub fn arrays(&self, name: &str, arrays: &[(&str, Tensor)]) {
        let named: Vec<_> =
            arrays.iter().map(|(key, all)| ((*key).to_owned(), all.clone())).collect();
        self.write(name, rldb_arrays::encode(Path::new(name), &named).unwrap());
    }

    pub fn array(&self, name: &str, key: &str) -> Tensor {
        Arrays::read(&self.path(name)).unwrap().get(key).unwrap().unwrap().clone()
    }

    /// Compiles the fake C backend into the folder that `RLDB_PLUGIN_PATH` names.
    pub fn fake_backend(&self, name: &str, macros: &[&str]) -> PathBuf {
        let plugin = self.path(&format!("plugins/librldb_{name}.so"));
        std::fs::create_dir_all(self.path("plugins")).unwrap();
        let mut cc = Command::new("cc");
        cc.args([
            "-std=c99",
            "-Wall",
            "-Wextra",
            "-Wpedantic",
            "-Werror",
            "-O1",
            "-shared",
            "-fPIC",
        ]);
        cc.arg("-I").arg(in_repository("backends/abi/include")).arg(format!("-DNAME=\"{name}\""));
        cc.args(macros.iter().map(|definition| format!("-D{definition}")));
        Run::of(cc.arg(in_repository("tests/fixtures/fake_backend.c")).arg("-o").arg(&plugin))
            .exits(0);
        plugin
    }

    /// As [`Sandbox::run`], but each process fails past 512 MB of data or 20 s on a CPU.
    pub fn run_capped(&self, line: &str) -> Run {
        self.run(&format!("ulimit -d {} -t 20; {line}", 512 << 10))
    }

    /// Runs a shell line here, with the built programs first on the `PATH`.
    pub fn run(&self, line: &str) -> Run {
        let programs = built("rldb").with_file_name("");
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell.args(["-o", "pipefail", "-c", line]).current_dir(self.folder.path());
        shell.env("PATH", path).env("RLDB_PLUGIN_PATH", self.path("plugins"));
        Run::of(shell.envs(self.variables.iter().cloned()))
    }
}
