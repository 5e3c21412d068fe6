//! The model, loaded once for each batch size in use. Requests of one size take turns.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use rldb_jobs::{ModelFile, Plan, output_batch_axis};
use rldb_local::{LocalPolicy, Origin, Settings};
use rldb_onnx::signature::OutputRole;

/// Past this many sizes, the one that was used longest ago is unloaded.
const MOST_SIZES: usize = 8;

pub type Instance = Arc<Mutex<LocalPolicy>>;

pub struct Pool {
    /// Held during a load, so that only one at a time takes memory.
    source: Mutex<(ModelFile, Settings)>,
    /// The last used comes last.
    loaded: Mutex<Vec<(usize, Instance)>>,
    /// When each run that is under way began.
    runs: Mutex<Vec<Instant>>,
}

/// Every run sets all that it reads, so a panic in an earlier one leaves nothing wrong.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn load(file: &ModelFile, settings: &Settings) -> Result<LocalPolicy> {
    let Some(graph) = file.graph() else {
        let mut settings = settings.clone();
        if let Some(label) = file.label() {
            label.add_roles(&mut settings.overrides);
            label.add_device(&mut settings.options)?;
        }
        return LocalPolicy::load(Origin::File(file.id.path.as_ref()), &settings);
    };
    // This finds a batch size that was frozen inside the graph.
    file.prepare(&Plan { batch_size: settings.batch_size, ..Plan::default() })?;
    let policy = LocalPolicy::load(Origin::Graph(&graph.model), settings)?;
    for (output, info) in policy.signature().outputs.iter().zip(policy.outputs()) {
        if output.role != OutputRole::Other {
            output_batch_axis(policy.signature(), &info.name, &info.shape, policy.batch_size())?;
        }
    }
    Ok(policy)
}

impl Pool {
    pub fn new(file: ModelFile, mut settings: Settings, first: LocalPolicy) -> Pool {
        // Another size must not go to another backend.
        let path = first.backend_path().map(|path| path.display().to_string());
        settings.backend = Some(path.unwrap_or(first.backend_name().to_owned()));
        let loaded = vec![(first.batch_size(), Arc::new(first.into()))];
        Pool { source: (file, settings).into(), loaded: loaded.into(), runs: Mutex::default() }
    }

    pub fn get(&self, batch_size: usize) -> Result<Instance> {
        if let Some(instance) = self.find(batch_size) {
            return Ok(instance);
        }
        let (file, settings) = &mut *lock(&self.source);
        if let Some(instance) = self.find(batch_size) {
            return Ok(instance);
        }
        settings.batch_size = Some(batch_size);
        let instance = Arc::new(Mutex::new(load(file, settings)?));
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

    pub fn run(&self, policy: &mut LocalPolicy) -> Result<()> {
        let began = Instant::now();
        lock(&self.runs).push(began);
        let done = policy.run();
        let mut runs = lock(&self.runs);
        runs.iter().position(|&own| own == began).map(|at| runs.swap_remove(at));
        done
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
