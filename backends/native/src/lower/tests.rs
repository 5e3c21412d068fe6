//! What a lowered model keeps in memory.

use rldb_onnx::build::{Builder, Value, dims};
use rldb_tensor::DataType::{self, F16, F32, I8};
use rldb_tensor::Tensor;

use crate::lower::lower;
use crate::simd::Isa;

const WIDTH: usize = 256;

/// The block of a chain of `layers` square layers is the weights, and less than 5% more.
#[track_caller]
fn check(stored: DataType, layers: usize, activation: &str) {
    let mut builder = Builder::new(17);
    let mut x = builder.input("x", F32, dims("1,256"));
    for _ in 0..layers {
        let values = (0..WIDTH * WIDTH).map(|at| (at % 200) as f64 * 0.37);
        let weights = builder.weight(&Tensor::from_f64(stored, &[WIDTH; 2], values).unwrap());
        let scales = builder.weight(&Tensor::filled(F32, &[WIDTH], 0.01).unwrap());
        let weights = match stored {
            I8 => builder.op("DequantizeLinear", &[&weights, &scales], &[]),
            _ => builder.op("Cast", &[&weights], &[("to", Value::Int(1))]),
        };
        x = builder.op(activation, &[&x], &[]);
        x = builder.op("MatMul", &[&x, &weights], &[]);
    }
    builder.output(&x, F32, dims("1,256"));
    let plan = lower(&builder.finish().unwrap(), Isa::named("auto").unwrap()).unwrap().plan;
    let size = plan.block_bytes();
    let weights = layers * WIDTH * WIDTH * stored.size_bytes();
    assert!((weights..weights + weights / 20).contains(&size), "{size} bytes for {weights}");
}

#[test]
fn weights_take_no_more_memory_than_in_the_file() {
    for stored in [F32, F16, I8] {
        check(stored, 4, "Tanh");
        check(stored, 4, "Relu");
    }
}
