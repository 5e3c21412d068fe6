//! Builds a network from a seed, and works out its values layer by layer as it goes.
//!
//! Each weight is a whole number of up to 127 times a power of two. So FP16 and INT8 hold the weights
//! exactly, and only the rounding of activations is left for a tolerance to cover.

use anyhow::Result;
use rldb_onnx::Dim;
use rldb_onnx::build::{Builder, Value, to_type};
use rldb_tensor::{DataType, Tensor};

/// Stands for the batch in a shape.
pub(crate) const BATCH: usize = 0;

/// A tensor of the graph, with its values in each row, end to end.
#[derive(Clone)]
pub struct Values {
    pub name: String,
    shape: Vec<usize>,
    pub all: Vec<f64>,
}

impl Values {
    pub fn shape(&self, batch_size: usize) -> Vec<usize> {
        self.shape.iter().map(|&size| if size == BATCH { batch_size } else { size }).collect()
    }

    /// As FP32.
    pub fn bytes(&self) -> Vec<u8> {
        self.all.iter().flat_map(|&value| (value as f32).to_le_bytes()).collect()
    }

    fn dims(&self) -> Vec<Dim> {
        let dim = |&size| if size == BATCH { Dim::Open("batch".into()) } else { Dim::Fixed(size) };
        self.shape.iter().map(dim).collect()
    }
}

pub(crate) struct Golden {
    pub builder: Builder,
    pub rows: usize,
    pub inputs: Vec<Values>,
    pub outputs: Vec<Values>,
    /// What each layer was given, to calibrate on.
    pub layer_inputs: Vec<Values>,
    /// Whether dense layers store their weights as INT8 from the start.
    pub stores_bytes: bool,
    random: u64,
}

/// A row of levels for each output.
struct Matrix {
    levels: Vec<i8>,
    depth: usize,
    scale: f64,
}

impl Matrix {
    /// Each row of `input` times the matrix, plus the bias.
    fn times(&self, input: &[f64], bias: &[f64]) -> Vec<f64> {
        let mut sums = Vec::new();
        for row in input.chunks(self.depth) {
            for (levels, bias) in self.levels.chunks(self.depth).zip(bias) {
                let products = row.iter().zip(levels).map(|(x, &level)| x * f64::from(level));
                sums.push(products.sum::<f64>() * self.scale + bias);
            }
        }
        sums
    }

    fn weights(&self) -> Vec<f64> {
        self.levels.iter().map(|&level| f64::from(level) * self.scale).collect()
    }

    fn bytes(&self) -> Result<Tensor> {
        let bytes = self.levels.iter().map(|&level| level as u8).collect();
        Tensor::from_bytes(DataType::I8, vec![self.levels.len() / self.depth, self.depth], bytes)
    }
}

impl Golden {
    pub fn new(rows: usize) -> Golden {
        let (inputs, outputs, layer_inputs) = Default::default();
        let builder = Builder::new(13);
        Golden { builder, rows, inputs, outputs, layer_inputs, stores_bytes: false, random: 1 }
    }

    /// From `low` to `high`, by Knuth's linear congruential generator.
    fn draw(&mut self, low: i32, high: i32) -> i32 {
        self.random =
            self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        low + (((self.random >> 32) * (high - low + 1) as u64) >> 32) as i32
    }

    fn numbers(&mut self, count: usize, low: i32, high: i32, scale: f64) -> Vec<f64> {
        (0..count).map(|_| f64::from(self.draw(low, high)) * scale).collect()
    }

    fn biases(&mut self, count: usize) -> Vec<f64> {
        self.numbers(count, -64, 64, 1.0 / 256.0)
    }

    /// Each output has a level of `high`, so that the quantizer finds the very same levels. The
    /// scale keeps a layer's output about as large as its input.
    fn matrix(&mut self, outputs: usize, depth: usize, low: i32, high: i32) -> Matrix {
        let mut levels: Vec<i8> =
            (0..outputs * depth).map(|_| self.draw(low, high) as i8).collect();
        (0..outputs).for_each(|output| levels[output * depth + output % depth] = high as i8);
        Matrix { levels, depth, scale: 1.0 / (40 * depth.isqrt()).next_power_of_two() as f64 }
    }

    fn constant(&mut self, shape: &[usize], values: Vec<f64>) -> Result<String> {
        Ok(self.builder.weight(&Tensor::from_f64(DataType::F32, shape, values)?))
    }

    /// Its values are whole multiples of `step`, up to 255 of them, counted from `-middle`.
    pub fn input(&mut self, name: &str, shape: &[usize], middle: i32, step: f64) -> Values {
        let mut input = Values { name: name.to_owned(), shape: shape.to_vec(), all: Vec::new() };
        let count = input.shape(self.rows).iter().product();
        input.all = self.numbers(count, -middle, 255 - middle, step);
        self.builder.input(name, DataType::F32, input.dims());
        self.inputs.push(input.clone());
        input
    }

    pub fn output(&mut self, mut values: Values, name: &str) {
        self.builder.rename(&values.name, name);
        self.builder.output(name, DataType::F32, values.dims());
        values.name = name.to_owned();
        self.outputs.push(values);
    }

    /// `op` is `Relu`, `Elu` or `Tanh`.
    pub fn activation(&mut self, mut x: Values, op: &str) -> Values {
        for value in &mut x.all {
            *value = match op {
                "Relu" => value.max(0.0),
                "Elu" if *value < 0.0 => value.exp() - 1.0,
                "Elu" => *value,
                _ => value.tanh(),
            };
        }
        Values { name: self.builder.op(op, &[&x.name], &[]), ..x }
    }

    /// `shape` has -1 for the batch.
    pub fn reshape(&mut self, x: Values, shape: &[i64]) -> Result<Values> {
        let stored = self.builder.weight(&Tensor::from_values(&[shape.len()], shape)?);
        let name = self.builder.op("Reshape", &[&x.name, &stored], &[]);
        Ok(Values { name, shape: shape.iter().map(|&size| size.max(0) as usize).collect(), ..x })
    }

    pub fn dense(&mut self, x: Values, outputs: usize) -> Result<Values> {
        let (matrix, bias) = (self.matrix(outputs, x.shape[1], -127, 127), self.biases(outputs));
        let all = matrix.times(&x.all, &bias);
        let weights = if self.stores_bytes {
            let levels = self.builder.weight(&matrix.bytes()?);
            let scale = self.constant(&[], vec![matrix.scale])?;
            self.builder.op("DequantizeLinear", &[&levels, &scale], &[])
        } else {
            self.constant(&[outputs, matrix.depth], matrix.weights())?
        };
        let bias = self.constant(&[outputs], bias)?;
        let name =
            self.builder.op("Gemm", &[&x.name, &weights, &bias], &[("transB", Value::Int(1))]);
        self.layer_inputs.push(x);
        Ok(Values { name, shape: vec![BATCH, outputs], all })
    }

    /// Of a square image, with no padding.
    pub fn convolution(
        &mut self,
        x: Values,
        [outputs, kernel, stride]: [usize; 3],
    ) -> Result<Values> {
        let (channels, side) = (x.shape[1], x.shape[2]);
        let (depth, new_side) = (channels * kernel * kernel, (side - kernel) / stride + 1);
        let (matrix, bias) = (self.matrix(outputs, depth, -127, 127), self.biases(outputs));
        let pixels = new_side * new_side;
        let mut all = vec![0.0; self.rows * outputs * pixels];
        for place in 0..self.rows * pixels {
            let (row, pixel) = (place / pixels, place % pixels);
            let (top, left) = (pixel / new_side * stride, pixel % new_side * stride);
            let window = Vec::from_iter((0..depth).map(|at| {
                let plane = row * channels + at / kernel / kernel;
                x.all[(plane * side + top + at / kernel % kernel) * side + left + at % kernel]
            }));
            for (output, sum) in matrix.times(&window, &bias).into_iter().enumerate() {
                all[(row * outputs + output) * pixels + pixel] = sum;
            }
        }
        let weights = self.constant(&[outputs, channels, kernel, kernel], matrix.weights())?;
        let bias = self.constant(&[outputs], bias)?;
        let both = |size: usize| Value::Ints(vec![size as i64; 2]);
        let with = [("kernel_shape", both(kernel)), ("strides", both(stride))];
        let name = self.builder.op("Conv", &[&x.name, &weights, &bias], &with);
        self.layer_inputs.push(x);
        Ok(Values { name, shape: vec![BATCH, outputs, new_side, new_side], all })
    }

    /// One step, with its state as further inputs and outputs, as a recurrent policy has it.
    pub fn lstm(&mut self, x: Values, width: usize) -> Result<Values> {
        let depth = x.shape[1];
        let x = self.reshape(x, &[1, -1, depth as i64])?;
        let h = self.input("h_in", &[1, BATCH, width], 128, 1.0 / 128.0);
        let c = self.input("c_in", &[1, BATCH, width], 128, 1.0 / 128.0);
        let (w, r) =
            (self.matrix(4 * width, depth, -127, 127), self.matrix(4 * width, width, -127, 127));
        let bias = self.biases(8 * width);
        let (of_x, of_h) = (w.times(&x.all, &bias), r.times(&h.all, &bias[4 * width..]));
        let (mut new_h, mut new_c) = (h.clone(), c.clone());
        for at in 0..c.all.len() {
            // ONNX orders the gates as input, output, forget and cell.
            let sum = |gate: usize| {
                let place = (at / width * 4 + gate) * width + at % width;
                of_x[place] + of_h[place]
            };
            let gate = |gate| 1.0 / (1.0 + (-sum(gate)).exp());
            new_c.all[at] = gate(2) * c.all[at] + gate(0) * sum(3).tanh();
            new_h.all[at] = gate(1) * new_c.all[at].tanh();
        }
        let w = self.constant(&[1, 4 * width, depth], w.weights())?;
        let r = self.constant(&[1, 4 * width, width], r.weights())?;
        let bias = self.constant(&[1, 8 * width], bias)?;
        self.builder.node(
            "LSTM",
            &[&x.name, &w, &r, &bias, "", &h.name, &c.name],
            &["y", "h", "c"],
            &[("hidden_size", Value::Int(width as i64))],
        );
        self.layer_inputs.extend([x, h]);
        let y = Values { name: "y".to_owned(), ..new_h.clone() };
        self.output(Values { name: "h".to_owned(), ..new_h }, "h_out");
        self.output(Values { name: "c".to_owned(), ..new_c }, "c_out");
        self.reshape(y, &[-1, width as i64])
    }

    /// The sum of three products of bytes, which is exact. Their weights are of the three kinds that
    /// decide which instructions cannot saturate: small ones, any but -128, and any.
    pub fn byte_products(&mut self, x: Values, outputs: usize) -> Result<Values> {
        let bytes = self.builder.op("Cast", &[&x.name], &to_type(DataType::U8));
        let (mut all, mut name) = (vec![0.0; self.rows * outputs], String::new());
        for (low, high) in [(-64, 64), (-127, 127), (-128, 127)] {
            let matrix = Matrix { scale: 1.0, ..self.matrix(outputs, x.shape[1], low, high) };
            let sums = matrix.times(&x.all, &vec![0.0; outputs]);
            all.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
            let weights = self.builder.weight(&matrix.bytes()?.transposed(&[1, 0])?);
            let sums = self.builder.op("MatMulInteger", &[&bytes, &weights], &[]);
            let sums = self.builder.op("Cast", &[&sums], &to_type(DataType::F32));
            name =
                if name.is_empty() { sums } else { self.builder.op("Add", &[&name, &sums], &[]) };
        }
        Ok(Values { name, shape: vec![BATCH, outputs], all })
    }
}
