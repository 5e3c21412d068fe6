//! The attributes, types and graph shapes that random policies do not reach.

use rldb_onnx::build::Value::{Float, Int, Ints, String as Text};
use rldb_tensor::DataType::{self, Bool, F16, F32, F64, I32, I64, U8};
use rldb_tensor::Tensor;

use crate::harness::{ISAS, check, check_within, load, run};
use crate::layers::{Sliding, dot};
use crate::net::{Array, Net, floats, indices, ints, tensor};

/// A node whose result is written out.
fn stated(
    net: &mut Net,
    op: &str,
    inputs: &[&Array],
    attributes: crate::net::Attributes<'_>,
    result: Tensor,
) -> Array {
    let array = net.op(op, inputs, attributes, result.shape(), |_| 0.0);
    Array { values: result.to_f64(), ..array.typed(result.data_type()) }
}

#[test]
fn gemm_honours_its_factors_transposes_and_every_shape_of_addend() {
    for flags in indices(&[2, 2, 5, 2]) {
        let (rows, depth, columns) = (5, 7, 11);
        let mut net = Net::new(0);
        let a = net.input(&if flags[0] == 1 { [depth, rows] } else { [rows, depth] });
        let b =
            net.weights(&if flags[1] == 1 { [columns, depth] } else { [depth, columns] }, depth);
        let shapes = [vec![], vec![columns], vec![1, columns], vec![rows, 1], vec![rows, columns]];
        let shape = &shapes[flags[2]];
        let c = if flags[3] == 1 { net.input(shape) } else { net.between(shape, -1.0, 1.0) };
        let attributes = [
            ("alpha", Float(0.5)),
            ("beta", Float(-2.0)),
            ("transA", Int(flags[0] as i64)),
            ("transB", Int(flags[1] as i64)),
        ];
        let sums = net.op("Gemm", &[&a, &b, &c], &attributes, &[rows, columns], |at| {
            0.5 * dot(&a.line(&[at[0]; 2], 1 - flags[0]), &b.line(&[at[1]; 2], flags[1]))
                - 2.0 * c.at(at)
        });
        let y = net.activation("Tanh", &sums);
        check(&net.finish(&[&y]));
    }
}

#[test]
fn matmul_takes_vectors_stacks_of_rows_and_weights_on_the_left() {
    let mut net = Net::new(0);
    let (vector, stack, weights) =
        (net.input(&[9]), net.input(&[2, 3, 9]), net.weights(&[9, 3], 9));
    let (of_vector, of_stack) = (net.matmul(&vector, &weights), net.matmul(&stack, &weights));
    // One value for each row is no bias, although there are as many rows as columns.
    let per_row = net.between(&[3, 1], -1.0, 1.0);
    let shifted = net.zip("Add", &of_stack, &per_row, |a, b| a + b);
    let left = net.weights(&[4, 9], 9);
    let from_left = net.op("MatMul", &[&left, &vector], &[], &[4], |at| {
        dot(&left.line(&[at[0], 0], 1), &vector.values)
    });
    check(&net.finish(&[&of_vector, &shifted, &from_left]));
}

#[test]
fn softmax_before_opset_13_works_over_all_trailing_axes() {
    let mut net = Net::at_opset(11, 0);
    let x = net.input(&[2, 3, 4]);
    let total = |row: usize| x.values[row * 12..][..12].iter().map(|x| x.exp()).sum::<f64>();
    let shares = net.op("Softmax", &[&x], &[], &x.shape, |at| x.at(at).exp() / total(at[0]));
    let logs = net.op("LogSoftmax", &[&x], &[], &x.shape, |at| x.at(at) - total(at[0]).ln());
    check(&net.finish(&[&shares, &logs]));
}

#[test]
fn softmax_survives_masks_and_large_scores() {
    let mut net = Net::new(0);
    let x = net.given(floats(
        &[3, 3],
        &[1e30, 1e30, 0.0, -1e8, f64::NEG_INFINITY, 3.0, 0.0, f64::NAN, 1.0],
    ));
    let shares = [[0.5, 0.5, 0.0], [0.0, 0.0, 1.0], [f64::NAN; 3]].concat();
    let y = stated(&mut net, "Softmax", &[&x], &[], floats(&[3, 3], &shares));
    check(&net.finish(&[&y]));
}

#[test]
fn argmax_breaks_ties_as_told_and_finds_the_first_nan() {
    let mut net = Net::new(0);
    let x = net.given(floats(&[2, 4], &[3.0, 1.0, 3.0, 1.0, 5.0, f64::NAN, 9.0, f64::NAN]));
    let rows = [("ArgMax", 0, [0.0, 1.0]), ("ArgMax", 1, [2.0, 1.0]), ("ArgMin", 1, [3.0, 1.0])];
    let results = rows.map(|(op, last, found)| {
        let attributes =
            [("axis", Int(-1)), ("keepdims", Int(0)), ("select_last_index", Int(last))];
        stated(&mut net, op, &[&x], &attributes, tensor(I64, &[2], &found))
    });
    check(&net.finish(&results.each_ref()));
}

#[test]
fn reductions_work_along_an_inner_axis() {
    type Definition = fn(Vec<f64>) -> f64;
    let definitions: [(&str, Definition); 7] = [
        ("ReduceMean", |line| line.iter().sum::<f64>() / line.len() as f64),
        ("ReduceProd", |line| line.iter().product()),
        ("ReduceMax", |line| line.into_iter().fold(f64::MIN, f64::max)),
        ("ReduceMin", |line| line.into_iter().fold(f64::MAX, f64::min)),
        ("ReduceL1", |line| line.iter().map(|x| x.abs()).sum()),
        ("ReduceL2", |line| dot(&line, &line).sqrt()),
        ("ReduceLogSumExp", |line| line.iter().map(|x| x.exp()).sum::<f64>().ln()),
    ];
    let mut net = Net::new(0);
    let x = net.input(&[2, 5, 3]);
    let results = definitions.map(|(op, of)| {
        net.op(op, &[&x], &[("axes", ints(&[1]))], &[2, 1, 3], |at| of(x.line(at, 1)))
    });
    check(&net.finish(&results.each_ref()));
}

#[test]
fn layer_normalisation_keeps_its_precision_far_from_zero() {
    let mut net = Net::new(0);
    let x = net.uniform(F32, &[2, 77], 9999.0, 10001.0);
    let x = net.given(x);
    let y = net.layer_norm(&x);
    check(&net.finish(&[&y]));
}

#[test]
fn auto_pad_puts_the_odd_pad_on_the_side_that_it_names() {
    for (mode, pads) in [("SAME_UPPER", [0, 1]), ("SAME_LOWER", [1, 0]), ("VALID", [0, 0])] {
        let mut net = Net::new(0);
        let (x, weights) = (net.input(&[1, 2, 8]), net.weights(&[3, 2, 3], 6));
        let sliding = Sliding { pads: pads.into(), ..Sliding::plain(1, 2, 0) };
        let attributes = [("auto_pad", Text(mode.into())), ("strides", ints(&[2]))];
        let shape = sliding.result_shape(&x, 3, &[3]);
        let y = net
            .op("Conv", &[&x, &weights], &attributes, &shape, |at| sliding.sum(&x, &weights, at));
        check(&net.finish(&[&y]));
    }
}

#[test]
fn pools_match_their_windows() {
    let mut net = Net::new(0);
    let (x, sliding) = (net.input(&[2, 3, 7, 6]), Sliding::plain(2, 2, 1));
    let window = |at: &[usize]| {
        Vec::from_iter(indices(&[3, 3]).iter().filter_map(|tap| sliding.read(&x, at, at[1], tap)))
    };
    let attributes = [
        ("kernel_shape", ints(&[3, 3])),
        ("strides", ints(&[2, 2])),
        ("pads", ints(&[1; 4])),
        ("count_include_pad", Int(1)),
    ];
    let shape = sliding.result_shape(&x, 3, &[3, 3]);
    let results = [
        net.op("MaxPool", &[&x], &attributes[..3], &shape, |at| {
            window(at).into_iter().fold(f64::MIN, f64::max)
        }),
        net.op("AveragePool", &[&x], &attributes, &shape, |at| {
            window(at).iter().sum::<f64>() / 9.0
        }),
        net.op("GlobalAveragePool", &[&x], &[], &[2, 3, 1, 1], |at| {
            x.values[(at[0] * 3 + at[1]) * 42..][..42].iter().sum::<f64>() / 42.0
        }),
    ];
    check(&net.finish(&results.each_ref()));
}

#[test]
fn elements_of_every_size_are_moved() {
    for data_type in [U8, F16, F32, I64] {
        let mut net = Net::new(0);
        let of = |shape: &[usize], values: &[f64]| tensor(data_type, shape, values);
        let x = net.given(of(&[2, 3], &[1., 2., 3., 4., 5., 6.]));
        let [pads, picks, twice, minus_one, far, one] =
            [&[0, 1, 0, 0][..], &[-1, 0], &[1, 2], &[-1], &[-9], &[1]].map(|list| net.list(list));
        let (fill, row) = (net.constant(of(&[], &[9.])), net.given(tensor(I32, &[], &[-1.])));
        let results = [
            stated(&mut net, "Transpose", &[&x], &[], of(&[3, 2], &[1., 4., 2., 5., 3., 6.])),
            stated(
                &mut net,
                "Pad",
                &[&x, &pads, &fill],
                &[],
                of(&[2, 4], &[9., 1., 2., 3., 9., 4., 5., 6.]),
            ),
            stated(
                &mut net,
                "Gather",
                &[&x, &picks],
                &[("axis", Int(1))],
                of(&[2, 2], &[3., 1., 6., 4.]),
            ),
            stated(&mut net, "Gather", &[&x, &row], &[], of(&[3], &[4., 5., 6.])),
            stated(
                &mut net,
                "Tile",
                &[&x, &twice],
                &[],
                of(&[2, 6], &[[1., 2., 3.].repeat(2), [4., 5., 6.].repeat(2)].concat()),
            ),
            stated(
                &mut net,
                "Slice",
                &[&x, &minus_one, &far, &one, &minus_one],
                &[],
                of(&[2, 3], &[3., 2., 1., 6., 5., 4.]),
            ),
        ];
        check_within(&net.finish(&results.each_ref()), 0.0, data_type.name());
    }
}

#[test]
fn outputs_may_be_inputs_constants_or_views_of_each_other() {
    let mut net = Net::new(0);
    let (x, _unused, constant) = (net.input(&[2, 3]), net.input(&[4]), net.between(&[2], 0.0, 1.0));
    let y = net.activation("Tanh", &x);
    let (same, flat) = (net.map("Identity", &x, &[], |x| x), net.reshape(&y, &[6]));
    net.builder.node("Split", &[&y.name], &["head", "tail"], &[]);
    let tail = Array {
        name: "tail".into(),
        shape: vec![1, 3],
        values: y.values[3..].to_vec(),
        ..y.clone()
    };
    let empty = net.input(&[0, 3]);
    let empty = net.activation("Relu", &empty);
    check(&net.finish(&[&tail, &x, &same, &constant, &y, &flat, &empty]));
}

#[test]
fn a_normaliser_in_float64_keeps_the_digits_that_float32_would_lose() {
    let mut net = Net::new(0);
    let [x, mean] = [&[2, 5][..], &[5]].map(|shape| net.uniform(F64, shape, 1e9, 1e9 + 4.0));
    let (x, mean) = (net.given(x), net.constant(mean));
    let [spread, low, high] =
        [0.3, -5.0, 5.0].map(|value| net.constant(tensor(F64, &[], &[value])));
    let centred = net.zip("Sub", &x, &mean, |a, b| a - b);
    let scaled = net.zip("Div", &centred, &spread, |a, b| a / b);
    let clipped =
        net.op("Clip", &[&scaled, &low, &high], &[], &x.shape, |at| scaled.at(at).clamp(-5.0, 5.0));
    let narrow = net.cast(&clipped, F32);
    check_within(&net.finish(&[&clipped, &narrow]), 0.0, "float64");
}

#[test]
fn every_type_is_cast_to_every_other() {
    for &from in DataType::ALL {
        let mut net = Net::new(0);
        let x = net.given(tensor(from, &[5], &[0.0, 0.5, 1.0, 2.75, 127.0]));
        let results = Vec::from_iter(DataType::ALL.iter().map(|&to| net.cast(&x, to)));
        check_within(&net.finish(&Vec::from_iter(&results)), 0.0, from.name());
    }
}

#[test]
fn int64_values_that_a_float_cannot_hold_stay_exact() {
    let mut net = Net::new(0);
    let large = (1 << 60) + 1;
    let x = net.given(Tensor::from_values(&[2], &[large - 1, large]).unwrap());
    let (one, wanted) = (net.list(&[1]), net.list(&[large]));
    let sums = net.zip("Add", &x, &one, |a, b| a + b);
    let equal = stated(&mut net, "Equal", &[&x, &wanted], &[], tensor(Bool, &[2], &[0.0, 1.0]));
    let largest = stated(&mut net, "ArgMax", &[&x], &[], tensor(I64, &[1], &[1.0]));
    let case = net.finish(&[&sums, &equal, &largest]);
    check(&case);
    for isa in ISAS.iter() {
        assert_eq!(run(&mut load(&case, isa), &case.inputs)[0].to_i64(), [large, large + 1]);
    }
}

#[test]
fn integer_arithmetic_cuts_towards_zero_and_wraps() {
    let mut net = Net::new(0);
    let (a, b) =
        (net.given(tensor(I32, &[2], &[-7., 7.])), net.given(tensor(I32, &[2], &[2., -2.])));
    let bytes = net.given(tensor(U8, &[1], &[200.]));
    let results = [
        stated(&mut net, "Div", &[&a, &b], &[], tensor(I32, &[2], &[-3., -3.])),
        stated(&mut net, "Mod", &[&a, &b], &[], tensor(I32, &[2], &[1., -1.])),
        stated(&mut net, "Mod", &[&a, &b], &[("fmod", Int(1))], tensor(I32, &[2], &[-1., 1.])),
        stated(&mut net, "Add", &[&bytes, &bytes], &[], tensor(U8, &[1], &[144.])),
    ];
    check(&net.finish(&results.each_ref()));
}

#[test]
fn discrete_observations_become_one_hot_and_masks_choose_scores() {
    let mut net = Net::new(0);
    let (x, classes) = (net.given(tensor(I64, &[3, 1], &[2., -3., 7.])), net.list(&[0, 1, 2]));
    let equal = net.zip("Equal", &x, &classes, |a, b| f64::from(a == b)).typed(Bool);
    let (depth, off_on) = (net.list(&[3]), net.constant(floats(&[2], &[0.0, 1.0])));
    let hot = floats(&[3, 1, 3], &[0., 0., 1., 1., 0., 0., 0., 0., 0.]);
    let hot = stated(&mut net, "OneHot", &[&x, &depth, &off_on], &[], hot);
    let (scores, lowest) = (net.input(&[3, 3]), net.constant(floats(&[], &[-1e8])));
    let choose = |at: &[usize]| if equal.at(at) != 0.0 { scores.at(at) } else { -1e8 };
    let masked = net.op("Where", &[&equal, &scores, &lowest], &[], &[3, 3], choose).typed(F32);
    check(&net.finish(&[&equal, &hot, &masked]));
}

#[test]
fn min_and_max_keep_a_nan_on_either_side() {
    let mut net = Net::new(0);
    let [a, b] = [[f64::NAN, 1.0, 2.0], [1.0, f64::NAN, 3.0]].map(|x| net.given(floats(&[3], &x)));
    let results = [("Min", 2.0), ("Max", 3.0)].map(|(op, last)| {
        stated(&mut net, op, &[&a, &b], &[], floats(&[3], &[f64::NAN, f64::NAN, last]))
    });
    check(&net.finish(&results.each_ref()));
}

#[test]
fn old_opsets_give_their_operands_as_attributes() {
    let mut net = Net::at_opset(9, 0);
    let x = net.input(&[2, 4]);
    let bounds = [("starts", ints(&[1])), ("ends", Ints(vec![-1])), ("axes", ints(&[1]))];
    let padding = [("pads", ints(&[0, 0, 1, 0])), ("value", Float(7.0))];
    let results = [
        net.map("Clip", &x, &[("max", Float(0.5))], |x| x.min(0.5)),
        net.op("Slice", &[&x], &bounds, &[2, 2], |at| x.at(&[at[0], at[1] + 1])),
        net.op("Pad", &[&x], &padding, &[3, 4], |at| if at[0] < 2 { x.at(at) } else { 7.0 }),
    ];
    check(&net.finish(&results.each_ref()));
}

#[test]
fn floor_is_exact_at_ties_at_whole_numbers_and_at_the_ends() {
    let mut net = Net::new(0);
    let ends = [8_388_607.5, -8_388_607.5, 3e38, f64::NEG_INFINITY];
    let values = [-2.5, -1.5, -1.0, -1e-9, 0.0, 0.5, 0.999_999_9, 1.0, 1.5];
    let x = net.given(floats(&[13], &[&values[..], &ends].concat()));
    let y = net.map("Floor", &x, &[], f64::floor);
    check_within(&net.finish(&[&y]), 0.0, "Floor");
}

#[test]
fn each_mode_of_pad_reads_the_rows_and_columns_that_numpy_does() {
    for (mode, rows, columns) in [
        ("reflect", [1, 0, 1], [0, 1, 2, 1, 0]),
        ("edge", [0, 0, 1], [0, 1, 2, 2, 2]),
        ("wrap", [1, 0, 1], [0, 1, 2, 0, 1]),
    ] {
        let mut net = Net::at_opset(19, 0);
        let (x, pads) = (net.input(&[2, 3]), net.list(&[1, 0, 0, 2]));
        let mode = [("mode", Text(mode.to_owned()))];
        let y =
            net.op("Pad", &[&x, &pads], &mode, &[3, 5], |at| x.at(&[rows[at[0]], columns[at[1]]]));
        check(&net.finish(&[&y]));
    }
}
