//! `rldb-net serve` with the remote plugin. `scripts/test-network` tries each with other peers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use rldb_onnx::build::{Builder, dims};
use rldb_onnx::metadata;
use rldb_tensor::DataType::{Bool, F32, I64, U8};
use rldb_tests::models::{self, floats, tensor};
use rldb_tests::{Sandbox, built, in_repository};
use serde_json::{Value, json};

pub struct Server {
    process: Child,
    /// gRPC, ZeroMQ and WebSocket.
    pub addresses: Vec<String>,
}

impl Server {
    pub fn start(sandbox: &Sandbox, arguments: &str) -> Server {
        let mut command = Command::new(built("rldb-net"));
        command.arg("serve").args(arguments.split(' ')).current_dir(sandbox.path(""));
        command.args(["grpc", "zmq", "ws"].map(|scheme| format!("--listen={scheme}://:0")));
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let record: Value = serde_json::from_str(&line).unwrap();
        let addresses = serde_json::from_value(record["addresses"].clone()).expect(&line);
        Server { process, addresses }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

fn with_agent(sandbox: &Sandbox, name: &str) -> Server {
    for file in [format!("{name}.zip"), format!("{name}.golden.npz")] {
        sandbox.copy(&in_repository("tests/fixtures/agents").join(&file), &file);
    }
    Server::start(sandbox, &format!("{name}.zip"))
}

#[test]
fn an_address_is_verified_benchmarked_and_compared() {
    let sandbox = Sandbox::default();
    let server = Server::start(&sandbox, "pendulum.onnx --backend native");
    for address in &server.addresses {
        let run = |line: &str| sandbox.run(&line.replace("URL", address)).exits(0);
        run("rldb verify URL --golden pendulum.golden.npz --batch-size 16");
        let record = run("rldb benchmark URL --num-runs 20 --no-monitor").only("benchmark");
        let [inside, whole] = [&record["phases_ms"]["server"], &record["latency"]["mean_ms"]];
        assert!(inside.as_f64() > Some(0.0) && inside.as_f64() < whole.as_f64(), "{record}");
        assert_eq!(record["backend"]["options"]["server_backend"], "native");
        let compare = "rldb compare pendulum.onnx URL --env Pendulum-v1 --n-episodes 2";
        let record = run(&format!("{compare} --num-samples 20 --allow-caution")).only("comparison");
        assert_eq!(record["action_max_error"], 0.0);
    }
}

#[test]
fn a_recurrent_policy_acts_alike_whichever_side_keeps_its_state() {
    let sandbox = Sandbox::default();
    let server = with_agent(&sandbox, "ppo_lstm_cartpole");
    let returns = |model: &str| {
        let line = format!("rldb evaluate {model} --env CartPole-v1 --n-episodes 6");
        sandbox.run(&line).exits(0).only("evaluation")["returns"].clone()
    };
    let local = returns("ppo_lstm_cartpole.zip");
    for address in &server.addresses {
        for side in ["client", "server"] {
            let model = format!("{address} --backend-option state={side}");
            sandbox.run(&format!("rldb verify {model} --golden *lstm*.golden.npz")).exits(0);
            assert_eq!(returns(&model), local);
        }
        let line = format!("rldb verify {address} --golden *lstm*.golden.npz --batch-size 3");
        sandbox.run(&line).exits(0);
    }
}

#[test]
fn a_dict_observation_is_verified() {
    let sandbox = Sandbox::default();
    for address in &with_agent(&sandbox, "ppo_dict").addresses {
        sandbox.run(&format!("rldb verify {address} --golden ppo_dict.golden.npz")).exits(0);
    }
}

#[test]
fn the_servers_environment_and_wrappers_are_those_that_it_is_evaluated_in() {
    let sandbox = Sandbox::default();
    let mut graph = Builder::new(17);
    graph.input("obs", F32, dims("batch,6"));
    let weights = graph.weight(&floats(&[6, 1], &[0.5, 0.0, -0.1, 0.0, -1.0, 0.0]));
    graph.node("MatMul", &["obs", &weights], &["action"], &[]);
    graph.output("action", F32, dims("batch,1"));
    let mut model = graph.finish().unwrap();
    let wrappers = json!([{ "name": "VecFrameStack", "kwargs": { "n_stack": 2 } }]);
    model.set_metadata(metadata::WRAPPERS, wrappers.to_string());
    model.set_metadata(metadata::ENV_ID, "Pendulum-v1".into());
    sandbox.write("stacked.onnx", model.encode());
    let evaluate = |model: &str| {
        let line = format!("rldb evaluate {model} --n-episodes 2");
        let record = sandbox.run(&line).exits(0).only("evaluation");
        ["env_id", "wrappers", "returns", "warnings"].map(|key| record[key].clone())
    };
    let local = evaluate("stacked.onnx");
    for address in &Server::start(&sandbox, "stacked.onnx").addresses {
        assert_eq!(evaluate(address), local);
        let described = sandbox.run(&format!("rldb inspect {address}")).exits(0).only("model");
        assert_eq!((&described["env_id"], &described["warnings"]), (&local[0], &json!([])));
    }
}

#[test]
fn masks_and_batches_that_are_fixed_or_absent_are_served() {
    let sandbox = Sandbox::default();
    sandbox.model("masked.onnx", &models::masked_choice());
    let arrays = [
        ("obs.pixels", tensor(U8, &[2, 3], &[1.0, 2.0, 3.0, 1.0, 2.0, 3.0])),
        ("obs.mode", tensor(I64, &[2], &[0.0, 1.0])),
        ("action_masks", tensor(Bool, &[2, 3], &[1.0, 1.0, 0.0, 0.0, 1.0, 1.0])),
        ("actions", tensor(I64, &[2], &[2.0, 0.0])),
        ("masked_actions", tensor(I64, &[2], &[1.0, 2.0])),
    ];
    sandbox.arrays("masked.npz", &arrays);
    let rows = [("observations", floats(&[1, 3], &[1.0, 2.0, 3.0]))];
    for (name, batch) in [("fixed", "4,"), ("absent", "")] {
        sandbox.model(&format!("{name}.onnx"), &models::linear(batch));
        let actions = [("actions", floats(&[1, 2], &[3.0, -4.0]))];
        sandbox.arrays(&format!("{name}.npz"), &[rows.clone(), actions].concat());
    }
    for name in ["masked", "fixed", "absent"] {
        for address in &Server::start(&sandbox, &format!("{name}.onnx")).addresses {
            let line = format!("rldb verify {address} --golden {name}.npz");
            sandbox.run(&line).exits(0);
            sandbox.run(&format!("{line} --batch-size 2")).exits(if name == "masked" {
                0
            } else {
                2
            });
        }
    }
}

#[test]
fn a_token_is_needed_and_is_in_no_record() {
    let sandbox = Sandbox::default();
    sandbox.write("token", "sesame\n");
    for address in &Server::start(&sandbox, "pendulum.onnx --token-file token").addresses {
        let line = format!("rldb verify {address} --golden pendulum.golden.npz");
        sandbox.run(&format!("RLDB_TOKEN=other {line}")).exits(2).says(&["RLDB_TOKEN"]);
        let from_file = format!("{line} --backend-option token_file=token");
        for line in [format!("RLDB_TOKEN=sesame {line}"), from_file] {
            assert!(!sandbox.run(&line).exits(0).stdout.contains("sesame"));
        }
    }
    let run = sandbox.run("rldb-net serve absent.onnx --token sesame --listen ws://:0").exits(2);
    assert!(!run.only("error").to_string().contains("sesame"));
}

#[test]
fn a_token_in_an_address_or_an_option_is_refused_and_not_repeated() {
    let sandbox = Sandbox::default();
    for line in [
        "rldb benchmark ws://me:sesame@127.0.0.1:0",
        "rldb benchmark ws://127.0.0.1:0 --backend-option token=sesame",
        "rldb benchmark 'ws://127.0.0.1:0/?token=sesame'",
        "rldb compare pendulum.onnx 'grpc://127.0.0.1:0/policy#sesame'",
        "rldb inspect 'wss://127.0.0.1:0?key=sesame'",
        "rldb-net serve pendulum.onnx --listen=ws://sesame@127.0.0.1:0",
        "timeout 60 rldb-net trainer --listen 'zmq://127.0.0.1:0?token=sesame'",
        "rldb-net agent --trainer me:sesame@127.0.0.1:0",
    ] {
        let run = sandbox.run(line).exits(2);
        assert!(run.stderr.contains("RLDB_TOKEN"), "{}", run.stderr);
        assert!(!(run.stdout + &run.stderr).contains("sesame"));
    }
}

#[test]
fn an_empty_token_is_refused_by_servers_and_clients() {
    let sandbox = Sandbox::default();
    sandbox.write("empty", "\n");
    let serve = "timeout 60 rldb-net serve pendulum.onnx --listen ws://127.0.0.1:0";
    for line in [
        &format!("RLDB_TOKEN= {serve}"),
        &format!("{serve} --token ''"),
        &format!("{serve} --token-file empty"),
        "RLDB_TOKEN= timeout 60 rldb-net trainer --listen zmq://127.0.0.1:0",
        "RLDB_TOKEN= rldb-net agent --trainer zmq://127.0.0.1:0",
        "RLDB_TOKEN= rldb inspect ws://127.0.0.1:0",
    ] {
        sandbox.run(line).exits(2).says(&["the token is empty"]);
    }
}

#[test]
fn a_websocket_with_no_token_refuses_a_web_page() {
    let server = Server::start(&Sandbox::default(), "pendulum.onnx");
    let host = server.addresses[2].trim_start_matches("ws://");
    for (origin, status) in [("https://example.org", "403"), (&format!("http://{host}"), "101")] {
        let mut socket = TcpStream::connect(host).unwrap();
        let request = format!(
            "GET / HTTP/1.1\r\nHost: {host}\r\nOrigin: {origin}\r\nConnection: Upgrade\r\n\
             Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
             Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        );
        socket.write_all(request.as_bytes()).unwrap();
        let answer = BufReader::new(socket).lines().next().unwrap().unwrap();
        assert!(answer.contains(status), "{origin}: {answer}");
    }
}

#[test]
fn an_option_in_a_comparison_goes_to_the_side_that_knows_it() {
    let sandbox = Sandbox::default();
    let server = Server::start(&sandbox, "pendulum.onnx");
    let compare = |flags: &str| {
        let (address, inputs) = (&server.addresses[1], "--observations pendulum.golden.npz");
        sandbox.run(&format!("rldb compare pendulum.onnx {address} {inputs} --no-env {flags}"))
    };
    let both = "--backend-option timeout=7 --backend-option isa=portable";
    for flags in [both, &format!("{both} --backend native --backend remote")] {
        let record = compare(flags).exits(0).only("comparison");
        assert_eq!(record["reference"]["backend"]["options"]["isa"], "portable");
        assert_eq!(record["candidate"]["backend"]["options"]["timeout"], "7");
    }
    for misspelt in ["timeuot", "remote:isa", "native:timeout"] {
        compare(&format!("--backend-option {misspelt}=7")).exits(2).says(&["option"]);
    }
}

#[test]
fn a_backend_whose_state_all_clients_would_share_is_not_served() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &[]);
    sandbox.write("policy.fake", "any bytes");
    let line = "timeout 60 rldb-net serve policy.fake --backend fake --listen ws://:0";
    sandbox.run(line).exits(2).says(&["all clients would share"]);
}

#[test]
fn the_limits_on_messages_and_clients_hold() {
    let sandbox = Sandbox::default();
    let server =
        Server::start(&sandbox, "pendulum.onnx --max-message-mb 1 --max-batch-size 200000");
    let benchmark = |address: &str, flags: &str| {
        sandbox.run(&format!("rldb benchmark {address} --num-runs 2 --no-monitor {flags}"))
    };
    for address in &server.addresses {
        benchmark(address, "--batch-size 100000").exits(2).says(&["trial request"]);
        benchmark(address, "").exits(0);
    }
    let server = Server::start(&sandbox, "pendulum.onnx --max-clients 1");
    let _seated = TcpStream::connect(server.addresses[1].trim_start_matches("zmq://")).unwrap();
    benchmark(&server.addresses[1], "").exits(2);
}

#[test]
fn a_signal_ends_the_server_cleanly_and_its_clients_with_an_error() {
    let sandbox = Sandbox::default();
    for signal in ["INT", "TERM"] {
        let mut server = Server::start(&sandbox, "pendulum.onnx");
        sandbox.run(&format!("kill -{signal} {}", server.process.id())).exits(0);
        assert_eq!(server.process.wait().unwrap().code(), Some(0));
    }
    let server = Server::start(&sandbox, "pendulum.onnx");
    let (pid, addresses) = (server.process.id(), server.addresses.join(" "));
    let line = format!("rldb benchmark {addresses} --duration 30 & sleep 0.5; kill {pid}; wait $!");
    assert_eq!(sandbox.run(&line).exits(2).records("error").len(), 3);
}

#[test]
fn the_remote_plugin_is_mentioned_only_for_an_address() {
    let sandbox = Sandbox::default();
    let run = sandbox.run("rldb benchmark pendulum.onnx --backend all --num-runs 5").exits(0);
    assert!(!run.stdout.contains("remote was left out"), "{}", run.stdout);
    let install = format!("install -D {} bin/rldb", built("rldb").display());
    let run = sandbox.run(&format!("{install} && bin/rldb benchmark ws://127.0.0.1:0"));
    run.exits(2).says(&["librldb_remote.so is not in"]);
}

#[test]
fn a_log_whose_joints_are_in_another_order_than_the_servers_is_refused() {
    let sandbox = Sandbox::default();
    let mut model = models::linear("batch,");
    model.metadata(metadata::JOINT_NAMES, "hip,knee,foot");
    sandbox.model("model.onnx", &model);
    sandbox.write("log.csv", "foot,knee,hip\n3,2,1\n");
    let server = Server::start(&sandbox, "model.onnx --backend native");
    let infer = format!("rldb infer {} --observations log.csv", server.addresses[0]);
    sandbox.run(&infer).exits(2).says(&["list them one by one"]);
    let record = sandbox.run(&format!("{infer}:hip,knee,foot")).exits(0).only("inference");
    assert_eq!(record["values"]["actions"], json!([[3.0, -4.0]]));
}
