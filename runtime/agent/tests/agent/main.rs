//! The library against a fake trainer. `tests/network` has it against the real one.

mod fake_trainer;

use std::time::{Duration, Instant};

use fake_trainer::{FakeTrainer, PATIENCE};
use rldb_agent::{ActionSpace, Agent, Ending, Event, Exploration, Model};
use rldb_onnx::build::{Builder, Value, dims};
use rldb_onnx::metadata;
use rldb_tensor::DataType::{Bool, F32, I64, U8};
use rldb_tensor::Tensor;
use rldb_wire::training::{self, Outcome};

/// Its action is `op` of its observation and `operand`.
fn scalar(op: &str, operand: f32, width: usize) -> Vec<u8> {
    let mut graph = Builder::new(17);
    graph.input("observation", F32, dims(&format!("batch,{width}")));
    let operand = graph.weight(&Tensor::from_values(&[1], &[operand]).unwrap());
    graph.node(op, &[&operand, "observation"], &["action"], &[]);
    graph.output("action", F32, dims(&format!("batch,{width}")));
    graph.encode()
}

/// Its action is the sum of the episode's observations, times `gain`.
fn summing(gain: f32) -> Vec<u8> {
    let mut graph = Builder::new(17);
    graph.input("observation", F32, dims("batch,1"));
    graph.input("sum_in", F32, dims("batch,1"));
    let gain = graph.weight(&Tensor::from_values(&[1], &[gain]).unwrap());
    graph.node("Add", &["observation", "sum_in"], &["sum_out"], &[]);
    graph.node("Mul", &["sum_out", &gain], &["action"], &[]);
    graph.output("action", F32, dims("batch,1"));
    graph.output("sum_out", F32, dims("batch,1"));
    graph.encode()
}

/// It chooses the largest allowed sum of its two inputs.
fn masked() -> Vec<u8> {
    let mut graph = Builder::new(17);
    graph.input("pixels", U8, dims("batch,3"));
    graph.input("bonus", F32, dims("batch,3"));
    graph.input("action_masks", Bool, dims("batch,3"));
    let lowest = graph.weight(&Tensor::from_values(&[], &[f32::NEG_INFINITY]).unwrap());
    let pixels = graph.op("Cast", &["pixels"], &[("to", Value::Int(F32.code().into()))]);
    let sums = graph.op("Add", &[&pixels, "bonus"], &[]);
    graph.node("Where", &["action_masks", &sums, &lowest], &["scores"], &[]);
    let with = [("axis", Value::Int(1)), ("keepdims", Value::Int(0))];
    graph.node("ArgMax", &["scores"], &["action"], &with);
    graph.output("action", I64, dims("batch"));
    graph.output("scores", F32, dims("batch,3"));
    graph.encode()
}

/// The same model, which states that its one action is from -2 to 2.
fn bounded(onnx: Vec<u8>) -> Vec<u8> {
    let mut model = rldb_onnx::Model::decode(onnx, "model.onnx".as_ref()).unwrap();
    let space = r#"{"type":"Box","shape":[1],"low":-2,"high":2}"#;
    model.set_metadata(metadata::ACTION_SPACE, space.to_owned());
    model.encode()
}

/// Once the model after it has been rejected, this one is known to be ready.
fn publish_and_wait(trainer: &FakeTrainer, version: u64, onnx: Vec<u8>) {
    trainer.publish(version, onnx);
    trainer.publish(version + 1, Vec::new());
    assert_eq!(trainer.rejections.recv_timeout(PATIENCE).unwrap().version, version + 1);
}

fn start(trainer: &FakeTrainer, onnx: Vec<u8>) -> Agent {
    Agent::start(&Model::new(onnx), &trainer.options).unwrap()
}

fn act(agent: &mut Agent, observation: f32, reward: f64) -> f64 {
    agent.act(&[observation], None, reward).unwrap()[0]
}

fn one_step_episode(agent: &mut Agent) {
    act(agent, 1.0, 0.0);
    agent.end_episode(&[1f32], 1.0, Ending::Terminated).unwrap();
}

#[test]
fn heads_are_joined_as_asked_a_start_is_flagged_and_an_unread_input_is_not_observed() {
    let mut graph = Builder::new(17);
    for input in ["time_step", "observation", "fresh"] {
        graph.input(input, F32, dims("batch,1"));
    }
    graph.node("Neg", &["observation"], &["left"], &[]);
    graph.node("Add", &["observation", "fresh"], &["right"], &[]);
    graph.output("left", F32, dims("batch,1"));
    graph.output("right", F32, dims("batch,1"));
    let mut trainer = FakeTrainer::start();
    trainer.options.action_heads = vec!["right".into(), "left".into()];
    trainer.options.episode_start_input = Some("fresh".into());
    let mut agent = start(&trainer, graph.encode());
    for _ in 0..2 {
        assert_eq!(agent.act(&[2f32], None, 0.0).unwrap(), [3.0, -2.0]);
        assert_eq!(agent.act(&[2f32], None, 0.0).unwrap(), [2.0, -2.0]);
        agent.end_episode(&[2f32], 0.0, Ending::Terminated).unwrap();
    }
}

#[test]
fn declared_scores_give_their_argmax() {
    let mut trainer = FakeTrainer::start();
    trainer.options.scores_outputs = vec!["action".into()];
    let mut agent = start(&trainer, scalar("Mul", 1.0, 3));
    assert_eq!(agent.act(&[1f32, 2.0, 7.0], None, 0.0).unwrap(), [2.0]);
}

#[test]
fn a_trajectory_pairs_each_action_with_its_reward_and_its_model() {
    let trainer = FakeTrainer::start();
    let mut agent = start(&trainer, scalar("Mul", 2.0, 1));
    assert_eq!(act(&mut agent, 1.0, 99.0), 2.0);
    trainer.publish(7, scalar("Mul", 3.0, 1));
    let (mut steps, began) = (1, Instant::now());
    while agent.model_version() != 7 && began.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(5));
        steps += 1;
        act(&mut agent, steps as f32, f64::from(1 - steps));
    }
    agent.end_episode(&[0.5], f64::from(-steps), Ending::Truncated).unwrap();

    let (upload, steps) = (trainer.store(), (1..=steps).map(f64::from));
    assert_eq!(upload.values("observations"), Vec::from_iter(steps.clone().chain([0.5])));
    assert_eq!(upload.values("rewards"), Vec::from_iter(steps.clone().map(|step| -step)));
    let versions = upload.values("model_versions");
    assert_eq!((versions[0], versions.iter().sum(), versions[versions.len() - 1]), (0., 7., 7.));
    let action = |(step, &version)| step * if version == 7.0 { 3.0 } else { 2.0 };
    assert_eq!(upload.values("actions"), Vec::from_iter(steps.zip(&versions).map(action)));
    assert_eq!([upload.values("terminated"), upload.values("truncated")], [[0.0], [1.0]]);
    assert_eq!(agent.close(PATIENCE).acknowledged, 1);
}

#[test]
fn a_recurrent_model_takes_over_only_where_the_state_starts_afresh() {
    let trainer = FakeTrainer::start();
    let mut agent = start(&trainer, summing(1.0));
    assert_eq!(act(&mut agent, 1.0, 0.0), 1.0);
    publish_and_wait(&trainer, 1, summing(10.0));
    assert_eq!((act(&mut agent, 2.0, 0.0), agent.model_version()), (3.0, 0));
    agent.end_episode(&[0.0], 0.0, Ending::Terminated).unwrap();
    assert_eq!((act(&mut agent, 4.0, 0.0), agent.model_version()), (40.0, 1));
    assert_eq!(trainer.store().values("state_resets"), [1.0, 0.0]);
}

#[test]
fn a_bad_model_is_rejected_on_both_sides_and_the_old_one_acts_on() {
    let trainer = FakeTrainer::start();
    let (good, mut agent) = (scalar("Mul", 3.0, 1), start(&trainer, scalar("Mul", 2.0, 1)));
    act(&mut agent, 0.0, 0.0);
    let damaged = training::Model { version: 1, sha256: "0".repeat(64), onnx: good.clone().into() };
    trainer.models.send(damaged).unwrap();
    trainer.publish(2, good[..good.len() / 2].to_vec());
    trainer.publish(3, scalar("Mul", 3.0, 2));
    // Only the agent's own observation of 0 shows this one up.
    trainer.publish(4, scalar("Div", 1.0, 1));
    for (version, cause) in (1..).zip(["SHA-256", "damaged", "[1, 2]", "NaN or infinity"]) {
        let told = trainer.rejections.recv_timeout(PATIENCE).unwrap();
        assert!(told.version == version && told.reason.contains(cause), "{told:?}");
        let said = Event::ModelRejected { version, reason: told.reason };
        assert_eq!(trainer.events.recv_timeout(PATIENCE).unwrap(), said);
    }
    assert_eq!((act(&mut agent, 1.0, 0.0), agent.model_version()), (2.0, 0));
}

#[test]
fn a_masked_policy_samples_what_is_allowed_and_repeats_with_its_seed() {
    let mut trainer = FakeTrainer::start();
    trainer.options.exploration = Exploration::Sample;
    let (observation, mask) = ([1.0, 9.0, 0.0, 0.0, 0.0, 1.0], [true, false, true]);
    let play = || {
        let mut agent = start(&trainer, masked());
        (0..50).for_each(|_| assert!(agent.act(&observation, Some(&mask), 0.0).is_ok()));
        assert!(agent.act(&observation, Some(&[false; 3]), 0.0).is_err());
        assert!(agent.act(&observation, Some(&[true; 2]), 0.0).is_err());
        agent.end_episode(&observation, 0.0, Ending::Terminated).unwrap();
        trainer.store()
    };
    let (upload, actions) = (play(), play().values("actions"));
    assert_eq!(upload.values("actions"), actions);
    assert!(actions.contains(&0.0) && !actions.contains(&1.0) && actions.contains(&2.0));
    assert_eq!(upload.values("masks"), [1.0, 0.0, 1.0].repeat(50));
    assert_eq!(upload.values("obs.pixels"), observation[..3].repeat(51));
    assert_eq!(upload.values("obs.bonus"), observation[3..].repeat(51));
    assert_eq!(upload.shape("obs.bonus"), [51, 3]);
    assert!(upload.values("log_probs").iter().all(|log| (log.exp() - 0.5).abs() < 1e-6));
}

#[test]
fn a_long_episode_goes_in_pieces_that_join() {
    let mut trainer = FakeTrainer::start();
    trainer.options.piece_bytes = 40;
    let mut agent = start(&trainer, scalar("Mul", 1.0, 1));
    assert_eq!([1u8, 2, 3].map(|step| act(&mut agent, step.into(), step.into())), [1., 2., 3.]);
    agent.end_episode(&[4.0], 4.0, Ending::Terminated).unwrap();
    let columns = ["observations", "rewards", "episode", "first_step", "terminated", "truncated"];
    let [head, tail] = [trainer.store(), trainer.store()].map(|own| columns.map(|c| own.values(c)));
    assert_eq!(head, [&[1., 2., 3.][..], &[2., 3.], &[0.], &[0.], &[0.], &[0.]]);
    assert_eq!(tail, [&[3., 4.][..], &[4.], &[0.], &[2.], &[1.], &[0.]]);
}

#[test]
fn a_trajectory_is_sent_again_until_its_own_receipt_comes() {
    let mut trainer = FakeTrainer::start();
    trainer.options.timeout = Duration::from_secs(1);
    let mut agent = start(&trainer, scalar("Mul", 1.0, 1));
    one_step_episode(&mut agent);
    let sent = trainer.next_upload().trajectory;
    trainer.next_upload().answer(99, Outcome::Stored);
    trainer.next_upload().answer(0, Outcome::TryLater);
    let (late, again) = (trainer.next_upload(), trainer.next_upload());
    late.answer(0, Outcome::Stored);
    assert_eq!((agent.status().waiting, &again.trajectory), (1, &sent));
    again.answer(0, Outcome::StoredBefore);
    assert_eq!(agent.close(PATIENCE).acknowledged, 1);
    let refused = Event::UploadsRefused { reason: "fake".into() };
    assert!(trainer.events.try_iter().any(|event| event == refused));
}

#[test]
fn a_full_queue_drops_trajectories_and_says_how_many() {
    let mut trainer = FakeTrainer::start();
    trainer.options.queue_bytes = 1000;
    let mut agent = start(&trainer, scalar("Mul", 1.0, 1));
    (0..20).for_each(|_| one_step_episode(&mut agent));
    let status = agent.status();
    assert!(status.dropped > 10 && status.dropped + status.waiting == 20, "{status:?}");
    (0..status.waiting).for_each(|_| drop(trainer.store()));
    assert!(agent.flush(PATIENCE));
    one_step_episode(&mut agent);
    assert_eq!(trainer.store().trajectory.sequence, 20);
    agent.close(PATIENCE);
    let said = trainer.events.try_iter().map(|event| match event {
        Event::Dropped { trajectories, .. } => trajectories,
        _ => 0,
    });
    assert_eq!(said.sum::<u64>(), status.dropped);
}

#[test]
fn waiting_for_the_first_model_ends_with_the_reason() {
    let trainer = FakeTrainer::start();
    let error = Agent::connect(&trainer.options, Duration::from_millis(10)).err().unwrap();
    assert!(error.to_string().contains("no model came"), "{error}");
    let trainer = FakeTrainer::start();
    trainer.publish(1, b"not a model".to_vec());
    trainer.publish(2, scalar("Mul", 1.0, 1));
    assert_eq!(Agent::connect(&trainer.options, PATIENCE).unwrap().model_version(), 2);
}

#[test]
fn an_episode_that_ends_badly_is_dropped_and_nothing_of_it_reaches_the_next() {
    let trainer = FakeTrainer::start();
    let mut agent = start(&trainer, summing(1.0));
    act(&mut agent, 5.0, 0.0);
    assert!(agent.end_episode(&[0.0], f64::NAN, Ending::Terminated).is_err());
    assert_eq!((act(&mut agent, 1.0, 0.0), agent.status().dropped), (1.0, 1));
    agent.end_episode(&[2.0], 3.0, Ending::Terminated).unwrap();
    let upload = trainer.store();
    assert_eq!((upload.trajectory.sequence, upload.values("observations")), (1, vec![1.0, 2.0]));
}

#[test]
fn a_value_that_an_input_of_whole_numbers_cannot_hold_is_refused() {
    let mut agent = start(&FakeTrainer::start(), masked());
    for pixel in [0.5, 256.0, -1.0, f64::NAN] {
        let error = agent.act(&[pixel, 0.0, 0.0, 0.0, 0.0, 0.0], None, 0.0).unwrap_err();
        assert!(error.to_string().contains("'pixels' takes uint8"), "{error}");
    }
}

#[test]
fn a_model_that_leaves_any_known_bounds_in_its_trial_is_rejected() {
    let (tame, wild) = (|| scalar("Mul", 1.0, 1), || scalar("Mul", 50.0, 1));
    let given = Some(ActionSpace::Continuous(vec![(-2.0, 2.0)]));
    for (space, exploration, first, next) in [
        (given, Exploration::Noise(0.0), tame(), wild()),
        (None, Exploration::Off, bounded(tame()), wild()),
        (None, Exploration::Off, tame(), bounded(wild())),
    ] {
        let mut trainer = FakeTrainer::start();
        (trainer.options.action_space, trainer.options.exploration) = (space, exploration);
        let mut agent = start(&trainer, first);
        act(&mut agent, 1.0, 0.0);
        trainer.publish(1, next);
        let reason = trainer.rejections.recv_timeout(PATIENCE).unwrap().reason;
        assert!(reason.contains("is 50, outside the bounds [-2, 2]"), "{reason}");
        assert_eq!((act(&mut agent, 1.0, 0.0), agent.status().swaps), (1.0, 0));
    }
    let options = FakeTrainer::start().options;
    let error = Agent::start(&Model::new(bounded(wild())), &options).err().unwrap();
    assert!(format!("{error:#}").contains("outside the bounds"), "{error:#}");
}

#[test]
fn a_model_that_leaves_its_bounds_later_gives_way_to_the_one_before() {
    let trainer = FakeTrainer::start();
    let mut agent = start(&trainer, bounded(scalar("Mul", 1.0, 1)));
    act(&mut agent, 0.0, 0.0);
    publish_and_wait(&trainer, 1, scalar("Mul", 64.0, 1));
    let actions = [1.0 / 64.0, 1.0, 1.0 / 64.0].map(|seen| act(&mut agent, seen, 0.0));
    assert_eq!((actions, agent.status().rejected_models), ([1.0, 1.0, 1.0 / 64.0], 2));
    // With no sound model left to turn to, there is no action.
    let error = agent.act(&[3.0], None, 0.0).unwrap_err();
    assert!(format!("{error:#}").contains("outside the bounds"), "{error:#}");
    agent.end_episode(&[0.0], 0.0, Ending::Terminated).unwrap();
    assert_eq!(trainer.store().values("model_versions"), [0.0, 1.0, 0.0, 0.0]);

    // The fake answers a poll only with a model, and the trainer is told between two polls.
    trainer.publish(3, scalar("Mul", 0.5, 1));
    assert_eq!(trainer.rejections.recv_timeout(PATIENCE).unwrap().version, 1);
    let began = Instant::now();
    while act(&mut agent, 1.0, 0.0) != 0.5 {
        assert!(began.elapsed() < PATIENCE, "the next sound model never took over");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_recurrent_model_that_takes_over_again_starts_from_fresh_state() {
    let trainer = FakeTrainer::start();
    let mut agent = start(&trainer, bounded(summing(1.0)));
    act(&mut agent, 0.125, 0.0);
    publish_and_wait(&trainer, 1, summing(8.0));
    agent.reset_state().unwrap();
    assert_eq!([0.125, 0.5, 0.5].map(|seen| act(&mut agent, seen, 0.0)), [1.0, 0.5, 1.0]);
    agent.end_episode(&[0.0], 0.0, Ending::Terminated).unwrap();
    assert_eq!(trainer.store().values("state_resets"), [1.0, 1.0, 1.0, 0.0]);
    agent.close(PATIENCE);
    let is_said = |event| matches!(event, Event::ModelRejected { version: 1, .. });
    assert!(trainer.events.try_iter().any(is_said));
}

#[test]
fn an_address_with_a_secret_and_an_empty_token_are_refused() {
    let options = FakeTrainer::start().options;
    let (mut leaking, mut empty) = (options.clone(), options);
    leaking.trainer += "/?token=sesame";
    empty.token = Some(String::new());
    for (options, cause) in [(leaking, "RLDB_TOKEN"), (empty, "empty")] {
        let error = format!("{:#}", Agent::connect(&options, PATIENCE).err().unwrap());
        assert!(error.contains(cause) && !error.contains("sesame"), "{error}");
    }
}
