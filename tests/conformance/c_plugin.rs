//! The header and the Rust structures agree: a fake written in C answers through every entry.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::Command;

use rldb_abi::{LoadRequest, OperatorTime};
use rldb_policy::internal::BackendOrigin;
use rldb_tests::models::floats;
use rldb_tests::{Run, Sandbox, in_repository};

#[test]
fn every_entry_of_the_table_reaches_the_c_side() {
    let sandbox = Sandbox::default();
    check_every_entry(&sandbox, sandbox.fake_backend("fake", &[]));
}

#[test]
fn a_plugin_compiled_against_the_header_of_release_0_1_runs() {
    let sandbox = Sandbox::default();
    let plugin = sandbox.path("librldb_fake.so");
    let mut cc = Command::new("cc");
    cc.args(["-std=c99", "-shared", "-fPIC", "-DNAME=\"fake\""]);
    cc.arg("-I").arg(in_repository("tests/stored/0.1"));
    cc.arg(in_repository("tests/fixtures/fake_backend.c")).arg("-o").arg(&plugin);
    Run::of(&mut cc).exits(0);
    check_every_entry(&sandbox, plugin);
}

fn check_every_entry(sandbox: &Sandbox, plugin: PathBuf) {
    let backend = BackendOrigin::Plugin(plugin).open().unwrap();
    assert_eq!(backend.probe().unwrap(), "1.2.3");
    assert_eq!(backend.capabilities().url_schemes, ["fake"]);

    let stages = RefCell::new(Vec::new());
    let progress = |stage: &str, fraction| stages.borrow_mut().push((stage.to_owned(), fraction));
    let log = sandbox.path("log").display().to_string();
    let mut request = LoadRequest::new("anything");
    request.batch_size = 2;
    request.progress = &progress;
    let options = [("at_run", "sum"), ("sleep_us", "7"), ("log", &log)];
    request.options = options.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    let mut model = backend.load(&request).unwrap();
    assert_eq!(*stages.borrow(), [("pretending".to_owned(), Some(0.5))]);
    assert_eq!(model.settings().unwrap(), [("threads".to_owned(), "1".to_owned())]);
    model.save(&sandbox.path("saved")).unwrap();
    assert_eq!(sandbox.text("saved"), "a fake engine");

    let mut session = model.bind().unwrap();
    session.input_mut(0).copy_from_slice(floats(&[6], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).bytes());
    session.run().unwrap();
    session.reset().unwrap();
    assert_eq!(session.output(0), floats(&[2], &[6.0, 15.0]).bytes());
    assert_eq!(sandbox.text("log"), "fake 1\nreset\n");
    let slow = OperatorTime { node: "slow".into(), op_type: "Gemm".into(), mean_ns: 3000.0 };
    assert_eq!(session.profile().unwrap()[1], slow);
    let mut phases = Vec::new();
    session.split_time(&mut |phase, ns| phases.push((phase.to_owned(), ns))).unwrap();
    assert_eq!(phases, [(c"sleep".to_owned(), 7000)]);
}

#[test]
fn entries_past_a_shorter_table_count_as_absent() {
    let sandbox = Sandbox::default();
    let backend =
        BackendOrigin::Plugin(sandbox.fake_backend("old", &["REQUIRED_ONLY"])).open().unwrap();
    assert!(!backend.capabilities().can_profile);
    let mut session = backend.load(&LoadRequest::new("anything")).unwrap().bind().unwrap();
    session.run().unwrap();
    assert_eq!(session.model().settings().unwrap(), []);
    assert!(session.profile().is_err());
}
