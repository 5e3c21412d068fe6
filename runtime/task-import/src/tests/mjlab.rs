use super::*;

pub const METADATA: &str = "\
joint_names=robot/left_hip_joint,robot/left_knee_joint,robot/right_hip_joint,robot/right_knee_joint
joint_stiffness=20.000,40.000,20.000,40.000
joint_damping=1.273,2.546,1.273,2.546
default_joint_pos=0.100,-0.500,-0.100,-0.600
command_names=twist
observation_names=base_lin_vel,joint_pos,command
action_scale=0.500,0.250,0.500,0.250
";
pub const LATER_METADATA: &str = "\
observation_terms_scale=2.000,1.000,0.500;1.200;0.300
observation_terms_clip=-1.000;2.000,-inf;inf,-inf;inf
observation_terms_history_length=0.000,3.000,0.000
observation_terms_flatten_history_dim=1.000,1.000,1.000
";

/// Each line is a key, `=` and its value.
pub fn policy(metadata: &str, width: usize) -> Policy {
    let entries = metadata.lines().filter_map(|line| line.split_once('='));
    let entries = entries.filter(|(key, _)| crate::METADATA_KEYS.contains(key));
    let metadata = entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    Policy { file: "policy.onnx".to_owned(), metadata, observation_width: Some(width) }
}

fn read(metadata: &str, width: usize, robot: &Robot) -> Result<Task> {
    Task::parse(&text_of(&[], Some(&policy(metadata, width)), robot)?)
}

#[test]
fn metadata_names_the_joints_and_the_velocity_is_the_imus() {
    let task = read(METADATA, 10, &biped()).unwrap();
    assert_eq!(joints(&task), "left_hip left_knee right_hip right_knee");
    assert_eq!(task.inputs[0].makeup(), "base_lin_vel 3, joint_pos 4, command 3");
    assert_eq!((task.step_s(), task.imu_position), (0.02, [0.0, 0.0, 0.1]));
    let one_scale = edited(METADATA, "0.500,0.250,0.500,0.250", "0.5");
    assert_eq!(read(&one_scale, 10, &biped()).unwrap().action.scale, [0.5; 4]);
}

#[test]
fn torque_limits_follow_from_the_scales_only_with_mjlabs_gains_and_none_in_the_mjcf() {
    let limits = |metadata: &str, robot| gains(&read(metadata, 10, robot).unwrap())[2].clone();
    let (limited, mut bare) = (biped(), biped());
    bare.joints.iter_mut().for_each(|joint| joint.torque_limit = f64::INFINITY);
    assert_eq!(limits(METADATA, &limited), [50.0; 4]);
    assert_eq!(limits(METADATA, &bare), [40.0; 4]);
    assert_eq!(limits(&edited(METADATA, "1.273", "1.000"), &bare), [f64::INFINITY; 4]);
}

#[test]
fn later_metadata_has_scales_clips_and_histories() {
    let text = format!("{METADATA}{LATER_METADATA}");
    let input = read(&text, 18, &biped()).unwrap().inputs.remove(0);
    assert_eq!(input.makeup(), "base_lin_vel 3, joint_pos 4 x 3, command 3");
    assert_eq!(
        (input.terms[0].clip[0], &input.terms[2].scale[..]),
        (between(-2.0, 4.0), &[0.5, 1.2, 0.3][..])
    );
    let bracketed = edited(&text, "-1.000;2.000,-inf;inf", "[-1.0, 2.0],[-inf, inf]");
    assert_eq!(read(&bracketed, 18, &biped()).unwrap().inputs[0], input);
}

#[test]
fn only_a_history_that_is_not_stated_comes_from_the_width() {
    assert_eq!(read(METADATA, 30, &biped()).unwrap().inputs[0].width(), 30);
    let stated = policy(&format!("{METADATA}observation_terms_history_length=0,0,0"), 30);
    let error = draft(&[], Some(&stated), &mut || Ok(biped())).unwrap().check_fits(&stated);
    let error = error.unwrap_err().to_string();
    assert!(
        error.contains("takes 30") && error.contains("10 (base_lin_vel 3, joint_pos 4"),
        "{error}"
    );
}

#[test]
fn passive_joints_are_those_without_an_actuator() {
    let text = METADATA.replace(",40.000", "").replace(",2.546", "").replace(",0.250", "");
    let task = read(&text, 10, &Robot { actuated: vec![2, 0], ..biped() }).unwrap();
    assert_eq!(
        (&gains(&task)[0][..], &task.action.joints[..]),
        (&[20.0, 0.0, 20.0, 0.0][..], &[0, 2][..])
    );
    assert!(read(&text, 10, &biped()).unwrap_err().to_string().contains("does not say which"));
}

#[test]
fn a_motion_to_track_is_no_velocity_command() {
    let text = edited(&edited(METADATA, "twist", "motion"), "=base_lin_vel", "=height_scan");
    let error = read(&text, 10, &biped()).unwrap_err().to_string();
    assert!(
        error.starts_with("policy.onnx: ") && error.contains("give: height_scan, command."),
        "{error}"
    );
}

#[test]
fn metadata_names_the_joints_of_a_deploy_file() {
    let text = text_of(&[DEPLOY], Some(&policy(METADATA, 42)), &biped()).unwrap();
    assert_eq!(joints(&Task::parse(&text).unwrap()), "left_hip left_knee right_hip right_knee");
}
