use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rldb_python::Refusal;
use rldb_python::gymnasium::{Gymnasium, Request};

use crate::{assert_says, fake, finish, header, named, started};

fn play(request: &Request) -> anyhow::Result<usize> {
    let (mut bridge, mut slots) = started(request, 0);
    finish(&mut bridge, &mut slots)
}

/// Of Python, its supervisor and its two children, those that still run.
fn survivors(pids: &Path) -> Vec<String> {
    let pids = std::fs::read_to_string(pids).unwrap();
    assert_eq!(pids.lines().count(), 4);
    let stats = pids.lines().flat_map(|pid| std::fs::read_to_string(format!("/proc/{pid}/stat")));
    stats.filter(|stat| !stat.contains(") Z ")).collect()
}

fn wait_until(what: &str, has_happened: impl Fn() -> bool) {
    for _ in 0..6000 {
        if has_happened() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("it never happened that {what}");
}

#[test]
fn an_exception_is_shown_with_the_users_frames_alone() {
    let parts = ["in a step", "ValueError: the motor is too hot", "fake_envs.py", "in mischief"];
    let message = assert_says(play(&fake("Raises", "")), &parts);
    assert!(!message.contains("rldb_gym"), "{message}");
}

#[test]
fn an_environment_that_breaks_the_rules_is_told_which() {
    assert_says(play(&fake("Exits", "")), &["sys.exit(3)"]);
    assert_says(play(&fake("Shrinks", "")), &["shape (3,)", "(4,)"]);
    assert_says(play(&fake("OldApi", "")), &["retired Gym"]);
}

#[test]
fn what_cannot_be_made_is_refused_with_a_remedy() {
    let open = |request: Request| Gymnasium::open(&request, 1);
    assert_says(open(named("CartPol-v1")), &["'CartPol-v1'", "did you mean CartPole-v1"]);
    assert_says(open(header("e = 1")), &["must set `env`"]);
    let hidden = "sys.modules['Box2D'] = None; env = gym.make('BipedalWalker-v3')";
    assert_says(open(header(hidden)), &["Box2D", "`rldb install box2d`"]);
    let python = Some("/no/such/python".into());
    let absent = open(Request { python, ..named("X-v0") });
    assert!(matches!(refusal(&absent), Some(Refusal::Interpreter(_))));
    assert_says(absent, &["/no/such/python", "name another Python"]);
    let python = Some("false".into());
    assert_says(open(Request { python, ..named("X-v0") }), &["false ended with exit status: 1"]);
}

#[test]
fn dropping_closes_the_environment_and_ends_its_children() {
    let folder = tempfile::tempdir().unwrap();
    let (pids, closed) = (folder.path().join("pids"), folder.path().join("closed"));
    assert_eq!(play(&fake("Spawns", &format!("pids={pids:?}, closed={closed:?}"))).unwrap(), 5);
    assert_eq!(std::fs::read_to_string(closed).unwrap(), "closed\n");
    assert_eq!(survivors(&pids), [""; 0]);
}

#[test]
fn a_crash_names_its_signal_and_leaves_no_process() {
    let folder = tempfile::tempdir().unwrap();
    let pids = folder.path().join("pids");
    assert_says(play(&fake("Dies", &format!("pids={pids:?}"))), &["died", "SIGSEGV"]);
    assert_eq!(survivors(&pids), [""; 0]);
}

#[test]
fn a_hang_is_stopped_and_leaves_no_process() {
    let folder = tempfile::tempdir().unwrap();
    let pids = folder.path().join("pids");
    let request = Request { timeout_s: 1.5, ..fake("Hangs", &format!("pids={pids:?}")) };
    let hung = play(&request);
    assert!(matches!(refusal(&hung), Some(Refusal::Timeout(_))));
    assert_says(hung, &["no answer in 1.5 s", "allow it longer"]);
    assert_eq!(survivors(&pids), [""; 0]);
}

#[test]
fn killing_rldb_during_a_hang_leaves_no_process() {
    const PIDS: &str = "RLDB_TEST_HANG_PIDS";
    // This test starts itself again, to have a process to kill.
    if let Ok(pids) = std::env::var(PIDS) {
        play(&fake("Hangs", &format!("pids={pids:?}"))).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let pids = folder.path().join("pids");
    let mut victim = Command::new(std::env::current_exe().unwrap())
        .arg("killing_rldb_during_a_hang")
        .env(PIDS, &pids)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the environment hung", || pids.with_extension("hangs").exists());
    assert_eq!(survivors(&pids).len(), 4);
    victim.kill().unwrap();
    victim.wait().unwrap();
    wait_until("every process ended", || survivors(&pids).is_empty());
}

fn refusal<T>(result: &anyhow::Result<T>) -> Option<&Refusal> {
    result.as_ref().err()?.downcast_ref()
}
