//! Models that are broken, unusual or hostile.

use rldb_onnx::build::{Builder, dims, node};
use rldb_tensor::DataType::{F32, I64};
use rldb_tests::models::{self, tensor};
use rldb_tests::{BACKENDS, Sandbox};

#[test]
fn a_truncated_model_is_an_error_and_the_other_models_finish() {
    let sandbox = Sandbox::default();
    let whole = sandbox.read("pendulum.onnx");
    for length in [0, 1, 2, whole.len() / 2, whole.len() - 1] {
        sandbox.write("cut.onnx", &whole[..length]);
        let run = sandbox.run("rldb benchmark cut.onnx pendulum.onnx --num-runs 10");
        assert_eq!(run.exits(2).says(&["cut.onnx: ", "again"]).backends("benchmark"), ["native"]);
    }
}

#[test]
fn what_is_not_a_model_is_named_for_what_it_is() {
    let sandbox = Sandbox::default();
    sandbox.write("lfs.onnx", "version https://git-lfs.github.com/spec/v1\n");
    sandbox.write("notes.txt", "hello");
    for (path, part) in [
        ("lfs.onnx", "git lfs pull"),
        ("notes.txt", "not ONNX"),
        (".", "folder"),
        ("no.onnx", "check the path"),
    ] {
        sandbox.run(&format!("rldb benchmark {path}")).exits(2).says(&[path, part]);
    }
    sandbox
        .run("cp pendulum.onnx policy.kinfer && rldb benchmark policy.kinfer --num-runs 10")
        .exits(0);
}

#[test]
fn an_invalid_graph_is_refused_before_any_backend_sees_it() {
    let sandbox = Sandbox::default();
    let check = |part: &str, spoil: fn(&mut rldb_onnx::proto::ModelProto)| {
        let mut model = models::with_functions();
        model.weight(&models::floats(&[2], &[1.0, 2.0]));
        spoil(&mut model.proto);
        sandbox.model("bad.onnx", &model);
        sandbox.run("rldb inspect bad.onnx").exits(2).says(&["bad.onnx", part]);
    };
    check("cycle", |model| model.graph.nodes[0].inputs[0] = "action".into());
    check("'ghost', which nothing makes", |model| model.graph.nodes[0].inputs[0] = "ghost".into());
    check("two sources", |model| model.graph.nodes.push(node("Neg", &["obs"], &["action"], &[])));
    check("call themselves", |model| model.functions[1].nodes[0].op_type = "Twice".into());
    check("but it has 8", |model| model.graph.initializers[0].dims = vec![1000]);
    check("limit of 2 GiB", |model| model.graph.initializers[0].dims = vec![1 << 40, 1 << 40]);
}

#[test]
fn a_wrong_obs_shape_is_an_error_and_an_open_one_is_asked_for() {
    let sandbox = Sandbox::default();
    let with = |flags: &str| sandbox.run(&format!("rldb benchmark --num-runs 10 {flags}"));
    with("pendulum.onnx --obs-shape 3").exits(0);
    with("pendulum.onnx --obs-shape 3,84,84").exits(2).says(&[
        "pendulum.onnx",
        "[3, 84, 84]",
        "--obs-shape",
        "[3]",
    ]);
    sandbox.model("open.onnx", &models::linear("batch,steps,"));
    with("open.onnx").exits(2).says(&["[batch, steps, 3]", "--obs-shape"]);
    assert_eq!(
        with("open.onnx --obs-shape 5,3 --backend all").exits(0).backends("benchmark"),
        BACKENDS
    );
}

#[test]
fn a_fixed_batch_is_not_stretched() {
    let sandbox = Sandbox::default();
    sandbox.model("fixed.onnx", &models::linear("1,"));
    let run = sandbox.run("rldb benchmark fixed.onnx --num-runs 10 --batch-size 8 --batch-size 1");
    assert_eq!(
        run.exits(2).says(&["not 8", "dynamic batch axis"]).only("benchmark")["batch_size"],
        1
    );
}

#[test]
fn an_output_frozen_at_export_is_caught() {
    let sandbox = Sandbox::default();
    for shape in [[1.0, -1.0], [1.0, 2.0]] {
        let frozen =
            models::linear_then("Reshape", Some(tensor(I64, &[2], &shape)), &[], "batch,2");
        sandbox.model("frozen.onnx", &frozen);
        sandbox.run("rldb benchmark frozen.onnx --num-runs 10").exits(0);
        sandbox
            .run("rldb benchmark frozen.onnx --batch-size 4 --backend all")
            .exits(2)
            .says(&["'action' was frozen"]);
        sandbox.run("rldb inspect frozen.onnx").exits(0).says(&["'action' was frozen"]);
        sandbox.run("rldb verify frozen.onnx").exits(1).says(&["'action' was frozen"]);
    }
}

#[test]
fn a_batch_that_is_too_large_is_not_taken_for_a_frozen_one() {
    let sandbox = Sandbox::default();
    // The tensor that outgrows its limit is the input, one in the middle, or one of native's.
    for (inputs, hidden, limit) in [(1024, 1, "2 GiB"), (1, 1024, "2 GiB"), (1, 128, "elements")] {
        let mut model = Builder::new(17);
        model.input("observation", F32, dims(&format!("batch,{inputs}")));
        let first = model.weight(&models::floats(&[inputs, hidden], &vec![1.0; inputs * hidden]));
        let second = model.weight(&models::floats(&[hidden, 1], &vec![1.0; hidden]));
        let wide = model.op("MatMul", &["observation", &first], &[]);
        model.node("MatMul", &[&wide, &second], &["action"], &[]);
        model.output("action", F32, dims("batch,1"));
        sandbox.model("wide.onnx", &model);
        let run = sandbox.run("rldb benchmark wide.onnx --batch-size 1000000 --backend native");
        let run = run.exits(2).says(&[limit, "use a smaller batch"]);
        assert!(!run.stderr.contains("frozen"), "{}", run.stderr);
    }
}

#[test]
fn stale_shape_notes_do_not_stop_a_batch() {
    let sandbox = Sandbox::default();
    let mut model = models::linear_then("Tanh", None, &[], "1,2");
    model.output("actions", F32, dims("1,2"));
    model.proto.graph.value_info.extend(model.proto.graph.outputs.pop());
    sandbox.model("stale.onnx", &model);
    let run = sandbox.run("rldb verify stale.onnx").exits(0).says(&["frozen as [1, 2]"]);
    assert_eq!(run.backends("verification"), BACKENDS);
}

#[test]
fn external_weights_come_only_from_the_models_own_folder() {
    let sandbox = Sandbox::default();
    let verify = |location: &str| {
        sandbox.model("robot/policy.onnx", &models::with_external_weights(location).0);
        sandbox.run("rldb verify robot/policy.onnx --golden golden.npz --backend all")
    };
    let arrays = [
        ("observations", models::floats(&[3], &[1.0, 2.0, 3.0])),
        ("actions", models::floats(&[2], &[3.0, -4.0])),
    ];
    let data = models::with_external_weights("").1;
    sandbox.arrays("golden.npz", &arrays);
    sandbox.write("robot/weights.data", &data);
    sandbox.write("robot/short.data", &data[..20]);
    sandbox.write("outside.data", &data);
    sandbox.run("ln -s ../outside.data robot/link.data").exits(0);

    let record = verify("weights.data").exits(0).records("verification").remove(0);
    let hash = sandbox.run("cat robot/policy.onnx robot/weights.data | sha256sum").stdout;
    assert_eq!(record["model"]["sha256"], hash[..64]);
    for outside in
        ["../outside.data", "link.data", &sandbox.path("outside.data").display().to_string()]
    {
        verify(outside).exits(2).says(&["outside the model's folder"]);
    }
    verify("short.data").exits(2).says(&["short.data", "20 bytes"]);
    verify("lost.data").exits(2).says(&["lost.data", "copied along"]);
}
