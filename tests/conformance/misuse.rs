//! What every backend must refuse, with a message and no crash.

use rldb_abi::host::Backend;
use rldb_tests::models;

use crate::{prepared, request};

pub fn it_declines_an_unknown_operator_by_name(backend: Backend) {
    let graph = prepared(models::linear_then("Imaginary", None, &[], "batch,2"), 1);
    let error = backend.load(&request(&graph)).err().unwrap().to_string();
    assert!(error.contains("Imaginary"), "{error}");
}

pub fn it_refuses_junk_and_unknown_options(backend: Backend) {
    let graph = prepared(models::linear("batch,"), 1);
    assert!(backend.load(&request(&graph[..graph.len() / 2])).is_err());
    assert!(backend.load(&request(b"")).is_err());
    let mut request = request(&graph);
    request.options.push(("colour".to_owned(), "red".to_owned()));
    assert!(backend.load(&request).err().unwrap().to_string().contains("'colour'"));
}
