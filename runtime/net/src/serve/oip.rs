//! The Open Inference Protocol over gRPC.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use prost::Message;
use rldb_abi::TensorInfo;
use rldb_wire::Stream;
use rldb_wire::grpc::{self, Status};
use rldb_wire::oip::{
    self, Choice, InferRequest, InferResponse, InferTensor, ModelMetadata, ModelName,
    ServerMetadata, TensorMetadata, Yes,
};

use super::Server;
use super::sequences::{Place, Sequences};

const VERSION: &str = "1";

pub fn talk(server: &Arc<Server>, stream: Stream) -> Result<()> {
    let admit = |header: Option<&[u8]>| server.guard.admit_call(header);
    let (own, mut sequences) = (server.clone(), Sequences::new(server.max_bytes));
    grpc::serve(stream, server.max_bytes, admit, move |path, message| {
        own.answer(path.strip_prefix(oip::SERVICE).unwrap_or(path), &message, &mut sequences)
    })
}

fn invalid(error: anyhow::Error) -> Status {
    Status::invalid_argument(format!("{error:#}"))
}

impl Server {
    pub fn answer(
        &self,
        method: &str,
        body: &[u8],
        open: &mut Sequences,
    ) -> Result<Vec<u8>, Status> {
        let named = || oip::decode::<ModelName>(body).map_err(invalid);
        Ok(match method {
            "ModelInfer" => {
                let began = Instant::now();
                let request: InferRequest = oip::decode(body).map_err(invalid)?;
                self.check_name(&request.model_name, &request.model_version)?;
                self.infer(request, open, began).map_err(invalid)?.encode_to_vec()
            }
            "ServerLive" | "ServerReady" => Yes { is_so: true }.encode_to_vec(),
            "ServerMetadata" => ServerMetadata {
                name: "rldb-net".to_owned(),
                version: env!("CARGO_PKG_VERSION").to_owned(),
                extensions: vec!["sequence".to_owned()],
            }
            .encode_to_vec(),
            "ModelReady" => {
                let ModelName { name, version } = named()?;
                Yes { is_so: self.check_name(&name, &version).is_ok() }.encode_to_vec()
            }
            "ModelMetadata" => {
                let ModelName { name, version } = named()?;
                self.check_name(&name, &version)?;
                self.metadata().encode_to_vec()
            }
            _ => return Err(Status::unimplemented(format!("{method:.80} is not served"))),
        })
    }

    fn check_name(&self, name: &str, version: &str) -> Result<(), Status> {
        if ["", "policy", &self.name].contains(&name) && ["", VERSION].contains(&version) {
            return Ok(());
        }
        Err(Status::not_found(format!("the only model is '{}', version {VERSION}", self.name)))
    }

    fn metadata(&self) -> ModelMetadata {
        let policy = &self.policy;
        let describe = |info: &TensorInfo, batch_axis: Option<usize>| {
            let InferTensor { name, datatype, mut shape, .. } =
                InferTensor::header(&info.name, info.data_type, &info.shape);
            batch_axis.filter(|_| policy.is_dynamic).inspect(|&axis| shape[axis] = -1);
            TensorMetadata { name, datatype, shape }
        };
        let inputs = policy.inputs.iter().zip(&policy.signature.inputs);
        let outputs = policy.outputs.iter().enumerate();
        ModelMetadata {
            name: self.name.clone(),
            versions: vec![VERSION.to_owned()],
            platform: "rldb".to_owned(),
            inputs: inputs.map(|(info, input)| describe(info, input.batch_axis)).collect(),
            outputs: outputs.map(|(at, info)| describe(info, policy.output_axis(at))).collect(),
            rldb_description: Some(policy.description.clone()),
        }
    }

    fn infer(
        &self,
        asked: InferRequest,
        sequences: &mut Sequences,
        began: Instant,
    ) -> Result<InferResponse> {
        let policy = &self.policy;
        let mut wanted = Vec::new();
        for output in &asked.outputs {
            let index = policy.output_named(&output.name)?;
            ensure!(
                output.parameters.keys().all(|key| key == "binary_data"),
                "classification and shared memory are not served; ask for the plain output"
            );
            wanted.extend(Some(index).filter(|index| !wanted.contains(index)));
        }
        if wanted.is_empty() {
            wanted.extend(0..policy.outputs.len());
        }
        let request = policy.fit(oip::tensors(asked.inputs, asked.raw_input_contents)?)?;
        let outputs = if request.needs_memory {
            let place = Place::of(&asked.parameters)?;
            sequences.step(place, |memory| policy.act(&request, Some(memory)))?
        } else {
            policy.act(&request, None)?
        };
        let mut response = InferResponse {
            model_name: self.name.clone(),
            model_version: VERSION.to_owned(),
            id: asked.id,
            ..InferResponse::default()
        };
        for index in wanted {
            let (name, array) = (&policy.outputs[index].name, &outputs[index]);
            response.outputs.push(InferTensor::header(name, array.data_type(), array.shape()));
            response.raw_output_contents.push(array.bytes().to_vec());
        }
        let ns = Choice::Int(began.elapsed().as_nanos() as i64);
        response.parameters.insert(oip::SERVER_TIME_NS.to_owned(), ns.into());
        Ok(response)
    }
}
