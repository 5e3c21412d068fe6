//! The threads that share a large step with the one that runs the model.
//!
//! A step cuts its results into units, and each unit is worked out whole by one thread. So the
//! results do not depend on how many threads there are, or on which of them takes what.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::float_mode::FlushDenormals;

/// Within a run the next step usually comes sooner than a sleeping thread could wake, so a thread
/// waits this long for it before it sleeps. Between runs it sleeps at once.
const PATIENCE: Duration = Duration::from_micros(200);

/// It is called with the number of the thread that runs it, and with the units that it is to do.
pub type Work<'a> = &'a (dyn Fn(usize, Range<usize>) + Sync);

struct Job<'a> {
    work: Work<'a>,
    units: usize,
}

/// The state that the caller and the helpers share.
#[derive(Default)]
struct Board {
    threads: usize,
    /// A `Job` on the stack of `Pool::share`, which stays there while any unit is unfinished.
    job: AtomicPtr<()>,
    /// The units that no thread has begun.
    unclaimed: AtomicUsize,
    /// The units that no thread has finished.
    unfinished: AtomicUsize,
    /// Whether a run is under way, so that another job may soon follow.
    is_running: AtomicBool,
    is_closed: AtomicBool,
    has_panicked: AtomicBool,
}

impl Board {
    /// Does some of the units that are left, if there are any. The portions shrink, so that the
    /// threads finish together, and nobody waits for one that is slow to wake.
    fn do_a_portion(&self, thread: usize) -> bool {
        let portion = |left: usize| left.div_ceil(2 * self.threads);
        let claim = |left| (left > 0).then(|| left - portion(left));
        let Ok(left) = self.unclaimed.fetch_update(Acquire, Relaxed, claim) else { return false };
        // SAFETY: the job was posted before its units, and those that were just claimed keep it
        // in place until they are counted as finished.
        let job = unsafe { &*self.job.load(Relaxed).cast::<Job<'_>>() };
        let first = job.units - left;
        let work = || (job.work)(thread, first..first + portion(left));
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            self.has_panicked.store(true, Relaxed);
        }
        self.unfinished.fetch_sub(portion(left), Release);
        true
    }

    fn serve(&self, thread: usize) {
        let _mode = FlushDenormals::enter();
        while !self.is_closed.load(Acquire) {
            let is_over = || self.unclaimed.load(Relaxed) > 0 || !self.is_running.load(Relaxed);
            spin_until(&is_over);
            if !self.do_a_portion(thread) {
                thread::park();
            }
        }
    }
}

/// Gives up, and returns false, after [`PATIENCE`].
fn spin_until(is_over: &dyn Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_over() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}

pub struct Pool {
    board: Arc<Board>,
    helpers: Vec<JoinHandle<()>>,
    /// The process that the helpers are in.
    process: u32,
}

impl Pool {
    /// `threads` counts the caller's.
    pub fn new(threads: usize) -> Result<Pool> {
        let board = Arc::new(Board { threads, ..Board::default() });
        let mut pool = Pool { board, helpers: Vec::new(), process: std::process::id() };
        for thread in 1..threads {
            let board = pool.board.clone();
            let builder = thread::Builder::new().name("rldb-native".to_owned());
            let helper = builder.spawn(move || board.serve(thread));
            pool.helpers.push(helper.context("a thread cannot be started; use fewer threads")?);
        }
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.board.threads
    }

    /// Returns once `work` has been called for each of the units, once.
    pub fn share(&self, units: usize, work: Work<'_>) {
        let (board, job) = (&*self.board, Job { work, units });
        board.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        board.unfinished.store(units, Relaxed);
        board.is_running.store(true, Relaxed);
        board.unclaimed.store(units, Release);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
        while board.do_a_portion(0) {}
        while !spin_until(&|| board.unfinished.load(Acquire) == 0) {
            #[cfg(target_os = "linux")]
            self.lend_priority();
            // The thread that is late may be waiting for this CPU.
            thread::sleep(Duration::from_micros(1));
        }
        assert!(!board.has_panicked.swap(false, Relaxed), "a part of a step panicked");
    }

    /// A controller often becomes real-time only after it has opened its policy. Any other program
    /// could then hold it up, by taking the CPU from a helper that has claimed some units.
    #[cfg(target_os = "linux")]
    #[cold]
    fn lend_priority(&self) {
        use std::os::unix::thread::JoinHandleExt;
        // SAFETY: the parameters are plain integers, and no helper has been joined. A refusal
        // leaves a helper as it was.
        unsafe {
            let mut parameters: libc::sched_param = std::mem::zeroed();
            libc::sched_getparam(0, &mut parameters);
            let policy = libc::sched_getscheduler(0);
            for helper in &self.helpers {
                libc::pthread_setschedparam(helper.as_pthread_t() as _, policy, &parameters);
            }
        }
    }

    /// Sends the threads to sleep, at the end of a run.
    pub fn rest(&self) {
        self.board.is_running.store(false, Relaxed);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if std::process::id() != self.process {
            // A forked child has no helpers, and their handles may now name threads of its own.
            return std::mem::forget(std::mem::take(&mut self.helpers));
        }
        self.board.is_closed.store(true, Release);
        for helper in self.helpers.drain(..) {
            helper.thread().unpark();
            // A helper catches the panics of its work, so it has nothing to report.
            let _ = helper.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn a_forked_child_works_alone_and_drops_the_pool() {
        let pool = Pool::new(2).unwrap();
        // SAFETY: the child takes no lock that another test may hold, and ends without returning.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let outcome = catch_unwind(AssertUnwindSafe(move || {
                pool.share(9, &|thread, _| assert_eq!(thread, 0));
                drop(pool);
            }));
            // SAFETY: the call takes no pointer.
            unsafe { libc::_exit(outcome.is_err().into()) }
        }
        let mut status = -1;
        // SAFETY: `status` is a valid place for the result.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_late_helper_is_scheduled_as_the_caller_is() {
        let (pool, has_begun) = (Pool::new(2).unwrap(), AtomicBool::new(false));
        let wait_for = |is_so: &dyn Fn() -> bool| assert!((0..100_000).any(|_| spin_until(is_so)));
        // SAFETY: the parameters are plain integers. This policy needs no privilege.
        let status = unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed()) };
        assert_eq!(status, 0);
        pool.share(2, &|thread, _| {
            if thread == 0 {
                return wait_for(&|| has_begun.load(Relaxed));
            }
            has_begun.store(true, Relaxed);
            // SAFETY: the call takes no pointer.
            wait_for(&|| unsafe { libc::sched_getscheduler(0) } == libc::SCHED_BATCH);
        });
    }

    #[test]
    fn each_unit_is_done_once_by_any_number_of_threads_even_after_a_panic() {
        for threads in [2, 3, 8] {
            let pool = Pool::new(threads).unwrap();
            assert!(catch_unwind(AssertUnwindSafe(|| pool.share(9, &|_, _| panic!()))).is_err());
            for units in 0..200 {
                let counts = Vec::from_iter((0..units).map(|_| AtomicUsize::new(0)));
                pool.share(units, &|thread, own| {
                    assert!(thread < threads);
                    counts[own].iter().for_each(|count| _ = count.fetch_add(1, Relaxed));
                });
                assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
                if units % 3 == 0 {
                    pool.rest();
                }
            }
        }
    }
}
