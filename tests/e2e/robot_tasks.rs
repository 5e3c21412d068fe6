//! Robot tasks that are wrong, or whose robot only stands. They need MuJoCo's library.

use rldb_onnx::build::{Builder, dims};
use rldb_tensor::DataType::F32;
use rldb_tests::{Sandbox, in_repository, models};
use serde_json::json;

const EVALUATE: &str = "rldb evaluate linear.onnx --env box/task.yaml --n-episodes 2";

/// A box that waves two arms as `linear.onnx` turns its command into two actions.
fn with_box() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.model("linear.onnx", &models::linear("batch,"));
    for name in ["robot.xml", "task.yaml"] {
        sandbox.copy(&in_repository("tests/fixtures/robot").join(name), &format!("box/{name}"));
    }
    sandbox
}

fn edit(sandbox: &Sandbox, name: &str, old: &str, new: &str) {
    let (name, text) = (format!("box/{name}"), sandbox.text(&format!("box/{name}")));
    assert!(text.contains(old), "{old}");
    sandbox.write(&name, text.replace(old, new));
}

#[track_caller]
fn assert_no_log_file(sandbox: &Sandbox) {
    assert_eq!(sandbox.run("find . -iname '*log*'").stdout, "");
}

#[test]
fn a_task_that_does_not_fit_its_robot_or_its_policy_is_refused_with_its_line() {
    let (task, robot, gains) = ("task.yaml", "robot.xml", "kp: 20\nkd: 0.5");
    let history =
        "command, history: {length: 2, order: oldest_first, fill: first}}\n  - {name: joint_pos}";
    for (file, old, new, complaint) in [
        (task, "kd:", "kdd:", "line 7: 'kdd' is no key of the task"),
        (
            task,
            "right]",
            "rihgt]",
            "line 4: the robot has no joint 'rihgt'; use one of left, right",
        ),
        (
            task,
            "command}",
            history,
            "line 9: the observation has 8 values (command 3 x 2, joint_pos 2), and input 'obs' takes 3",
        ),
        (
            task,
            "0.5}",
            "0.5, joints: [left]}",
            "line 8: it gives 2 action values, and the action space has 1",
        ),
        (
            task,
            gains,
            "actuators: [right servo, left servo]",
            "line 6: the actuator 'right servo' does not move 'left'",
        ),
        (
            task,
            gains,
            "actuators: [left servo, right motor]",
            "line 6: the actuator 'right motor' is a motor",
        ),
        (
            task,
            "kp:",
            "add_floor: true\nkp:",
            "line 1: the robot has a floor already; remove add_floor",
        ),
        (
            task,
            "kp: 20\nkd: 0.5\naction: {",
            "actuators: [left servo, right servo]\naction: {mode: velocity, ",
            "'left servo' takes a position",
        ),
        (
            task,
            "  terms:",
            "- {input: lost, terms: [{name: gravity}]}\n- input: obs\n  terms:",
            "line 10: the model has no input 'lost'",
        ),
        (
            robot,
            "type=\"plane\"",
            "type=\"plane\" contype=\"0\" conaffinity=\"0\"",
            "no floor that collides",
        ),
        (task, "robot.xml", "lost.xml", "line 1: cannot load the robot box/lost.xml: No such file"),
        (robot, "</worldbody>", "", "line 1: cannot load the robot box/robot.xml: MuJoCo says"),
        (robot, "<geom type=\"plane\"", "<site size=\"1\"/><!--", "MuJoCo says"),
        (
            robot,
            "<geom type=\"plane\" size=\"0 0 1\" friction=\"0.5\"/>",
            "",
            "write add_floor: true",
        ),
        (robot, "<compiler", "<size memory=\"4K\"/><compiler", "emory"),
    ] {
        let sandbox = with_box();
        edit(&sandbox, file, old, new);
        let run = sandbox.run(EVALUATE).exits(2).says(&["in box/task.yaml", complaint]);
        assert_eq!(run.records("error").len(), 1);
        assert_no_log_file(&sandbox);
    }
}

#[test]
fn a_library_that_is_missing_or_another_is_named_by_info_and_by_the_error() {
    let sandbox = with_box();
    let found = sandbox.run("rldb info").exits(0).only("platform");
    assert_eq!(
        (&found["simulator"]["available"], &found["simulator"]["version"]),
        (&json!(true), &json!("4.2.0"))
    );
    sandbox.write("old.c", "const char *mj_versionString(void) { return \"3.3.7\"; }");
    sandbox.run("cc -shared -fPIC old.c -o old.so").exits(0);
    for (setting, complaint) in [
        ("-u RLDB_MUJOCO_LIBRARY RLDB_HOME=empty", "is not installed; run `rldb install mujoco`"),
        ("RLDB_MUJOCO_LIBRARY=lost.so", "there is no such file; mend RLDB_MUJOCO_LIBRARY"),
        ("RLDB_MUJOCO_LIBRARY=old.c", "old.c as MuJoCo"),
        ("RLDB_MUJOCO_LIBRARY=old.so", "it is version 3.3.7, and rldb needs 4.2.0"),
    ] {
        sandbox.run(&format!("env {setting} {EVALUATE}")).exits(2).says(&[complaint]);
        sandbox.run(&format!("env {setting} rldb info")).exits(0).prints(&[complaint]);
    }
}

#[test]
fn a_simulation_that_blows_up_is_a_counted_fall() {
    let sandbox = with_box();
    edit(&sandbox, "task.yaml", "kp: 20", "kp: 1e12");
    let record = sandbox.run(EVALUATE).exits(0).says(&["blew up in 2"]).only("evaluation");
    assert_eq!((&record["failures"], &record["lengths"]), (&json!(2), &json!([1, 1])));
    assert_no_log_file(&sandbox);
}

#[test]
fn a_robot_that_only_stands_gets_no_pass_and_no_margin() {
    let sandbox = with_box();
    let record = sandbox.run(EVALUATE).exits(0).only("evaluation");
    let standing = record["locomotion"]["standing_reward"].as_f64().unwrap();
    assert!((record["mean_reward"].as_f64().unwrap() / standing - 1.0).abs() < 0.05);
    assert_eq!(record["warning_codes"], json!(["not_walking"]));
    for command in ["compare linear.onnx", "margin", "tune --backend native"] {
        let run = sandbox.run(&format!("rldb {command} linear.onnx --env box/task.yaml"));
        let run = run.exits(1).says(&["under 1.2 times the", "that standing still would"]);
        assert!(!run.stdout.contains("\"pass\""), "{command}");
    }
    assert!(!sandbox.path("linear_tuned.onnx").exists());
}

#[test]
fn a_task_reads_the_same_however_it_was_saved_and_wherever_its_robot_is() {
    let sandbox = with_box();
    let returns = || sandbox.run(EVALUATE).exits(0).only("evaluation")["returns"].clone();
    let before = returns();
    sandbox.write(
        "a & <b>/\"robot\".xml",
        sandbox.text("box/robot.xml").replace("\"left\"", "\"l&amp;\""),
    );
    edit(&sandbox, "task.yaml", "robot.xml", "../a & <b>/\"robot\".xml");
    edit(&sandbox, "task.yaml", "[left,", "['l&',");
    let text = format!("\u{feff}{}", sandbox.text("box/task.yaml").replace('\n', "\r\n"));
    sandbox.write("box/task.yaml", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_eq!(returns(), before);
}

#[test]
fn a_task_that_lists_the_models_joints_in_another_order_gets_a_warning() {
    let (sandbox, mut model) = (with_box(), models::linear("batch,"));
    model.metadata("joint_names", "right,left");
    sandbox.model("linear.onnx", &model);
    let complaint = "line 4: the task has left where the model's metadata has right";
    sandbox.run(EVALUATE).exits(0).says(&[complaint]);
}

#[test]
fn the_robot_is_found_through_a_link_to_the_tasks_folder() {
    let sandbox = with_box();
    sandbox.run("mkdir -p far/task && mv box/task.yaml far/task && mv box/robot.xml far && rmdir box && ln -s far/task box").exits(0);
    edit(&sandbox, "task.yaml", "robot.xml", "../robot.xml");
    sandbox.write("robot.xml", "This one lies where the path's text leads.");
    sandbox.run(EVALUATE).exits(0);
}

#[test]
fn the_tasks_servos_take_nothing_from_the_mjcfs_defaults() {
    let sandbox = with_box();
    let robot = sandbox.text("box/robot.xml");
    let bare = format!("{}</mujoco>", &robot[..robot.find("<actuator>").unwrap()]);
    let returns = |default: &str| {
        sandbox.write(
            "box/robot.xml",
            bare.replace("<worldbody>", &format!("<default>{default}</default><worldbody>")),
        );
        sandbox.run(EVALUATE).exits(0).only("evaluation")["returns"].clone()
    };
    let plain = returns("");
    for default in [
        r#"<position delay="0.03" nsample="10" armature="0.5" damping="1" gear="2"/>"#,
        r#"<intvelocity actrange="-1 1"/>"#,
        r#"<general actdim="1" dyntype="filter"/>"#,
    ] {
        assert_eq!(returns(default), plain, "{default}");
    }
}

#[test]
fn episodes_that_are_cut_before_the_first_push_say_so() {
    let run = with_box().run(&format!("{EVALUATE} --max-episode-steps 9")).exits(0);
    run.says(&["of 50 steps were cut off at 9, before the first push"]);
}

#[test]
fn a_result_has_another_hash_once_the_robot_is_edited() {
    let sandbox = with_box();
    let hash =
        || sandbox.run(EVALUATE).exits(0).only("evaluation")["options"]["task_sha256"].clone();
    let before = hash();
    edit(&sandbox, "robot.xml", "mass=\"5\"", "mass=\"6\"");
    assert!(before.is_string() && hash() != before);
}

#[test]
fn a_floor_is_added_on_request() {
    let sandbox = with_box();
    edit(&sandbox, "robot.xml", "<geom type=\"plane\" size=\"0 0 1\" friction=\"0.5\"/>", "");
    edit(&sandbox, "task.yaml", "kp:", "add_floor: true\nkp:");
    assert_eq!(sandbox.run(EVALUATE).exits(0).only("evaluation")["failures"], 0);
}

#[test]
fn several_inputs_are_matched_by_name() {
    let sandbox = with_box();
    let mut model = Builder::new(17);
    model.input("speeds", F32, dims("batch,2"));
    model.input("angles", F32, dims("batch,2"));
    model.node("Sub", &["angles", "speeds"], &["actions"], &[]);
    model.output("actions", F32, dims("batch,2"));
    sandbox.model("two.onnx", &model);
    let inputs = "- {input: angles, terms: [{name: joint_pos}]}\n- {input: speeds, terms: [{name: joint_vel, scale: 0}]}";
    edit(&sandbox, "task.yaml", "  terms:\n  - {name: command}", inputs);
    sandbox.run("rldb calibrate box/task.yaml --model two.onnx -n 20 -o rows.npz").exits(0);
    assert!(sandbox.array("rows.npz", "obs.speeds").iter_f64().all(|value| value == 0.0));
    assert!(sandbox.array("rows.npz", "obs.angles").iter_f64().all(|value| value != 0.0));
}
