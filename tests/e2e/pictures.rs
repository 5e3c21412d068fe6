//! `rldb-report`'s pictures of episodes. The traces here are made up.

use rldb_tests::Sandbox;
use serde_json::{Value, json};

const ENVIRONMENTS: [(&str, usize); 5] = [
    ("CartPole-v1", 4),
    ("Pendulum-v1", 3),
    ("MountainCar-v0", 2),
    ("MountainCarContinuous-v0", 2),
    ("Acrobot-v1", 6),
];

/// A step for each of `values`, which fills its observation and is its action.
fn episode(env_id: &str, size: usize, values: &[f64]) -> Value {
    let rows = |size| values.iter().map(|&value| vec![value; size]).collect::<Vec<_>>();
    let trace = json!({
        "frames_per_s": 30, "observations": rows(size), "actions": rows(1), "rewards": values,
    });
    json!({"schema": 1, "kind": "episode", "env_id": env_id, "reward": 12.5, "trace": trace})
}

/// Each frame's delay, and the picture that a viewer shows then.
pub fn frames(bytes: &[u8]) -> Vec<(u16, Vec<u8>)> {
    let mut decoder = gif::DecodeOptions::new().read_info(bytes).unwrap();
    let width = usize::from(decoder.width());
    let (mut picture, mut all) = (vec![0; width * usize::from(decoder.height())], Vec::new());
    while let Some(frame) = decoder.read_next_frame().unwrap() {
        for (row, indices) in
            (usize::from(frame.top)..).zip(frame.buffer.chunks(frame.width.into()))
        {
            let pixels = picture[row * width + usize::from(frame.left)..].iter_mut().zip(indices);
            pixels
                .filter(|(_, new)| Some(**new) != frame.transparent)
                .for_each(|(old, new)| *old = *new);
        }
        all.push((frame.delay, picture.clone()));
    }
    all
}

#[test]
fn a_gif_has_a_frame_for_each_step_and_no_step_leaves_a_mark() {
    let sandbox = Sandbox::default();
    for (env_id, size) in ENVIRONMENTS {
        sandbox.write(
            "in.jsonl",
            episode(env_id, size, &[0.2, -0.5, 0.2, 3e38, -3e38, 0.0]).to_string(),
        );
        sandbox.run("rldb-report in.jsonl --output out.gif").exits(0);
        let (delays, pictures): (Vec<_>, Vec<_>) =
            frames(&sandbox.read("out.gif")).into_iter().unzip();
        assert_eq!(delays, [3, 4, 3, 3, 4, 3]);
        let [first, second, third] = [0, 1, 2].map(|step| pictures[step].split_at(480 * 320));
        assert!(first.0 != second.0 && first.0 == third.0, "the scene of {env_id}");
        assert!(first.1 != third.1, "the caption of {env_id}");
    }
}

#[test]
fn what_cannot_be_drawn_is_an_error_and_writes_nothing() {
    let sandbox = Sandbox::default();
    let sound = episode("Pendulum-v1", 3, &[0.0, 1.0]);
    for (field, value, part) in [
        ("/env_id", json!("Ant-v5"), "are built in"),
        ("/trace", json!(null), "no episode with a trace"),
        ("/trace/frames_per_s", json!(0), "frames_per_s is 0"),
        ("/trace/rewards", json!([1]), "2 actions and 1 rewards"),
        ("/trace/observations/1", json!([1, 0]), "step 2 needs an observation of 3"),
        ("/trace/actions/0", json!([]), "step 1 needs"),
        ("/trace/actions/0/0", json!(1e300), "NaN or infinity"),
        ("/trace/actions/0/0", json!(null), "line 1"),
    ] {
        let mut broken = sound.clone();
        *broken.pointer_mut(field).unwrap() = value;
        sandbox.write("in.jsonl", broken.to_string());
        sandbox.run("rldb-report in.jsonl -o out.gif").exits(2).says(&[part]);
    }
    sandbox.write("in.jsonl", sound.to_string());
    sandbox.run("rldb-report in.jsonl in.jsonl -o out.gif").exits(2).says(&["holds 2"]);
    sandbox.run("rldb-report in.jsonl --format play").exits(2).says(&["needs a terminal"]);
    assert!(!sandbox.path("out.gif").exists());
}

/// Plays `in.jsonl` from a pipe that stays open, on a terminal of 40 by 12, and interrupts it once
/// the episode has ended.
pub const WATCH: &str = "
import os, pty, select, signal, subprocess, sys, termios, fcntl, struct
ours, theirs = pty.openpty()
fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack('4H', 12, 40, 0, 0))
# Tests that run as a shell's background job ignore Ctrl-C, and the child would inherit that.
signal.signal(signal.SIGINT, signal.SIG_DFL)
child = subprocess.Popen(['rldb-report', '--format', 'play'], stdin=subprocess.PIPE, stdout=theirs)
child.stdin.write(open('in.jsonl', 'rb').read() + b'\\n')
child.stdin.flush()
seen = b''
def read_until(end):
    global seen
    while end not in seen:
        assert select.select([ours], [], [], 60)[0], seen
        seen += os.read(ours, 65536)
read_until(b' steps')
child.send_signal(signal.SIGINT)
read_until(b'\\x1b[0m\\x1b[J\\x1b[?25h')
assert child.wait() == -signal.SIGINT
sys.stdout.buffer.write(seen)";

#[test]
fn an_episode_plays_as_it_arrives_fits_the_terminal_and_tidies_up() {
    let sandbox = Sandbox::default();
    sandbox.write("in.jsonl", episode("CartPole-v1", 4, &[0.0, 1.0]).to_string());
    sandbox.write("watch.py", WATCH);
    let parts = ["step 1/2", "step 2/2  return 1.00", "\x1b[11A", "return 12.50 in 2 steps", "⡇"];
    sandbox.run("python3 watch.py").exits(0).prints(&parts);
}
