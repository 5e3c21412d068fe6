//! Missing statistics and another agent's. `tests/python` tries agents that SB3 really trained.

use rldb_tests::{Run, Sandbox, files_under, reference_data};

use crate::export::{rezip, sandbox};

/// Pickles as NumPy and SB3 write them, made of fakes so that neither has to be installed.
const PICKLES: &str = "
import pickle, struct, sys, types
def made_by(module, name, arguments, state=None):
    for package in (module.split('.')[0], module):
        home = sys.modules.setdefault(package, types.ModuleType(package))
    maker = vars(home).setdefault(name, type(name, (), {'__module__': module}))
    return type('Fake', (), {'__reduce__': lambda _: (maker, arguments, state)})()
def array(values, shape=(1, 3), code='f'):
    dtype = made_by('numpy', 'dtype', ('f4' if code == 'f' else 'f8',), (3, '<'))
    return made_by('numpy', '_frombuffer', (struct.pack(f'3{code}', *values), dtype, shape, 'C'))
def last(seen, original, code='f', **settings):
    members['data'] = json.dumps(json.loads(members['data']) | settings)
    set_pickle('_last_obs', pickle.dumps(array(seen)))
    set_pickle('_last_original_obs', pickle.dumps(array(original, code=code)))
def statistics(mean, old_obs, count=1e6, **more):
    moments = {'mean': array(mean, (3,)), 'var': array([0.25] * 3, (3,)), 'count': count}
    state = {'norm_obs': True, 'clip_obs': 10.0, 'epsilon': 0.0, 'old_obs': array(old_obs)} | more
    state['obs_rms'] = made_by('sb3', 'RunningMeanStd', (), moments)
    open('changed.vecnormalize.pkl', 'wb').write(pickle.dumps(made_by('sb3', 'VecNormalize', (), state)))
";

/// `pendulum.zip` is an off-policy agent whose observations lie within ±[1, 1, 8].
fn export(change: &str, flags: &str) -> Run {
    let sandbox = sandbox();
    rezip(&sandbox, &format!("{PICKLES}\n{change}"));
    sandbox.run(&format!("rldb export changed.zip -o out.onnx {flags}"))
}

#[track_caller]
fn is_silent(run: Run) {
    assert_eq!(run.exits(0).only("model")["warnings"], serde_json::json!([]));
}

#[test]
fn an_agent_that_shows_vecnormalize_is_refused_without_its_statistics() {
    for change in [
        "last([0.1, 0.2, 0.3], [0.6, 0.8, 3], gae_lambda=1)",
        "last([0.1, 0.2, 0.3], [0.6, 0.8, 3], n_delta=8)",
        // Loading an agent to go on with it clears its last observation.
        "members['data'] = json.dumps(json.loads(members['data']) | {'gae_lambda': 1, '_last_obs': None})",
        "last([1.7, 0.2, 0.3], [0.6, 0.8, 3])",
        "last([0.1, 0.2, 0.3], [0.6, 0.8, 3], code='d')",
    ] {
        export(change, "").exits(2).says(&["under VecNormalize", "--vecnormalize FILE"]);
        is_silent(export(change, "--vecnormalize none"));
    }
}

#[test]
fn an_off_policy_agent_is_passed_in_silence_only_if_its_last_observation_looks_raw() {
    for raw in ["[0.8, -0.6, 0], [0.6, 0.8, 3]", "[0.5, 0.4, 3.2], [0.5001, 0.5, 3]"] {
        is_silent(export(&format!("last({raw})"), ""));
    }
    // The second is an environment that leaves its own bounds.
    for unclear in ["[0.1, 0.2, 0.3], [0.6, 0.8, 3]", "[1.7, 0.2, 0.3], [1.6, 0.8, 3]"] {
        let change = format!("last({unclear})");
        export(&change, "").exits(0).says(&["cannot tell", "--vecnormalize"]);
        is_silent(export(&change, "--vecnormalize none"));
    }
}

#[test]
fn statistics_are_held_against_what_the_agent_saw_last() {
    // With a deviation of 0.5, a mean of [0.5, 0.5, 2.5] makes the one of the other.
    let (seen, raw, elsewhere) = ("[0.2, 0.6, 1]", "[0.6, 0.8, 3]", "[0, 1, 0]");
    let off_policy = format!("last({seen}, {raw})");
    let on_policy = format!("last({seen}, {elsewhere}, gae_lambda=1)");
    let ars = format!("last([0, 0, 0], {raw}, n_delta=8)");
    let discrete = "action_space=made_by('gym.spaces', 'Discrete', (), {'n': 3})";
    let with = |agent: &str, statistics: &str| format!("{agent}; statistics({statistics})");
    let named = "--vecnormalize changed.vecnormalize.pkl";
    for own in [
        with(&off_policy, &format!("[0.5, 0.5, 2.5], {elsewhere}")),
        with(&on_policy, &format!("[0.5, 0.5, 2.5], {raw}")),
        with(&ars, &format!("[0.5, 0.5, 2.5], {raw}")),
    ] {
        is_silent(export(&own, ""));
    }
    for unclear in [
        with(&off_policy, &format!("[0.58, 0.5, 2.5], {elsewhere}")),
        with(&on_policy, &format!("[0, 0, 0], {raw}")),
        with(&ars, &format!("[0.5, 0.5, 2.5], {raw}, count=1.0")),
    ] {
        export(&unclear, "").exits(0).says(&["changed.vecnormalize.pkl", "cannot tell"]);
        is_silent(export(&unclear, named));
    }
    for (foreign, reason) in [
        (with(&off_policy, &format!("[0, 0, 0], {raw}")), "last observation"),
        (with("pass", &format!("[0, 0, 0], {raw}")), "last observation"),
        (with(&on_policy, &format!("[0, 0, 0], {raw}, {discrete}")), "other spaces"),
    ] {
        export(&foreign, "").exits(2).says(&["changed.vecnormalize.pkl", reason, "--vecnormalize"]);
        export(&foreign, named).exits(0).says(&["built in as asked", reason]);
        is_silent(export(&foreign, "--vecnormalize none"));
    }
}

#[test]
fn an_export_through_python_is_refused_before_python_starts() {
    let sandbox = sandbox();
    let line =
        "mv ppo_vecnormalize.vecnormalize.pkl stats && cp ppo_custom_extractor.zip pendulum.zip";
    sandbox.run(line).exits(0);
    rezip(&sandbox, &format!("{PICKLES}\nlast([0.1, 0.2, 0.3], [0.6, 0.8, 3])"));
    let line = "rldb export changed.zip -o out.onnx --allow-code --python /no/python";
    sandbox.run(line).exits(2).says(&["under VecNormalize"]);
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn no_agent_in_the_reference_data_loses_its_statistics_in_silence() {
    let statistics = files_under(&reference_data().join("zoo"), "vecnormalize.pkl");
    assert!(statistics.len() >= 14);
    for own in &statistics {
        let sandbox = Sandbox::default();
        sandbox.copy(&own.parent().unwrap().with_added_extension("zip"), "agent.zip");
        let run = sandbox.run("rldb export agent.zip");
        assert!(run.stderr.contains("VecNormalize"), "{}", own.display());
        sandbox.copy(own, "vecnormalize.pkl");
        sandbox.run("rldb export agent.zip").exits(0);
    }
}
