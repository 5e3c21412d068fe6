//! A read of a sensor, or a call into a driver, may never return and cannot be cancelled. So it is
//! made on a thread that can be left behind.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Takes a box, so that the code that starts a thread is compiled once. Returns whether it started.
pub(crate) fn detach(work: Box<dyn FnOnce() + Send>) -> bool {
    std::thread::Builder::new().name("monitor".into()).spawn(work).is_ok()
}

/// A value that threads share, and can wait for a change in.
#[derive(Default)]
pub(crate) struct Shared<T> {
    value: Mutex<T>,
    changed: Condvar,
}

impl<T> Shared<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.value.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn notify(&self) {
        self.changed.notify_all();
    }

    /// Returns once `is_ready`, or else after `patience`.
    pub fn wait(&self, patience: Duration, is_ready: &dyn Fn(&T) -> bool) -> MutexGuard<'_, T> {
        let waited = self.changed.wait_timeout_while(self.lock(), patience, |it| !is_ready(it));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

pub(crate) fn within<T: Send + 'static>(
    patience: Duration,
    work: Box<dyn FnOnce() -> T + Send>,
) -> Option<T> {
    let result = Arc::new(Shared::<Option<T>>::default());
    let theirs = Arc::clone(&result);
    let started = detach(Box::new(move || {
        let value = work();
        *theirs.lock() = Some(value);
        theirs.notify();
    }));
    started.then(|| result.wait(patience, &Option::is_some).take())?
}
