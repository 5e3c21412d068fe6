//! What replacing a file keeps.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use rldb_console::OutputFile;

#[test]
fn the_mode_is_kept_and_a_reader_of_the_old_file_is_undisturbed() {
    let folder = tempfile::tempdir().unwrap();
    for mode in [0o600, 0o666, 0o750, 0o444] {
        let path = folder.path().join(mode.to_string());
        fs::write(&path, "old").unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        let reader = fs::File::open(&path).unwrap();
        OutputFile::named(path.clone()).unwrap().write(b"new").unwrap();
        assert_eq!(path.metadata().unwrap().mode() & 0o777, mode);
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 4);
}

#[test]
fn a_chain_of_links_is_followed_whether_or_not_it_ends_in_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at("models")).unwrap();
    symlink("models/latest", at("link")).unwrap();
    symlink("v2", at("models/latest")).unwrap();
    for contents in ["first", "second"] {
        OutputFile::named(at("link")).unwrap().write(contents.as_bytes()).unwrap();
        assert_eq!(fs::read_to_string(at("models/v2")).unwrap(), contents);
        assert!(at("link").is_symlink() && at("models/latest").is_symlink());
    }
}

#[test]
fn a_link_that_leads_nowhere_is_an_error_and_stays() {
    let folder = tempfile::tempdir().unwrap();
    for (name, target, expected) in [("loop", "loop", "loop"), ("lost", "gone/x", "a link to")] {
        let path = folder.path().join(name);
        symlink(target, &path).unwrap();
        let error = OutputFile::named(path.clone()).err().unwrap().to_string();
        assert!(error.contains("cannot write") && error.contains(expected), "{error}");
        assert!(path.is_symlink());
    }
}

#[test]
fn a_file_that_comes_during_the_work_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    let file = OutputFile::unnamed(path.clone(), |path| fs::read(path).unwrap() == b"ours", "ask")
        .unwrap();
    fs::write(&path, "theirs").unwrap();
    assert!(file.write(b"ours").unwrap_err().to_string().ends_with("move it away, or ask"));
    assert_eq!(fs::read(&path).unwrap(), b"theirs");
}
