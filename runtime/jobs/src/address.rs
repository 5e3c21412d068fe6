//! A model behind an address: what its server says of it, and what rldb must say where it is silent.

use std::cell::{Cell, OnceCell, RefCell};

use anyhow::{Result, bail};
use rldb_abi::host::knows_option;
use rldb_arrays::{Arrays, OBSERVATIONS};
use rldb_onnx::signature::InputRole;
use rldb_record::Backend;

use crate::closed_loop::{Crew, EnvOptions, Player};
use crate::label::Label;
use crate::model_file::{Content, ModelFile, Plan};
use crate::selection::Attempt;
use crate::{Backends, Job};

pub const NO_METADATA: &str = "its server gives no metadata, so its environment and its wrappers \
                               are not known; a return holds only with those that it was trained \
                               with (--env, --frame-stack, --time-feature, --atari)";

const REMOTE_SCHEMES: [&str; 3] = ["grpc", "zmq", "ws"];

#[derive(Default)]
pub struct Server {
    pub scheme: String,
    /// Set by the first load, if the server describes its model.
    pub label: OnceCell<Label>,
    pub takes_masks: Cell<bool>,
    /// As options for the backend.
    observed: RefCell<Vec<(String, String)>>,
}

impl Server {
    pub fn new(scheme: &str) -> Server {
        Server { scheme: scheme.to_owned(), ..Server::default() }
    }

    pub fn is_for_remote(&self) -> bool {
        REMOTE_SCHEMES.contains(&&*self.scheme)
    }

    pub fn note_file(&self, arrays: &Arrays) -> Result<()> {
        for key in arrays.keys() {
            let name = if key == OBSERVATIONS { Some("") } else { key.strip_prefix("obs.") };
            if let Some(name) = name
                && let Some(rows) = arrays.get(key)?
            {
                let row = rows.shape().get(1..).unwrap_or_default();
                self.observed.borrow_mut().push(option(name, rows.data_type().name(), row));
            }
        }
        Ok(())
    }
}

fn option(name: &str, dtype: &str, row: &[usize]) -> (String, String) {
    (format!("observed{}{name}", if name.is_empty() { "" } else { "." }), format!("{dtype}{row:?}"))
}

impl ModelFile {
    pub(crate) fn server(&self) -> Option<&Server> {
        if let Content::Address(server) = &self.content { Some(server) } else { None }
    }

    /// Gets a server's metadata before the environment is chosen by it. For a server that cannot be
    /// loaded without them, it takes the shapes from the environment, which `other` may name.
    pub(crate) fn ask_server(
        &self,
        job: &mut Job,
        backends: &Backends,
        env: &EnvOptions,
        other: &ModelFile,
    ) -> Result<()> {
        let Some(server) = self.server() else { return Ok(()) };
        let attempts = backends.attempt(job, self, &self.prepare(&Plan::default())?)?;
        let problem = match attempts.last() {
            Some(Attempt::Running(runner)) => {
                let mut inputs = runner.signature.inputs.iter();
                server.takes_masks.set(inputs.any(|input| input.role == InputRole::Mask));
                return Ok(());
            }
            Some(Attempt::PassedOver(_, error) | Attempt::Failed(_, error))
                if attempts.len() == 1 =>
            {
                format!("{error:#}")
            }
            _ => return Ok(()),
        };
        // A message is all that crosses from a backend, and this is the remedy that it names.
        let lacks_shapes = problem.contains("--obs-shape");
        let Some(world) = env.find(&[self, other])?.filter(|_| lacks_shapes) else {
            job.model = Some(self.id.clone());
            bail!(problem);
        };
        for part in &Crew::start(job, &world, Player::Nobody, 1)?.spec.observation {
            let name = part.key.as_deref().unwrap_or_default();
            server.observed.borrow_mut().push(option(name, &part.dtype, &part.shape));
        }
        Ok(())
    }

    /// Tells a backend that asks for them the shapes of the observations. The last word counts.
    pub(crate) fn add_observed(&self, known: &[String], options: &mut Vec<(String, String)>) {
        let Some(server) = self.server().filter(|_| knows_option(known, "observed")) else {
            return;
        };
        options.extend_from_slice(&server.observed.borrow());
        for (name, row) in &self.options.import.obs_shapes {
            options.push(option(name.as_deref().unwrap_or_default(), "", row));
        }
    }

    /// Moves the server's description out of the backend's settings.
    pub(crate) fn take_description(&self, backend: &mut Backend) -> Result<()> {
        if let Some((server, text)) = self.server().zip(backend.options.get_mut("description")) {
            let _ = server.label.set(Label::parse(text)?);
            "given".clone_into(text);
        }
        Ok(())
    }
}
