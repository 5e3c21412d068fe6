use std::path::Path;

use rldb_env::{Environments, Slot};
use rldb_python::gymnasium::{Gymnasium, Render, Request};

use crate::{assert_says, fake, finish, reset, step};

fn recording(name: &str, videos: &[&Path]) -> (Gymnasium, Vec<Slot>) {
    let request = Request { render: Render::Frames, ..fake(name, "") };
    let mut bridge = Gymnasium::open(&request, videos.len()).unwrap();
    let slot = |video: &&Path| Slot { video: Some(video.into()), ..reset(0) };
    let mut slots: Vec<Slot> = videos.iter().map(slot).collect();
    bridge.advance(&mut slots).unwrap();
    (bridge, slots)
}

fn positions(file: &[u8], marker: &[u8]) -> Vec<usize> {
    (0..file.len()).filter(|&at| file[at..].starts_with(marker)).collect()
}

#[test]
fn a_video_appears_at_the_end_with_one_frame_a_step() {
    let folder = tempfile::tempdir().unwrap();
    let (gif, mp4) = (folder.path().join("a: b.gif"), folder.path().join("-c.mp4"));
    let (mut bridge, mut slots) = recording("Counts", &[&gif, &mp4]);
    step(&mut bridge, &mut slots, &[0.0]).unwrap();
    assert!(!gif.exists() && !mp4.exists());
    finish(&mut bridge, &mut slots).unwrap();

    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    // Each frame of a GIF has a control block, here with a delay of five hundredths of a second.
    assert_eq!(positions(&std::fs::read(gif).unwrap(), b"!\xf9\x04\0\x05\0").len(), 5);
    let mp4 = std::fs::read(mp4).unwrap();
    let sample_count = positions(&mp4, b"stsz")[0] + 12;
    assert_eq!(mp4[sample_count..][..4], 5u32.to_be_bytes());
}

#[test]
fn a_crash_leaves_no_part_of_a_video() {
    let folder = tempfile::tempdir().unwrap();
    let videos = ["a.gif", "b.mp4"].map(|name| folder.path().join(name));
    let (mut bridge, mut slots) = recording("Dies", &[&videos[0], &videos[1]]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    assert_says(finish(&mut bridge, &mut slots), &["SIGSEGV"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
