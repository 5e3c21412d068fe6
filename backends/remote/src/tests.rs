//! What the plugin makes of a server's words, with no connection.

use anyhow::Result;
use prost::Message;
use rldb_fuzz::Target;
use rldb_tensor::{DataType, Tensor};
use rldb_wire::Protocol::{self, Grpc, WebSocket, Zmq};
use rldb_wire::client::{DESCRIPTION_KEY, Greeting, Reply};
use rldb_wire::msgpack::{self, Arrays, Value};
use rldb_wire::oip::{Contents, InferResponse, InferTensor, ModelMetadata, TensorMetadata};

use crate::inputs::Layout;
use crate::options::Options;
use crate::outputs;

const DESCRIPTION: &str = r#"{"batch":"dynamic","inputs":[
{"name":"x","dtype":"float32","shape":[null,3],"role":"observation","batch_axis":0},
{"name":"h","dtype":"float32","shape":[1,null,2],"role":"state","batch_axis":1}],
"outputs":[{"name":"action","role":"action"},{"name":"g","role":"state"}]}"#;

/// Loads as the plugin does, and gives the outputs' bytes.
fn act(greeting: &Greeting, protocol: Protocol, flags: &str, reply: &[u8]) -> Result<Vec<u8>> {
    let pairs = flags.split(' ').filter_map(|flag| flag.split_once('='));
    let mut pairs: Vec<(String, String)> = pairs.map(|(k, v)| (k.into(), v.into())).collect();
    pairs.push(("max_message_mb".into(), "0.01".into()));
    let options = Options::parse(&pairs)?;
    let layout = Layout::new(greeting, protocol, &options, 1 + usize::from(flags.contains("two")))?;
    layout.inputs.iter().try_for_each(|input| input.blank().map(drop))?;
    layout.settings();
    let (reply, mut all) = (Reply::read(protocol, reply)?, Vec::new());
    for output in outputs::find(&reply, &layout, &options)? {
        let mut buffer = vec![0; output.info.size_bytes()];
        output.fill(&reply, &mut buffer)?;
        all.extend(buffer);
    }
    Ok(all)
}

fn array(shape: &[usize], arrays: Arrays) -> Value {
    msgpack::from_tensor(&Tensor::filled(DataType::U8, shape, 1.0).unwrap(), arrays)
}

fn oip_reply() -> Vec<u8> {
    let contents = Some(Contents { ints: vec![1, 2], ..Contents::default() }.into());
    let output = |name| InferTensor {
        contents: contents.clone(),
        ..InferTensor::header(name, DataType::I8, &[2, 1])
    };
    InferResponse { outputs: ["action", "g"].map(output).into(), ..Default::default() }
        .encode_to_vec()
}

fn declared(shapes: &[&[i64]]) -> Vec<TensorMetadata> {
    let input = |shape: &&[i64]| TensorMetadata {
        name: "x".into(),
        datatype: "FP32".into(),
        shape: shape.to_vec(),
    };
    shapes.iter().map(input).collect()
}

/// Each seed goes with a protocol and options, which an input's first byte chooses.
fn fuzz(
    name: &'static str,
    cases: &[(Protocol, &str, Vec<u8>)],
    read: impl Fn(Protocol, &str, &[u8]) -> Result<Vec<u8>>,
) {
    let seeds: Vec<_> =
        (0u8..).zip(cases).map(|(at, case)| [&[at], &case.2[..]].concat()).collect();
    Target::new(name).cap_mb(4).bytes(&seeds, |bytes| {
        let Some((&at, message)) = bytes.split_first() else { return false };
        let (protocol, flags, _) = cases[usize::from(at) % cases.len()];
        read(protocol, flags, message).is_ok()
    });
}

#[test]
fn fuzzed_metadata_is_refused_or_gives_inputs() {
    let metadata = |inputs, rldb_description| {
        ModelMetadata { inputs, rldb_description, ..Default::default() }.encode_to_vec()
    };
    let ours = msgpack::encode(&msgpack::map([(DESCRIPTION_KEY, DESCRIPTION.into())]));
    let cases = [
        (Grpc, "", metadata(Vec::new(), Some(DESCRIPTION.into()))),
        (Grpc, "two observed=[3]", metadata(declared(&[&[-1, -1], &[2, -1, 4], &[5]]), None)),
        (Grpc, "two action_key=g", metadata(declared(&[&[-1, 3]]), None)),
        (Zmq, "state=server", ours.clone()),
        (WebSocket, "two", ours),
    ];
    let reply = oip_reply();
    fuzz("a policy server's metadata", &cases, |protocol, flags, message| {
        act(&Greeting::read(protocol, message)?, Grpc, flags, &reply)
    });
}

#[test]
fn a_fuzzed_reply_is_refused_or_fills_the_outputs() {
    let timing = msgpack::map([("server_timing", msgpack::map([("infer_ms", 0.5.into())]))]);
    let part = || array(&[2, 2, 3], Arrays::MsgpackNumpy);
    let parts = msgpack::map([("arm", msgpack::map([("left", part())])), ("hand", part())]);
    let parts = msgpack::encode(&Value::Array(vec![parts, timing]));
    let chunk = |steps| msgpack::map([("actions", array(&[steps, 2], Arrays::Openpi))]);
    let cases = [
        (Grpc, "", oip_reply()),
        (Grpc, "two action_key=g,action", oip_reply()),
        (Zmq, "two observed=[3] chunk=first action_key=arm:left,hand", parts),
        (Zmq, "observed=[3]", msgpack::encode(&Value::Array(vec![0.5.into(), 1.into()]))),
        (WebSocket, "observed=[3] chunk=first", msgpack::encode(&chunk(3))),
        (WebSocket, "observed=[3]", msgpack::encode(&chunk(1))),
    ];
    fuzz("a policy server's reply", &cases, |protocol, flags, message| {
        let inputs = declared(if protocol == Grpc { &[&[-1, 3]] } else { &[] });
        act(&Greeting { description: None, inputs }, protocol, flags, message)
    });
}

#[test]
fn fuzzed_options_are_taken_or_refused() {
    let seeds = ["timeout=0.5 max_message_mb=2 state=server", "observed.x=uint8[8,3] dtype.x=int8"];
    let tokens: &[&[u8]] = &[b"=", b".", b"[", b",", b"-", b"e9", b"nan"];
    Target::new("the remote backend's options").tokens(tokens).bytes(&seeds, |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let pairs = text.split(' ').filter_map(|flag| flag.split_once('='));
        Options::parse(&Vec::from_iter(pairs.map(|(key, value)| (key.into(), value.into()))))
            .is_ok()
    });
}

#[test]
fn a_chunk_of_no_steps_is_refused() {
    let reply = msgpack::encode(&array(&[0, 2], Arrays::Openpi));
    let error = act(&Greeting::default(), WebSocket, "observed=[3] chunk=first", &reply);
    assert!(error.unwrap_err().to_string().contains("is empty"));
}

#[test]
fn a_servers_word_cannot_fill_the_clients_memory() {
    let described = |text| Greeting { description: Some(text), inputs: Vec::new() };
    let declaring = |shapes| Greeting { description: None, inputs: declared(shapes) };
    for (greeting, cause) in [
        (declaring(&[&[-1, 1 << 28]]), "max_message_mb"),
        (declaring(&[&[1; 33]]), "32 axes"),
        (declaring(&[&[1i64] as &[i64]; 1025]), "1024 inputs"),
        (described(DESCRIPTION.replace("null,3", "null,400000000")), "max_message_mb"),
        (described(DESCRIPTION.replace("\"g\"", "\"action\"")), "two outputs"),
        (described("[0],".repeat(3 << 20)), "8 MB"),
    ] {
        let (acted, _) =
            rldb_fuzz::heap::capped(1 << 20, || act(&greeting, Grpc, "", &oip_reply()));
        assert!(acted.unwrap_err().to_string().contains(cause), "{cause}");
    }
}
