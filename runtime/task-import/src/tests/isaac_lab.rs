use rldb_task::Quantity;

use super::*;

#[test]
fn an_env_matches_its_patterns_against_the_joints_breadth_first() {
    let task = task(&[ENV]);
    assert_eq!(joints(&task), "left_hip right_hip left_knee right_knee");
    assert_eq!(task.default_pose, [0.1, 0.0, -0.5, -0.5]);
    assert_eq!(
        gains(&task),
        [[10.0, 20.0, 30.0, 30.0], [1.0, 1.0, 2.0, 2.0], [12.0, 12.0, 14.0, 14.0]]
    );
    assert_eq!(
        (&task.action.joints[..], &task.action.scale[..]),
        (&[0, 2, 3][..], &[1.0, 0.5, 0.5][..])
    );
    assert_eq!(task.action.target_clip[..2], [Bounds::NONE, between(-2.0, 0.0)]);
    let input = &task.inputs[0];
    assert_eq!(input.makeup(), "base_lin_vel 3, command 3, joint_pos 2 x 2, last_action 3");
    assert_eq!(input.terms[0].clip[0], between(-20.0, 20.0));
    assert_eq!(input.terms[2].quantity, Quantity::JointPos(vec![3, 2]));
    assert_eq!(
        (task.imu_position, task.episode.commands[0]),
        ([0.02, 0.0, 0.0], between(-0.5, 1.0))
    );
}

#[test]
fn patterns_fit_names_with_or_without_their_ending() {
    assert_eq!(task(&[&ENV.replace("_joint", "")]), task(&[ENV]));
    let mut robot = biped();
    robot.joints.iter_mut().for_each(|joint| joint.name = joint.name.replace("_joint", ""));
    assert_eq!(gains(&task_on(&[ENV], &robot)), gains(&task(&[ENV])));
}

#[test]
fn a_links_children_go_by_name_and_cousins_by_their_parents() {
    let mut robot = biped();
    let names = ["b", "a_of_b", "a", "z_of_a"];
    robot.joints.iter_mut().zip(names).for_each(|(joint, name)| joint.name = name.to_owned());
    assert_eq!(robot.names(&robot.breadth_first()), "a, b, z_of_a, a_of_b");
}

#[test]
fn a_stated_order_counts_and_another_engines_is_not_guessed() {
    let listed = "  robot:\n    joint_ordering: [right_knee_joint, left_knee_joint, left_hip_joint, right_hip_joint]";
    assert_eq!(
        joints(&task(&[&edited(ENV, "  robot:", listed)])),
        "right_knee left_knee left_hip right_hip"
    );
    let newton = edited(ENV, "{dt", "{physics: {class_type: isaaclab_newton.physics}, dt");
    assert_refused(&[&newton], &["IO descriptors"]);
}

#[test]
fn the_groups_history_replaces_each_terms() {
    let text = edited(ENV, "history_length: null", "history_length: 4");
    let layout = |text: &str| task(&[text]).inputs.first().map(|it| (it.width(), it.is_by_step));
    assert_eq!(layout(&text), Some((44, false)));
    assert_eq!(
        layout(&edited(&text, "flatten_history_dim: true", "history_order: time")),
        Some((44, true))
    );
    assert_eq!(layout(&edited(&text, "dim: true", "dim: false")), Some((44, true)));
}

#[test]
fn a_long_physics_step_is_cut_and_the_agent_clips_the_actions() {
    let task = task(&["num_steps_per_env: 24\nclip_actions: 5.0", &edited(ENV, "0.005", "0.008")]);
    assert!(task.decimation == 7 && (task.step_s() - 0.032).abs() < 1e-12);
    assert_eq!(task.action.clip, [between(-5.0, 5.0); 3]);
}

#[test]
fn wheels_may_be_called_feet_and_be_hidden() {
    let mut robot = biped();
    robot.joints.iter_mut().for_each(|joint| joint.name = joint.name.replace("knee", "wheel"));
    let hiding = "joint_pos_rel_without_wheel\n      params:\n        wheel_asset_cfg: {joint_names: left_knee.*}";
    let text = edited(ENV, "joint_pos_rel\n      params:", hiding).replace("knee", "foot");
    let task = task_on(&[&text], &robot);
    assert_eq!(gains(&task)[0], [10.0, 20.0, 30.0, 30.0]);
    assert_eq!(task.inputs[0].terms[2].scale, [1.0, 0.0]);
}

#[test]
fn terms_are_refused_by_name_before_the_robot_is_read() {
    let text = edited(ENV, "height_scan: null", "scan: {func: \"mdp:height_scan\"}");
    let text = edited(&text, "command_name: base_velocity", "command_name: ee_pose");
    let text = edited(&text, "modifiers: null", "modifiers: [{func: filter}]");
    let config = Config::parse("env.yaml", &text).unwrap();
    let error =
        draft(&[config], None, &mut || panic!("the robot was read")).unwrap_err().to_string();
    let names = "base_lin_vel (with modifiers), velocity_commands (generated_commands), scan (height_scan).";
    assert!(error.contains(&format!("cannot give: {names}")), "{error}");
}

#[test]
fn an_env_is_refused_where_a_task_would_act_otherwise() {
    let no_gains = edited(ENV, "stiffness: 30.0", "stiffness: null");
    assert_refused(&[&no_gains], &["knees leaves its gains to the USD"]);
    assert_refused(&[&edited(&no_gains, "DCMotor", "ActuatorNetLSTM")], &["learned actuator"]);
    assert_refused(&[&edited(ENV, "left_hip.*", "torso.*")], &["line 9", "'torso.*'", "biped.xml"]);
    assert_refused(
        &[&edited(ENV, "default_offset: true", "default_offset: false")],
        &["offset of 0"],
    );
    assert_refused(
        &[&edited(ENV, ":JointPos", ":RelativeJointPos")],
        &["'RelativeJointPositionAction'"],
    );
}

#[test]
fn descriptors_give_the_order_and_an_env_what_they_lack() {
    assert_refused(&[DESCRIPTORS], &["gains of zero", "env.yaml"]);
    let task = task(&[ENV, DESCRIPTORS]);
    assert_eq!(joints(&task), "right_hip left_hip right_knee left_knee");
    assert_eq!(task.default_pose, [0.0, 0.1, -0.5, -0.5]);
    assert_eq!(
        gains(&task),
        [[20.0, 10.0, 30.0, 30.0], [1.0, 1.0, 2.0, 2.0], [12.0, 12.0, 14.0, 14.0]]
    );
    assert_eq!(task.action.joints, [1, 2, 3]);
    assert_eq!(
        task.inputs[0].makeup(),
        "base_lin_vel 3, command 3, joint_pos 2 x 2, last_action 3"
    );
    assert_eq!(task.episode.commands[2], between(-0.2, 0.2));
}

#[test]
fn a_term_that_the_descriptors_left_out_is_not_lost() {
    let text = edited(ENV, "height_scan: null", "height_scan: {func: \"mdp:height_scan\"}");
    assert_refused(&[&text, DESCRIPTORS], &["cannot give: height_scan."]);
    let pose = edited(DESCRIPTORS, "scale: null}\n    shape: [3]", "scale: null}\n    shape: [7]");
    assert_refused(&[&pose], &["cannot give: generated_commands."]);
}
