//! A bound model that carries its own recurrent state.

use anyhow::{Result, ensure};
use rldb_abi::host::{Model, Session};
use rldb_tensor::Tensor;

/// Which tensors do what, by their index in the loaded model.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Wiring {
    /// Pairs of an output and the input that it feeds.
    pub states: Vec<(usize, usize)>,
    /// The inputs that are 1 at an episode's first step, and then 0.
    pub starts: Vec<usize>,
    pub actions: Vec<usize>,
}

impl Wiring {
    /// The inputs that hold the episode so far.
    pub fn carried(&self) -> impl Iterator<Item = usize> {
        self.states.iter().map(|&(_, input)| input).chain(self.starts.iter().copied())
    }
}

pub struct Policy {
    session: Session,
    wiring: Wiring,
    /// For each of the wiring's `starts`, ones in its own type.
    raised_flags: Vec<Tensor>,
}

impl Policy {
    /// It is at the start of an episode.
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
        let flags = wiring.starts.iter().map(|&input| &model.inputs()[input]);
        let raised_flags = flags.map(|flag| Tensor::filled(flag.data_type, &flag.shape, 1.0));
        let raised_flags = raised_flags.collect::<Result<_>>()?;
        let mut policy = Policy { session: model.bind()?, wiring, raised_flags };
        policy.reset_inputs();
        Ok(policy)
    }

    /// Runs on what the inputs hold now, and carries the state on. It allocates nothing.
    #[inline]
    pub fn act(&mut self) -> rldb_abi::Result<()> {
        self.session.run()?;
        for &(output, input) in &self.wiring.states {
            self.session.feed_back(output, input);
        }
        for &input in &self.wiring.starts {
            self.session.input_mut(input).fill(0);
        }
        Ok(())
    }

    /// Starts a new episode.
    pub fn reset(&mut self) -> rldb_abi::Result<()> {
        self.reset_inputs();
        self.session.reset()
    }

    /// As [`Policy::reset`], but any state that the backend keeps to itself stays.
    pub fn reset_inputs(&mut self) {
        for &(_, input) in &self.wiring.states {
            self.session.input_mut(input).fill(0);
        }
        for (&input, flags) in self.wiring.starts.iter().zip(&self.raised_flags) {
            self.session.input_mut(input).copy_from_slice(flags.bytes());
        }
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
