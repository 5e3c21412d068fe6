use rldb_task::{Mode, Quantity};

use super::*;

#[test]
fn deploy_maps_the_gains_from_the_actuators_order_and_leaves_the_pose() {
    let task = task(&[DEPLOY]);
    assert_eq!(joints(&task), "left_hip right_hip left_knee right_knee");
    assert_eq!(gains(&task), [[30.0, 10.0, 40.0, 20.0], [3.0, 1.0, 4.0, 2.0], [50.0; 4]]);
    assert_eq!(task.default_pose, [0.1, -0.1, -0.5, -0.6]);
    assert_eq!((task.timestep_s, task.decimation), (0.005, 4));
    assert_eq!(task.episode.commands[0], between(-0.5, 1.0));
    // The clip is the target's, so the last action stays whole.
    assert_eq!(
        (task.action.target_clip[2], task.action.clip[2]),
        (between(-2.0, 0.0), Bounds::NONE)
    );
    let input = &task.inputs[0];
    let makeup =
        "base_ang_vel 3 x 3, command 3 x 3, clock 2 x 3, joint_pos 2 x 3, last_action 4 x 3";
    assert_eq!((&*input.makeup(), input.is_by_step), (makeup, false));
    assert_eq!(input.terms[3].quantity, Quantity::JointPos(vec![2, 3]));
    assert!(input.terms[0].history.fills_with_first && !input.terms[0].history.is_newest_first);
}

#[test]
fn with_no_actuators_the_joints_give_the_order() {
    let task = task_on(&[DEPLOY], &Robot { actuated: Vec::new(), ..biped() });
    assert_eq!(joints(&task), "right_hip left_hip right_knee left_knee");
}

#[test]
fn motors_that_the_robot_lacks_may_be_numbered_all_the_same() {
    let gapped = edited(DEPLOY, "[2, 0, 3, 1]", "[4, 0, 5, 1]");
    let padded = edited(&edited(&gapped, "20.0,", "20.0, 0, 0,"), "2.0,", "2.0, 0, 0,");
    assert_eq!(task(&[&gapped]), task(&[DEPLOY]));
    assert_eq!(task(&[&padded]), task(&[DEPLOY]));
    let larger = edited(DEPLOY, "[2, 0, 3, 1]", "[2, 0, 3, 1, 4]");
    assert_refused(&[&larger], &["line 2", "5 motors", "biped.xml has 4 actuators"]);
}

#[test]
fn a_clip_comes_before_the_scale_unless_scale_first_came_before_the_term() {
    let clips = |text: &str| task(&[text]).inputs[0].terms[0].clip[1..].to_vec();
    let scaled = [between(-2.0, 4.0), between(-4.0, 2.0)];
    assert_eq!(clips(DEPLOY), scaled);
    assert_eq!(clips(&format!("{DEPLOY}  scale_first: true\n")), scaled);
    let first = edited(DEPLOY, "observations:", "observations:\n  scale_first: true");
    assert_eq!(clips(&first), [between(-10.0, 20.0); 2]);
}

#[test]
fn a_gym_history_lies_by_step_and_groups_are_inputs() {
    let gym = format!("{DEPLOY}  use_gym_history: true\n");
    assert!(task(&[&gym]).inputs[0].is_by_step);
    assert_refused(&[&edited(&gym, "length: 3", "length: 2")], &["several lengths"]);

    let (start, terms) = DEPLOY.split_once("observations:").unwrap();
    let terms = terms.replace("\n  ", "\n    ");
    let grouped = format!(
        "{start}observations:\n  now:\n    projected_gravity: {{params: {{}}}}\n  past:{terms}"
    );
    let inputs = task(&[&grouped]).inputs;
    let inputs: Vec<_> =
        inputs.iter().map(|it| (it.name.as_deref().unwrap(), it.width())).collect();
    assert_eq!(inputs, [("now", 3), ("past", 42)]);
}

#[test]
fn only_a_policy_in_mujocos_order_has_a_clock_that_stops() {
    let clock = |text: &str| task(&[text]).inputs[0].terms[2].quantity.clone();
    let expected = |standing, standing_below| Quantity::Clock {
        hz: 2.0,
        phases: vec![0.0, 0.25],
        standing,
        standing_below,
    };
    assert_eq!(clock(DEPLOY), expected(None, 0.01));
    assert_eq!(
        clock(&edited(DEPLOY, "[2, 0, 3, 1]", "[2, 3, 0, 1]")),
        expected(Some(vec![0.0; 2]), 0.1)
    );
}

#[test]
fn wheels_are_a_second_action() {
    let (start, rest) = DEPLOY.split_once("actions:").unwrap();
    let text = format!(
        "{start}actions:\n  JointPositionAction: {{scale: 0.5, offset: [-0.5, -0.6], joint_ids: [2, 3]}}\n  \
         JointVelocityAction: {{scale: 5, joint_ids: [0]}}\n{}",
        &rest[rest.find("observations:").unwrap()..rest.find("  last_action").unwrap()]
    );
    assert_refused(&[&text], &["left_hip_joint", "has a stiffness too"]);
    let task = task(&[&edited(&text, "30.0", "0")]);
    assert_eq!((task.action.joints, task.action.scale), (vec![2, 3, 0], vec![0.5, 0.5, 5.0]));
    assert_eq!(task.modes, [Mode::Velocity, Mode::Position, Mode::Position, Mode::Position]);
}

#[test]
fn deploy_is_refused_where_a_task_would_act_otherwise() {
    let lacking =
        edited(&edited(DEPLOY, "gait_phase", "height_scan"), "joint_pos_rel", "joint_pos");
    assert_refused(&[&lacking], &["line 17", "cannot give: height_scan, joint_pos."]);
    assert_refused(
        &[&edited(DEPLOY, "offset: [0.1", "offset: [0.0")],
        &["offset of 0 for left_hip"],
    );
    assert_refused(&[&edited(DEPLOY, "JointPosition", "JointEffort")], &["'JointEffortAction'"]);
}

#[test]
fn a_gym_config_has_the_scripts_terms_and_its_clock_only_if_there_is_room() {
    let full = task(&[GYM]);
    let terms = "base_ang_vel 3, gravity 3, command 3, joint_pos 4, joint_vel 4, last_action 4";
    assert_eq!(full.inputs[0].makeup(), format!("{terms}, clock 2"));
    assert_eq!(full.inputs[0].terms[2].scale, [2.0, 2.0, 0.25]);
    assert_eq!((full.timestep_s, full.decimation, full.integrator), (0.002, 10, None));
    assert_eq!(task(&[&edited(GYM, "23", "21")]).inputs[0].makeup(), terms);
    assert_refused(&[&edited(GYM, "23", "24")], &["num_obs is 24", "gives 23"]);
}

#[test]
fn a_gym_config_for_the_real_robot_picks_its_motors_and_holds_the_others() {
    let real = "control_dt: 0.02\nleg_joint2motor_idx: [3, 2]\nkps: 10\nkds: 1\ndefault_angles: [0, 0]\n\
                num_actions: 2\nnum_obs: 17\nmax_cmd: [0.8, 0.5, 1.5]\n\
                arm_waist_joint2motor_idx: [0, 1, 9]\narm_waist_kps: [70, 80, 90]\narm_waist_kds: 2\n\
                arm_waist_target: [0.3, 0.4, 0]\n";
    let task = task(&[&format!("{GYM}{real}")]);
    assert_eq!(joints(&task), "left_knee left_hip right_hip right_knee");
    assert_eq!(
        (&task.default_pose[2..], &gains(&task)[0][1..]),
        (&[0.3, 0.4][..], &[10.0, 70.0, 80.0][..])
    );
    assert_eq!((task.action.joints.len(), task.episode.commands[2]), (2, between(-1.5, 1.5)));
}

#[test]
fn what_may_make_the_task_wrong_is_said_in_it() {
    let text =
        |file: &str, robot: &Robot| text_of(&[file], None, robot).unwrap().replace("\n# ", " ");
    let mut left_first = Robot { actuated: vec![0, 1, 2, 3], ..biped() };
    left_first.joints[0].name = "FL_hip_joint".to_owned();
    let mut damped = biped();
    damped.joints[1].damping = 2.0;
    let with_offset = edited(DEPLOY, "period:", "offset: 0.5, period:");
    for (file, robot, doubt) in [
        (DEPLOY, &left_first, "left and right may be swapped"),
        (DEPLOY, &left_first, "try: FL_hip_joint, right_hip_joint,"),
        (DEPLOY, &damped, "damping of their own"),
        (&with_offset, &biped(), "the parameter offset, which was not read"),
    ] {
        assert!(text(file, robot).contains(doubt), "{}", text(file, robot));
        assert!(!text(DEPLOY, &biped()).contains(doubt));
    }
}
