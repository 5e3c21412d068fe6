//! Builds a policy's graph, a layer at a time, checking that each fits the one before.

mod actions;
mod activation;
mod inputs;
mod layers;
mod noise;
mod recurrent;

use std::collections::HashSet;

pub use activation::Activation;
use anyhow::{Result, ensure};
pub use layers::Linear;
pub use recurrent::RecurrentLayer;
use rldb_onnx::build::{Builder, Value, to_type};
use rldb_onnx::{Dim, metadata};
use rldb_record::Warning;
use rldb_tensor::{DataType, Tensor};

use crate::clip::narrow_action_space;
use crate::{Imported, Options};

/// A value in the graph, with the shape of one row of it. The batch axis comes before that.
#[derive(Debug, Clone)]
pub struct Flow {
    name: String,
    shape: Vec<usize>,
}

impl Flow {
    pub fn new(name: String, shape: &[usize]) -> Flow {
        Flow { name, shape: shape.to_vec() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }
}

pub struct Net<'a> {
    builder: Builder,
    opset: i64,
    options: &'a Options,
    images: Vec<String>,
    /// The lower and upper bounds that the user gave, once the action is clipped to them.
    asked_bounds: Option<[Vec<f64>; 2]>,
    built_in: Vec<String>,
    pub warnings: Vec<Warning>,
}

impl<'a> Net<'a> {
    pub fn new(options: &'a Options, opset: i64) -> Net<'a> {
        Net {
            builder: Builder::new(opset),
            opset,
            options,
            images: Vec::new(),
            asked_bounds: None,
            built_in: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// For nodes that are no layer.
    pub fn builder(&mut self) -> &mut Builder {
        &mut self.builder
    }

    /// Tells the user of a step that the graph takes besides the network.
    pub fn built_in(&mut self, step: impl Into<String>) {
        let step = step.into();
        if !self.built_in.contains(&step) {
            self.built_in.push(step);
        }
    }

    pub fn metadata(&mut self, key: &str, value: impl ToString) {
        self.builder.metadata(key, &value.to_string());
    }

    pub fn finish(mut self) -> Result<Imported> {
        self.metadata(metadata::BUILT_IN, serde_json::json!(self.built_in));
        if let Some([low, high]) = &self.asked_bounds {
            narrow_action_space(&mut self.builder, low, high);
        }
        if !self.images.is_empty() {
            self.metadata(metadata::IMAGES, self.images.join("\n"));
        }
        // State is declared before the action is known, and the action comes first.
        let outputs = &mut self.builder.proto.graph.outputs;
        if let Some(action) = outputs.iter().position(|output| output.name == "action") {
            outputs[..=action].rotate_right(1);
        }
        let graph = &self.builder.proto.graph;
        let mut names = HashSet::new();
        for port in graph.inputs.iter().chain(&graph.outputs) {
            ensure!(
                names.insert(&port.name),
                "the observation key '{}' is a name that the policy needs; rename it",
                port.name
            );
        }
        let model = self.builder.finish()?;
        Ok(Imported {
            model,
            warnings: self.warnings,
            weight_files: Vec::new(),
            settings_files: Vec::new(),
        })
    }

    fn batch_of(shape: &[usize]) -> Vec<Dim> {
        std::iter::once(Dim::Open("batch".to_owned()))
            .chain(shape.iter().copied().map(Dim::Fixed))
            .collect()
    }

    /// Gives a value its public name.
    fn output(&mut self, name: &str, flow: &Flow, data_type: DataType) -> Flow {
        self.builder.rename(&flow.name, name);
        self.builder.output(name, data_type, Net::batch_of(&flow.shape));
        Flow { name: name.to_owned(), shape: flow.shape.clone() }
    }

    fn floats(&mut self, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Result<String> {
        Ok(self.builder.weight(&Tensor::from_f64(DataType::F32, shape, values)?))
    }

    pub fn ints(&mut self, values: &[i64]) -> Result<String> {
        Ok(self.builder.weight(&Tensor::from_values(&[values.len()], values)?))
    }

    /// An operator that keeps the shape.
    pub fn map(
        &mut self,
        op: &str,
        flow: &Flow,
        operands: &[&str],
        with: &[(&str, Value)],
    ) -> Flow {
        let inputs = [&[flow.name.as_str()], operands].concat();
        Flow { name: self.builder.op(op, &inputs, with), shape: flow.shape.clone() }
    }

    /// `other` has the same shape, or one value a row.
    pub fn combine(&mut self, op: &str, flow: &Flow, other: &Flow) -> Result<Flow> {
        let fits = other.shape == flow.shape || other.shape == [1];
        ensure!(
            fits,
            "layers of {:?} and {:?} outputs do not go together",
            flow.shape,
            other.shape
        );
        Ok(self.map(op, flow, &[&other.name], &[]))
    }

    pub fn with_scalar(&mut self, op: &str, flow: &Flow, value: f64) -> Result<Flow> {
        let scalar = self.floats(&[], [value])?;
        Ok(self.map(op, flow, &[&scalar], &[]))
    }

    /// With one value for each element of a row, or for each channel of an image.
    pub fn with_values(&mut self, op: &str, flow: &Flow, values: &[f64]) -> Result<Flow> {
        let shape = match flow.shape[..] {
            _ if values.len() == flow.width() => flow.shape.clone(),
            [channels, _, _] if values.len() == channels => vec![channels, 1, 1],
            _ if values.len() == 1 => Vec::new(),
            _ => anyhow::bail!(
                "{} stored values do not fit a layer of {:?}",
                values.len(),
                flow.shape
            ),
        };
        let values = self.floats(&shape, values.iter().copied())?;
        Ok(self.map(op, flow, &[&values], &[]))
    }

    pub fn clip(&mut self, flow: &Flow, low: f64, high: f64) -> Result<Flow> {
        let (low, high) = (self.floats(&[], [low])?, self.floats(&[], [high])?);
        Ok(self.map("Clip", flow, &[&low, &high], &[]))
    }

    pub fn cast(&mut self, flow: &Flow, to: DataType) -> Flow {
        self.map("Cast", flow, &[], &to_type(to))
    }

    pub fn reshape(&mut self, flow: &Flow, shape: &[usize]) -> Result<Flow> {
        let count: usize = shape.iter().product();
        ensure!(
            flow.width() == count,
            "the network gives {} values where {count} are needed",
            flow.width()
        );
        if flow.shape == shape {
            return Ok(flow.clone());
        }
        let whole: Vec<i64> =
            std::iter::once(-1).chain(shape.iter().map(|&length| length as i64)).collect();
        let whole = self.ints(&whole)?;
        Ok(Flow { shape: shape.to_vec(), ..self.map("Reshape", flow, &[&whole], &[]) })
    }

    pub fn flatten(&mut self, flow: &Flow) -> Result<Flow> {
        self.reshape(flow, &[flow.width()])
    }

    /// Of flat rows.
    pub fn concat(&mut self, parts: &[Flow]) -> Flow {
        if let [only] = parts {
            return only.clone();
        }
        let names: Vec<&str> = parts.iter().map(|part| part.name.as_str()).collect();
        let name = self.builder.op("Concat", &names, &[("axis", Value::Int(1))]);
        Flow { name, shape: vec![parts.iter().map(Flow::width).sum()] }
    }

    pub fn slice(&mut self, value: &str, axis: i64, start: usize, count: usize) -> Result<String> {
        let (starts, ends) = (self.ints(&[start as i64])?, self.ints(&[(start + count) as i64])?);
        let axes = self.ints(&[axis])?;
        Ok(self.builder.op("Slice", &[value, &starts, &ends, &axes], &[]))
    }

    pub fn columns(&mut self, flow: &Flow, start: usize, count: usize) -> Result<Flow> {
        Ok(Flow { name: self.slice(&flow.name, 1, start, count)?, shape: vec![count] })
    }

    /// One value for each flat row.
    pub fn reduce(&mut self, op: &str, flow: &Flow) -> Result<Flow> {
        let reduced = match (op, self.opset) {
            ("ReduceSum", ..13) | ("ReduceMax" | "ReduceMean" | "ReduceMin", ..18) => {
                self.map(op, flow, &[], &[("axes", Value::Ints(vec![1]))])
            }
            _ => {
                let axes = self.ints(&[1])?;
                self.map(op, flow, &[&axes], &[])
            }
        };
        Ok(Flow { shape: vec![1], ..reduced })
    }
}
