//! The tract plugin. `rldb-tract-rules` decides what it accepts.

mod extremes;
mod functions;
mod guard;
mod optimizer;
mod pairwise;

use std::ffi::CStr;
use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rldb_abi::plugin::{Backend, Buffers, Model};
use rldb_abi::{Error, LoadRequest, OperatorTime, TensorInfo};
use rldb_tract_rules::{Amended, amend};
use tract_linalg::multithread::Executor;
use tract_onnx::pb;
use tract_onnx::prelude::*;
use tract_onnx::tract_core::internal::{RunOptions, bail, ensure};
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
        TractModel::load(request).map_err(guard::plain_error)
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
        let Some(graph) = request.graph else {
            bail!("tract needs a prepared graph, with fixed input shapes");
        };
        let Amended { graph, inputs, outputs } =
            amend(&rldb_onnx::Model::decode(graph.to_vec(), Path::new(&request.location))?)?;
        let mut onnx = tract_onnx::onnx();
        extremes::register(&mut onnx.op_register);
        functions::register(&mut onnx.op_register);
        guard::register(&mut onnx.op_register);
        pairwise::register(&mut onnx.op_register);
        let model = onnx.model_for_read(&mut Cursor::new(graph))?;
        let model = optimizer::optimized(model.into_typed()?)?;
        check_ports(&model, &inputs, model.input_outlets()?)?;
        check_ports(&model, &outputs, model.output_outlets()?)?;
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
            buffers.output(index).copy_from_slice(output.as_bytes());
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
        self.try_run(buffers).map_err(guard::plain_error)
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

/// The host's buffers are sized by our own account of the graph, so tract must agree with it.
fn check_ports(model: &TypedModel, ports: &[TensorInfo], outlets: &[OutletId]) -> TractResult<()> {
    ensure!(ports.len() == outlets.len(), "tract changed the number of inputs or outputs");
    for (port, outlet) in ports.iter().zip(outlets) {
        let fact = model.outlet_fact(*outlet)?;
        let declared =
            DatumType::try_from(pb::tensor_proto::DataType::try_from(port.data_type.code())?)?;
        let agrees = fact.datum_type == declared && fact.shape.as_concrete() == Some(&port.shape);
        ensure!(agrees, "tract takes '{}' for {fact:?}, not {:?}", port.name, port.shape);
    }
    Ok(())
}
