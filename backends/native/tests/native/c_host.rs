//! A C program that links the plugin, and uses nothing but its table.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use rldb_tensor::Tensor;

use crate::harness::{check, load, run};
use crate::net::{Net, floats};

#[test]
fn a_host_in_c_runs_an_lstm_policy_and_carries_its_state() {
    let mut net = Net::new(0);
    let observation = net.input(&[1, 3]);
    let sequence = net.reshape(&observation, &[1, 1, 3]);
    let states = net.recurrent("LSTM", &sequence, 13, "forward");
    let hidden = net.reshape(&states[0], &[1, 13]);
    let action = net.mlp(&hidden, &[7, 2], "Elu");
    let case = net.finish(&[&action, &states[1], &states[2]]);
    check(&case);

    let folder = tempfile::tempdir().unwrap();
    let (model, program) = (folder.path().join("policy.onnx"), folder.path().join("controller"));
    std::fs::write(&model, &case.graph).unwrap();
    let (sources, test) = (Path::new(env!("CARGO_MANIFEST_DIR")), std::env::current_exe().unwrap());
    // Cargo builds the plugin into the folder of the test's own executable.
    let libraries = test.parent().unwrap();
    let mut compile = Command::new("cc");
    compile.args(["-std=c99", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&program);
    compile
        .arg(sources.join("../../tests/fixtures/plugin_host.c"))
        .arg("-I")
        .arg(sources.join("../abi/include"));
    assert!(compile.arg("-L").arg(libraries).arg("-lrldb_native").status().unwrap().success());

    let mut controller = Command::new(&program);
    controller.arg(&model).env("LD_LIBRARY_PATH", libraries);
    let mut controller = controller.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    controller.stdin.take().unwrap().write_all(&b"0.5 -1 2\n".repeat(3)).unwrap();
    let output = controller.wait_with_output().unwrap();
    assert!(output.status.success());
    let printed = String::from_utf8(output.stdout).unwrap();
    let printed: Vec<f32> = printed.split_whitespace().map(|word| word.parse().unwrap()).collect();

    let (mut session, blank) = (load(&case, "auto"), floats(&[13], &[0.0; 13]));
    let mut inputs: Vec<Tensor> = vec![floats(&[3], &[0.5, -1.0, 2.0]), blank.clone(), blank];
    let mut actions = Vec::new();
    for _ in 0..3 {
        let outputs = run(&mut session, &inputs);
        actions.extend(outputs[0].values::<f32>().unwrap());
        inputs[1..].clone_from_slice(&outputs[1..]);
    }
    assert_ne!(actions[..2], actions[2..4], "the state has no effect");
    assert_eq!(printed, actions);
}
