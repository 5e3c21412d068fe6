//! Each protocol's requests, from their bytes to a real model's reply.

use prost::Message;
use rldb_fuzz::Target;
use rldb_onnx::build::{self, Builder, dims};
use rldb_tensor::DataType::{self, Bool, F32, F64, I64, U8};
use rldb_tensor::Tensor;
use rldb_wire::client::Reply;
use rldb_wire::msgpack::{self, Arrays, Value};
use rldb_wire::oip::{self, Contents, InferRequest, InferTensor, RequestedOutput};

use super::policy::Memory;
use super::sequences::Sequences;
use super::*;

const WORDS: &[&[u8]] = &[b"\x90", b"\x91", b"\x80", b"\xc0", b"\xc3", b"f2", b"i8", b"b1", b"u1"];

/// Its model takes an image, a mask and state.
fn server() -> Server {
    let mut graph = Builder::new(17);
    graph.input("observation", U8, dims("batch,3,2,1"));
    graph.input("action_masks", Bool, dims("batch,6"));
    graph.input("sum_in", F32, dims("batch,6"));
    let pixels =
        graph.op("Cast", &["observation"], &[("to", build::Value::Int(F32.code().into()))]);
    let flat = graph.op("Flatten", &[&pixels], &[]);
    graph.node("Add", &[&flat, "sum_in"], &["sum_out"], &[]);
    graph.node("Where", &["action_masks", "sum_out", &flat], &["action"], &[]);
    graph.output("action", F32, dims("batch,6"));
    graph.output("sum_out", F32, dims("batch,6"));
    let file = rldb_policy::internal::ModelFile::of_export(
        Path::new("fuzz.onnx"),
        graph.encode(),
        Default::default(),
    )
    .unwrap();
    let mut policy = Served::load(file, &Default::default(), 4).unwrap();
    policy.signature.inputs[0].is_image = true;
    let guard = Guard::new(None, None, true).unwrap();
    Server { policy, name: "fuzz".into(), guard, max_bytes: 1 << 20, timeout: Duration::ZERO }
}

fn requests() -> [Vec<(&'static str, Tensor)>; 3] {
    let ones =
        |data_type: DataType, shape: &[usize]| Tensor::filled(data_type, shape, 1.0).unwrap();
    [
        vec![("image", ones(U8, &[3, 2, 1]))],
        vec![("observation", ones(U8, &[2, 2, 1, 3])), ("action_masks", ones(Bool, &[2, 6]))],
        vec![("observation", ones(F32, &[1, 3, 2, 1])), ("sum_in", ones(F64, &[6]))],
    ]
}

fn observation(request: &[(&str, Tensor)], arrays: Arrays) -> Value {
    msgpack::map(request.iter().map(|(name, array)| (*name, msgpack::from_tensor(array, arrays))))
}

/// Whatever is not a refusal holds whole actions.
fn is_taken(protocol: Protocol, reply: &[u8]) -> bool {
    let Ok(reply) = Reply::read(protocol, reply) else { return false };
    assert!(reply.outputs.iter().all(|(_, array)| !array.is_empty() && array.len() % 6 == 0));
    true
}

#[test]
fn an_oip_request_is_refused_or_answered() {
    let mut seeds = requests().map(|arrays| {
        let mut request = InferRequest::default();
        for (name, array) in arrays {
            request.inputs.push(InferTensor::header(name, array.data_type(), array.shape()));
            request.raw_input_contents.push(array.into_bytes());
        }
        request.parameters.insert(oip::SEQUENCE_ID.into(), oip::Choice::Int(7).into());
        request.parameters.insert(oip::SEQUENCE_START.into(), oip::Choice::Bool(true).into());
        request
    });
    let contents = Some(Contents { int64s: vec![1; 6], ..Contents::default() }.into());
    seeds[0].inputs = vec![InferTensor { contents, ..InferTensor::header("x", I64, &[3, 2]) }];
    seeds[0].raw_input_contents.clear();
    seeds[0].outputs.push(RequestedOutput { name: "action".into(), ..Default::default() });
    let (server, seeds) = (server(), seeds.map(|seed| seed.encode_to_vec()));
    Target::new("Open Inference Protocol request").cap_mb(8).bytes(&seeds, |bytes| {
        let reply = server.answer("ModelInfer", bytes, &mut Sequences::new(1 << 20));
        reply.is_ok_and(|reply| is_taken(Protocol::Grpc, &reply))
    });
}

#[test]
fn a_zeromq_request_is_refused_or_answered() {
    let ask = |endpoint: &str, data| {
        msgpack::encode(&msgpack::map([("endpoint", endpoint.into()), ("data", data)]))
    };
    let seeds = requests().map(|request| {
        let observation = observation(&request, Arrays::MsgpackNumpy);
        ask("get_action", msgpack::map([("observation", observation), ("options", Value::Nil)]))
    });
    let (server, reset) = (server(), bytes::Bytes::from(ask("reset", Value::Nil)));
    Target::new("ZeroMQ policy request").tokens(WORDS).cap_mb(8).bytes(&seeds, |bytes| {
        let mut client = zmq::Client::new(&server, Instant::now());
        client.reply(vec!["".into(), reset.clone()], None).unwrap();
        let frames = client.reply(vec!["".into(), bytes.to_vec().into()], None).unwrap();
        is_taken(Protocol::Zmq, &frames[1])
    });
}

#[test]
fn a_websocket_request_is_refused_or_answered() {
    let row = Value::Array(vec![Value::Array(vec![1.into(), 2.0.into()]); 3]);
    let lists = msgpack::map([("reset", true.into()), ("prompt", "go".into()), ("x", row)]);
    let seeds = requests().map(|request| observation(&request, Arrays::Openpi));
    let seeds: Vec<_> = seeds.iter().chain([&lists]).map(msgpack::encode).collect();
    let server = server();
    Target::new("WebSocket policy request").tokens(WORDS).cap_mb(8).bytes(&seeds, |bytes| {
        let reply = websocket::answer(&server.policy, bytes, &mut Memory::default());
        reply.is_ok_and(|reply| is_taken(Protocol::WebSocket, &msgpack::encode(&reply)))
    });
}

#[test]
fn a_request_of_too_many_arrays_is_refused() {
    let many = msgpack::encode(&msgpack::map(std::iter::repeat_n(("x", 0.into()), 2000)));
    let refused = websocket::answer(&server().policy, &many, &mut Memory::default());
    assert!(refused.unwrap_err().to_string().contains("over 1024 arrays"));
}
