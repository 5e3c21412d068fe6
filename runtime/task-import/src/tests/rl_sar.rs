use rldb_task::{History, Mode};

use super::*;

#[test]
fn the_policys_file_overrides_the_robots_in_either_order() {
    let task = task(&[SAR_BASE, SAR_CONFIG]);
    assert_eq!(task, super::task(&[SAR_CONFIG, SAR_BASE]));
    assert_eq!(joints(&task), "left_hip left_knee right_hip right_knee");
    assert_eq!(
        gains(&task),
        [[10.0, 20.0, 30.0, 40.0], [1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]]
    );
    assert_eq!(task.default_pose, [0.1, -0.5, -0.1, -0.6]);
    assert_eq!((task.timestep_s, task.decimation), (0.004, 5));
    assert_eq!(
        (task.action.clip[0], task.inputs[0].clip),
        (between(-3.0, 4.0), between(-100.0, 100.0))
    );
}

#[test]
fn without_names_the_actuators_give_the_order() {
    assert_eq!(joints(&task(&[SAR_CONFIG])), "left_hip left_knee right_hip right_knee");
}

#[test]
fn a_history_is_a_list_of_ages() {
    let history = |ages, priority| {
        let text = edited(&edited(SAR_CONFIG, "[0, 1, 2]", ages), "time", priority);
        let input = task(&[SAR_BASE, &text]).inputs.remove(0);
        (input.terms[0].history, input.is_by_step)
    };
    let zeros =
        |length, is_newest_first| History { length, is_newest_first, fills_with_first: false };
    assert_eq!(history("[0, 1, 2]", "time"), (zeros(3, true), true));
    assert_eq!(history("[1, 0]", "term"), (zeros(2, false), false));
    assert_eq!(history("[]", "time").0, History::NONE);
    for ages in ["[0, 2, 4]", "[1]", "[1, 0, 2]"] {
        assert_refused(&[&edited(SAR_CONFIG, "[0, 1, 2]", ages)], &["line 4", "skips or reorders"]);
    }
}

#[test]
fn a_wheel_has_a_speed_no_angle_and_another_name() {
    let mut robot = biped();
    robot.joints[1].name = "left_wheel_joint".to_owned();
    let config = edited(&edited(SAR_CONFIG, "indices: []", "indices: [1]"), "[10, 20,", "[10, 0,");
    let task = task_on(&[&edited(SAR_BASE, "left_knee", "left_foot"), &config], &robot);
    assert_eq!((&*task.joints[1].name, task.modes[1]), ("left_wheel_joint", Mode::Velocity));
    assert_eq!(task.inputs[0].terms[3].scale, [1.0, 0.0, 1.0, 1.0]);
}

#[test]
fn an_early_file_has_its_own_names_and_a_factor_for_the_hips() {
    let early = "state_mapping: [0, 1, 2, 3]\n  action_scale: 0.5\n  hip_scale_reduction: 0.5\n  \
                 hip_scale_reduction_indices: [1, 3]\n  joint_controller_names: [left_knee_controller, \
                 left_hip_controller, right_knee_controller, right_hip_controller]";
    let task = task(&[&edited(SAR_CONFIG, "joint_mapping: [2, 3, 0, 1]", early)]);
    assert_eq!(joints(&task), "left_knee left_hip right_knee right_hip");
    assert_eq!(task.action.scale, [0.5, 0.25, 0.5, 0.25]);
}

#[test]
fn clocks_are_known_and_other_terms_and_robots_are_refused() {
    let with = |term| edited(SAR_CONFIG, "actions]", &format!("actions, {term}]"));
    let width = |term| task(&[&with(term)]).inputs[0].width();
    assert_eq!((width("g1_phase"), width("phase")), (3 * 23, 3 * 27));
    assert_refused(&[&with("g1_mimic_phase")], &["cannot give: g1_mimic_phase."]);
    assert_refused(&[&edited(SAR_BASE, "biped:", "go2:"), SAR_CONFIG], &["go2 is not the robot"]);
    let other = edited(SAR_BASE, "left_hip", "FL_hip");
    assert_refused(&[&other, SAR_CONFIG], &["file0: line 8", "'FL_hip_joint'", "left_hip_joint"]);
}

#[test]
fn an_early_file_names_its_joints_unless_its_lists_are_transposed() {
    let (before, after) = SAR_CONFIG.split_once("joint_mapping:").unwrap();
    let names = "joint_controller_names: [left_hip_controller, left_knee_controller, \
                 right_hip_controller, right_knee_controller]";
    let rest = after.split_once('\n').map_or("", |(_, rest)| rest);
    let early = format!("{before}{names}\n  framework: isaacgym\n{rest}");
    assert_eq!(joints(&task(&[&early])), "left_hip left_knee right_hip right_knee");
    assert_refused(&[&edited(&early, "isaacgym", "isaacsim")], &["transposes"]);
}
