//! The environment for a model: what its metadata says, and what the flags say instead.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rldb_env::gymnasium::Atari;
use rldb_env::{Padding, Setup, StackAxis, Wrapper};
use rldb_onnx::metadata;
use serde_json::{Map, Value};

use crate::model_file::ModelFile;

const BUILT_IN_EPISODES: u64 = 1000;
const OTHER_EPISODES: u64 = 100;
/// For an environment with no limit of its own.
const FALLBACK_MAX_STEPS: u64 = 100_000;

/// What the user says about the environment.
#[derive(Debug, Clone, Default)]
pub struct EnvOptions {
    pub id: Option<String>,
    /// Python code that sets `env`.
    pub header: Option<String>,
    /// A JSON object.
    pub kwargs: Option<String>,
    pub packages: Vec<String>,
    pub ignores_listed_wrappers: bool,
    pub atari: bool,
    pub time_feature: bool,
    pub frame_stack: Option<usize>,
    pub scale_pixels: bool,
    pub n_envs: Option<usize>,
    /// How many batches of environments run at once. By default, one for each CPU.
    pub threads: Option<usize>,
    pub max_episode_steps: Option<u64>,
    pub python: Option<PathBuf>,
    pub timeout: Duration,
}

#[derive(Debug, Clone)]
pub struct World {
    /// As the user or the model gave it. A header has none.
    pub name: Option<String>,
    pub setup: Setup,
    pub(crate) warnings: Vec<String>,
    options: EnvOptions,
}

impl EnvOptions {
    /// `models` are asked in order for the environment, and for the wrappers.
    pub(crate) fn find(&self, models: &[&ModelFile]) -> Result<Option<World>> {
        ensure!(self.id.is_none() || self.header.is_none(), "give --env or --env-header, not both");
        let naming = models.iter().find(|model| model.metadata(metadata::ENV_ID).is_some());
        let named = naming.and_then(|model| model.metadata(metadata::ENV_ID));
        let id = self.id.as_deref().or(named).filter(|_| self.header.is_none());
        if id.is_none() && self.header.is_none() {
            return Ok(None);
        }
        if let (None, Some(id)) = (&self.id, id) {
            ensure!(
                !id.contains(':'),
                "it names the environment '{id}', which would import a Python module; if you \
                 trust that, pass it as --env"
            );
        }
        let mut setup = Setup::default();
        let holder = naming.or(models.first());
        let mut stored = holder.and_then(|model| model.metadata(metadata::ENV_KWARGS));
        // Another environment may not know them.
        let is_another =
            self.header.is_some() || (named.is_some() && id.map(family) != named.map(family));
        let left_out = stored.take_if(|_| is_another).filter(|_| self.kwargs.is_none());
        let warnings = Vec::from_iter(left_out.map(|kwargs| {
            format!(
                "it was trained with the arguments {kwargs}, which this environment was not \
                 given; pass those that apply in --env-kwargs, or in the header"
            )
        }));
        for text in stored.into_iter().chain(self.kwargs.as_deref()) {
            let kwargs = serde_json::from_str(text).ok().and_then(into_object);
            setup.gymnasium.kwargs.extend(kwargs.with_context(|| {
                format!(
                    "the environment's arguments {text} are no JSON object such as {{\"g\": 9.8}}"
                )
            })?);
        }
        let request = &mut setup.gymnasium;
        (request.id, request.header) = (id.map(String::from), self.header.clone());
        (request.packages, request.python) = (self.packages.clone(), self.python.clone());
        request.timeout_s = self.timeout.as_secs_f64();
        request.wants_masks = models.first().is_some_and(|model| model.takes_masks());
        self.add_wrappers(&mut setup, models)?;
        Ok(Some(World { name: id.map(String::from), setup, warnings, options: self.clone() }))
    }

    pub(crate) fn require(&self, models: &[&ModelFile]) -> Result<World> {
        self.find(models)?.with_context(|| {
            format!(
                "it names no environment; add --env with one of {} or any Gymnasium id, or \
                 --env-header",
                rldb_env::built_in::ids().join(", ")
            )
        })
    }

    pub(crate) fn changes_observations(&self) -> bool {
        let wraps = self.atari || self.time_feature || self.scale_pixels;
        wraps || self.frame_stack.is_some() || self.header.is_some() || self.kwargs.is_some()
    }

    fn add_wrappers(&self, setup: &mut Setup, models: &[&ModelFile]) -> Result<()> {
        let listed = models.iter().find_map(|model| model.metadata(metadata::WRAPPERS));
        if let Some(listed) = listed.filter(|_| !self.ignores_listed_wrappers) {
            setup.add_listed_wrappers(listed).map_err(|error| {
                anyhow::anyhow!(
                    "{error:#}; apply the wrappers yourself, as in `rldb evaluate --no-wrappers \
                     --env-header CODE`"
                )
            })?;
        }
        let wrappers = &mut setup.wrappers;
        if self.atari && setup.gymnasium.atari.is_none() {
            setup.gymnasium.atari = Some(Atari::default());
            wrappers.insert(0, Wrapper::WARP);
        }
        let find_stack = |all: &[Wrapper]| all.iter().position(|w| matches!(w, Wrapper::Stack(_)));
        if self.time_feature && !wrappers.iter().any(|w| matches!(w, Wrapper::TimeFeature { .. })) {
            wrappers.insert(find_stack(wrappers).unwrap_or(wrappers.len()), Wrapper::TIME_FEATURE);
        }
        match (find_stack(wrappers).map(|at| &mut wrappers[at]), self.frame_stack) {
            (Some(Wrapper::Stack(stacking)), Some(count)) => stacking.count = count,
            (None, Some(count @ 2..)) => wrappers.push(Wrapper::stack(count)),
            (None, None) if self.atari => wrappers.push(Wrapper::stack(4)),
            _ => {}
        }
        wrappers.extend(self.scale_pixels.then_some(Wrapper::Scale));
        if models.first().is_some_and(|model| model.metadata(metadata::RAW_FRAMES).is_some()) {
            take_raw_frames(wrappers);
        }
        Ok(())
    }
}

/// An id without its version.
fn family(id: &str) -> &str {
    id.rsplit_once("-v").map_or(id, |(family, _)| family)
}

fn into_object(value: Value) -> Option<Map<String, Value>> {
    if let Value::Object(object) = value { Some(object) } else { None }
}

/// Grey and resize are in the graph, which takes whole frames on an axis of their own.
fn take_raw_frames(wrappers: &mut Vec<Wrapper>) {
    wrappers.retain(|wrapper| !matches!(wrapper, Wrapper::Warp { .. }));
    for wrapper in wrappers {
        if let Wrapper::Stack(stacking) = wrapper {
            stacking.axis = StackAxis::New;
            if let Padding::Values(fill) = &mut stacking.padding {
                fill.clear();
            }
        }
    }
}

impl World {
    pub fn default_episodes(&self) -> u64 {
        if self.setup.is_built_in() { BUILT_IN_EPISODES } else { OTHER_EPISODES }
    }

    /// For a verdict in an environment that the user did not ask for.
    pub fn with_way_out(&self, error: anyhow::Error) -> anyhow::Error {
        match self.options.id.is_none() && self.options.header.is_none() {
            true => {
                anyhow::anyhow!("{error:#} (--no-env leaves out the environment that it names)")
            }
            false => error,
        }
    }

    /// One environment at a time, as for something that is watched.
    pub fn alone(mut self) -> World {
        self.options.n_envs = Some(1);
        self
    }

    /// How many environments each worker gets, for at most `episodes`.
    pub(super) fn shares(&self, episodes: u64) -> Vec<usize> {
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = self.options.threads.unwrap_or(cpus);
        // The user's own may be a robot, or a simulator that can be opened once.
        let is_users = self.name.as_ref().is_none_or(|id| id.contains(':'))
            || !self.options.packages.is_empty();
        let each = if self.setup.is_built_in() { 32 } else { 8 };
        let total = self.options.n_envs.unwrap_or(if is_users { 1 } else { each * threads });
        let total = total.min(usize::try_from(episodes).unwrap_or(usize::MAX));
        (0..threads.min(total))
            .map(|worker| (total - worker).div_ceil(threads.min(total)))
            .collect()
    }

    pub(crate) fn max_steps(&self, own_limit: Option<u64>) -> u64 {
        let fallback = if own_limit.is_some() { u64::MAX } else { FALLBACK_MAX_STEPS };
        self.options.max_episode_steps.unwrap_or(fallback)
    }

    pub(super) fn timeout(&self) -> Duration {
        self.options.timeout
    }

    /// The settings that change a result, for a record's `options`.
    pub fn as_options(&self) -> Vec<(&'static str, Option<String>)> {
        let request = &self.setup.gymnasium;
        let kwargs = Some(Value::Object(request.kwargs.clone()).to_string());
        vec![
            ("env", self.name.clone()),
            ("env_header", request.header.clone()),
            ("env_kwargs", kwargs.filter(|_| !request.kwargs.is_empty())),
            ("max_episode_steps", self.options.max_episode_steps.map(|steps| steps.to_string())),
        ]
    }
}
