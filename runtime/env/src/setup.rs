//! Which environment to open, and behind which wrappers.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::built_in::{self, BuiltIn};
use crate::gymnasium::{Gymnasium, Request};
use crate::{Wrapped, Wrapper};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Setup {
    /// What Gymnasium would be asked for. A built-in environment stands in where it is the same.
    pub gymnasium: Request,
    /// Innermost first.
    pub wrappers: Vec<Wrapper>,
}

impl Setup {
    fn built_in(&self) -> Option<&'static dyn BuiltIn> {
        let Request { id, header, kwargs, packages, atari, .. } = &self.gymnasium;
        let is_plain = header.is_none() && kwargs.is_empty() && packages.is_empty();
        built_in::named(id.as_deref().filter(|_| is_plain && atari.is_none())?)
    }

    pub fn is_built_in(&self) -> bool {
        self.built_in().is_some()
    }

    pub fn open(&self, count: usize) -> Result<Wrapped> {
        let Some((built_in, asked)) = self.built_in().zip(self.gymnasium.id.as_deref()) else {
            let inner = Box::new(Gymnasium::open(&self.gymnasium, count)?);
            return Wrapped::new(inner, &self.wrappers, count);
        };
        let mut wrapped = Wrapped::new(built_in.open(count), &self.wrappers, count)?;
        let id = built_in.ids()[0];
        if asked != id {
            wrapped.spec.warnings.push(format!("{asked} is retired, so {id} runs in its place"));
        }
        Ok(wrapped)
    }

    pub fn wrapper_names(&self) -> Vec<String> {
        let atari = self.gymnasium.atari.as_ref().map(|_| "Atari".to_owned());
        atari.into_iter().chain(self.wrappers.iter().map(Wrapper::to_string)).collect()
    }
}
