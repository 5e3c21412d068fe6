//! `rldb play` and `rldb record`.

use rldb_tests::Sandbox;

use crate::evaluate::with_fakes;

const PENDULUM: &str = "pendulum.onnx --env Pendulum-v1";

fn frame_count(bytes: &[u8]) -> usize {
    gif::DecodeOptions::new().read_info(bytes).unwrap().into_iter().map(Result::unwrap).count()
}

#[test]
fn a_recording_has_one_frame_a_step_and_the_return_that_evaluate_gives() {
    let sandbox = with_fakes();
    for (flags, steps) in [
        (format!("{PENDULUM} --max-episode-steps 6"), 6),
        ("dqn.d3 --env fake_envs:FakeCounts-v0".to_owned(), 5),
        ("dqn.d3 --env fake_envs:FakeCounts-v0 --max-episode-steps 3".to_owned(), 3),
    ] {
        let run =
            sandbox.run(&format!("rldb record {flags} --n-episodes 2 --out {steps}")).exits(0);
        let episodes = run.records("episode");
        assert_eq!(episodes.len(), 2);
        assert_eq!(sandbox.path(&steps.to_string()).read_dir().unwrap().count(), 2);
        for episode in episodes {
            assert_eq!(episode["length"], steps);
            assert_eq!(frame_count(&sandbox.read(episode["video"].as_str().unwrap())), steps);
        }
        if flags.starts_with(PENDULUM) {
            let evaluated = sandbox.run(&format!("rldb evaluate {flags} --n-episodes 2"));
            assert_eq!(run.only("evaluation")["returns"], evaluated.only("evaluation")["returns"]);
        }
    }
}

#[test]
fn without_a_terminal_play_says_so_and_still_scores() {
    let run = Sandbox::default().run(&format!("rldb play {PENDULUM} --seed 4 --use-gymnasium"));
    let run = run.exits(0).says(&["there is no terminal", "episode 2 (seed 6): return -"]);
    assert_eq!(run.only("evaluation")["eval_episodes"], 3);
}

#[test]
fn on_a_terminal_play_draws_the_episode_and_gives_its_score_once() {
    let play = format!("rldb play {PENDULUM} --n-episodes 1 --max-episode-steps 2");
    let on_terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
    let run = Sandbox::default().run(&format!("python3 -c '{on_terminal}' {play} </dev/null"));
    let shown = run.exits(0).prints(&["step 2/2", "Reward in Pendulum-v1"]).stdout;
    assert_eq!(shown.matches(" in 2 steps").count(), 1, "{shown}");
    assert!(!shown.contains("Episodes"), "{shown}");
}
