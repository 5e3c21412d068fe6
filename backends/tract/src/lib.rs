//! The tract plugin.

mod amend;

use std::ffi::CStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rldb_abi::plugin::{Backend, Buffers, Model};
use rldb_abi::{DataType, Error, LoadRequest, OperatorTime, TensorInfo};
use tract_linalg::multithread::Executor;
use tract_onnx::prelude::*;
use tract_onnx::tract_core::internal::{RunOptions, bail, ensure, format_err};
use tract_onnx::tract_core::plan::eval;

/// tract does not export its version. `Cargo.toml` pins this one.
const VERSION: &str = "0.23.10";

struct Tract;

rldb_abi::export_backend!(Tract);

impl Backend for Tract {
    type Model = TractModel;

    const NAME: &'static CStr = c"tract";
    const PRECISIONS: &'static CStr = c"fp32,fp16,int8";

    fn probe() -> rldb_abi::Result<String> {
        Ok(VERSION.to_owned())
    }

    fn load(request: &LoadRequest<'_>) -> rldb_abi::Result<TractModel> {
        TractModel::load(request).map_err(Error::new)
    }
}

struct TractModel {
    state: TypedSimpleState,
    inputs: Vec<TensorInfo>,
    outputs: Vec<TensorInfo>,
    /// Reused on every run, so that feeding tract allocates nothing.
    input_tensors: Vec<Arc<Tensor>>,
    profile: Option<Profile>,
}

struct Profile {
    runs: u32,
    by_node: Vec<Duration>,
}

impl TractModel {
    fn load(request: &LoadRequest<'_>) -> TractResult<TractModel> {
        let onnx = tract_onnx::onnx();
        let Some(mut graph) = request.graph else {
            bail!("tract needs a prepared graph, with fixed input shapes");
        };
        let mut proto = onnx.proto_model_for_read(&mut graph)?;
        let standard =
            proto.opset_import.iter().find(|opset| matches!(&*opset.domain, "" | "ai.onnx"));
        let opset = standard.map_or(0, |opset| opset.version);
        let graph = proto.graph.as_mut().ok_or_else(|| format_err!("the model has no graph"))?;
        let input_names: Vec<String> = graph.input.iter().map(|i| i.name.clone()).collect();
        let output_names: Vec<String> = graph.output.iter().map(|o| o.name.clone()).collect();

        amend::separate_outputs_from_inputs(graph);
        amend::graph(graph, opset)?;

        let model = onnx.model_for_proto_model(&proto)?;
        drop(proto);
        let mut model = model.into_typed()?;
        amend::refuse_strides_after_softmax(&model)?;
        amend::forget_state_between_runs(&mut model);
        let model = model.into_optimized()?;
        let inputs = describe(&model, input_names, model.input_outlets()?)?;
        let outputs = describe(&model, output_names, model.output_outlets()?)?;
        let blank = |outlet: &OutletId| {
            let fact = model.outlet_fact(*outlet)?;
            let shape = fact.shape.as_concrete().unwrap_or_default();
            Ok(Arc::new(Tensor::zero_dt(fact.datum_type, shape)?))
        };
        let input_tensors = model.input_outlets()?.iter().map(blank).collect::<TractResult<_>>()?;
        let profile = request
            .profile
            .then(|| Profile { runs: 0, by_node: vec![Duration::ZERO; model.nodes().len()] });
        let executor = (request.threads > 1).then(|| Executor::multithread(request.threads));
        let options = RunOptions { executor, ..RunOptions::default() };
        let state = TypedSimplePlan::new_with_options(model, &options)?.spawn()?;
        Ok(TractModel { state, inputs, outputs, input_tensors, profile })
    }

    fn try_run(&mut self, buffers: &mut Buffers) -> TractResult<()> {
        for (index, tensor) in self.input_tensors.iter_mut().enumerate() {
            Arc::make_mut(tensor).as_bytes_mut().copy_from_slice(buffers.input(index));
            self.state.set_input(index, Arc::clone(tensor).into_tvalue())?;
        }
        match &mut self.profile {
            None => self.state.exec()?,
            Some(profile) => {
                self.state.exec_plan_with_eval(|context, state, node, inputs| {
                    let start = Instant::now();
                    let outputs = eval(context, state, node, inputs);
                    if profile.runs > 0 {
                        profile.by_node[node.id] += start.elapsed();
                    }
                    outputs
                })?;
                profile.runs += 1;
            }
        }
        for (index, info) in self.outputs.iter().enumerate() {
            let output = self.state.output(index)?;
            ensure!(output.shape() == info.shape, "output '{}' changed its shape", info.name);
            if output.datum_type() == DatumType::TDim {
                buffers.output(index).copy_from_slice(output.cast_to::<i64>()?.as_bytes());
            } else {
                buffers.output(index).copy_from_slice(output.as_bytes());
            }
        }
        self.state.reset_turn()
    }
}

impl Model for TractModel {
    const CAN_PROFILE: bool = true;

    fn inputs(&self) -> Vec<TensorInfo> {
        self.inputs.clone()
    }

    fn outputs(&self) -> Vec<TensorInfo> {
        self.outputs.clone()
    }

    fn run(&mut self, buffers: &mut Buffers) -> rldb_abi::Result<()> {
        self.try_run(buffers).map_err(Error::new)
    }

    fn profile(&mut self) -> rldb_abi::Result<Vec<OperatorTime>> {
        let profile = self.profile.as_ref().filter(|profile| profile.runs > 1);
        let profile = profile.ok_or_else(|| Error::new("no profile has been taken"))?;
        let nodes = self.state.model().nodes().iter().filter(|node| !node.inputs.is_empty());
        let time = |node: &TypedNode| OperatorTime {
            node: node.name.clone(),
            op_type: node.op().name().into_owned(),
            mean_ns: profile.by_node[node.id].as_nanos() as f64 / f64::from(profile.runs - 1),
        };
        Ok(nodes.map(time).collect())
    }
}

fn describe(
    model: &TypedModel,
    names: Vec<String>,
    outlets: &[OutletId],
) -> TractResult<Vec<TensorInfo>> {
    ensure!(names.len() == outlets.len(), "tract changed the number of inputs or outputs");
    let describe_one = |(name, outlet): (String, &OutletId)| {
        let fact = model.outlet_fact(*outlet)?;
        let Some(shape) = fact.shape.as_concrete() else {
            bail!("the shape of '{name}' depends on the data");
        };
        let data_type = match fact.datum_type.unquantized() {
            DatumType::F16 => DataType::F16,
            DatumType::F32 => DataType::F32,
            DatumType::F64 => DataType::F64,
            DatumType::Bool => DataType::Bool,
            DatumType::U8 => DataType::U8,
            DatumType::U16 => DataType::U16,
            DatumType::U32 => DataType::U32,
            DatumType::U64 => DataType::U64,
            DatumType::I8 => DataType::I8,
            DatumType::I16 => DataType::I16,
            DatumType::I32 => DataType::I32,
            // tract turns a cast to int64 into a cast to its symbolic integer.
            DatumType::I64 | DatumType::TDim => DataType::I64,
            other => bail!("'{name}' has the unsupported type {other:?}"),
        };
        Ok(TensorInfo { name, data_type, shape: shape.to_vec() })
    };
    names.into_iter().zip(outlets).map(describe_one).collect()
}
