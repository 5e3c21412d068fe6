//! The model, loaded once for each batch size in use. Requests of one size take turns.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use rldb_policy::internal::{Backends, BoundModel, ModelFile, Plan, Policy};

/// Past this many sizes, the one that was used longest ago is unloaded.
const MOST_SIZES: usize = 8;

pub type Instance = Arc<Mutex<Policy>>;

pub struct Pool {
    /// Held during a load, so that only one at a time takes memory.
    source: Mutex<(ModelFile, Backends)>,
    /// The last used comes last.
    loaded: Mutex<Vec<(usize, Instance)>>,
    /// When each run that is under way began.
    runs: Mutex<Vec<Instant>>,
}

/// Every run sets all that it reads, so a panic in an earlier one leaves nothing wrong.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    pub fn new(file: ModelFile, backends: Backends, first: Policy) -> Pool {
        let loaded = vec![(first.batch_size, Arc::new(first.into()))];
        Pool { source: (file, backends).into(), loaded: loaded.into(), runs: Mutex::default() }
    }

    pub fn get(&self, batch_size: usize) -> Result<Instance> {
        if let Some(instance) = self.find(batch_size) {
            return Ok(instance);
        }
        let (file, backends) = &*lock(&self.source);
        if let Some(instance) = self.find(batch_size) {
            return Ok(instance);
        }
        let plan = Plan { batch_size: Some(batch_size), all_outputs: true, ..Plan::default() };
        let instance = Arc::new(Mutex::new(backends.load(file, &plan)?));
        let mut loaded = lock(&self.loaded);
        loaded.push((batch_size, instance.clone()));
        let _unloaded = (loaded.len() > MOST_SIZES).then(|| loaded.remove(0));
        drop(loaded);
        Ok(instance)
    }

    fn find(&self, batch_size: usize) -> Option<Instance> {
        let mut loaded = lock(&self.loaded);
        let at = loaded.iter().position(|(size, _)| *size == batch_size)?;
        loaded[at..].rotate_left(1);
        loaded.last().map(|(_, instance)| instance.clone())
    }

    pub fn run(&self, model: &mut BoundModel) -> Result<()> {
        let began = Instant::now();
        lock(&self.runs).push(began);
        let done = model.act();
        let mut runs = lock(&self.runs);
        runs.iter().position(|&own| own == began).map(|at| runs.swap_remove(at));
        Ok(done?)
    }

    /// Of those that are under way.
    pub fn longest_run(&self) -> Duration {
        lock(&self.runs).iter().map(Instant::elapsed).max().unwrap_or_default()
    }

    /// Waits for the runs under way and lets no other start, since a backend's exit handlers must
    /// not meet one.
    pub fn close(&self) {
        std::mem::forget(lock(&self.source));
        let loaded = lock(&self.loaded);
        loaded.iter().for_each(|(_, instance)| std::mem::forget(lock(instance)));
        std::mem::forget(loaded);
    }
}
