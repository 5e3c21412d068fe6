//! The client against a fake server that returns each number that it is sent, some of them late.

use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use prost::Message;
use rldb_tensor::DataType;
use rldb_wire::client::{Client, Input, Settings, Value};
use rldb_wire::zmq::SocketType;
use rldb_wire::{Address, Protocol, Stream, grpc, msgpack, oip, websocket, zmq};

const TIMEOUT: Duration = Duration::from_millis(700);
const LATE: u8 = 1;
const HUGE: u8 = 2;
const MAX_BYTES: usize = 1 << 16;

fn answer(number: u8) -> Vec<u8> {
    if number == LATE {
        thread::sleep(TIMEOUT + TIMEOUT / 4);
    }
    vec![number; if number == HUGE { 2 * MAX_BYTES } else { 1 }]
}

fn answer_map(observation: Option<&msgpack::Value>) -> Result<Vec<u8>> {
    let array = observation.and_then(|map| msgpack::get(map, "x")).map(msgpack::to_tensor);
    let bytes = array.transpose()?.map_or(Vec::new(), |array| answer(array.bytes()[0]));
    let array = msgpack::from_bytes(DataType::U8, &[bytes.len()], &bytes, msgpack::Arrays::Openpi);
    Ok(msgpack::encode(&msgpack::map([("action", array)])))
}

fn talk(protocol: Protocol, stream: Stream) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(60);
    match protocol {
        Protocol::Grpc => {
            let echo = |path: &str, message: bytes::Bytes| {
                let mut reply = oip::InferResponse::default();
                if path == oip::MODEL_INFER {
                    let request: oip::InferRequest = oip::decode(&message).unwrap();
                    let bytes = answer(request.raw_input_contents[0][0]);
                    reply.outputs.push(oip::InferTensor::header("y", DataType::U8, &[bytes.len()]));
                    reply.raw_output_contents.push(bytes);
                }
                Ok(reply.encode_to_vec())
            };
            grpc::serve(stream, MAX_BYTES, |_| Ok(()), echo)
        }
        Protocol::Zmq => {
            let mut peer = zmq::Connection::accept(stream, SocketType::Rep, MAX_BYTES, deadline)?;
            loop {
                let request = msgpack::decode(&peer.receive(None)?[1])?;
                let data = msgpack::get(&request, "data");
                let reply = answer_map(data.and_then(|data| msgpack::get(data, "observation")))?;
                peer.send(vec!["".into(), reply.into()], deadline)?;
            }
        }
        Protocol::WebSocket => {
            let mut peer = websocket::Connection::accept(stream, |_| Ok(()), MAX_BYTES, deadline)?;
            peer.send(answer_map(None)?, deadline)?;
            loop {
                let request = msgpack::decode(&peer.receive(None)?)?;
                peer.send(answer_map(Some(&request))?, deadline)?;
            }
        }
    }
}

fn connect(protocol: Protocol, listener: &TcpListener) -> Result<Client> {
    let settings = Settings { token: None, timeout: TIMEOUT, max_bytes: MAX_BYTES };
    Client::connect(&Address::at(protocol, listener.local_addr()?), &settings)
}

fn on_each_protocol(test: impl Fn(Client) + Sync) {
    let run = |protocol| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let accepting = listener.try_clone().unwrap();
        thread::spawn(move || {
            for socket in accepting.incoming() {
                thread::spawn(move || talk(protocol, Stream::new(socket?)?));
            }
        });
        test(connect(protocol, &listener).unwrap());
    };
    thread::scope(|scope| drop(Protocol::ALL.map(|protocol| scope.spawn(move || run(protocol)))));
}

fn ask(client: &mut Client, number: u8) -> Result<u8, String> {
    let value = Value::Array { data_type: DataType::U8, shape: &[1], bytes: &[number] };
    let reply = client.act(&[Input { keys: &["x".to_owned()], value }]);
    reply.map(|reply| reply.outputs[0].1.bytes()[0]).map_err(|error| error.to_string())
}

#[test]
fn a_late_reply_is_never_taken_for_the_next() {
    on_each_protocol(|mut client| {
        assert!(ask(&mut client, LATE).unwrap_err().contains("no answer within"));
        assert_eq!([ask(&mut client, 7), ask(&mut client, 8)], [Ok(7), Ok(8)]);
    });
}

#[test]
fn state_that_went_with_a_connection_is_an_error_until_the_next_episode() {
    on_each_protocol(|mut client| {
        client.keep_state_on_server();
        assert!(ask(&mut client, HUGE).is_err(), "the reply is over the limit");
        assert!(ask(&mut client, 7).unwrap_err().contains("state for this episode was lost"));
        client.reset().unwrap();
        assert_eq!(ask(&mut client, 7), Ok(7));
    });
}

#[test]
fn a_peer_that_never_speaks_is_given_up_on() {
    let listener = &TcpListener::bind("127.0.0.1:0").unwrap();
    thread::scope(|scope| {
        for protocol in Protocol::ALL {
            scope.spawn(move || {
                let error = connect(protocol, listener).err().unwrap().to_string();
                assert!(error.contains("no answer within"), "{error}");
            });
        }
    });
}
