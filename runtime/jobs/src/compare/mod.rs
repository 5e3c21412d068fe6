//! `rldb compare`: whether a candidate can stand in for a reference, and what is gained by it.

mod acting;
mod chunks;
mod episodes;
mod judging;
mod metadata;
mod subject;

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use rldb_policy::internal::BackendChoice;

pub(crate) use self::acting::{Difference, act_soundly, warning_of_few};
pub(crate) use self::episodes::{ClosedLoopResult, SeededEpisodes};
pub use self::judging::Criteria;
pub(crate) use self::judging::{USUAL_SAMPLES, compare};
pub(crate) use self::subject::PolicyUnderTest;
use crate::address::ask_server;
use crate::closed_loop::{EnvOptions, Lateness};
use crate::{Backends, Job, ModelOptions};

pub struct Settings {
    pub reference: String,
    /// Without one, it is the reference on a second backend.
    pub candidate: Option<String>,
    pub model_options: ModelOptions,
    pub backends: Backends,
    /// `None` leaves reward out, even where a model names its environment.
    pub env: Option<EnvOptions>,
    pub observations: Option<PathBuf>,
    pub criteria: Criteria,
    /// Each gives a comparison of its own. With one model on one backend, only the candidate is late.
    pub delays_ms: Vec<f64>,
}

pub fn run(job: &mut Job, settings: &Settings) -> Result<()> {
    let choices = match (&settings.backends.choices[..], &settings.candidate) {
        (choices, _) if choices.contains(&BackendChoice::All) => None,
        ([only], candidate) if candidate.is_some() || !settings.delays_ms.is_empty() => {
            Some([only.clone(), only.clone()])
        }
        ([first, second], _) => Some([first.clone(), second.clone()]),
        _ => None,
    };
    let choices = choices.context(
        "name two models, or one with two backends as in --backend native --backend ort, or one \
         with --delay-ms",
    )?;
    job.python = settings.env.as_ref().and_then(|env| env.python.clone());
    let paths = [&*settings.reference, settings.candidate.as_ref().unwrap_or(&settings.reference)];
    let mut open = |path| job.open_model(path, &settings.model_options.for_one_of(path, &paths));
    let mut models = [open(paths[0])?, open(paths[1])?];
    // A source is played in the steps that `tune` stored in the form that was made from it.
    let steps = [models[0].chunk_steps()?, models[1].chunk_steps()?];
    for (side, model) in models.iter_mut().enumerate() {
        model.options.chunk_steps = steps[side].or(steps[1 - side]);
    }
    let models = models.map(Rc::new);
    let file = settings.observations.as_deref();
    let file = file
        .map(|path| {
            job.read_observations_in(path, &models[0], settings.env.as_ref(), &settings.backends)
        })
        .transpose()?;
    let sides = crate::sharing::for_pair(&settings.backends, &choices, [&models[0], &models[1]]);
    for (side, backends) in sides.iter().enumerate() {
        if let Some(env) = settings.env.as_ref().filter(|_| models[side].server().is_some()) {
            // This notes the file's shapes, for a server that describes none.
            file.as_ref().map(|file| file.plan(&models[side], None)).transpose()?;
            ask_server(job, &models[side], backends, env, &models[1 - side])?;
        }
    }
    let mut subjects = Vec::new();
    for (side, backends) in sides.iter().enumerate() {
        job.model = Some(models[side].id.clone());
        let find = |env: &EnvOptions| env.find(&[&models[side], &models[1 - side]]);
        let environment = settings.env.as_ref().map(find).transpose()?.flatten();
        let started =
            PolicyUnderTest::start(job, &models[side], backends, environment, file.as_ref())?;
        let Some(subject) = started else { return Ok(()) };
        subjects.push(subject);
    }
    let Ok(mut pair) = <[PolicyUnderTest; 2]>::try_from(subjects) else { return Ok(()) };
    // The same actions earn another reward in other steps, and only episodes show that.
    ensure!(
        pair[1].environment.is_some() || steps.contains(&None) || steps[0] == steps[1],
        "it plays another number of steps of each chunk than the reference; add --env to judge \
         that, or --chunk-steps to compare only their actions"
    );
    if settings.delays_ms.is_empty() {
        return compare(job, pair, file.as_ref(), &settings.criteria, None);
    }
    ensure!(pair[1].environment.is_some(), "--delay-ms needs an environment; add --env");
    // To delay one policy twice and compare the two would pass whatever the delay does to it.
    let is_against_itself = models[0].id.sha256.is_some()
        && models[0].id.sha256 == models[1].id.sha256
        && pair[0].runner.backend.id == pair[1].runner.backend.id
        || settings.candidate.is_none() && settings.backends.choices.len() == 1;
    let first_late = usize::from(is_against_itself);
    for side in &mut pair[first_late..] {
        let ready = side.environment.as_ref().map(|it| it.ready_for_delay(side.actor()));
        side.environment = ready.transpose()?;
    }
    for &ms in &settings.delays_ms {
        // A comparison ends by timing its two sides, which uses them up.
        let mut copies = [pair[0].alongside(&models[0])?, pair[1].alongside(&models[1])?];
        for side in &mut copies[first_late..] {
            side.environment = side.environment.as_ref().map(|it| it.delayed(Lateness::Ms(ms)));
        }
        compare(job, copies, file.as_ref(), &settings.criteria, None)?;
    }
    Ok(())
}
