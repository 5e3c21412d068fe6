//! Which environment to open, and behind which wrappers.

use anyhow::{Context, Result};
use rldb_env::robot::{self, Robots};
use rldb_env::{Echo, Environments, OwnEchoes, Wrapped, Wrapper, Wrappers, built_in};
use rldb_python::gymnasium::{Gymnasium, Request};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setup {
    pub simulator: Simulator,
    pub wrappers: Wrappers,
    /// Where the environment observes its own actions, for episodes with a delay.
    pub echoes: Vec<Echo>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Simulator {
    /// By its id, or by a retired one that it succeeds.
    BuiltIn(String),
    Gymnasium(Box<Request>),
    Robot(robot::Request),
}

/// What a simulator can do, which is all that a command needs to know of its kind.
#[derive(Debug, Clone, Copy)]
pub struct Traits {
    /// A step takes about a microsecond, so thousands of episodes cost little.
    pub is_fast: bool,
    /// `rldb-report` can draw it from a trace. Any other draws itself.
    pub is_drawable: bool,
    pub needs_python: bool,
    /// Its observation may repeat the action that it was given.
    pub may_echo: bool,
    /// How many to run in each worker. More than one spreads the cost of a call over them.
    pub usual_batch: usize,
}

impl Setup {
    /// A built-in environment stands in for Gymnasium's where it is the same.
    pub fn new(request: Request, wrappers: Wrappers) -> Setup {
        let request = Request { atari: wrappers.atari.clone(), ..request };
        let Request { id, header, kwargs, packages, atari, .. } = &request;
        let is_plain =
            header.is_none() && kwargs.is_empty() && packages.is_empty() && atari.is_none();
        let simulator = match id.clone().filter(|id| is_plain && built_in::named(id).is_some()) {
            Some(id) => Simulator::BuiltIn(id),
            None => Simulator::Gymnasium(request.into()),
        };
        Setup { simulator, wrappers, echoes: Vec::new() }
    }

    pub fn traits(&self) -> Traits {
        let built_in = Traits {
            is_fast: true,
            is_drawable: true,
            needs_python: false,
            may_echo: false,
            usual_batch: 32,
        };
        match self.simulator {
            Simulator::BuiltIn(_) => built_in,
            Simulator::Gymnasium(_) => Traits {
                is_fast: false,
                is_drawable: false,
                needs_python: true,
                may_echo: true,
                usual_batch: 8,
            },
            // Physics costs far more than a call, and single rows give every backend the same bits
            // on any number of cores.
            Simulator::Robot(_) => Traits { is_fast: false, usual_batch: 1, ..built_in },
        }
    }

    pub fn open(&self, count: usize) -> Result<Wrapped> {
        let wrappers: &[Wrapper] = &self.wrappers.list;
        match &self.simulator {
            Simulator::Gymnasium(request) => {
                let mut opened: Box<dyn Environments> = Box::new(Gymnasium::open(request, count)?);
                if !self.echoes.is_empty() {
                    opened = Box::new(OwnEchoes::new(opened, self.echoes.clone(), count));
                }
                Wrapped::new(opened, wrappers, count)
            }
            Simulator::Robot(request) => {
                Wrapped::new(Box::new(Robots::open(request, count)?), wrappers, count)
            }
            Simulator::BuiltIn(asked) => {
                let built_in =
                    built_in::named(asked).with_context(|| format!("{asked} is not built in"))?;
                let mut wrapped = Wrapped::new(built_in.open(count), wrappers, count)?;
                let id = built_in.ids()[0];
                if asked != id {
                    wrapped
                        .spec
                        .warnings
                        .push(format!("{asked} is retired, so {id} runs in its place"));
                }
                Ok(wrapped)
            }
        }
    }
}
