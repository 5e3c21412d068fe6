//! Which environment to open, and behind which wrappers.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::classic::{Classic, Task};
use crate::gymnasium::{Gymnasium, Request};
use crate::{Environments, Wrapped, Wrapper};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Setup {
    /// What Gymnasium would be asked for. A built-in environment stands in where it is the same.
    pub gymnasium: Request,
    /// Innermost first.
    pub wrappers: Vec<Wrapper>,
}

impl Setup {
    fn built_in_id(&self) -> Option<&str> {
        let Request { id, header, kwargs, packages, atari, .. } = &self.gymnasium;
        let is_plain = header.is_none() && kwargs.is_empty() && packages.is_empty();
        id.as_deref().filter(|id| is_plain && atari.is_none() && Task::named(id).is_some())
    }

    pub fn is_built_in(&self) -> bool {
        self.built_in_id().is_some()
    }

    pub fn open(&self, count: usize) -> Result<Wrapped> {
        let inner: Box<dyn Environments> =
            match self.built_in_id().and_then(|id| Classic::open(id, count)) {
                Some(classic) => Box::new(classic),
                None => Box::new(Gymnasium::open(&self.gymnasium, count)?),
            };
        Wrapped::new(inner, &self.wrappers, count)
    }

    pub fn wrapper_names(&self) -> Vec<String> {
        let atari = self.gymnasium.atari.as_ref().map(|_| "Atari".to_owned());
        atari.into_iter().chain(self.wrappers.iter().map(Wrapper::to_string)).collect()
    }
}
