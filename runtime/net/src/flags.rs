//! The flags that several commands share.

use anyhow::Result;
use rldb_policy::internal::{BackendChoice, Backends, ModelOptions};

/// Adds a server's flags to a command that the first macro declares. The command gets `guard`.
macro_rules! server_command {
    ($($declare:ident)::+; $(#[$($attribute:tt)*])* pub struct $name:ident { $($fields:tt)* }) => {
        $($declare)::+! {
            $(#[$($attribute)*])*
            pub struct $name {
                $($fields)*

                /// what clients must send; other users can see it here (default: RLDB_TOKEN)
                #[argh(option, arg_name = "text")]
                token: Option<String>,

                /// a file that holds the token
                #[argh(option, arg_name = "file")]
                token_file: Option<std::path::PathBuf>,

                /// let anyone in, even on an address that other machines can reach
                #[argh(switch)]
                no_token: bool,

                /// the most connections at once; an agent has two (default 256)
                #[argh(
                    option,
                    arg_name = "n",
                    default = "rldb_wire::limits::CLIENTS",
                    from_str_fn(crate::values::size)
                )]
                max_clients: usize,
            }
        }

        impl $name {
            fn guard(&self) -> anyhow::Result<crate::guard::Guard> {
                let (token, file) = (self.token.as_deref(), self.token_file.as_deref());
                crate::guard::Guard::new(token, file, self.no_token)
            }
        }
    };
}

/// Declares a command that runs no model.
macro_rules! plain_command {
    ($($command:tt)*) => {
        #[derive(argh::FromArgs)]
        $($command)*
    };
}

pub(crate) use {plain_command, server_command};

/// The one backend that runs a model in this process. An option that is addressed to a backend
/// chooses it too.
pub fn in_process(asked: &rldb_jobs::Backends) -> Result<Backends> {
    asked.require_one()?;
    let mut backends = asked.on(());
    let addressed = asked.options.iter().find_map(|option| option.backend.clone());
    if let ([choice @ BackendChoice::Auto], Some(name)) = (&mut backends.choices[..], addressed) {
        *choice = BackendChoice::Named(name);
    }
    Ok(backends)
}

/// Has an agent load its models as `backends` and `model` say.
pub fn configure_agent(
    options: &mut rldb_agent::Options,
    backends: &Backends,
    model: &ModelOptions,
) {
    if let [BackendChoice::Named(name)] = &backends.choices[..] {
        options.backend = Some(name.clone());
    }
    let pairs = backends.options.iter().map(|option| (option.key.clone(), option.value.clone()));
    options.backend_options = pairs.collect();
    options.threads = backends.threads;
    let overrides = model.overrides.clone();
    options.input_name = overrides.input_name;
    options.action_heads = overrides.action_outputs;
    options.scores_outputs = overrides.scores_outputs;
    options.episode_start_input = overrides.episode_start_input;
    options.states = overrides.states;
    options.obs_shapes = model.import.obs_shapes.clone();
}
