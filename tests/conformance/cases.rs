//! What every backend must compute.

use rldb_abi::host::{Backend, Session};
use rldb_onnx::build::{Builder, Value, dims};
use rldb_policy::internal::{BoundModel, Place, Wiring};
use rldb_tensor::DataType::{Bool, I64, U8};
use rldb_tensor::Tensor;
use rldb_tests::models::{self, floats, tensor};

use crate::{load, prepared, request};

fn output(session: &Session, index: usize) -> Tensor {
    let info = &session.model().outputs()[index];
    Tensor::from_bytes(info.data_type, info.shape.clone(), session.output(index).to_vec()).unwrap()
}

/// Runs on zeros first, so that a backend that reads its inputs only once is caught.
fn check_session(session: &mut Session, inputs: &[Tensor], expected: &[Tensor]) {
    (0..inputs.len()).for_each(|index| session.input_mut(index).fill(0));
    session.run().unwrap();
    for (index, input) in inputs.iter().enumerate() {
        let info = &session.model().inputs()[index];
        assert_eq!((info.data_type, &info.shape[..]), (input.data_type(), input.shape()));
        session.input_mut(index).copy_from_slice(input.bytes());
    }
    session.run().unwrap();
    let outputs = (0..session.model().outputs().len()).map(|index| output(session, index));
    assert_eq!(outputs.collect::<Vec<_>>(), expected);
    assert!(inputs.iter().enumerate().all(|(index, input)| session.input(index) == input.bytes()));
}

fn check(
    backend: Backend,
    model: Builder,
    batch_size: usize,
    inputs: &[Tensor],
    expected: &[Tensor],
) {
    check_session(&mut load(backend, model, batch_size).bind().unwrap(), inputs, expected);
}

pub fn it_describes_itself(backend: Backend) {
    assert!(backend.probe().unwrap().starts_with(|c: char| c.is_ascii_digit()));
    let capabilities = backend.capabilities();
    assert!(rldb_tests::BACKENDS.contains(&capabilities.name.as_str()));
    assert!(capabilities.file_suffixes.contains(&"onnx".to_owned()));
    assert!(capabilities.precisions.contains(&"fp32".to_owned()));
}

pub fn it_runs_any_kind_of_batch_axis(backend: Backend) {
    let (rows, actions) = ([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [3.0, -4.0, 9.0, -7.0]);
    for batch in ["batch,", "2,"] {
        check(
            backend,
            models::linear(batch),
            2,
            &[floats(&[2, 3], &rows)],
            &[floats(&[2, 2], &actions)],
        );
    }
    check(
        backend,
        models::linear(""),
        1,
        &[floats(&[3], &rows[..3])],
        &[floats(&[2], &actions[..2])],
    );
}

pub fn it_takes_bytes_integers_and_bools(backend: Backend) {
    let inputs = [
        tensor(U8, &[2, 3], &[1.0, 255.0, 3.0, 1.0, 2.0, 3.0]),
        tensor(I64, &[2], &[0.0, 1.0]),
        tensor(Bool, &[2, 3], &[1.0, 0.0, 1.0, 1.0, 1.0, 1.0]),
    ];
    let scores = floats(&[2, 3], &[1.0, 255.0, 3.0, 11.0, 2.0, 3.0]);
    let expected = [floats(&[2, 1], &[255.0, 11.0]), tensor(I64, &[2], &[2.0, 0.0]), scores];
    check(backend, models::masked_choice(), 2, &inputs, &expected);
}

pub fn it_writes_outputs_that_are_weights_or_inputs(backend: Backend) {
    let input = [floats(&[1, 3], &[1.0, 2.0, 3.0])];
    let expected = [floats(&[1, 2], &[3.0, -4.0]), floats(&[1], &[3.0]), input[0].clone()];
    check(backend, models::with_idle_outputs(), 1, &input, &expected);
}

pub fn it_runs_inlined_functions(backend: Backend) {
    check(
        backend,
        models::with_functions(),
        1,
        &[floats(&[1, 2], &[-8.0, 8.0])],
        &[floats(&[1, 2], &[-1.0, 8.0])],
    );
}

pub fn it_sums_dynamic_int8_exactly(backend: Backend) {
    let row = [floats(&[1, 2], &[-55.0, 200.0])];
    check(backend, models::dynamic_int8(), 1, &row, &row);
}

pub fn an_lstm_carries_its_state_until_it_is_reset(backend: Backend) {
    let place = |tensor| Place { tensor, pieces: 1 };
    let states = vec![(2, place(1)), (1, place(2))];
    let wiring = Wiring { batch_size: 1, states, ..Wiring::default() };
    let mut policy = BoundModel::new(load(backend, models::lstm(), 1), wiring).unwrap();
    policy.session.input_mut(0).copy_from_slice(&1f32.to_le_bytes());
    for _episode in 0..2 {
        let (mut hidden, mut cell) = (0f64, 0f64);
        for _step in 0..3 {
            let sum = 0.5 + 0.5 * hidden;
            let gate = 1.0 / (1.0 + (-sum).exp());
            cell = gate * cell + gate * sum.tanh();
            hidden = gate * cell.tanh();
            policy.act().unwrap();
            let action = output(&policy.session, 0).to_f64()[0];
            assert!((action + hidden).abs() < 1e-5, "{action} is not {}", -hidden);
        }
        policy.reset().unwrap();
    }
}

pub fn a_recurrent_layer_keeps_no_state_of_its_own(backend: Backend) {
    for (op, gates) in [("LSTM", 4), ("GRU", 3)] {
        let mut session = load(backend, models::window(op, gates), 2).bind().unwrap();
        let inputs = [floats(&[2, 1, 1], &[1.0, 2.0])];
        session.input_mut(0).copy_from_slice(inputs[0].bytes());
        session.run().unwrap();
        let first = [output(&session, 0)];
        check_session(&mut session, &inputs, &first);
    }
}

pub fn large_values_do_not_overflow_an_exponential(backend: Backend) {
    let along_rows = [("axes", Value::Ints(vec![1]))];
    for (op, with, expected) in [
        ("Softplus", &[][..], floats(&[1, 2], &[300.0, 200.0])),
        ("LogSoftmax", &[], floats(&[1, 2], &[0.0, -100.0])),
        ("ReduceLogSumExp", &along_rows, floats(&[1, 1], &[300.0])),
    ] {
        let model = models::linear_then(op, None, with, "batch,width");
        check(backend, model, 1, &[floats(&[1, 3], &[100.0, 200.0, 0.0])], &[expected]);
    }
}

pub fn a_rare_attribute_is_honoured_or_declined(backend: Backend) {
    let model = models::linear_then("Celu", None, &[("alpha", Value::Float(2.0))], "batch,2");
    match backend.load(&request(&prepared(model, 1))) {
        Ok(model) => {
            let (row, action) = (floats(&[1, 3], &[1.0, 2.0, 90.0]), floats(&[1, 2], &[3.0, -2.0]));
            check_session(&mut model.bind().unwrap(), &[row], &[action]);
        }
        Err(reason) => assert!(reason.to_string().contains("Celu"), "{reason}"),
    }
}

pub fn a_remainder_has_the_sign_of_its_divisor(backend: Backend) {
    let mut model = Builder::new(17);
    model.input("obs", I64, dims("2"));
    let three = model.weight(&tensor(I64, &[], &[3.0]));
    model.node("Mod", &["obs", &three], &["action"], &[]);
    model.output("action", I64, dims("2"));
    check(backend, model, 1, &[tensor(I64, &[2], &[-1.0, 7.0])], &[tensor(I64, &[2], &[2.0, 1.0])]);
}

pub fn an_action_may_be_a_scalar(backend: Backend) {
    let mut model = models::linear("");
    model.proto.graph.outputs.clear();
    model.node("ArgMin", &["actions"], &["action"], &[("keepdims", Value::Int(0))]);
    model.output("action", I64, Vec::new());
    check(backend, model, 1, &[floats(&[3], &[1.0, 2.0, 3.0])], &[tensor(I64, &[], &[1.0])]);
}

pub fn models_are_independent_and_may_change_threads(backend: Backend) {
    let sessions =
        [1.0, 2.0].map(|x| (x, load(backend, models::linear("batch,"), 1).bind().unwrap()));
    std::thread::scope(|scope| {
        for (x, mut session) in sessions {
            let (input, expected) = ([floats(&[1, 3], &[x; 3])], [floats(&[1, 2], &[2.0 * x, -x])]);
            scope.spawn(move || {
                (0..200).for_each(|_| check_session(&mut session, &input, &expected))
            });
        }
    });
}

pub fn it_times_its_operators(backend: Backend) {
    let graph = prepared(models::lstm(), 64);
    let mut request = request(&graph);
    (request.profile, request.threads) = (true, 2);
    let mut session = backend.load(&request).unwrap().bind().unwrap();
    (0..20).for_each(|_| session.run().unwrap());
    let times = session.profile().unwrap();
    assert!(times.iter().all(|time| !time.node.is_empty() && !time.op_type.is_empty()));
    assert!(times.iter().map(|time| time.mean_ns).sum::<f64>() > 0.0);
}
