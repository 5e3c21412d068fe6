//! One suite for every backend, through the real C ABI.

mod c_plugin;
mod cases;
mod misuse;
mod tract_departures;

use rldb_abi::LoadRequest;
use rldb_abi::host::{Backend, Model};
use rldb_onnx::build::Builder;
use rldb_onnx::signature::{Overrides, Signature};
use rldb_policy::internal::BackendOrigin;

macro_rules! suite {
    ($($backend:ident: $source:expr),* ; $cases:tt) => { $(suite!(@one $backend, $source, $cases);)* };
    (@one $backend:ident, $source:expr, [$($module:ident::$case:ident),* $(,)?]) => {
        mod $backend {
            use super::*;
            $(#[test]
            fn $case() {
                $module::$case($source.open().unwrap());
            })*
        }
    };
}

suite! {
    native: BackendOrigin::BuiltIn("native".to_owned()),
    native_plugin: plugin("native"),
    ort: plugin("ort"),
    tract: plugin("tract");
    [
        cases::it_describes_itself,
        cases::it_runs_any_kind_of_batch_axis,
        cases::it_takes_bytes_integers_and_bools,
        cases::it_writes_outputs_that_are_weights_or_inputs,
        cases::it_runs_inlined_functions,
        cases::it_sums_dynamic_int8_exactly,
        cases::an_lstm_carries_its_state_until_it_is_reset,
        cases::a_recurrent_layer_keeps_no_state_of_its_own,
        cases::large_values_do_not_overflow_an_exponential,
        cases::a_rare_attribute_is_honoured_or_declined,
        cases::a_remainder_has_the_sign_of_its_divisor,
        cases::an_action_may_be_a_scalar,
        cases::models_are_independent_and_may_change_threads,
        cases::it_times_its_operators,
        misuse::it_declines_an_unknown_operator_by_name,
        misuse::it_refuses_junk_and_unknown_options,
    ]
}

#[test]
fn a_plugin_has_a_soname() {
    for name in ["native", "ort", "tract", "remote"].map(|name| format!("librldb_{name}.so")) {
        let mut readelf = std::process::Command::new("readelf");
        rldb_tests::Run::of(readelf.arg("-d").arg(rldb_tests::built(&name)))
            .prints(&[&format!("soname: [{name}]")]);
    }
}

fn plugin(name: &str) -> BackendOrigin {
    BackendOrigin::Plugin(rldb_tests::built(&format!("librldb_{name}.so")))
}

/// Prepares a graph as `rldb` does, keeping every output.
fn prepared(model: Builder, batch_size: usize) -> Vec<u8> {
    let model = model.finish().unwrap();
    let signature = Signature::first_reading(&model, &Overrides::default()).unwrap();
    let outputs: Vec<&str> = model.outputs().iter().map(|port| port.name.as_str()).collect();
    model.prepared(&signature.input_shapes(batch_size, &[]).unwrap(), &outputs).unwrap().encode()
}

fn request(graph: &[u8]) -> LoadRequest<'_> {
    let mut request = LoadRequest::new("model.onnx");
    request.graph = Some(graph);
    request
}

fn load(backend: Backend, model: Builder, batch_size: usize) -> Model {
    backend.load(&request(&prepared(model, batch_size))).unwrap()
}
