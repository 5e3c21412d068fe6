//! The flags of the commands that play episodes. Each macro adds to the one before it, and the
//! first to [`model_command`](crate::model_command).

/// How episodes are run. The command gets `episode_options`.
#[macro_export]
#[allow(clippy::crate_in_macro_def, reason = "as for model_command")]
macro_rules! episodes_command {
    ($(#[$($attribute:tt)*])* pub struct $name:ident { $($fields:tt)* }) => {
        $crate::model_command! {
            $(#[$($attribute)*])*
            pub struct $name {
                $($fields)*

                /// environments at once (default: 32 a thread if built in, 8 in Gymnasium, 1 for a
                /// robot, and 1 in all if your own)
                #[argh(option, arg_name = "n", from_str_fn(crate::values::environments))]
                n_envs: Option<usize>,

                /// the threads that share them (default: --threads if given, else one a CPU)
                #[argh(option, arg_name = "n", from_str_fn(crate::values::threads))]
                num_threads: Option<usize>,

                /// cut episodes off here (default 100000 where the environment has no limit)
                #[argh(option, arg_name = "n", from_str_fn(crate::values::runs))]
                max_episode_steps: Option<u64>,

                /// a Python package that registers environments; repeatable
                #[argh(option, arg_name = "name")]
                gym_packages: Vec<String>,

                /// the interpreter that has Gymnasium (default: RLDB_PYTHON, else rldb's own, else
                /// python3)
                #[argh(option, arg_name = "path")]
                python: Option<std::path::PathBuf>,
            }
        }

        impl $name {
            fn episode_options(&self) -> rldb_jobs::EnvOptions {
                rldb_jobs::EnvOptions {
                    n_envs: self.n_envs,
                    threads: self.num_threads.or(self.threads),
                    max_episode_steps: self.max_episode_steps,
                    packages: self.gym_packages.clone(),
                    python: self.python.clone(),
                    timeout: self.timeout,
                    ..Default::default()
                }
            }
        }
    };
}

/// Which environment, behind which wrappers. The command gets `env_options`.
#[macro_export]
#[allow(clippy::crate_in_macro_def, reason = "as for model_command")]
macro_rules! env_command {
    ($(#[$($attribute:tt)*])* pub struct $name:ident { $($fields:tt)* }) => {
        $crate::episodes_command! {
            $(#[$($attribute)*])*
            pub struct $name {
                $($fields)*

                /// a robot's task.yaml, a Gymnasium id, or module:id for your own (default: the
                /// model's)
                #[argh(option, arg_name = "id")]
                env: Option<String>,

                /// the same as --env
                #[argh(option, arg_name = "id")]
                env_id: Option<String>,

                /// in place of an id: Python code that sets env
                #[argh(option, arg_name = "code")]
                env_header: Option<String>,

                /// the environment's arguments, as a JSON object
                #[argh(option, arg_name = "json")]
                env_kwargs: Option<String>,

                /// stack this many observations, oldest first
                #[argh(option, arg_name = "n", from_str_fn(crate::values::size))]
                frame_stack: Option<usize>,

                /// append the share of the episode that is left
                #[argh(switch)]
                time_feature: bool,

                /// apply the DQN wrappers for Atari, with a stack of 4
                #[argh(switch)]
                atari: bool,

                /// divide pixels by 255, for a model that does not itself
                #[argh(switch)]
                scale_pixels: bool,

                /// leave out the wrappers that the model lists
                #[argh(switch)]
                no_wrappers: bool,
            }
        }

        impl $name {
            fn env_options(&self) -> anyhow::Result<rldb_jobs::EnvOptions> {
                Ok(rldb_jobs::EnvOptions {
                    id: crate::values::either("--env", &self.env, &self.env_id)?,
                    header: self.env_header.clone(),
                    kwargs: self.env_kwargs.clone(),
                    frame_stack: self.frame_stack,
                    time_feature: self.time_feature,
                    atari: self.atari,
                    scale_pixels: self.scale_pixels,
                    ignores_listed_wrappers: self.no_wrappers,
                    ..self.episode_options()
                })
            }
        }
    };
}
