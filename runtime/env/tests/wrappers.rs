//! Wrappers around a fake environment whose observations are known.

use rldb_env::{Environments, Order, Part, Slot, Spec, Wrapped, Wrappers};
use serde_json::{Value, json};

/// Element `i` is `10 * step + i + 1`. An action of 1 loses a life.
struct FakeCounter {
    spec: Spec,
    step: usize,
}

impl Environments for FakeCounter {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn advance(&mut self, slots: &mut [Slot]) -> anyhow::Result<()> {
        self.step = if slots[0].order == Order::Step { self.step + 1 } else { 0 };
        let values = (0..self.spec.observation_len()).map(|at| (10 * self.step + at + 1) as f64);
        (slots[0].observation, slots[0].restarted) = (values.collect(), slots[0].action == [1.0]);
        Ok(())
    }
}

fn part(key: Option<&str>, dtype: &str, shape: &[usize]) -> Part {
    Part { key: key.map(String::from), dtype: dtype.to_owned(), shape: shape.to_vec() }
}

/// The first part's shape, and the observation after a reset and `actions`.
fn observe(parts: &[Part], wrappers: Value, actions: &[f64]) -> (Vec<usize>, Vec<f64>) {
    let mut listed = Wrappers::default();
    listed.add_listed(&wrappers.to_string()).unwrap();
    let spec = Spec { observation: parts.to_vec(), max_episode_steps: Some(4), ..Spec::default() };
    let mut wrapped =
        Wrapped::new(Box::new(FakeCounter { spec, step: 0 }), &listed.list, 1).unwrap();
    let mut slots = [Slot { order: Order::Reset { seed: 0 }, ..Slot::default() }];
    wrapped.advance(&mut slots).unwrap();
    for &action in actions {
        (slots[0].order, slots[0].action) = (Order::Step, vec![action]);
        wrapped.advance(&mut slots).unwrap();
    }
    (wrapped.spec().observation[0].shape.clone(), slots[0].observation.clone())
}

fn one(name: &str, kwargs: Value) -> Value {
    json!([{"name": format!("some.module.{name}"), "kwargs": kwargs}])
}

fn floats<const N: usize>(values: [u8; N]) -> Vec<f64> {
    values.map(f64::from).to_vec()
}

#[test]
fn a_stack_is_oldest_first_and_starts_again_after_a_lost_life() {
    let (flat, stack) =
        ([part(None, "float32", &[2])], one("VecFrameStack", json!({"n_stack": 3})));
    let after = |actions: &[f64]| observe(&flat, stack.clone(), actions).1;
    assert_eq!(after(&[]), floats([0, 0, 0, 0, 1, 2]));
    assert_eq!(after(&[0.0; 3]), floats([11, 12, 21, 22, 31, 32]));
    assert_eq!(after(&[0.0, 1.0]), floats([0, 0, 0, 0, 21, 22]));
}

#[test]
fn an_image_is_stacked_along_its_channels_wherever_they_are() {
    let stack = one("VecFrameStack", json!({"n_stack": 2}));
    let last = observe(&[part(None, "uint8", &[2, 2, 1])], stack.clone(), &[0.0]);
    assert_eq!(last, (vec![2, 2, 2], floats([1, 11, 2, 12, 3, 13, 4, 14])));
    let first = observe(&[part(None, "uint8", &[1, 2, 2])], stack, &[0.0]);
    assert_eq!(first, (vec![2, 2, 2], floats([1, 2, 3, 4, 11, 12, 13, 14])));
}

#[test]
fn a_stack_is_padded_as_its_source_says() {
    let flat = [part(None, "float32", &[2])];
    let filled = one("VecFrameStack", json!({"n_stack": 2, "fill": [7, 8]}));
    assert_eq!(observe(&flat, filled, &[]).1, floats([7, 8, 1, 2]));
    let repeated = one("FrameStackObservation", json!({"stack_size": 2}));
    assert_eq!(observe(&flat, repeated, &[]), (vec![2, 2], floats([1, 2, 1, 2])));
}

#[test]
fn the_time_feature_joins_the_observation_key_before_any_stack() {
    let parts = [part(Some("observation"), "float32", &[1]), part(Some("goal"), "float32", &[1])];
    let wrappers = json!([
        {"name": "TimeFeatureWrapper", "kwargs": null},
        {"name": "VecFrameStack", "kwargs": {"n_stack": 2}},
    ]);
    assert_eq!(observe(&parts, wrappers, &[0.0]), (vec![4], vec![1.0, 1.0, 11.0, 0.75, 2.0, 12.0]));
}

#[test]
fn a_warped_pixel_is_the_mean_grey_of_the_area_that_it_covers() {
    // Pixel k is grey 3k + 2, and each output covers one and a half pixels each way.
    let warped = observe(
        &[part(None, "uint8", &[3, 3, 3])],
        one("AtariWrapper", json!({"screen_size": 2})),
        &[],
    );
    assert_eq!(warped, (vec![2, 2, 1], floats([6, 10, 18, 22])));
}

#[test]
fn what_cannot_be_reproduced_is_refused_by_name() {
    let refusal = |wrappers: Value| {
        format!("{:#}", Wrappers::default().add_listed(&wrappers.to_string()).unwrap_err())
    };
    assert!(refusal(one("HistoryWrapper", json!({}))).contains("some.module.HistoryWrapper"));
    assert!(refusal(one("VecFrameStack", json!({"n_stack": "2 + 2"}))).contains("never evaluated"));
    assert!(refusal(one("TimeFeatureWrapper", json!({"speed": 2}))).contains("'speed'"));
}
