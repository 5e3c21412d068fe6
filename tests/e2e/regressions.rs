//! `rldb-report check`.

use rldb_tests::models::floats;
use rldb_tests::{Run, Sandbox};
use serde_json::{Value, json};

fn latency(p50_ms: f64) -> Value {
    let rounds = [0.99, 1.0, 1.01].map(|factor| factor * p50_ms);
    let mut latency = json!({"runs": 9000, "throughput_fps": 1e3 / p50_ms, "round_p50_ms": rounds});
    for field in ["mean", "std", "min", "max", "p50", "p90", "p95", "p99", "p999"] {
        latency[format!("{field}_ms")] = json!(p50_ms);
    }
    latency
}

pub fn with(mut record: Value, fields: Value) -> Value {
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

pub fn record(kind: &str, path: &str, fields: Value) -> Value {
    let model = json!({"path": path, "sha256": path});
    with(json!({"schema": 1, "kind": kind, "model": model, "backend": {"name": "native"}}), fields)
}

fn timed(path: &str, p50_ms: f64) -> Value {
    record("benchmark", path, json!({"batch_size": 1, "latency": latency(p50_ms)}))
}

fn on_ort(record: Value) -> Value {
    with(record, json!({"backend": {"name": "ort"}}))
}

pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

pub fn check_alone(new: &[Value], flags: &str) -> Run {
    let sandbox = Sandbox::default();
    sandbox.write("new.jsonl", lines(new));
    sandbox.run(&format!("rldb-report check new.jsonl {flags}"))
}

pub fn check(old: &[Value], new: &[Value], flags: &str) -> Run {
    let sandbox = Sandbox::default();
    for (name, records) in [("old.jsonl", old), ("new.jsonl", new)] {
        sandbox.write(name, lines(records));
    }
    sandbox.run(&format!("rldb-report check --baseline old.jsonl new.jsonl {flags}"))
}

#[test]
fn latency_fails_only_beyond_the_tolerance() {
    let (old, new) = ([timed("v1/a.onnx", 1.0)], [timed("v2/b.onnx", 1.2)]);
    check(&old, &new, "").exits(1).prints(&["v1/a.onnx → v2/b.onnx", "+20.0%", "WORSE", "Failed"]);
    check(&old, &new, "--latency-tolerance=30%").exits(0).prints(&["Passed: 2 within"]);
    check(&new, &old, "--markdown").exits(0).prints(&["| better"]);
    check(&old, &new, "--latency-tolerance 0.3").exits(2).says(&["such as 10%"]);
}

#[test]
fn repeats_that_disagree_are_too_noisy_to_judge() {
    let runs = |times: [f64; 3]| times.map(|ms| timed("a.onnx", ms));
    let (old, new) = (runs([1.0, 2.0, 1.0]), runs([2.0, 1.0, 2.0]));
    check(&old, &new, "").exits(0).prints(&["3 runs", "too noisy to judge"]);
    check(&old, &new, "--strict").exits(1);
}

#[test]
fn more_missed_deadlines_fail() {
    let run = |rate: f64, misses: u64| {
        let deadline = json!({"rate_hz": rate, "ticks": 1000, "misses": misses});
        [with(timed("a.onnx", 1.0), json!({"deadline": deadline}))]
    };
    check(&run(50.0, 0), &run(50.0, 30), "").exits(1).prints(&["misses from 0% to 3.00%"]);
    check(&run(50.0, 0), &run(50.0, 2), "").exits(0);
    check(&run(50.0, 0), &run(10.0, 0), "").exits(2).says(&["no result in common"]);
}

#[test]
fn negative_reward_is_paired_by_seed() {
    let run = |seed: u64, loss: f64| {
        let returns = [-10.0, -290.0, -120.0, -180.0].map(|value| value - loss);
        [record("evaluation", "a.onnx", json!({"env_id": "E", "seed": seed, "returns": returns}))]
    };
    check(&run(0, 0.0), &run(0, 10.0), "").exits(1).prints(&["4 paired seeds", "-160.00"]);
    check(&run(0, 0.0), &run(0, 5.0), "").exits(0);
    check(&run(0, 0.0), &run(0, 10.0), "--reward-tolerance 12").exits(0);
    check(&run(0, 0.0), &run(50, 10.0), "").exits(0).prints(&["4 episodes", "too noisy"]);
}

#[test]
fn renamed_models_are_never_crossed() {
    let old = [timed("x/v1_big.onnx", 9.0), timed("x/v1_small.onnx", 1.0)];
    check(&old, &[timed("y/v2_small.onnx", 1.0), timed("y/v2_big.onnx", 9.0)], "").exits(0);
    let new = [timed("c.onnx", 1.0), timed("d.onnx", 9.0)];
    check(&old, &new, "").exits(2).says(&["--rename"]);
    check(&old, &new, "--rename x/v1_big.onnx d.onnx").exits(0);
    let old = [timed("a", 1.0), on_ort(timed("a", 1.0)), timed("b", 1.0)];
    let new = [timed("a", 1.0), on_ort(timed("b", 1.0)), timed("b", 1.0)];
    check(&old, &new, "").exits(2).says(&["a (ort, batch 1) has no new result"]);
}

#[test]
fn each_device_is_held_to_its_own_baseline_and_a_change_is_warned_of() {
    let on = |device: &str, mode: &str, ms| {
        with(timed("a.onnx", ms), json!({"device": device, "platform": {"power_mode": mode}}))
    };
    let old = [on("nano", "5W", 9.0), on("orin", "MAXN", 1.0)];
    let new = [on("orin", "15W", 1.0), on("nano", "5W", 9.0)];
    check(&old, &new, "").exits(0).says(&["power mode was MAXN and is 15W"]);
    check(&old, &new[..1], "").exits(2).says(&["on nano has no new result"]);
    check(&old[..1], &new[..1], "").exits(0).says(&["device was nano and is orin"]);
}

#[test]
fn nothing_that_was_lost_passes_silently() {
    let old = [timed("a.onnx", 1.0), on_ort(timed("a.onnx", 1.0))];
    check(&old, &old[..1], "").exits(2).says(&["has no new result"]).prints(&["Incomplete"]);
    check(&old, &old[..1], "--allow-missing").exits(0).says(&["warning", "has no new result"]);
    let crashed = [old[0].clone(), on_ort(record("error", "a.onnx", json!({"message": "crash"})))];
    check(&old, &crashed, "--allow-missing").exits(2).says(&["crash"]);
    check(&crashed, &crashed, "").exits(0).says(&["failed in the baseline too"]);
    check(&old[..1], &[old[0].clone(), json!("text")], "").exits(2).says(&["new.jsonl: line 2"]);
    check(&old, &[], "--allow-missing").exits(2).says(&["holds no records"]);
    check(&old[..1], &old[1..], "--allow-missing").exits(2).says(&["no result in common"]);
    check(&old, &[timed("a.onnx", -1.0)], "").exits(2).says(&["impossible"]);
    let other = with(old[0].clone(), json!({"model": {"path": "a.onnx", "sha256": "new"}}));
    check(&old[..1], &[old[0].clone(), other], "").exits(2).says(&["two versions"]);
}

#[test]
fn the_winner_of_a_tuning_and_the_verdict_of_a_comparison_are_judged() {
    let form = |mode: &str, chosen: bool, ms| {
        record(
            "candidate",
            "a.onnx",
            json!({"mode": mode, "chosen": chosen, "latency": latency(ms)}),
        )
    };
    let old = [form("static", true, 1.0), form("fp32", false, 2.0)];
    let new = [form("static", false, 1.0), on_ort(form("fp32", true, 2.0))];
    check(&old, &new, "").exits(1).says(&["form was static and is fp32"]);
    check(&old, &new[..1], "").exits(1).prints(&["Failed", "no form of the model"]);
    let compared = |verdict: &str| [record("comparison", "a.onnx", json!({"verdict": verdict}))];
    check(&compared("pass"), &compared("fail"), "").exits(1).prints(&["from pass to fail"]);
}

#[test]
fn real_records_are_checked_through_a_pipe() {
    let sandbox = Sandbox::default();
    let evaluate = "rldb evaluate pendulum.onnx --env Pendulum-v1 --n-episodes 4";
    sandbox.run(&format!("{evaluate} > old.jsonl")).exits(0);
    let run = sandbox.run(&format!("{evaluate} | rldb-report check --baseline=old.jsonl -"));
    run.exits(0).prints(&["4 paired seeds", "Passed: 1 within"]);
}

#[test]
fn records_with_only_the_promised_fields_are_still_judged() {
    let timed = |factor: f64, samples: &[f64]| {
        let mut latency = json!({"throughput_fps": 1, "latencies_ms": samples});
        for (fields, ms) in [("mean std min p50", 1.0), ("p90 p95", 1.6), ("p99 p999 max", 9.0)] {
            fields.split(' ').for_each(|it| latency[format!("{it}_ms")] = json!(ms * factor));
        }
        [json!({"schema": 1, "kind": "benchmark", "batch_size": 1, "latency": latency})]
    };
    check(&timed(1.0, &[]), &timed(1.0, &[]), "").exits(0);
    check(&timed(1.0, &[]), &timed(2.0, &[]), "").exits(1);
    check(&timed(1.0, &[0.5, 1.0, 9.0]), &timed(2.0, &[1.0, 2.0, 18.0]), "").exits(1);
    let earned =
        |returns: [i32; 4]| [json!({"schema": 1, "kind": "evaluation", "returns": returns})];
    let old = earned([10, 290, 120, 180]);
    check(&old, &old, "").exits(0);
    check(&old, &earned([-10, 270, 100, 160]), "").exits(1).prints(&["4 paired episodes"]);
    check(&old, &earned([270, 100, -10, 160]), "").exits(0);
}

#[test]
fn nan_actions_and_a_loss_in_a_lone_episode_never_pass() {
    let sound = [timed("a.onnx", 1.0)];
    let broken = [with(timed("a.onnx", 0.5), json!({"non_finite_runs": 7}))];
    check(&sound, &broken, "").exits(1).prints(&["NaN actions from 0 to 7"]);
    let giving = |runs| [with(timed("a.onnx", 1.0), json!({ "non_finite_runs": runs }))];
    check(&giving(1), &giving(400), "").exits(1);
    check(&giving(7), &giving(7), "").exits(0).prints(&["with doubts"]);
    let earned = |reward: i32| [record("evaluation", "a.onnx", json!({"returns": [reward]}))];
    check(&earned(500), &earned(9), "").exits(2).says(&["run more episodes"]);
}

#[test]
fn strict_fails_on_whatever_was_not_judged() {
    let old = [timed("a.onnx", 1.0)];
    let more = [old[0].clone(), on_ort(old[0].clone())];
    check(&old, &more, "").exits(0).prints(&["with doubts", "1 without a result in the baseline"]);
    check(&old, &more, "--strict").exits(1);
    let crashed = [old[0].clone(), on_ort(record("error", "a.onnx", json!({"message": "crash"})))];
    check(&crashed, &crashed, "--strict").exits(1);
    check(&old, &old, "--strict").exits(0);
    check(&old, &old, "--strict old.jsonl").exits(2).says(&["compared with itself"]);
}

#[test]
fn an_engine_that_is_cached_now_repeats_the_one_that_was_built() {
    let loaded = |how| {
        with(timed("a.onnx", 1.0), json!({"backend": {"name": "t", "options": {"engine": how}}}))
    };
    let run = check(&["built", "cached"].map(loaded), &["cached"; 2].map(loaded), "");
    run.exits(0).prints(&["2 runs"]);
}

#[test]
fn a_kept_pass_does_not_outlive_a_check_that_had_nothing_to_judge() {
    let sandbox = Sandbox::default();
    sandbox.write("old é.jsonl", timed("a.onnx", 1.0).to_string());
    let check = "rldb-report check --baseline 'old é.jsonl' - -o 'mon résumé.md'";
    sandbox.run(&format!("cat old*.jsonl | {check}")).exits(0);
    assert!(sandbox.text("mon résumé.md").contains("Passed"));
    sandbox.run(&format!("true | {check}")).exits(2).says(&["holds no records"]);
    let kept = sandbox.text("mon résumé.md");
    assert!(kept.starts_with("Incomplete") && kept.contains("holds no records"), "{kept}");
}

fn candidate(mode: &str, chosen: bool, verdict: &str) -> Value {
    record("candidate", "b.onnx", json!({"mode": mode, "chosen": chosen, "verdict": verdict}))
}

#[test]
fn a_verdict_that_is_no_pass_fails_whatever_the_baseline_holds() {
    let compared = |verdict| record("comparison", "b.onnx", json!({"verdict": verdict}));
    let verified = |passed| record("verification", "b.onnx", json!({"passed": passed}));
    let exported = |passed| record("model", "b.onnx", json!({"passed": passed}));
    let tuned = |verdict| candidate("fp32", true, verdict);
    let timing = timed("a.onnx", 1.0);
    for (good, bad, allowed_status) in [
        (compared("pass"), compared("fail"), 1),
        (compared("pass"), compared("caution"), 0),
        (verified(true), verified(false), 1),
        (exported(true), exported(false), 1),
        (tuned("pass"), tuned("fail"), 1),
        (tuned("pass"), tuned("caution"), 0),
        (tuned("pass"), candidate("fp32", false, "pass"), 1),
    ] {
        let [old, new] = [&good, &bad].map(|own| [timing.clone(), own.clone()]);
        for baseline in [&old[..], &old[..1], &new] {
            check(baseline, &new, "").exits(1).prints(&["Failed", "b.onnx (", " got "]);
            check(baseline, &new, "--allow-caution").exits(allowed_status);
        }
        check(&old[..1], &new[1..], "").exits(1);
        check(&new, &old, "").exits(0);
        check_alone(&[good.clone(), bad.clone(), good.clone()], "").exits(1);
        check_alone(&[bad], "--strict --allow-caution").exits(allowed_status);
        check_alone(&[good], "--strict").exits(0).prints(&["Passed: 1 with the verdict pass"]);
    }
    check_alone(&[compared("caution")], "").exits(1).prints(&["--allow-caution"]);
    check_alone(&[candidate("static", false, "fail"), tuned("pass")], "").exits(0);
}

#[test]
fn without_a_baseline_only_verdicts_can_pass() {
    let (passed, timing) = (candidate("fp32", true, "pass"), timed("a.onnx", 1.0));
    check_alone(std::slice::from_ref(&timing), "").exits(2).says(&["no verdict", "--baseline"]);
    let both = [passed.clone(), timing.clone()];
    check_alone(&both, "").exits(0).prints(&["with doubts"]).says(&["a.onnx", "not judged"]);
    check_alone(&both, "--strict").exits(1);
    let broken = [passed.clone(), with(timing, json!({"non_finite_runs": 7}))];
    check_alone(&broken, "").exits(1).prints(&["7 of its runs gave NaN"]);
    check(&both[..1], &broken, "").exits(1);
    let quantized = record("model", "q.onnx", json!({"quantization": {"not_judged": "no data"}}));
    check_alone(&[passed.clone(), quantized], "--strict").exits(1).says(&["q.onnx is not judged"]);
    let crash = record("error", "a.onnx", json!({"message": "crash"}));
    check_alone(&[passed, crash], "").exits(2).says(&["crash"]);
}

#[test]
fn returns_from_another_time_limit_or_environment_are_not_compared() {
    let earned = |fields| {
        [with(record("evaluation", "a.onnx", json!({"env_id": "E", "returns": [1, 2]})), fields)]
    };
    let given = |key: &str, value: &str| earned(json!({"options": {key: value}}));
    let usual = earned(json!({}));
    for (other, name) in [
        (given("max_episode_steps", "10"), "max_episode_steps"),
        (given("env_kwargs", r#"{"g":1}"#), "env_kwargs"),
        (given("env_header", "env = Mine()"), "env_header"),
        (earned(json!({"wrappers": ["Atari"]})), "wrappers"),
        (earned(json!({"env_id_used": "E-v2"})), "E-v2"),
    ] {
        check(&usual, &other, "--allow-missing").exits(2).says(&["cannot be compared", name]);
        check(&other, &usual, "").exits(2).prints(&["Incomplete"]);
        check(&other, &other, "--strict").exits(0);
    }
    let [old, same, other] =
        [r#"{"g":10,"m":[1]}"#, r#"{"m":[1.0],"g":10.0}"#, r#"{"g":10.5,"m":[1]}"#]
            .map(|kwargs| given("env_kwargs", kwargs));
    check(&old, &same, "").exits(0);
    check(&old, &other, "").exits(2);
    check(&usual, &given("n_episodes", "2"), "").exits(0);
}

#[test]
fn a_real_failed_verify_and_really_shortened_episodes_do_not_pass() {
    let sandbox = Sandbox::default();
    let evaluate = "rldb evaluate pendulum.onnx --env Pendulum-v1 --n-episodes 4";
    sandbox.run(&format!("{evaluate} > old.jsonl")).exits(0);
    let short = format!("{evaluate} --max-episode-steps 10");
    let run = sandbox.run(&format!("{short} | rldb-report check --baseline old.jsonl -"));
    assert!(!run.exits(2).says(&["max_episode_steps"]).stdout.contains("better"));

    let rows = [("observations", floats(&[1, 3], &[1.0, 0.0, 0.0]))];
    sandbox.arrays("wrong.npz", &[rows, [("actions", floats(&[1, 1], &[9.0]))]].concat());
    let verify = "rldb verify pendulum.onnx --backend native --golden wrong.npz";
    sandbox.run(&format!("(cat old.jsonl; {verify}) > new.jsonl")).exits(1);
    for baseline in ["", "--baseline old.jsonl"] {
        let run = sandbox.run(&format!("rldb-report check new.jsonl {baseline}"));
        run.exits(1).prints(&["pendulum.onnx (verify, native) got fail"]);
    }
}
