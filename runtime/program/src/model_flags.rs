//! The flags of every command that runs a model.

/// Declares a command with its own fields and then the shared flags, since argh cannot embed one
/// struct in another. The command gets `model_options` and `backends` to resolve them.
///
/// The program needs `use rldb_program::values` at its root.
#[macro_export]
#[allow(clippy::crate_in_macro_def, reason = "argh takes a default as text, which has no $crate")]
macro_rules! model_command {
    ($(#[$($attribute:tt)*])* pub struct $name:ident { $($fields:tt)* }) => {
        $crate::import_command! {
            $(#[$($attribute)*])*
            pub struct $name {
                $($fields)*

                /// a backend's name or path, all, or auto for the one that tune chose, else the
                /// first that runs the model; repeatable
                #[argh(option, arg_name = "name", from_str_fn(crate::values::backend))]
                backend: Vec<rldb_jobs::BackendChoice>,

                /// an option for the backends that know it, or for one as in ort:provider=cuda;
                /// repeatable
                #[argh(option, arg_name = "key=value", from_str_fn(crate::values::backend_option))]
                backend_option: Vec<rldb_jobs::BackendOption>,

                /// the most threads that a run may use (default 1)
                #[argh(option, arg_name = "n", from_str_fn(crate::values::threads))]
                threads: Option<usize>,

                /// the shape of one observation, such as 4 or 3,84,84, or INPUT=4 for one of
                /// several (default: from the model)
                #[argh(option, arg_name = "shape", from_str_fn(crate::values::obs_shape))]
                obs_shape: Vec<crate::values::ObsShape>,

                /// seconds that a backend or an environment may stay silent before it is stopped
                /// (default 120)
                #[argh(
                    option,
                    arg_name = "s",
                    default = "crate::values::DEFAULT_TIMEOUT",
                    from_str_fn(crate::values::timeout)
                )]
                timeout: std::time::Duration,
            }
        }

        impl $name {
            fn model_options(&self) -> rldb_jobs::ModelOptions {
                let import = self.import_options(self.obs_shape.clone());
                rldb_jobs::ModelOptions { overrides: self.overrides(), import, ..Default::default() }
            }

            fn backends(&self, default: rldb_jobs::BackendChoice) -> rldb_jobs::Backends {
                let choices = self.backend.clone();
                rldb_jobs::Backends {
                    choices: if choices.is_empty() { vec![default] } else { choices },
                    options: self.backend_option.clone(),
                    gpu_index: None,
                    threads: self.threads.unwrap_or(1),
                    host: rldb_jobs::Launch::unscheduled(self.timeout),
                }
            }
        }
    };
}

/// Declares a command with its own fields, then the flags for what a training library's file does
/// not record, and then the role flags. The command gets `import_options`.
#[macro_export]
#[allow(clippy::crate_in_macro_def, reason = "as for model_command")]
macro_rules! import_command {
    ($(#[$($attribute:tt)*])* pub struct $name:ident { $($fields:tt)* }) => {
        $crate::role_command! {
            $(#[$($attribute)*])*
            pub struct $name {
                $($fields)*

                /// an SB3 agent's normalisation statistics, or none (default: found beside it)
                #[argh(
                    option,
                    arg_name = "file",
                    default = "rldb_jobs::Statistics::Search",
                    from_str_fn(crate::values::statistics)
                )]
                vecnormalize: rldb_jobs::Statistics,

                /// a run's YAML (default: params/agent.yaml beside the checkpoint), or Brax's JSON
                #[argh(option, long = "config", arg_name = "file")]
                run_config: Option<std::path::PathBuf>,

                /// the activation of a checkpoint that has no config, such as elu
                #[argh(option, arg_name = "name")]
                activation: Option<String>,

                /// whether a Brax policy was trained with normalize_observations
                #[argh(option, arg_name = "yes|no", from_str_fn(crate::values::yes_or_no))]
                normalize: Option<bool>,

                /// the observation that a Brax policy reads from a dictionary, such as state
                #[argh(option, arg_name = "key")]
                obs_key: Option<String>,

                /// the environment's lower bound of actions: one value, or one for each
                #[argh(option, arg_name = "x,...", from_str_fn(crate::values::bounds))]
                action_low: Option<crate::values::Bounds>,

                /// the environment's upper bound of actions: one value, or one for each
                #[argh(option, arg_name = "x,...", from_str_fn(crate::values::bounds))]
                action_high: Option<crate::values::Bounds>,
            }
        }

        impl $name {
            fn import_options(
                &self,
                obs_shapes: Vec<crate::values::ObsShape>,
            ) -> rldb_jobs::ImportOptions {
                rldb_jobs::ImportOptions {
                    obs_shapes,
                    vecnormalize: self.vecnormalize.clone(),
                    config: self.run_config.clone(),
                    activation: self.activation.clone(),
                    normalize: self.normalize,
                    obs_key: self.obs_key.clone(),
                    action_low: self.action_low.clone(),
                    action_high: self.action_high.clone(),
                    ..Default::default()
                }
            }
        }
    };
}

/// Declares a command with its own fields and then the flags that override the inferred roles. The
/// command gets `overrides`.
#[macro_export]
#[allow(clippy::crate_in_macro_def, reason = "argh takes a function by its path from the root")]
macro_rules! role_command {
    ($(#[$($attribute:tt)*])* pub struct $name:ident { $($fields:tt)* }) => {
        #[derive(argh::FromArgs)]
        $(#[$($attribute)*])*
        pub struct $name {
            $($fields)*

            /// the input that takes the observation (default: inferred)
            #[argh(option, arg_name = "name")]
            input_name: Option<String>,

            /// the output that is the action (default: inferred); repeat it to join several
            #[argh(option, arg_name = "name")]
            action_output: Vec<String>,

            /// an output that holds logits or Q-values (default: inferred); repeatable
            #[argh(option, arg_name = "name")]
            scores_output: Vec<String>,

            /// feed an input from the last step's output (default: inferred); repeatable
            #[argh(option, arg_name = "in=out", from_str_fn(crate::values::state))]
            state: Vec<(String, String)>,

            /// the input that is 1 at an episode's first step, and then 0 (default: inferred)
            #[argh(option, arg_name = "name")]
            episode_start_input: Option<String>,
        }

        impl $name {
            fn overrides(&self) -> rldb_jobs::Overrides {
                rldb_jobs::Overrides {
                    input_name: self.input_name.clone(),
                    action_outputs: self.action_output.clone(),
                    scores_outputs: self.scores_output.clone(),
                    states: self.state.clone(),
                    episode_start_input: self.episode_start_input.clone(),
                    unused_inputs: Vec::new(),
                }
            }
        }
    };
}
