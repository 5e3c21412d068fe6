//! The libraries as files: what they export and need, and that each keeps the header's promises.

use std::path::Path;
use std::process::Command;

use rldb_tests::{Run, Sandbox, built, in_repository, models};

use crate::{BACKENDS, Program};

fn check_contract(program: &Program) {
    let mut model = models::linear("batch,");
    model.metadata("joint_names", "left,right");
    program.sandbox.model("model.onnx", &model);
    program.sandbox.copy(&in_repository("tests/fixtures/robot/task.yaml"), "task.yaml");
    program.run(&[]).exits(0).prints(&[env!("CARGO_PKG_VERSION")]);
}

/// The names that a library gives other code, in order.
fn exports(library: &Path, table: &str) -> Vec<String> {
    let listed = Run::of(Command::new("nm").args([table, "--defined-only"]).arg(library)).exits(0);
    let names = listed.stdout.lines().filter_map(|line| line.split(' ').nth(2));
    let mut names = Vec::from_iter(names.map(String::from));
    names.sort();
    names
}

fn functions_of_the_header() -> Vec<String> {
    let header = std::fs::read_to_string(in_repository("runtime/sdk/include/rldb.h")).unwrap();
    let lines = header.lines().filter(|line| line.starts_with(char::is_lowercase));
    let names = lines.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    let mut names = Vec::from_iter(names.map(String::from));
    names.sort();
    names
}

#[test]
fn the_shared_library_is_just_its_header_and_needs_only_libc() {
    check_contract(&Program::new("contract.c"));
    let library = built("librldb.so");
    let mut names = exports(&library, "--dynamic");
    // The native backend brings its own entry along.
    names.retain(|name| name != "rldb_get_backend");
    assert_eq!(names, functions_of_the_header());
    let dynamic = Run::of(Command::new("readelf").arg("-d").arg(library));
    for line in dynamic
        .prints(&["soname: [librldb.so.1]"])
        .stdout
        .lines()
        .filter(|it| it.contains("NEEDED"))
    {
        let parts = ["[libc.", "[libm.", "[libdl.", "[libpthread.", "[librt.", "[ld-linux"];
        assert!(parts.iter().any(|part| line.contains(part)), "{line}");
    }
}

#[test]
fn so_is_the_static_one_once_it_is_sealed() {
    let sandbox = Sandbox::default();
    let sealed = sandbox.path("librldb.a");
    let mut seal = Command::new(in_repository("scripts/seal-library"));
    Run::of(seal.arg(built("librldb.a")).arg(&sealed)).exits(0);
    assert_eq!(exports(&sealed, "--extern-only"), functions_of_the_header());
    check_contract(&Program::linked("contract.c", sandbox, &sealed, "librldb.a"));
}

#[test]
fn a_plugin_takes_the_path_of_an_export_from_c() {
    for backend in BACKENDS {
        let name = format!("librldb_{backend}.so");
        let program = Program::linked("plugin.c", Sandbox::default(), &built(&name), &name);
        program.run(&[]).exits(0).prints(&[&format!("{backend} gives 5 actions")]);
    }
}
