//! A bound model that carries its own recurrent state.

use anyhow::{Result, ensure};
use rldb_abi::host::{Model, Session};

/// Which tensors do what, by their index in the loaded model.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Wiring {
    /// Pairs of an output and the input that it feeds.
    pub states: Vec<(usize, usize)>,
    pub actions: Vec<usize>,
}

pub struct Policy {
    session: Session,
    wiring: Wiring,
}

impl Policy {
    /// The state starts at zero.
    pub fn new(model: Model, wiring: Wiring) -> Result<Policy> {
        for &(output, input) in &wiring.states {
            let (output, input) = (&model.outputs()[output], &model.inputs()[input]);
            ensure!(
                output.data_type == input.data_type && output.size_bytes() == input.size_bytes(),
                "output '{}' is {:?} and cannot feed input '{}', which is {:?}; if its batch size \
                 was frozen at export, use that size, and otherwise check --state",
                output.name,
                output.shape,
                input.name,
                input.shape
            );
        }
        Ok(Policy { session: model.bind()?, wiring })
    }

    /// Runs on what the inputs hold now, and carries the state on. It allocates nothing.
    #[inline]
    pub fn act(&mut self) -> rldb_abi::Result<()> {
        self.session.run()?;
        for &(output, input) in &self.wiring.states {
            self.session.feed_back(output, input);
        }
        Ok(())
    }

    /// Starts a new episode.
    pub fn reset(&mut self) -> rldb_abi::Result<()> {
        for &(_, input) in &self.wiring.states {
            self.session.input_mut(input).fill(0);
        }
        self.session.reset()
    }

    pub fn wiring(&self) -> &Wiring {
        &self.wiring
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn into_session(self) -> Session {
        self.session
    }

    pub fn session_mut(&mut self) -> &mut Session {
        &mut self.session
    }
}
