//! Which environment to open, and behind which wrappers.

use anyhow::{Context, Result};
use rldb_env::{Wrapped, Wrapper, Wrappers, built_in};
use rldb_python::gymnasium::{Gymnasium, Request};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setup {
    pub simulator: Simulator,
    pub wrappers: Wrappers,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Simulator {
    /// By its id, or by a retired one that it succeeds.
    BuiltIn(String),
    Gymnasium(Box<Request>),
}

/// What a simulator can do, which is all that a command needs to know of its kind.
#[derive(Debug, Clone, Copy)]
pub struct Traits {
    /// A step takes about a microsecond, so thousands of episodes cost little.
    pub is_fast: bool,
    /// `rldb-report` can draw it from a trace. Any other draws itself.
    pub is_drawable: bool,
    pub needs_python: bool,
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
        Setup { simulator, wrappers }
    }

    pub fn traits(&self) -> Traits {
        match self.simulator {
            Simulator::BuiltIn(_) => {
                Traits { is_fast: true, is_drawable: true, needs_python: false }
            }
            Simulator::Gymnasium(_) => {
                Traits { is_fast: false, is_drawable: false, needs_python: true }
            }
        }
    }

    pub fn open(&self, count: usize) -> Result<Wrapped> {
        let wrappers: &[Wrapper] = &self.wrappers.list;
        match &self.simulator {
            Simulator::Gymnasium(request) => {
                Wrapped::new(Box::new(Gymnasium::open(request, count)?), wrappers, count)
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
