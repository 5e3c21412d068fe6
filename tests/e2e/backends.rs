//! Finding and choosing backends, and surviving them.

use rldb_tests::{BACKENDS, Sandbox, built, models};
use serde_json::{Value, json};

const QUICK: &str = "rldb benchmark pendulum.onnx --num-runs 20";

fn status<'a>(info: &'a Value, name: &str) -> &'a Value {
    info["backends"].as_array().unwrap().iter().find(|backend| backend["name"] == name).unwrap()
}

#[test]
fn info_gives_each_backend_a_version_or_a_reason() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("absent", &["UNAVAILABLE"]);
    sandbox.fake_backend("future", &["ABI_VERSION=99"]);
    sandbox.write("plugins/librldb_junk.so", "not a library");
    let info = sandbox.run("rldb info").exits(0).only("platform");
    assert!(
        info["cpu_count"].as_u64().unwrap() > 0 && info["total_memory_gb"].as_f64().unwrap() > 0.0
    );
    assert_eq!((&info["os"], &info["monitor"]), (&json!("linux"), &json!("cpu")));
    for name in BACKENDS {
        assert!(status(&info, name)["version"].is_string(), "{}", status(&info, name));
    }
    for (name, reason) in
        [("absent", "libfake.so"), ("future", "ABI version 99"), ("junk", "does not load")]
    {
        assert_eq!(status(&info, name)["available"], false);
        assert!(status(&info, name)["reason"].as_str().unwrap().contains(reason));
    }
}

#[test]
fn auto_is_native_and_moves_on_when_that_declines() {
    let sandbox = Sandbox::default();
    assert_eq!(sandbox.run(QUICK).exits(0).backends("benchmark"), ["native"]);
    sandbox.model("random.onnx", &models::dropping());
    let run = sandbox.run("rldb benchmark random.onnx --num-runs 20").exits(0);
    assert_eq!(run.says(&["native was left out", "Dropout"]).backends("benchmark"), ["ort"]);
}

#[test]
fn backends_that_are_not_built_share_one_warning_and_one_line_of_a_report() {
    let sandbox = Sandbox::default();
    let alone = "cp \"$(command -v rldb)\" . && RLDB_PLUGIN_PATH= ./rldb";
    let run = sandbox.run(&format!("{alone} tune pendulum.onnx --backend all | tee a.jsonl"));
    let records = run.records("candidate");
    assert!(records.len() > 1);
    for record in records {
        assert_eq!(record["backend"]["name"], "native");
        assert_eq!(record["warning_codes"][0], "backend_not_built");
        assert!(record["warnings"][0].as_str().unwrap().starts_with("ort and tract were left out"));
    }
    let report = sandbox.run("rldb-report a.jsonl").exits(0).stdout;
    let (before, after) = report.split_once("Measured on").unwrap();
    assert_eq!([before, after].map(|part| part.matches("not built").count()), [0, 1], "{report}");
}

#[test]
fn an_error_keeps_its_code_from_a_worker_and_gets_its_flag_once() {
    let sandbox = Sandbox::default();
    for (flags, code, flag) in [
        ("benchmark pendulum.onnx --action-output x", "action_role", "--action-output"),
        ("benchmark pendulum.onnx --cpu 1023", "cpu", "--cpu"),
        ("evaluate pendulum.onnx --env Hopper-v5 --python /absent", "python", "--python"),
    ] {
        let error = sandbox.run(&format!("rldb {flags}")).exits(2).only("error");
        assert_eq!(error["code"], code);
        assert_eq!(error["message"].as_str().unwrap().matches(flag).count(), 1, "{error}");
    }
    // This command has no --algo and no --opset.
    sandbox
        .run("rldb evaluate pendulum.onnx --vecnormalize a.pkl")
        .says(&["policy (--vecnormalize)"]);
}

#[test]
fn under_all_a_backend_that_cannot_run_is_a_warning() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("absent", &["UNAVAILABLE"]);
    sandbox.fake_backend("picky", &[]);
    let run =
        sandbox.run(&format!("{QUICK} --backend all --backend-option at_load=decline")).exits(0);
    assert_eq!(run.backends("benchmark"), BACKENDS);
    run.says(&["absent was left out: libfake.so", "picky was left out: operator Imaginary"]);
}

#[test]
fn a_named_backend_that_cannot_run_is_an_error_and_the_others_finish() {
    let mut sandbox = Sandbox::default();
    sandbox.fake_backend("future", &["ABI_VERSION=99"]);
    sandbox.set("ORT_DYLIB_PATH", "/nowhere/libonnxruntime.so");
    for (name, parts) in [
        ("ort", ["ORT_DYLIB_PATH", "/nowhere/libonnxruntime.so"]),
        ("nosuch", ["librldb_nosuch.so", "RLDB_PLUGIN_PATH"]),
        ("./nosuch.so", ["nosuch.so", "check the path"]),
        ("future", ["ABI version 99", "rebuild"]),
    ] {
        let run =
            sandbox.run(&format!("{QUICK} --backend {name} --backend tract")).exits(2).says(&parts);
        assert_eq!(run.backends("benchmark"), ["tract"]);
        assert_eq!(run.only("error")["model"]["path"], "pendulum.onnx");
    }
}

#[test]
fn a_backend_that_crashes_errs_or_hangs_costs_only_its_own_result() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &[]);
    for (options, part) in [
        ("at_load=crash", "crashed while loading the model (signal: 11 (SIGSEGV)"),
        ("at_run=crash --backend-option from_run=70", "crashed while running the model"),
        (
            "at_run=crash --backend-option from_run=60 --rate 1000",
            "crashed while running the model",
        ),
        ("at_run=error --backend-option from_run=70", "fell off the bus"),
        ("at_load=hang --timeout 3", "allow it longer (--timeout)"),
        (
            "at_run=hang --backend-option from_run=60 --rate 1000 --timeout 3",
            "allow it longer (--timeout)",
        ),
    ] {
        let run =
            sandbox.run(&format!("{QUICK} --backend all --backend-option {options}")).exits(2);
        assert_eq!(run.backends("benchmark"), BACKENDS, "{options}");
        assert_eq!(run.says(&["pendulum.onnx on fake", part]).backends("error"), ["fake"]);
    }
}

#[test]
fn what_a_backend_prints_stays_out_of_the_records() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &[]);
    let run = sandbox.run(&format!("{QUICK} --backend fake --backend-option at_run=print"));
    assert_eq!(run.exits(0).says(&["chatter"]).backends("benchmark"), ["fake"]);
}

#[test]
fn plugins_are_found_in_lib_and_never_in_the_current_folder() {
    let mut sandbox = Sandbox::default();
    let plugin = sandbox.fake_backend("fake", &[]);
    sandbox.copy(&plugin, "librldb_here.so");
    sandbox.copy(&plugin, "prefix/lib/rldb/librldb_installed.so");
    sandbox.set("RLDB_PLUGIN_PATH", ":");
    let line =
        format!("install -D {} prefix/bin/rldb && prefix/bin/rldb info", built("rldb").display());
    let run = sandbox.run(&line).exits(0).prints(&["librldb_installed.so", "scripts/build tract"]);
    assert!(!run.stdout.contains("librldb_here.so"));
    sandbox.run(&format!("{QUICK} --backend librldb_here.so")).exits(0);
}

#[test]
fn an_option_is_never_silently_ignored() {
    let sandbox = Sandbox::default();
    let with = |flags: &str| sandbox.run(&format!("{QUICK} {flags}"));
    with("--backend all --backend-option provder=cuda").exits(2).says(&["'provder'"]);
    with("--backend tract --backend-option tract:provider=cpu")
        .exits(2)
        .says(&["no option 'provider'"]);
    assert_eq!(with("--backend-option provider=cpu").exits(0).backends("benchmark"), ["ort"]);
}

#[test]
fn ort_records_its_defaults_and_does_not_fall_back_to_the_cpu() {
    let sandbox = Sandbox::default();
    let record = sandbox.run(&format!("{QUICK} --backend ort")).exits(0).only("benchmark");
    assert_eq!(record["backend"]["options"]["session.x64quantprecision"], "1");
    assert_eq!(record["backend"]["options"]["session.intra_op.allow_spinning"], "0");
    for provider in ["cuda", "tensorrt"] {
        // No machine has this device, whichever build of ONNX Runtime it has.
        let options =
            format!("--backend-option provider={provider} --backend-option provider.device_id=999");
        let run =
            sandbox.run(&format!("{QUICK} --backend ort {options}")).exits(2).says(&[provider]);
        assert!(run.records("benchmark").is_empty());
    }
}

#[test]
#[ignore = "needs a system without an ONNX Runtime of its own"]
fn ort_is_found_in_a_pip_install() {
    let mut sandbox = Sandbox::default();
    let found = |sandbox: &Sandbox| {
        let record = sandbox.run(&format!("{QUICK} --backend ort")).exits(0).only("benchmark");
        record["backend"]["options"]["library"].as_str().unwrap().to_owned()
    };
    let library = found(&sandbox);
    assert!(library.starts_with('/'), "the system's own {library} comes first");
    let capi = "env/lib/python3.9/site-packages/onnxruntime/capi";
    sandbox
        .run(&format!("mkdir -p {capi} && ln -s '{library}' {capi}/libonnxruntime.so.1.0"))
        .exits(0);
    sandbox.set("ORT_DYLIB_PATH", "");
    sandbox.set("PYTHONPATH", "");
    sandbox.set("VIRTUAL_ENV", &sandbox.path("env").display().to_string());
    assert!(found(&sandbox).contains(capi));

    // Each of these wins over rldb's own. The second is known only to its Python.
    let sudo_pip = "usr/local/lib/python3.8/dist-packages";
    let script = format!("#!/bin/sh\necho {}/onnxruntime/x.py\n", sandbox.path("shim").display());
    sandbox.write("usr/bin/python3", script);
    let lay_out = format!(
        "chmod +x usr/bin/python3; mkdir -p own {sudo_pip} shim; mv env own/venv
         cp -R own/venv/lib/*/*/onnxruntime {sudo_pip}; cp -R {sudo_pip}/onnxruntime shim"
    );
    sandbox.run(&lay_out).exits(0);
    let line = "program=$(command -v rldb); HOME=$PWD RLDB_HOME=$PWD/own CONDA_PREFIX= \
                PATH=$PWD/usr/bin $program benchmark pendulum.onnx --num-runs 5 --backend ort";
    for place in [sudo_pip, "shim", "own/venv"] {
        let record = sandbox.run(line).exits(0).only("benchmark");
        let library = record["backend"]["options"]["library"].as_str().unwrap();
        assert!(library.contains(&format!("/{place}/")), "{library} is not in {place}");
        std::fs::remove_dir_all(sandbox.path(place)).unwrap();
    }
}

#[test]
fn workers_can_be_started_through_a_launcher() {
    let mut sandbox = Sandbox::default();
    sandbox.write("launch", "echo launched with $1 >&2; shift; exec \"$@\"");
    sandbox.set("RLDB_LAUNCHER", "sh launch flag");
    sandbox.run(QUICK).exits(0).says(&["launched with flag"]);
}

#[test]
fn an_engine_file_or_an_address_goes_to_the_backend_that_takes_it() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &[]);
    sandbox.write("policy.fake", "a fake engine");
    let run = sandbox
        .run("rldb benchmark policy.fake fake://robot --num-runs 20 --batch-size 4")
        .exits(0);
    assert_eq!(run.backends("benchmark"), ["fake", "fake"]);
    sandbox
        .run("rldb benchmark other://robot")
        .exits(2)
        .says(&["no backend can run it", "other://"]);
}

#[test]
fn install_says_what_it_can_install_and_what_it_lacks() {
    let mut sandbox = Sandbox::default();
    sandbox.set("RLDB_HOME", "home");
    sandbox.run("rldb install nothing").exits(2).says(&["'nothing'", "ort"]);
    sandbox.run("rldb install ort --python ./no-python").exits(2).says(&["no-python", "--python"]);
}
