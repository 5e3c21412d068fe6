//! `rldb export --join`: an encoder and a policy as one file.

use rldb_onnx::build::{Builder, Value, dims};
use rldb_tensor::DataType::F32;
use rldb_tests::Sandbox;
use rldb_tests::models::{self, floats};

use crate::bundles::{roles, verify};

/// The mean of the first two of four values. Its names are those of [`models::linear`], and its
/// operators changed their form between its opset and 18.
fn encoder(batch: &str) -> Builder {
    let mut model = Builder::new(11);
    model.input("obs", F32, dims(&format!("{batch}4")));
    model.node("Split", &["obs"], &["first", "second"], &[("axis", Value::Int(-1))]);
    let sum = model.op("ReduceMean", &["first"], &[("axes", Value::Ints(vec![-1]))]);
    let one = model.weight(&floats(&[], &[1.0]));
    model.node("Mul", &[&sum, &one], &["actions"], &[]);
    model.output("actions", F32, dims(&format!("{batch}1")));
    model
}

/// The policy takes `[a, b, c]` to `[a + b, b - 2c]`.
fn with_files(encoder_batch: &str, policy_batch: &str) -> Sandbox {
    let (sandbox, mut policy) = (Sandbox::default(), models::linear(policy_batch));
    policy.proto.opset_import[0].version = 18;
    sandbox.model("policy.onnx", &policy);
    sandbox.model("encoder.onnx", &encoder(encoder_batch));
    sandbox
}

const JOIN: &str = "rldb export policy.onnx joined.onnx --join encoder.onnx";

#[test]
fn an_output_takes_the_stated_places_of_an_input_and_the_rest_stays_an_input() {
    for (batches, place, action) in [
        (["", ""], 0, [12.0, -190.0]),
        (["n,", ""], 1, [12.0, -198.0]),
        (["", "batch,"], 2, [110.0, 96.0]),
        (["n,", "batch,"], 1, [12.0, -198.0]),
    ] {
        let sandbox = with_files(batches[0], batches[1]);
        let line = format!("{JOIN} --feed 'actions=obs[{place}:{}]'", place + 1);
        sandbox
            .run(&format!("{line} && mv joined.onnx a.onnx && {line} && cmp a.onnx joined.onnx"))
            .exits(0);
        let expected = "encoder/obs:observation obs:observation actions:action";
        assert_eq!(roles(&sandbox, "joined.onnx"), expected);
        let rows = floats(&[1, 6], &[1.0, 3.0, 7.0, 9.0, 10.0, 100.0]);
        sandbox
            .arrays("golden.npz", &[("observations", rows), ("actions", floats(&[1, 2], &action))]);
        let size = if batches.contains(&"") { 1 } else { 3 };
        verify(&sandbox, &format!("joined.onnx --batch-size {size}"), "golden.npz");
    }
}

#[test]
fn a_recurrent_encoder_keeps_the_state_that_it_also_hands_on() {
    let (sandbox, mut encoder) = (with_files("", "batch,"), Builder::new(17));
    encoder.input("x", F32, dims("batch,3"));
    encoder.input("h_in", F32, dims("1,batch,3"));
    encoder.node("Add", &["h_in", "x"], &["h_out"], &[]);
    encoder.output("h_out", F32, dims("1,batch,3"));
    sandbox.model("encoder.onnx", &encoder);
    sandbox.run(&format!("{JOIN} --feed encoder/h_out=policy/obs")).exits(0);
    let expected = "x:observation h_in:state actions:action h_out:state";
    assert_eq!(roles(&sandbox, "joined.onnx"), expected);
    let (rows, actions) = ([1.0, 2.0, 3.0].repeat(2), [3.0, -4.0, 6.0, -8.0]);
    let arrays = [("observations", floats(&[2, 3], &rows)), ("actions", floats(&[2, 2], &actions))];
    sandbox.arrays("golden.npz", &arrays);
    verify(&sandbox, "joined.onnx --batch-size 2", "golden.npz");
}

#[test]
fn an_encoders_history_is_not_taken_for_state_that_the_policy_feeds() {
    let (sandbox, mut policy, mut encoder) =
        (Sandbox::default(), models::linear(""), Builder::new(17));
    policy.node("Neg", &["obs"], &["latent"], &[]);
    policy.output("latent", F32, dims("3"));
    sandbox.model("policy.onnx", &policy);
    encoder.input("history", F32, dims("3"));
    encoder.node("ReduceMax", &["history"], &["peak"], &[]);
    encoder.output("peak", F32, dims("1"));
    sandbox.model("encoder.onnx", &encoder);
    sandbox.run(&format!("{JOIN} --feed 'peak=obs[0:1]'")).exits(0);
    let expected = "history:observation obs:observation actions:action latent:other";
    assert_eq!(roles(&sandbox, "joined.onnx"), expected);
}

#[test]
fn a_feed_that_was_left_out_does_not_become_state() {
    let (sandbox, mut policy, mut encoder) = (Sandbox::default(), models::linear(""), encoder(""));
    policy.input("latent_in", F32, dims("2"));
    policy.rename("actions", "plain");
    policy.node("Add", &["plain", "latent_in"], &["actions"], &[]);
    sandbox.model("policy.onnx", &policy);
    encoder.node("Neg", &["second"], &["latent_out"], &[]);
    encoder.output("latent_out", F32, dims("2"));
    sandbox.model("encoder.onnx", &encoder);
    let line = format!("{JOIN} --feed 'actions=obs[0:1]'");
    sandbox.run(&line).exits(2).says(&["--feed latent_out=latent_in"]);
    for flag in ["--feed latent_out=latent_in", "--state latent_in=latent_out"] {
        sandbox.run(&format!("{line} {flag}")).exits(0);
    }
}

#[test]
fn an_environments_one_array_is_shared_among_the_inputs() {
    let (sandbox, mut copy) = (Sandbox::default(), Builder::new(17));
    copy.input("angle", F32, dims("batch,2"));
    copy.node("Identity", &["angle"], &["same"], &[]);
    copy.output("same", F32, dims("batch,2"));
    sandbox.model("copy.onnx", &copy);
    let line =
        "rldb export pendulum.onnx joined.onnx --join copy.onnx --feed 'same=observation[0:2]'";
    sandbox.run(line).exits(0);
    let [whole, joined] = ["pendulum", "joined"].map(|name| {
        let line = format!("rldb evaluate {name}.onnx --env Pendulum-v1 --n-episodes 1");
        sandbox.run(&line).exits(0).only("evaluation")["mean_reward"].as_f64().unwrap()
    });
    assert!((whole - joined).abs() < 0.01, "{whole} and {joined}");
    let run = sandbox.run("rldb evaluate joined.onnx --env CartPole-v1").exits(2);
    run.says(&["3 values (angle 2, observation 1)"]);
}

#[test]
fn a_model_that_states_no_order_takes_no_joined_row() {
    let (sandbox, mut model) = (Sandbox::default(), models::linear("batch,"));
    model.input("offset", F32, dims("batch,2"));
    model.rename("actions", "plain");
    model.node("Add", &["plain", "offset"], &["actions"], &[]);
    sandbox.model("model.onnx", &model);
    sandbox.arrays("rows.npz", &[("observations", floats(&[1, 5], &[0.0; 5]))]);
    sandbox
        .run("rldb infer model.onnx --observations rows.npz")
        .exits(2)
        .says(&["rows of shape [3]"]);
}

#[test]
fn an_export_keeps_a_stated_order_and_makes_none_up() {
    let (sandbox, mut model) = (Sandbox::default(), models::linear("batch,"));
    model.input("offset", F32, dims("batch,2"));
    model.rename("actions", "plain");
    model.node("Add", &["plain", "offset"], &["actions"], &[]);
    model.metadata("rldb.state", "");
    for order in [None, Some("offset\nobs")] {
        if let Some(order) = order {
            model.metadata("rldb.observation_row", order);
        }
        sandbox.model("model.onnx", &model);
        sandbox.run("rldb export model.onnx again.onnx").exits(0);
        let again = rldb_onnx::Model::read(&sandbox.path("again.onnx")).unwrap();
        assert_eq!(again.metadata("rldb.observation_row"), order);
    }
}

#[test]
fn no_place_is_guessed_and_a_feed_that_does_not_fit_is_refused() {
    let sandbox = with_files("", "");
    for (feeds, cause) in [
        ("", "encoder/actions [1], goes to which of policy/obs [3]"),
        ("--feed actions=obs", "obs[0:1]"),
        ("--feed 'actions=obs[0:2]'", "obs[0:1]"),
        ("--feed 'actions=obs[3:4]'", "from 0 up to 3"),
        ("--feed 'actions=obs[1]'", "expected OUT=IN"),
        ("--feed latent=obs", "choose from encoder/actions"),
        ("--feed 'actions=obs[0:1]' --feed 'actions=obs[0:1]'", "fed twice"),
        ("--join encoder.onnx --feed 'actions=obs[0:1]'", "encoder_2/actions"),
    ] {
        sandbox.run(&format!("{JOIN} {feeds}")).exits(2).says(&[cause]);
        assert!(!sandbox.path("joined.onnx").exists());
    }
    let line = "rldb export policy.onnx encoder.onnx --join encoder.onnx --feed 'actions=obs[0:1]'";
    sandbox.run(line).exits(2);
    assert_eq!(sandbox.read("encoder.onnx"), encoder("").encode());
}
