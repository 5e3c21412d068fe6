//! The flags that several commands share.

use anyhow::{Result, bail, ensure};
use rldb_jobs::{Backends, Choice, ModelOptions};
use rldb_local::Settings;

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

/// What the flags of `model_command` mean for a model that runs in this process.
pub fn local_settings(backends: Backends, model: ModelOptions) -> Result<Settings> {
    let mut backend = match &backends.choices[..] {
        [Choice::Auto] => None,
        [Choice::Named(name)] => Some(name.clone()),
        _ => bail!("this command runs on one backend; name one with --backend"),
    };
    for name in backends.options.iter().filter_map(|option| option.backend.as_ref()) {
        let chosen = backend.get_or_insert(name.clone());
        let is_chosen = chosen == name || chosen.ends_with(&format!("librldb_{name}.so"));
        ensure!(is_chosen, "an option is for {name}, and the backend is {chosen}; drop it");
    }
    Ok(Settings {
        backend,
        options: backends.options.into_iter().map(|own| (own.key, own.value)).collect(),
        threads: backends.threads,
        overrides: model.overrides,
        obs_shapes: model.import.obs_shapes,
        ..Settings::default()
    })
}
