//! What `--backend` and its options ask for.

mod search;

use std::time::Duration;

use anyhow::{Result, ensure};
use rldb_platform::Scheduling;

pub use self::search::{Attempt, identity};
use crate::runner::Runner;

const GPU_INDEX: &str = "gpu_index";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Choice {
    /// The first that runs the model.
    Auto,
    /// Each that is available and accepts the model.
    All,
    /// A name or a path. It is an error if this one cannot run.
    Named(String),
}

#[derive(Debug, Clone)]
pub struct BackendOption {
    /// Without one, the option goes to each backend that knows its key.
    pub backend: Option<String>,
    pub key: String,
    pub value: String,
}

/// Which backends to use, and how.
#[derive(Debug, Clone)]
pub struct Backends {
    pub choices: Vec<Choice>,
    pub options: Vec<BackendOption>,
    /// For those that have the option `gpu_index`.
    pub gpu_index: Option<u32>,
    pub threads: usize,
    /// How long a backend may stay silent before it counts as hung.
    pub timeout: Duration,
    pub scheduling: Scheduling,
}

/// What was asked for, as far as it can change a result.
impl std::fmt::Display for Backends {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for choice in &self.choices {
            f.write_str(if let Choice::Named(name) = choice { name } else { "auto" })?;
        }
        self.options.iter().try_for_each(|option| write!(f, " {}={}", option.key, option.value))
    }
}

impl Backends {
    /// The GPU that was named, by its own flag or as a backend's option.
    pub fn chosen_gpu(&self) -> Result<Option<u32>> {
        let option = self.options.iter().rfind(|option| option.key == GPU_INDEX);
        let as_option = option.and_then(|option| option.value.parse().ok());
        ensure!(
            self.gpu_index.zip(as_option).is_none_or(|(flag, option)| flag == option),
            "--gpu-index and the option gpu_index name different GPUs; drop one"
        );
        Ok(self.gpu_index.or(as_option.filter(|&index| index > 0)))
    }

    pub(crate) fn require_one(&self) -> Result<()> {
        let is_one = matches!(self.choices[..], [Choice::Auto | Choice::Named(_)]);
        ensure!(is_one, "this command runs on one backend; name one with --backend");
        Ok(())
    }

    /// Just the backend that is running there, with the options that it was given.
    pub(crate) fn same_as(&self, runner: &Runner) -> Backends {
        let id = &runner.backend.id;
        let mut same = self.only(Choice::Named(id.path.clone().unwrap_or(id.name.clone())));
        let is_given = |option: &BackendOption| id.options.get(&option.key) == Some(&option.value);
        same.options.retain(|option| {
            is_given(option) && option.backend.as_ref().is_none_or(|name| *name == id.name)
        });
        same
    }

    /// One of the choices, without the options that are addressed to another.
    pub(crate) fn only(&self, choice: Choice) -> Backends {
        let is_others = |name: &String| {
            let named = Choice::Named(name.clone());
            named != choice && self.choices.contains(&named)
        };
        let mut only = Backends { choices: vec![choice.clone()], ..self.clone() };
        only.options.retain(|option| !option.backend.as_ref().is_some_and(is_others));
        only
    }
}
