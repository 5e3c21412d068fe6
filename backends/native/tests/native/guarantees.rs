//! What a controller relies on beside the numbers.

use std::hint::black_box;

use rldb_abi::LoadRequest;
use rldb_fuzz::heap::allocations;
use rldb_onnx::build::{Builder, Value, dims};
use rldb_tensor::DataType::{F32, I8, I64};

use crate::harness::{ISAS, all_isas, check, check_within, load, native, request, run};
use crate::layers::Sliding;
use crate::net::{Case, Net, floats, tensor};

fn policy_of_many_layers() -> Case {
    let mut net = Net::new(0);
    let (image, weights) = (net.input(&[1, 2, 9, 9]), net.weights(&[8, 2, 3, 3], 18));
    let planes = net.conv(&image, &weights, &Sliding::plain(2, 2, 1));
    let flat = net.reshape(&planes, &[1, 200]);
    let features = net.mlp(&flat, &[130, 70, 3], "Relu");
    let features = net.layer_norm(&features);
    let features = net.reshape(&features, &[1, 1, 3]);
    let hidden = net.recurrent("LSTM", &features, 9, "forward");
    let hidden = net.recurrent("GRU", &hidden[1], 9, "forward");
    let shares = net.softmax(&hidden[1], 2);
    net.builder.node("DynamicQuantizeLinear", &[&shares.name], &["levels", "scale", "zero"], &[]);
    let weights = net.constant(tensor(I8, &[9, 1], &[1.0; 9]));
    let sums = net.builder.op("MatMulInteger", &["levels", &weights.name, "zero"], &[]);
    net.builder.node("ArgMax", &[&sums], &["action"], &[]);
    net.builder.output("action", I64, dims("1,1,1"));
    net.finish(&[&shares])
}

#[test]
fn a_run_allocates_nothing_even_the_first_time() {
    let case = policy_of_many_layers();
    for (isa, is_profiled) in ISAS.iter().flat_map(|isa| [(isa, false), (isa, true)]) {
        let mut request = request(&case.graph, isa);
        request.profile = is_profiled;
        let at_start = allocations();
        let mut session = native().load(&request).unwrap().bind().unwrap();
        let after_load = allocations();
        (0..3).for_each(|_| session.run().unwrap());
        assert!(after_load > at_start, "allocations are not being counted");
        assert_eq!(allocations(), after_load, "{isa}");
    }
}

#[test]
fn denormals_count_as_zero_in_a_run_and_not_after_it() {
    let mut net = Net::new(0);
    let x = net.given(floats(&[2], &[1e-40, 1e-30]));
    let factors = net.constant(floats(&[2], &[1e30, 1e-10]));
    let flushed = net.zip("Mul", &x, &factors, |_, _| 0.0);
    check_within(&net.finish(&[&flushed]), 0.0, "denormals");
    assert_eq!((black_box(f32::from_bits(1)) * black_box(2.0)).to_bits(), 2);
}

#[test]
fn a_run_that_fails_restores_the_floating_point_mode_and_the_next_one_works() {
    let mut net = Net::new(0);
    let (table, index) = (net.between(&[3], 0.0, 1.0), net.given(tensor(I64, &[], &[2.0])));
    let row = net.op("Gather", &[&table, &index], &[], &[], |_| table.values[2]);
    let case = net.finish(&[&row]);
    let mut session = load(&case, "auto");
    for index in [3, -4, i64::MIN, i64::MAX] {
        session.input_mut(0).copy_from_slice(&index.to_le_bytes());
        let error = session.run().unwrap_err().to_string();
        assert!(error.contains("Gather") && error.contains("out of range"), "{error}");
    }
    assert_eq!((black_box(f32::from_bits(1)) * black_box(2.0)).to_bits(), 2);
    assert_eq!(run(&mut session, &case.inputs)[0].to_f64(), row.values);
}

#[test]
fn a_nan_reaches_every_output_of_its_row_and_no_other() {
    for (batch, activation) in
        [(1, "Relu"), (2, "Relu"), (7, "Relu"), (1, "Tanh"), (2, "Elu"), (7, "Clip")]
    {
        let mut net = Net::new(0);
        let mut values = net.uniform(F32, &[batch, 5], -1.0, 1.0).to_f64();
        values[3] = f64::NAN;
        let x = net.given(floats(&[batch, 5], &values));
        let y = net.mlp(&x, &[131, 67, 2], activation);
        assert_eq!(y.values.iter().filter(|y| y.is_nan()).count(), 2);
        check(&net.finish(&[&y]));
    }
}

#[test]
fn skipping_zeros_hides_neither_a_nan_input_nor_a_weight_that_is_not_finite() {
    for (input, weight) in [(f64::NAN, 1.0), (-1.0, f64::NAN), (-1.0, f64::INFINITY)] {
        let mut net = Net::new(0);
        let x = net.given(floats(&[1, 131], &[&[-1.0; 130][..], &[input]].concat()));
        let x = net.activation("Relu", &x);
        let mut weights = net.uniform(F32, &[67, 131], -1.0, 1.0).to_f64();
        weights[130] = weight;
        let weights = net.constant(floats(&[67, 131], &weights));
        let y = net.gemm(&x, &weights);
        assert!(y.values[0].is_nan());
        check(&net.finish(&[&y]));
    }
}

#[test]
fn rows_that_are_all_zero_or_have_none_are_skipped_rightly() {
    for (low, high) in [(-2.0, -1.0), (1.0, 2.0)] {
        let mut net = Net::new(0);
        let x = net.uniform(F32, &[1, 259], low, high);
        let x = net.given(x);
        let x = net.activation("Relu", &x);
        let y = net.dense(&x, 67);
        check(&net.finish(&[&y]));
    }
}

fn small_policy() -> Case {
    let mut net = Net::new(0);
    let x = net.input(&[1, 4]);
    let y = net.mlp(&x, &[8, 2], "Tanh");
    net.finish(&[&y])
}

#[test]
fn each_instruction_set_is_reported_if_the_cpu_has_it_and_refused_if_not() {
    let case = small_policy();
    let settings =
        |isa| native().load(&request(&case.graph, isa)).map(|model| model.settings().unwrap());
    let reported =
        |isa: &str| vec![("isa".to_owned(), isa.to_owned()), ("threads".into(), "1".into())];
    assert_eq!(settings("auto").unwrap(), reported(ISAS[0]));
    for (isa, is_here) in all_isas().into_iter().chain([("sse9", false)]) {
        match settings(isa) {
            Ok(settings) => assert!(is_here && settings == reported(isa), "{isa}: {settings:?}"),
            Err(error) => assert!(!is_here && error.to_string().contains(isa), "{isa}: {error}"),
        }
    }
}

#[test]
fn a_profile_names_each_fused_step_once_there_are_two_runs() {
    let case = small_policy();
    let mut request = request(&case.graph, "auto");
    request.profile = true;
    let mut session = native().load(&request).unwrap().bind().unwrap();
    session.run().unwrap();
    assert!(session.profile().is_err());
    session.run().unwrap();
    let times = session.profile().unwrap();
    let steps = Vec::from_iter(times.iter().map(|time| (&*time.node, &*time.op_type)));
    assert_eq!(steps, [("Gemm_0", "Gemm+Tanh"), ("Gemm_2", "Gemm")]);
    assert!(load(&case, "auto").profile().is_err());
}

#[test]
fn an_open_batch_axis_is_pinned_from_a_path_or_from_raw_bytes() {
    let mut builder = Builder::new(17);
    let x = builder.input("observation", F32, dims("batch,3"));
    builder.node("Relu", &[&x], &["action"], &[]);
    builder.output("action", F32, dims("batch,3"));
    let (bytes, file) = (builder.encode(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, &bytes).unwrap();
    for mut request in [LoadRequest::new(file.path().to_str().unwrap()), request(&bytes, "auto")] {
        request.batch_size = 5;
        assert_eq!(native().load(&request).unwrap().outputs()[0].shape, [5, 3]);
    }
}

#[test]
fn an_output_that_is_listed_twice_keeps_both_its_places() {
    let mut model = Builder::new(17);
    model.input("x", F32, dims("1"));
    model.node("Abs", &["x"], &["twice"], &[]);
    model.node("Neg", &["x"], &["last"], &[]);
    ["twice", "twice", "last"].iter().for_each(|name| model.output(name, F32, dims("1")));
    let mut session = native().load(&request(&model.encode(), "auto")).unwrap().bind().unwrap();
    let outputs = run(&mut session, &[floats(&[1], &[2.0])]);
    assert_eq!(
        outputs.iter().flat_map(|output| output.to_f64()).collect::<Vec<_>>(),
        [2.0, 2.0, -2.0]
    );
}

#[test]
fn a_nan_survives_a_cast_and_a_join_of_quantized_levels() {
    let mut model = Builder::new(17);
    model.input("x", F32, dims("1"));
    let scale = model.weight(&floats(&[], &[0.5]));
    let levels = model.op("QuantizeLinear", &["x", &scale], &[]);
    let levels = model.op("Cast", &[&levels], &[("to", Value::Int(2))]);
    let levels = model.op("Concat", &[&levels, &levels], &[("axis", Value::Int(0))]);
    model.node("DequantizeLinear", &[&levels, &scale], &["y"], &[]);
    model.output("y", F32, dims("2"));
    let mut session = native().load(&request(&model.encode(), "auto")).unwrap().bind().unwrap();
    assert_eq!(run(&mut session, &[floats(&[1], &[3.0])])[0].to_f64(), [3.0, 3.0]);
    assert!(run(&mut session, &[floats(&[1], &[f64::NAN])])[0].iter_f64().all(f64::is_nan));
}
