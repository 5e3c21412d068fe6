//! Graphs that once took minutes or gigabytes, or passed for sound.

use rldb_fuzz::heap::capped;
use rldb_onnx::proto::TensorProto;
use rldb_onnx::{Model, broken_weights};
use rldb_tensor::Tensor;

use crate::notation::graph;
use crate::pipelines::{amend_for_tract, compile};

#[track_caller]
fn check_compiles_in_a_megabyte(line: &str) {
    capped(1 << 20, || compile(&graph(line).to_bytes(), "auto").unwrap());
}

#[test]
fn the_long_axis_of_an_empty_constant_is_not_walked() {
    check_compiles_in_a_megabyte("17 x:f[1] e=u1[1000000000,0]; y=Concat(e,e) axis=1");
    check_compiles_in_a_megabyte("17 x:f[1] e=u1[0,1000000000]; y,z=Split(e) axis=1");
    check_compiles_in_a_megabyte("17 x:f[1] e=u1[0,1000000000] p=[0,1,0,1]; y=Pad(e,p)");
}

#[test]
fn a_pad_that_grows_one_axis_and_crops_another_takes_only_its_results_memory() {
    check_compiles_in_a_megabyte("17 x:f[1,5000] p=[0,0,4999,-4999]; y=Pad(x,p)");
}

#[test]
fn a_huge_state_of_zeros_is_not_made_for_tract() {
    let graph = graph("17 x:f[1,100000000,1] w=f[1,2,1] r=f[1,2,2]; y,h=RNN(x,w,r)");
    let model = Model::decode(graph.to_bytes(), "".as_ref()).unwrap();
    let error = capped(1 << 20, || amend_for_tract(&model).unwrap_err()).0;
    assert!(format!("{error:#}").contains("over the limit"), "{error:#}");
}

#[test]
fn a_node_that_runs_past_the_end_of_its_graph_is_not_decoded() {
    // A graph of 4 bytes opens a node of 2^20, which is full of empty attributes.
    let bytes =
        [&[7 << 3 | 2, 4, 1 << 3 | 2, 0x80, 0x80, 0x40][..], &[5 << 3 | 2, 0].repeat(1 << 19)];
    let bytes = bytes.concat();
    let error = capped(1 << 20, || Model::decode(bytes, "".as_ref()).unwrap_err()).0;
    assert!(error.is::<rldb_onnx::NotOnnx>(), "{error}");
}

/// `w` is given these two values.
#[track_caller]
fn check_is_broken(nodes: &str, values: [f32; 2], is_broken: bool) {
    let mut model = graph(&format!("17 x:f[1,2] c:b1[2] w=f[1,2]; {nodes}"));
    let weights = Tensor::from_values(&[1, 2], &values).unwrap();
    model.graph.initializers[0] = TensorProto::from_tensor("w", &weights);
    let warning = broken_weights(&Model::decode(model.to_bytes(), "".as_ref()).unwrap());
    assert_eq!(warning.is_some_and(|warning| warning.contains("'w'")), is_broken);
}

#[test]
fn infinity_is_a_broken_weight_unless_it_is_a_bound_or_a_mask() {
    const INFINITY: f32 = f32::INFINITY;
    check_is_broken("t=Transpose(w); y=MatMul(x,t)", [1.0, INFINITY], true);
    check_is_broken("y=Add(x,w)", [1.0, -INFINITY], true);
    check_is_broken("y=Min(x,w)", [1.0, f32::NAN], true);
    check_is_broken("y=Min(x,w)", [1.0, INFINITY], false);
    check_is_broken("k=Cast(w) to=1; y=Where(c,x,k)", [-INFINITY; 2], false);
    check_is_broken("y=Add(x,w)", [0.0, -INFINITY], false);
    check_is_broken("t=Trilu(w); y=Add(x,t)", [-INFINITY; 2], false);
    check_is_broken("t=Flatten(w); y=Min(x,t)", [1.0, INFINITY], false);
}
