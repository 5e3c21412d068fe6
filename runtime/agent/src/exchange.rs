//! Between the control thread, which only ever tries the locks, and the one that loads models.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use anyhow::{Error, Result};

use crate::Event;
use crate::actor::{Actor, Seen};

/// How many of the last observations a new model is tried on.
const RECENT: usize = 8;

pub struct Exchange {
    slots: Mutex<Slots>,
    recent: Mutex<VecDeque<Seen>>,
    /// Held while the other thread may be in a backend.
    loading: Mutex<()>,
    pub rejected: AtomicU64,
    /// The models that the control thread has rejected, for the other one to report.
    late_sender: Sender<(u64, Error)>,
    late_rejections: Mutex<Receiver<(u64, Error)>>,
}

impl Default for Exchange {
    fn default() -> Exchange {
        let (slots, recent, loading, rejected) = Default::default();
        let (late_sender, receiver) = channel();
        Exchange { slots, recent, loading, rejected, late_sender, late_rejections: receiver.into() }
    }
}

#[derive(Default)]
struct Slots {
    next: Option<Box<Actor>>,
    /// Unloading can be slow too, so that is left to the receiver. It is empty while `next` is not.
    retired: Option<Box<Actor>>,
}

impl Exchange {
    /// Whether there was a new model, which is now in `actor`. The one that it follows is in `former`.
    pub fn swap(&self, actor: &mut Box<Actor>, former: &mut Option<Box<Actor>>) -> bool {
        let Ok(mut slots) = self.slots.try_lock() else { return false };
        let Some(mut next) = slots.next.take() else { return false };
        next.follow(actor);
        slots.retired = former.replace(std::mem::replace(actor, next));
        true
    }

    /// For a model that passed its trial, and failed once it had taken over.
    pub fn reject_late(&self, version: u64, error: Error) {
        self.rejected.fetch_add(1, Ordering::Relaxed);
        let _ = self.late_sender.send((version, error));
    }

    /// Each is given out once. Its event is said under the lock, so that an agent that is closing
    /// cannot end while the other thread holds a rejection that nobody has heard of.
    pub fn take_late_rejections(&self, say: impl Fn(Event)) -> Vec<(u64, Error)> {
        let receiver = lock(&self.late_rejections);
        let rejections = Vec::from_iter(receiver.try_iter());
        for (version, error) in &rejections {
            say(Event::ModelRejected { version: *version, reason: format!("{error:#}") });
        }
        rejections
    }

    pub fn remember(&self, seen: &Seen) {
        let Ok(mut recent) = self.recent.try_lock() else { return };
        let oldest = if recent.len() == RECENT { recent.pop_front() } else { None };
        let mut kept = oldest.unwrap_or_default();
        kept.observation.clone_from(&seen.observation);
        kept.mask.clone_from(&seen.mask);
        recent.push_back(kept);
    }

    pub fn recent(&self) -> VecDeque<Seen> {
        lock(&self.recent).clone()
    }

    /// Leaves what `load` gives for the next swap, and unloads the models that are done with.
    pub fn offer(&self, load: impl FnOnce() -> Result<Option<Actor>>) -> Result<()> {
        let _loading = lock(&self.loading);
        // Before the load too, so that there are three models in memory and not four.
        let retired = lock(&self.slots).retired.take();
        drop(retired);
        let Some(next) = load()? else { return Ok(()) };
        let mut slots = lock(&self.slots);
        let unused = (slots.retired.take(), slots.next.replace(next.into()));
        drop(slots);
        drop(unused);
        Ok(())
    }

    /// Unloads what is left, once a load that is under way has ended.
    pub fn clear(&self, timeout: Duration) {
        let began = Instant::now();
        while matches!(self.loading.try_lock(), Err(TryLockError::WouldBlock))
            && began.elapsed() < timeout
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        *lock(&self.slots) = Slots::default();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    #[test]
    fn clearing_waits_for_a_load_that_is_under_way() {
        let (exchange, has_loaded) = (Exchange::default(), AtomicBool::new(false));
        let (begin, begun) = channel();
        let slow_load = || {
            begin.send(()).unwrap();
            std::thread::sleep(Duration::from_millis(50));
            has_loaded.store(true, SeqCst);
            Ok(None)
        };
        std::thread::scope(|scope| {
            scope.spawn(|| exchange.offer(slow_load));
            begun.recv().unwrap();
            exchange.clear(Duration::MAX);
            assert!(has_loaded.load(SeqCst));
        });
    }
}
