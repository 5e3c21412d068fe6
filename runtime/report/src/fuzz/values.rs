//! Records to fuzz with, and changes to their values that leave them JSON.

use rand::Rng;
use rand::seq::IndexedRandom;
use rldb_fuzz::Random;
use rldb_record::Record;
use serde_json::{Value, json};

const LATENCY: &str = r#"{"runs":3,"mean_ms":2,"std_ms":1,"min_ms":1,"max_ms":3,"p50_ms":2,"p90_ms":3,"p95_ms":3,"p99_ms":3,"p999_ms":3,"throughput_fps":500,"round_p50_ms":[2,1],"latencies_ms":[3,1,2],"histogram":[[1,2],[3,1]]}"#;
const REWARD: &str = r#"{"first_seed":0,"reference_mean":2,"candidate_mean":1,"mean_difference":-1,"interval":[-2,0],"tolerance":1,"reference_returns":[1,3],"candidate_returns":[0,2]}"#;

const WALK: &str = r#"{"falls":1,"speed_error_m_per_s":0.2,"yaw_rate_error_rad_per_s":0.3,"action_jitter":0.1,"torque_saturation":0.01,"standing_reward":1}"#;
const SCENE: &str = r#"{"frames_per_s":20,"fell":true,"links":[[0,1]],"commands":[[1,0,0.5],[0,1,-1]],"rewards":[1,0],"poses":[[[0,0,0.3,1,0,0,0],[0,0.1,0.1,1,0,0,0]],[[0.1,0,0.2,1,1,0,0],[0,0.1,0,1,0,1,0]]],"masses":[{"form":"ellipsoid","body":1,"pose":[0,0,0,1,0,0,0],"size":[0.1,0.05,0.2]}],"shapes":[{"form":"capsule","body":0,"pose":[0,0,0,1,0,1,0],"size":[0.05,0.2,0]},{"form":"box","pose":[0.5,-0.5,0,1,0,0,0],"size":[2,0.1,0.3]},{"form":"hull","body":1,"pose":[0,0,0,1,0,0,0],"points":[[0,0,0],[0.1,0,0],[0,0.1,0],[0,0,0.1]]}]}"#;

/// A line for each kind of record.
pub fn lines() -> Vec<String> {
    include_str!("seeds.jsonl").lines().map(filled).collect()
}

/// Puts each of the parts above in place of its name.
pub fn filled(line: &str) -> String {
    let parts = [("LATENCY", LATENCY), ("REWARD", REWARD), ("WALK", WALK), ("SCENE", SCENE)];
    parts
        .iter()
        .fold(line.to_owned(), |line, (name, part)| line.replace(&format!("\"{name}\""), part))
}

/// A sound record, and the places in it that can change.
pub struct Seed {
    pub record: Record,
    json: Value,
    places: Vec<String>,
}

impl Seed {
    pub fn new(line: &str) -> Seed {
        let json: Value = serde_json::from_str(line).unwrap();
        let mut places = Vec::new();
        add_places(&json, "", &mut places);
        places.retain(|place| !matches!(&**place, "/schema" | "/kind"));
        Seed { record: read(&json).unwrap(), json, places }
    }

    /// `None` if the reader refuses it.
    pub fn mutated(&self, random: &mut Random) -> Option<Record> {
        let mut json = self.json.clone();
        for _ in 0..random.random_range(1..5) {
            if let Some(value) = json.pointer_mut(self.places.choose(random).unwrap()) {
                change(value, random);
            }
        }
        read(&json)
    }
}

fn read(json: &Value) -> Option<Record> {
    let mut record = None;
    rldb_record::read(json.to_string().as_bytes(), &mut |it| record = Some(it)).unwrap();
    record
}

fn add_places(value: &Value, place: &str, places: &mut Vec<String>) {
    let items = value.as_array().into_iter().flatten().enumerate();
    let fields = value.as_object().into_iter().flatten().map(|(key, it)| (key.clone(), it));
    for (key, inner) in items.map(|(at, it)| (at.to_string(), it)).chain(fields) {
        let place = format!("{place}/{key}");
        add_places(inner, &place, places);
        places.push(place);
    }
}

fn change(value: &mut Value, random: &mut Random) {
    const COUNTS: [u64; 6] = [0, 0, 1, 7, 1 << 32, u64::MAX];
    const AMOUNTS: [f64; 8] = [-1.0, 0.5, 5e-324, 1e-9, 3e38, 1e300, f64::MAX, f64::MIN];
    const TEXTS: [&str; 5] = ["", "/", "é模\u{202e}\n", "1. <b>|", "fail"];
    match value {
        _ if random.random_ratio(1, 12) => *value = Value::Null,
        Value::Number(_) if random.random() => *value = json!(COUNTS.choose(random)),
        Value::Number(_) => *value = json!(AMOUNTS.choose(random)),
        Value::String(_) => *value = json!(TEXTS.choose(random)),
        Value::Bool(truth) => *truth = !*truth,
        Value::Array(items) => match random.random_range(0..3) {
            0 => items.clear(),
            1 => drop(items.pop()),
            _ => items.extend_from_within(..),
        },
        Value::Object(fields) => fields.retain(|_, _| random.random_ratio(3, 4)),
        Value::Null => {}
    }
}
