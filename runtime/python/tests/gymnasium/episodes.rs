use rldb_env::{Environments, Order, Slot, Space};
use rldb_python::gymnasium::{Gymnasium, Request};

use crate::{fake, finish, header, named, reset, started, step};

#[test]
fn each_slot_follows_its_own_order_while_the_environment_prints() {
    let mut bridge = Gymnasium::open(&fake("Prints", "at=1"), 3).unwrap();
    let mut slots = [reset(7), reset(8), reset(9)];
    bridge.advance(&mut slots).unwrap();
    step(&mut bridge, &mut slots, &[1.0]).unwrap();
    (slots[0].order, slots[1].order) = (Order::Rest, Order::Reset { seed: 20 });
    slots[2].action = vec![0.0];
    bridge.advance(&mut slots).unwrap();

    let seen: Vec<_> = slots.iter().map(|slot| (&slot.observation[..3], slot.reward)).collect();
    let expected = [([7., 1., 1.], 1.), ([20., 0., 0.], 0.), ([9., 2., 0.], 1.)];
    assert_eq!(seen, expected.each_ref().map(|(values, reward)| (&values[..], *reward)));
}

#[test]
fn cartpole_starts_as_numpy_seeds_it_and_takes_its_arguments() {
    let mut request = named("CartPole-v1");
    request.kwargs.insert("max_episode_steps".into(), 3.into());
    let (mut bridge, mut slots) = started(&request, 42);
    let spec = bridge.spec();
    assert_eq!((spec.step_s, spec.max_episode_steps), (Some(0.02), Some(3)));
    let (low, high) = (vec![Some(0.0)], vec![Some(1.0)]);
    assert_eq!(spec.action, Space { shape: vec![], is_discrete: true, low, high });
    // The first number of default_rng(42), scaled to between -0.05 and 0.05.
    assert!((slots[0].observation[0] - 0.0273956).abs() < 1e-7);

    assert_eq!(finish(&mut bridge, &mut slots).unwrap(), 3);
    assert!(slots[0].truncated && !slots[0].terminated);
}

#[test]
fn a_dict_of_every_kind_of_space_arrives_exactly() {
    let (mut bridge, mut slots) = started(&fake("Parts", ""), 0);
    step(&mut bridge, &mut slots, &[0.1, -3.0]).unwrap();

    let spec = bridge.spec();
    let keys: Vec<_> = spec.observation.iter().filter_map(|part| part.key.as_deref()).collect();
    assert_eq!(keys, ["action", "bits", "choices", "image", "steps"]);
    assert_eq!((&spec.action.shape, &spec.action.high), (&vec![1, 2], &vec![Some(2.0), None]));
    let (cast, large) = (f64::from(0.1f32), 2f64.powi(39) + 1.0);
    assert_eq!(slots[0].observation, [cast, -3., 1., 0., 2., large, 1., 2., 3., 255., 1.]);
}

#[test]
fn masks_come_from_a_method_or_from_info_and_only_when_asked_for() {
    for (name, wants_masks) in [("Masks", true), ("MasksInInfo", true), ("Masks", false)] {
        let (mut bridge, mut slots) = started(&Request { wants_masks, ..fake(name, "") }, 0);
        let first = slots[0].mask.clone();
        step(&mut bridge, &mut slots, &[0.0]).unwrap();
        let expected: &[bool] = if wants_masks { &[true, false, false, true] } else { &[] };
        assert_eq!([first, slots[0].mask.clone()].concat(), expected, "{name}");
        assert_eq!(bridge.spec().has_masks, wants_masks);
    }
}

#[test]
fn success_is_what_the_last_step_reported() {
    let mut bridge = Gymnasium::open(&header("env = fake_envs.Succeeds()"), 2).unwrap();
    let mut slots = [reset(0), reset(1)];
    bridge.advance(&mut slots).unwrap();
    let successes = |slots: &[Slot; 2]| slots.each_ref().map(|slot| slot.success);
    assert_eq!(successes(&slots), [None, None]);
    finish(&mut bridge, &mut slots).unwrap();
    assert_eq!(successes(&slots), [Some(true), Some(false)]);
    assert_eq!((bridge.spec().id.as_str(), bridge.spec().max_episode_steps), ("Succeeds", None));
}

#[test]
fn a_retired_id_runs_its_successor_with_a_warning() {
    let bridge = Gymnasium::open(&named("FrozenLake-v0"), 1).unwrap();
    assert_eq!((bridge.spec().id.as_str(), bridge.spec().step_s), ("FrozenLake-v1", None));
    assert!(bridge.spec().warnings[0].contains("cannot make FrozenLake-v0"));
}
