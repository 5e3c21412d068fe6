//! Graphs on which tract by itself is wrong or panics. `scripts/test-operators` has many more.

use rldb_onnx::build::{Builder, Value, dims};
use rldb_tensor::DataType::{Bool, F32, I64};
use rldb_tensor::Tensor;
use rldb_tests::models::{floats, tensor};

use crate::{plugin, request};

const INFINITY: f64 = f64::INFINITY;

/// `write` adds the nodes that read `x`, and returns the name of the result.
fn run(x: Tensor, write: impl Fn(&mut Builder) -> String) -> Result<Vec<f64>, String> {
    let mut model = Builder::new(24);
    let shape = Vec::from_iter(x.shape().iter().map(usize::to_string));
    model.input("x", x.data_type(), dims(&shape.join(",")));
    let result = write(&mut model);
    model.node("Cast", &[&result], &["y"], &[("to", Value::Int(F32.code().into()))]);
    model.output("y", F32, Vec::new());
    let graph = model.finish().unwrap().prepared(&[x.shape().to_vec()], &["y"]).unwrap().encode();
    let loaded = plugin("tract").open().unwrap().load(&request(&graph));
    let mut session = loaded.map_err(|reason| reason.to_string())?.bind().unwrap();
    session.input_mut(0).copy_from_slice(x.bytes());
    session.run().map_err(|reason| reason.to_string())?;
    let values = session.output(0).as_chunks().0.iter();
    Ok(values.map(|&bytes| f32::from_le_bytes(bytes).into()).collect())
}

fn row(values: &[f64]) -> Tensor {
    floats(&[1, values.len()], values)
}

fn list(model: &mut Builder, values: &[f64]) -> String {
    model.weight(&tensor(I64, &[values.len()], values))
}

#[track_caller]
fn gives(result: Result<Vec<f64>, String>, expected: &[f64]) {
    let result = result.unwrap();
    let agrees = |(a, b): (&f64, &f64)| a == b || (a - b).abs() < 1e-4 || a.is_nan() && b.is_nan();
    let all_agree = result.len() == expected.len() && result.iter().zip(expected).all(agrees);
    assert!(all_agree, "{result:?} is not {expected:?}");
}

#[track_caller]
fn is_refused(result: Result<Vec<f64>, String>, cause: &str) {
    let reason = result.unwrap_err();
    assert!(reason.contains(cause) && !reason.contains("panicked"), "{reason}");
}

#[test]
fn the_logarithm_of_a_small_share_is_right() {
    for (op, expected) in [
        ("Sigmoid", [-1.31326, -20.0, -50.0]),
        ("Softplus", [-1.16072, -20.0, -50.0]),
        ("Softmax", [0.0, -19.0, -49.0]),
    ] {
        let logarithm = |model: &mut Builder| {
            let share = model.op(op, &["x"], &[]);
            model.op("Log", &[&share], &[])
        };
        gives(run(row(&[-1.0, -20.0, -50.0]), logarithm), &expected);
    }
}

#[test]
fn a_sigmoid_gate_closes() {
    let silu = |model: &mut Builder| {
        let gate = model.op("Sigmoid", &["x"], &[]);
        model.op("Mul", &["x", &gate], &[])
    };
    gives(run(row(&[-1e7, 1.0]), silu), &[0.0, 0.73106]);
}

#[test]
fn swish_and_celu_honour_their_alpha() {
    let x = || row(&[1.0, 2.0, -2.0]);
    let with_alpha = |op| move |m: &mut Builder| m.op(op, &["x"], &[("alpha", Value::Float(0.5))]);
    gives(run(x(), with_alpha("Swish")), &[0.62246, 1.46212, -0.53788]);
    gives(run(x(), with_alpha("Celu")), &[1.0, 2.0, -0.49084]);
}

#[test]
fn a_fully_masked_row_is_recognised() {
    let masked = |model: &mut Builder| {
        let [lowest, zero] = [-INFINITY, 0.0].map(|value| model.weight(&floats(&[], &[value])));
        let (shares, top) = (model.op("Softmax", &["x"], &[]), model.op("ReduceMax", &["x"], &[]));
        let is_dead = model.op("Equal", &[&top, &lowest], &[]);
        model.op("Where", &[&is_dead, &zero, &shares], &[])
    };
    gives(run(row(&[-INFINITY; 4]), masked), &[0.0; 4]);
    gives(run(row(&[-INFINITY; 4]), |m| m.op("ReduceLogSumExp", &["x"], &[])), &[-INFINITY]);
}

#[test]
fn nan_is_passed_on_or_ends_the_run() {
    for op in ["Relu", "Tanh", "Sigmoid", "Elu", "ReduceMax"] {
        gives(
            run(row(&[f64::NAN; 2]), |m| m.op(op, &["x"], &[])).map(|y| y[..1].into()),
            &[f64::NAN],
        );
    }
    let pool = |m: &mut Builder| m.op("MaxPool", &["x"], &[("kernel_shape", Value::Ints(vec![2]))]);
    is_refused(run(floats(&[1, 1, 2], &[1.0, f64::NAN]), pool), "NaN");
}

#[test]
fn a_negative_pad_crops() {
    let pad = |model: &mut Builder| {
        let pads = list(model, &[0.0, -1.0, 0.0, 1.0]);
        model.op("Pad", &["x", &pads], &[])
    };
    gives(run(row(&[1.0, 2.0, 3.0]), pad), &[2.0, 3.0, 0.0]);
}

#[test]
fn an_index_that_is_no_class_has_no_one() {
    let one_hot = |model: &mut Builder| {
        let (depth, values) = (list(model, &[2.0]), list(model, &[0.0, 1.0]));
        model.op("OneHot", &["x", &depth, &values], &[])
    };
    gives(run(row(&[1.0, 2.0, -2.0, -3.0]), one_hot), &[0.0, 1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]);
}

#[test]
fn a_bad_index_or_divisor_ends_the_run_with_its_node() {
    let with_table = |op, with: Vec<(&'static str, Value)>| {
        move |model: &mut Builder| {
            let table = model.weight(&tensor(I64, &[2, 2], &[1.0, 2.0, 3.0, 4.0]));
            model.op(op, &[&table, "x"], &with)
        }
    };
    let number = |value| tensor(I64, &[1, 1], &[value]);
    for op in ["Gather", "GatherElements"] {
        let gather = with_table(op, vec![("axis", Value::Int(1))]);
        assert_eq!(run(number(-1.0), &gather).unwrap()[0], 2.0);
        is_refused(run(number(2.0), &gather), "_0'): an index is out of range for an axis of 2");
    }
    for op in ["Div", "Mod"] {
        is_refused(run(number(0.0), with_table(op, Vec::new())), "divided by zero");
    }
}

#[test]
fn the_optimiser_keeps_the_meaning_of_a_pair() {
    for (op, expected) in [("Sub", [6.0, 2.0]), ("Div", [2.0, 1.2])] {
        let after_convolution = |model: &mut Builder| {
            let kernel = model.weight(&floats(&[1, 1, 2], &[2.0, 2.0]));
            let (sums, twelve) = (model.op("Conv", &["x", &kernel], &[]), floats(&[], &[12.0]));
            let twelve = model.weight(&twelve);
            model.op(op, &[&twelve, &sums], &[])
        };
        gives(run(floats(&[1, 1, 3], &[1.0, 2.0, 3.0]), after_convolution), &expected);
    }
    let every_other_share = |model: &mut Builder| {
        let shares = model.op("Softmax", &["x"], &[]);
        let [start, end, axis, step] = [0.0, 4.0, 1.0, 2.0].map(|value| list(model, &[value]));
        model.op("Slice", &[&shares, &start, &end, &axis, &step], &[])
    };
    gives(run(row(&[1.0; 4]), every_other_share), &[0.25, 0.25]);
}

#[test]
fn each_group_of_a_convolution_keeps_its_own_channels() {
    let channels_first_and_doubled = |model: &mut Builder| {
        let kernel = model.weight(&floats(&[2, 2, 1], &[1.0, 10.0, 100.0, 1000.0]));
        let sums = model.op("Conv", &["x", &kernel], &[("group", Value::Int(2))]);
        let moved = model.op("Transpose", &[&sums], &[("perm", Value::Ints(vec![1, 0, 2]))]);
        let two = model.weight(&floats(&[1, 1], &[2.0]));
        model.op("Mul", &[&moved, &two], &[])
    };
    let x = floats(&[1, 4, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
    gives(run(x, channels_first_and_doubled), &[62.0, 84.0, 15000.0, 17200.0]);
}

#[test]
fn a_draw_follows_logits_of_any_size() {
    let draw = |m: &mut Builder| m.op("Multinomial", &["x"], &[("sample_size", Value::Int(4000))]);
    for offset in [-1000.0, 0.0, 1000.0] {
        let classes = run(row(&[offset + 3f64.ln(), offset, -INFINITY]), draw).unwrap();
        let count = |class| classes.iter().filter(|&&drawn| drawn == class).count();
        // The bounds are seven standard deviations from 3,000.
        assert!((2800..3200).contains(&count(0.0)) && count(2.0) == 0, "{}", count(0.0));
    }
}

#[test]
fn either_branch_of_a_conditional_is_taken() {
    let branch = |op| {
        let mut branch = Builder::new(24);
        branch.node(op, &["x"], &["inner"], &[]);
        branch.output("inner", F32, Vec::new());
        Value::Graph(branch.proto.graph)
    };
    let branches = [("then_branch", branch("Neg")), ("else_branch", branch("Exp"))];
    let on_data = |model: &mut Builder| {
        let is_set = model.op("Cast", &["x"], &[("to", Value::Int(Bool.code().into()))]);
        model.op("If", &[&is_set], &branches)
    };
    gives(run(row(&[3.0]), on_data), &[-3.0]);
    gives(run(row(&[0.0]), on_data), &[1.0]);
    let on_constant = |model: &mut Builder| {
        let never = model.weight(&tensor(Bool, &[], &[0.0]));
        model.op("If", &[&never], &branches)
    };
    gives(run(row(&[1.0]), on_constant), &[std::f64::consts::E]);
}

#[test]
fn what_is_not_on_the_list_is_declined_by_name() {
    let image = || floats(&[1, 1, 2, 2], &[1.0, 2.0, 3.0, 4.0]);
    is_refused(run(image(), |m| m.op("GlobalLpPool", &["x"], &[])), "GlobalLpPool");
    is_refused(run(image(), |m| m.op("Relu", &["x"], &[("limit", Value::Int(6))])), "'limit'");
    let foreign = |model: &mut Builder| {
        let result = model.op("Relu", &["x"], &[]);
        model.proto.graph.nodes[0].domain = "com.example".to_owned();
        result
    };
    is_refused(run(image(), foreign), "com.example.Relu");
    let too_new = |model: &mut Builder| {
        model.proto.opset_import[0].version = 99;
        model.op("Relu", &["x"], &[])
    };
    is_refused(run(image(), too_new), "opset 99");
}
