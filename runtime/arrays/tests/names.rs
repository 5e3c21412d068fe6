//! Columns that are taken by the names of a model's inputs and joints, and arrays that are chosen.

use std::path::Path;

use rldb_arrays::{Arrays, NamedInput, Names, OBSERVATIONS, Request};
use rldb_tensor::Tensor;

/// The first input is the main one.
fn names(inputs: &[(&str, usize)], joints: &[&str]) -> Names {
    let input = |(at, &(name, size)): (usize, &(&str, usize))| {
        let key = if at == 0 { OBSERVATIONS.to_owned() } else { format!("obs.{name}") };
        NamedInput { name: name.to_owned(), key, size: Some(size) }
    };
    let joints = joints.iter().map(|&joint| joint.to_owned()).collect();
    Names { inputs: inputs.iter().enumerate().map(input).collect(), joints }
}

/// A table whose one row holds each column's place, counted from 10.
fn read(header: &str, choice: &str, names: &Names) -> Arrays {
    let row: Vec<String> = (10..).take(header.split(',').count()).map(|n| n.to_string()).collect();
    let choice = Some(choice).filter(|choice| !choice.is_empty());
    let text = format!("{header}\n{}\n", row.join(","));
    Arrays::decode_as(text.as_bytes(), &Request { choice, names, max_rows: None }).unwrap()
}

fn values(arrays: &Arrays, key: &str) -> Vec<i64> {
    arrays.get(key).unwrap().unwrap().to_i64()
}

#[test]
fn an_input_takes_the_columns_of_its_name_if_they_fill_it() {
    let names = names(&[("obs", 2)], &[]);
    for (header, expected) in [
        ("time,obs_0,obs_1,reward", [11, 12]),
        ("Obs[1],OBS[0]", [11, 10]),
        ("obs10,obs9,obs_time", [11, 10]),
        ("obsolete,obs.x,obs.y", [11, 12]),
        ("obs,other", [10, 11]),
    ] {
        assert_eq!(values(&read(header, "", &names), OBSERVATIONS), expected, "{header}");
    }
    assert_eq!(read("time,obs_0,obs_1", "", &names).notes, [""; 0]);
    assert!(read("obs_1,obs_0", "", &names).notes[0].contains("'obs_0' comes before 'obs_1'"));
}

#[test]
fn each_input_takes_its_own_and_a_choice_comes_first() {
    let names = names(&[("pos", 2), ("pos_target", 2), ("Gain", 1)], &[]);
    let header = "gain,obs.pos_target_0,obs.pos_target_1,pos_0,pos_1,episode_starts";
    let arrays = read(header, "", &names);
    let keys = [OBSERVATIONS, "obs.pos_target", "obs.Gain", "episode_starts"];
    assert_eq!(keys.map(|key| values(&arrays, key)), [&[13, 14][..], &[11, 12], &[10], &[15]]);
    let arrays = read(header, "pos_1,episode_starts", &names);
    assert_eq!(arrays.keys().collect::<Vec<_>>(), ["obs.Gain", "obs.pos_target", OBSERVATIONS]);
    assert_eq!(values(&arrays, OBSERVATIONS), [14, 15]);
}

#[test]
fn joints_are_put_in_the_models_order_unless_they_are_listed() {
    let joints = ["hip_joint", "knee_joint", "hip_roll_joint"];
    let logged = "t,knee_pos,HIP_ROLL_pos,hip_pos,v.hip_roll_joint,v.hip_joint,v.knee_joint";
    for (header, choice, expected, note) in [
        (logged, "", &[10, 13, 11, 12, 15, 16, 14][..], "in the order of the model's joints"),
        (logged, "*_pos", &[13, 11, 12], "'hip_pos' comes before 'knee_pos'"),
        (logged, "knee_pos..hip_pos", &[13, 11, 12], "in the order of the model's joints"),
        (logged, "2-4", &[11, 12, 13], "the other way round"),
        (logged, "knee_pos,hip_pos", &[11, 13], "the other way round"),
        ("t,Knee,hip roll,hip_joint,reward", "", &[13, 11, 12], "the model's joints"),
        ("t,obs_knee,obs_hip,obs_hip_roll", "", &[12, 11, 13], "the model's joints"),
        ("knee,hip,hip_rol", "", &[10, 11, 12], "the other way round"),
        ("hip_a,hip_b,knee_a,knee_b,hip_roll_a,hip_roll_b", "", &[10, 11, 12, 13, 14, 15], "kind"),
    ] {
        let arrays = read(header, choice, &names(&[("obs", expected.len())], &joints));
        assert_eq!(values(&arrays, OBSERVATIONS), expected, "{header}:{choice}");
        assert!(arrays.notes.concat().contains(note), "{header}:{choice}: {:?}", arrays.notes);
    }
    assert_eq!(read("z,y,x", "", &names(&[("obs", 3)], &["z", "y", "x"])).notes, [""; 0]);
}

#[test]
fn names_that_come_late_are_known_to_matter_or_not() {
    let late = names(&[("obs", 2)], &["a", "b"]);
    let depends =
        |header, choice| read(header, choice, &Names::default()).columns.unwrap().depend_on(&late);
    assert!(depends("b,a", "") && depends("b,a", "*") && depends("obs_1,obs_0", ""));
    assert!(!depends("a,b", "") && !depends("b,a", "a,b"));
}

#[test]
fn a_chosen_array_is_used_in_any_letter_case_and_its_rivals_are_not() {
    let keys = ["in.obs", "out.action", "Observations", "States"];
    let one =
        |(key, value): (&str, i64)| (key.into(), Tensor::from_values(&[1], &[value]).unwrap());
    let stored: Vec<_> = keys.into_iter().zip(1..).map(one).collect();
    let file = rldb_arrays::encode(Path::new("a.NPZ"), &stored).unwrap();
    let read = |choice| Arrays::decode_as(&file, &Request { choice, ..Request::default() });
    let arrays = read(Some("states,obs.again=STATES")).unwrap();
    assert_eq!(arrays.keys().collect::<Vec<_>>(), ["obs.again", OBSERVATIONS]);
    assert_eq!([values(&arrays, OBSERVATIONS), values(&arrays, "obs.again")], [[4], [4]]);
    assert!(read(Some("episode_starts=states")).unwrap_err().to_string().contains("whole calls"));
    let mut arrays = read(None).unwrap();
    arrays.respell(&[OBSERVATIONS.to_owned()]);
    assert_eq!(values(&arrays, OBSERVATIONS), [3]);
}

#[test]
fn only_the_rows_that_are_asked_for_are_read() {
    let rows = Tensor::from_values(&[3, 2], &[1i64, 7, 2, 7, 3, 7]).unwrap();
    for name in ["a.npy", "a.npz", "a.csv"] {
        let file = rldb_arrays::encode(Path::new(name), &[(OBSERVATIONS.into(), rows.clone())]);
        for (count, is_cut) in [(2, true), (3, false)] {
            let request = Request { max_rows: Some(count), ..Request::default() };
            let arrays = Arrays::decode_as(file.as_ref().unwrap(), &request).unwrap();
            assert_eq!(values(&arrays, OBSERVATIONS), rows.to_i64()[..2 * count], "{name}");
            assert_eq!(arrays.is_cut, is_cut, "{name}");
        }
    }
}
