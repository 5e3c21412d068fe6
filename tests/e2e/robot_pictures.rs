//! `rldb-report`'s pictures of robots. The scenes here are made up, so that each pixel is known.

use rldb_tests::Sandbox;
use serde_json::{Value, json};

use crate::pictures::{WATCH, frames};

const WIDTH: usize = 480;
const SCENE_PIXELS: usize = WIDTH * 320;

/// A box on one ball at its left, that goes along x at `scale` metres a second.
fn scene(steps: usize, scale: f64) -> Value {
    let pose = |x: f64, y: f64, z: f64| json!([x * scale, y * scale, z * scale, 1, 0, 0, 0]);
    let row =
        |step: usize| [pose(step as f64 / 50.0, 0.0, 0.5), pose(step as f64 / 50.0, 0.3, 0.1)];
    let size = |lengths: [f64; 3]| lengths.map(|length| length * scale);
    json!({
        "frames_per_s": 50,
        "shapes": [
            {"form": "box", "body": 0, "pose": pose(0.0, 0.0, 0.0), "size": size([0.3, 0.1, 0.1])},
            {"form": "sphere", "body": 1, "pose": pose(0.0, 0.0, 0.0), "size": size([0.1, 0.0, 0.0])},
        ],
        "links": [[0, 1]],
        "poses": Vec::from_iter((0..steps).map(row)),
        "commands": vec![[0, 0, 0]; steps],
        "rewards": vec![0.02; steps],
    })
}

fn episode(scene: &Value) -> String {
    json!({"schema": 1, "kind": "episode", "env_id": "t.yaml", "reward": 1, "scene": scene})
        .to_string()
}

/// Each frame's delay and colours, without its caption.
fn draw(scene: &Value) -> Vec<(u16, Vec<[i32; 3]>)> {
    let sandbox = Sandbox::default();
    sandbox.write("in.jsonl", episode(scene));
    sandbox.run("rldb-report in.jsonl --output out.gif").exits(0);
    let bytes = sandbox.read("out.gif");
    let decoder = gif::DecodeOptions::new().read_info(&bytes[..]).unwrap();
    let palette = decoder.global_palette().unwrap().as_chunks::<3>().0;
    let colors = |indices: &[u8]| {
        Vec::from_iter(indices.iter().map(|&index| palette[usize::from(index)].map(i32::from)))
    };
    frames(&bytes).iter().map(|(delay, all)| (*delay, colors(&all[..SCENE_PIXELS]))).collect()
}

type Test = fn([i32; 3]) -> bool;
const BLUE: Test = |[red, _, blue]| blue > 2 * red;
const AMBER: Test = |[red, green, blue]| red > 4 * blue && 2 * green > red;
const RED: Test = |[red, green, blue]| red > 2 * green && red > 2 * blue;
const SHADOW: Test = |[red, _, blue]| (140..185).contains(&red) && (red - blue).abs() < 12;

fn places(picture: &[[i32; 3]], test: Test) -> Vec<usize> {
    (0..picture.len()).filter(|&at| test(picture[at])).collect()
}

fn area(picture: &[[i32; 3]], test: Test) -> f64 {
    places(picture, test).len() as f64
}

#[test]
fn the_camera_follows_a_robot_of_any_size_over_a_floor_that_moves() {
    let mut areas = Vec::new();
    for scale in [0.1, 3.0] {
        let all = draw(&scene(21, scale));
        assert_eq!(Vec::from_iter(all.iter().map(|(delay, _)| *delay)), [4; 11]);
        for (_, picture) in &all {
            let is_inside = |at: &usize| (5..WIDTH - 5).contains(&(at % WIDTH)) && *at > 5 * WIDTH;
            assert!(places(picture, BLUE).iter().all(is_inside));
            assert!(area(picture, BLUE) > 3000.0 && area(picture, SHADOW) > 1000.0);
        }
        let last_row = |frame: usize| &all[frame].1[SCENE_PIXELS - WIDTH..];
        assert!(last_row(4) != last_row(6));
        areas.push(area(&all[5].1, BLUE));
    }
    assert!((0.5..2.0).contains(&(areas[0] / areas[1])), "{areas:?}");
}

#[test]
fn nearer_things_hide_further_ones_whatever_their_order() {
    let mut scene = scene(1, 1.0);
    let seen = |scene: &Value| area(&draw(scene)[0].1, AMBER);
    let whole = seen(&scene);
    assert!(whole > 1000.0);
    // The ball sinks half into the floor, and then lies inside the box.
    scene["poses"][0][1][2] = json!(0);
    assert!((0.3..0.8).contains(&(seen(&scene) / whole)));
    scene["poses"][0][1] = json!([0, 0.04, 0.5, 1, 0, 0, 0]);
    scene["shapes"][1]["size"][0] = json!(0.05);
    assert_eq!(seen(&scene), 0.0);
    scene["shapes"].as_array_mut().unwrap().reverse();
    assert_eq!(seen(&scene), 0.0);
}

#[test]
fn a_robot_shows_through_a_wall_that_reaches_behind_the_camera() {
    let mut scene = scene(1, 1.0);
    let wall = json!({"form": "box", "pose": [0, -0.6, 0, 1, 0, 0, 0], "size": [90, 0.05, 9]});
    scene["shapes"].as_array_mut().unwrap().push(wall);
    let picture = &draw(&scene)[0].1;
    assert_eq!(area(picture, BLUE) + area(picture, AMBER), 0.0);
    assert!(area(picture, |[red, _, blue]| red > blue + 15) > 0.7 * SCENE_PIXELS as f64);
    assert!(area(picture, |[red, _, blue]| blue > red + 50) > 3000.0);
}

#[test]
fn a_body_without_shapes_is_drawn_from_its_mass_and_the_command_as_an_arrow() {
    let mut scene = scene(1, 1.0);
    let mut trunk = scene["shapes"].as_array_mut().unwrap().remove(0);
    let bluish: Test = |[red, _, blue]| blue > red + 40;
    let bare = &draw(&scene)[0].1;
    trunk["form"] = json!("ellipsoid");
    scene["masses"] = json!([trunk]);
    scene["commands"][0] = json!([1, 0, 0]);
    let filled = &draw(&scene)[0].1;
    assert!(area(bare, bluish) > 100.0 && area(filled, bluish) > area(bare, bluish) + 1000.0);
    assert_eq!(area(bare, RED), 0.0);
    // The camera sees the robot's right side, so ahead is to the right.
    assert!(places(filled, RED).iter().any(|at| at % WIDTH > 350));
}

#[test]
fn a_fall_turns_red_and_stays_even_if_the_state_blew_up() {
    let mut scene = scene(4, 1.0);
    scene["fell"] = json!(true);
    scene["poses"][3][0] = json!([1e20, 0, 0, 0, 0, 0, 0]);
    let all = draw(&scene);
    assert_eq!([all[0].0, all[1].0], [4, 154]);
    assert!(area(&all[0].1, RED) == 0.0 && area(&all[1].1, RED) > 3000.0);
}

#[test]
fn of_a_long_episode_the_end_is_shown() {
    let mut scene = scene(12, 1.0);
    scene["frames_per_s"] = json!(0.1);
    let sandbox = Sandbox::default();
    sandbox.write("in.jsonl", episode(&scene));
    sandbox.run("rldb-report in.jsonl -o out.gif").exits(0).says(&["last 60 s", "120"]);
    assert_eq!(frames(&sandbox.read("out.gif")).len(), 6);
}

#[test]
fn a_scene_that_cannot_be_drawn_is_an_error_and_writes_nothing() {
    let sandbox = Sandbox::default();
    let sound = scene(2, 1.0);
    let copies = |count| json!(vec![&sound["shapes"][0]; count]);
    for (field, value, part) in [
        ("/frames_per_s", json!(0), "frames_per_s is 0"),
        ("/poses", json!([]), "0 rows of poses"),
        ("/commands", json!([[0, 0, 0]]), "1 commands"),
        ("/poses/1", json!([]), "step 2 needs a pose for each body"),
        ("/poses/1/0/0", json!(1e9), "beyond 10 km"),
        ("/poses/0/1/3", json!(0), "no rotation"),
        ("/rewards/1", json!(1e300), "NaN or infinity"),
        ("/links/0/1", json!(2), "a link names a body"),
        ("/shapes/1/body", json!(2), "shape 1 is not sound: its body has no pose"),
        ("/shapes/0/form", json!("torus"), "`torus` is none of sphere"),
        ("/shapes/0/form", json!("hull"), "no points"),
        ("/shapes/0/size/2", json!(-1), "size is negative"),
        ("/shapes", copies(5001), "more than 5,000 shapes"),
        ("/shapes", copies(5000), "lie over each other"),
    ] {
        let mut broken = sound.clone();
        *broken.pointer_mut(field).unwrap() = value;
        sandbox.write("in.jsonl", episode(&broken));
        sandbox.run("rldb-report in.jsonl -o out.gif").exits(2).says(&["of t.yaml", part]);
    }
    assert!(!sandbox.path("out.gif").exists());
}

#[test]
fn a_robot_plays_in_the_terminal_in_colour() {
    let mut scene = scene(4, 1.0);
    scene["fell"] = json!(true);
    let mut sandbox = Sandbox::default();
    sandbox.set("COLORTERM", "truecolor");
    sandbox.write("in.jsonl", episode(&scene));
    sandbox.write("watch.py", WATCH);
    let parts = ["0.04 s  return 0.04", "FELL", "\x1b[11A", "\x1b[48;2;", "▀", "1.00 in 4 steps"];
    sandbox.run("python3 watch.py").exits(0).prints(&parts);
}

#[test]
fn a_page_holds_the_worst_few_episodes_and_an_evaluation_makes_a_gif() {
    let sandbox = Sandbox::default();
    let evaluation = |reward: u8, scene: Value| {
        json!({
            "schema": 1, "kind": "evaluation", "env_id": "t.yaml", "returns": [reward],
            "model": {"path": format!("\"><b>{reward}.onnx")},
            "worst_episodes": [{"seed": 7, "reward": reward}], "worst_scene": scene,
        })
    };
    let all = json!([6, 5, 4, 3, 2, 1].map(|reward| evaluation(reward, scene(1, 1.0))));
    sandbox.write("all.json", all.to_string());
    let page = sandbox.run("rldb-report all.json --format html").exits(0).stdout;
    let page = page.split("</main>").next().unwrap();
    assert_eq!(page.matches("src=\"data:image/gif;base64,R0lGODlh").count(), 4);
    assert!(page.contains("alt=\"Worst episode of &quot;&gt;&lt;b&gt;1.onnx: seed 7, return 1.00"));
    assert!(page.contains("no room for: 2") && !page.contains("seed 7, return 5.00"));

    sandbox.write("one.json", all[0].to_string());
    sandbox.run("rldb-report one.json -o out.gif").exits(0);
    assert_eq!(frames(&sandbox.read("out.gif")).len(), 1);

    sandbox.write("bad.json", evaluation(1, scene(0, 1.0)).to_string());
    sandbox.run("rldb-report bad.json").exits(0);
    let run = sandbox.run("rldb-report bad.json --format html").exits(2).says(&["0 rows of poses"]);
    run.prints(&["Reward in t.yaml", "It cannot be drawn"]);
}
