//! Which backends the user asks for, and with which options.

use anyhow::{Result, ensure};
use rldb_record::ErrorCode;

use super::{Host, InProcess};
use crate::internal::Policy;

pub(super) const GPU_INDEX: &str = "gpu_index";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BackendChoice {
    /// The first that runs the model, beginning with the one that `tune` chose for it.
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
pub struct Backends<H: Host = InProcess> {
    pub choices: Vec<BackendChoice>,
    pub options: Vec<BackendOption>,
    /// For those that have the option `gpu_index`.
    pub gpu_index: Option<u32>,
    pub threads: usize,
    pub host: H::Settings,
}

impl<H: Host> Clone for Backends<H> {
    fn clone(&self) -> Self {
        self.on(self.host.clone())
    }
}

impl Default for Backends {
    fn default() -> Backends {
        let choices = vec![BackendChoice::Auto];
        Backends { choices, options: Vec::new(), gpu_index: None, threads: 1, host: () }
    }
}

/// What was asked for, as far as it can change a result.
impl<H: Host> std::fmt::Display for Backends<H> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for choice in &self.choices {
            f.write_str(if let BackendChoice::Named(name) = choice { name } else { "auto" })?;
        }
        self.options.iter().try_for_each(|option| write!(f, " {}={}", option.key, option.value))
    }
}

impl<H: Host> Backends<H> {
    /// The same request, for another host.
    pub fn on<Other: Host>(&self, host: Other::Settings) -> Backends<Other> {
        let Backends { choices, options, gpu_index, threads, .. } = self;
        Backends {
            choices: choices.clone(),
            options: options.clone(),
            gpu_index: *gpu_index,
            threads: *threads,
            host,
        }
    }

    /// The GPU that was named, by its index or as a backend's option.
    pub fn chosen_gpu(&self) -> Result<Option<u32>> {
        let option = self.options.iter().rfind(|option| option.key == GPU_INDEX);
        let as_option = option.and_then(|option| option.value.parse().ok());
        ensure!(
            self.gpu_index.zip(as_option).is_none_or(|(index, option)| index == option),
            ErrorCode::Gpu
                .with("the GPU's index and the option gpu_index name different GPUs; drop one")
        );
        Ok(self.gpu_index.or(as_option.filter(|&index| index > 0)))
    }

    pub fn require_one(&self) -> Result<()> {
        let is_one = matches!(self.choices[..], [BackendChoice::Auto | BackendChoice::Named(_)]);
        ensure!(
            is_one,
            ErrorCode::BackendChoice.with("this command runs on one backend; name one")
        );
        Ok(())
    }

    /// Just the backend that is running there, with the options that it was given.
    pub fn same_as(&self, policy: &Policy<H>) -> Self {
        let id = &policy.backend.id;
        let option = |(key, value)| BackendOption { backend: None, key, value };
        Backends {
            choices: vec![BackendChoice::Named(id.path.clone().unwrap_or(id.name.clone()))],
            options: policy.options.iter().cloned().map(option).collect(),
            ..self.clone()
        }
    }

    /// One of the choices, without the options that are addressed to another.
    pub fn only(&self, choice: BackendChoice) -> Self {
        let is_others = |name: &String| {
            let named = BackendChoice::Named(name.clone());
            named != choice && self.choices.contains(&named)
        };
        let mut only = Backends { choices: vec![choice.clone()], ..self.clone() };
        only.options.retain(|option| !option.backend.as_ref().is_some_and(is_others));
        only
    }
}
