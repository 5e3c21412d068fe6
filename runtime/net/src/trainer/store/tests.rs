use std::io::ErrorKind;

use super::*;

const ROBOT: AgentId = AgentId("robot");

#[test]
fn a_resend_is_not_stored_again_though_the_file_is_gone_and_the_store_was_reopened() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(file_name("robot", 7));
    assert_eq!(Store::open(folder.path()).unwrap().put(&ROBOT, 7, b"x").unwrap(), Put::Stored);
    fs::remove_file(&file).unwrap();
    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.put(&ROBOT, 7, b"x").unwrap(), Put::StoredBefore);
    assert_eq!(store.put(&ROBOT, 6, b"x").unwrap(), Put::OutOfOrder);
    assert!(!file.exists());
}

#[test]
fn what_a_killed_trainer_had_marked_is_finished_and_the_rest_is_forgotten() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    fs::write(store.staged("marked", 3), "whole").unwrap();
    fs::write(store.marks.folder.join("marked"), 3u64.to_le_bytes()).unwrap();
    fs::write(store.staged("robot", 0), "ha").unwrap();
    drop(store);
    let store = Store::open(folder.path()).unwrap();
    let read = |agent, sequence| fs::read(folder.path().join(file_name(agent, sequence))).ok();
    assert_eq!((read("marked", 3), read("robot", 0)), (Some(b"whole".to_vec()), None));
    assert_eq!(store.put(&ROBOT, 0, b"half").unwrap(), Put::Stored);
    assert_eq!(read("robot", 0).unwrap(), b"half");
}

#[test]
fn a_full_disk_is_an_error_and_the_resend_is_stored() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    std::os::unix::fs::symlink("/dev/full", store.staged("robot", 0)).unwrap();
    assert_eq!(store.put(&ROBOT, 0, b"x").unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(store.put(&ROBOT, 0, b"x").unwrap(), Put::Stored);
}

#[test]
fn another_programs_file_of_a_trajectorys_name_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let (store, file) = (Store::open(folder.path()).unwrap(), file_name("robot", 0));
    fs::write(folder.path().join(&file), "mine").unwrap();
    assert_eq!(store.put(&ROBOT, 0, b"x").unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(fs::read(folder.path().join(&file)).unwrap(), b"mine");
}

#[test]
fn an_id_cannot_name_another_folder() {
    for id in ["", "..", "../x", "/x", "a/b", "a-1", "A", "a\0", &"a".repeat(65)] {
        assert!(AgentId::new(id).is_none(), "{id:?}");
    }
}

#[test]
fn a_stray_file_among_the_staged_does_not_keep_the_trainer_from_starting() {
    let folder = tempfile::tempdir().unwrap();
    let stray = Store::open(folder.path()).unwrap().staging.join("-1");
    fs::write(&stray, "").unwrap();
    assert!(Store::open(folder.path()).is_ok() && stray.exists());
}

/// An input is a staged file's name, a slash, and the mark of the agent `a`.
#[test]
fn a_fuzzed_folder_shows_a_trajectory_only_if_it_is_marked() {
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let store = Store::open(folder.path()).unwrap();
    let seeds = [b"a-7/\x07\0\0\0\0\0\0\0", b"a-0/\0\0\0\0\0\0\0\0"];
    let target = rldb_fuzz::Target::new("the trainer's folder").usual_runs(500);
    target.tokens(&[b"-", b".", b"+"]).bytes(&seeds, |bytes| {
        let Some(at) = bytes.iter().position(|&byte| byte == b'/') else { return false };
        let (name, mark) = (String::from_utf8_lossy(&bytes[..at]), &bytes[at + 1..]);
        let staged = store.staging.join(&*name);
        let Ok(_) = File::create(&staged) else { return false };
        fs::write(store.marks.folder.join("a"), mark).unwrap();
        store.recover().unwrap();
        let Some((agent, sequence)) = store.parse_staged(&staged) else {
            return fs::remove_file(staged).map(|()| false).unwrap();
        };
        fs::remove_file(store.marks.folder.join(agent.0)).unwrap();
        let is_shown = fs::remove_file(store.folder.join(file_name(agent.0, sequence))).is_ok();
        assert_eq!(is_shown, agent.0 == "a" && mark.starts_with(&sequence.to_le_bytes()));
        is_shown
    });
}
