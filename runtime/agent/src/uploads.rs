//! The queue of trajectories, and the thread that sends them in order until each has its receipt.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rldb_wire::limits::PAYLOAD_BYTES;
use rldb_wire::training::{Link, Outcome, Trajectory};

use crate::connection::{Trainer, pause};
use crate::interface::Interface;
use crate::recorder::Piece;
use crate::{Event, Status};

const BETWEEN_WARNINGS: Duration = Duration::from_secs(5);

pub struct Uploads {
    queue: Sender<(u64, Piece)>,
    next_sequence: u64,
    counts: Arc<Counts>,
    trainer: Arc<Trainer>,
}

#[derive(Default)]
struct Counts {
    queued_bytes: AtomicUsize,
    waiting: AtomicU64,
    acknowledged: AtomicU64,
    steps: AtomicU64,
    bytes: AtomicU64,
    dropped: AtomicU64,
    /// Those that found the queue full, and that nobody has been told of.
    untold: AtomicU64,
    is_stalled: AtomicBool,
    /// Only for `flush`.
    settled: (Mutex<()>, Condvar),
}

impl Uploads {
    pub fn start(trainer: Arc<Trainer>, interface: Interface) -> Result<Uploads> {
        let (queue, pieces) = mpsc::channel();
        let counts = Arc::<Counts>::default();
        let (link, last_warning) = (trainer.link(), None);
        let sender =
            Uploader { trainer: trainer.clone(), counts: counts.clone(), link, last_warning };
        let thread = thread::Builder::new().name("rldb-uploads".to_owned());
        thread.spawn(move || sender.run(&pieces, &interface))?;
        Ok(Uploads { queue, next_sequence: 0, counts, trainer })
    }

    /// It never waits. A dropped trajectory uses up its number, so that a learner sees the gap.
    pub fn push(&mut self, piece: Piece) {
        let (counts, sequence) = (&self.counts, self.next_sequence);
        self.next_sequence += 1;
        let (queued, size) = (counts.queued_bytes.load(SeqCst), piece.memory_bytes());
        if queued > 0 && queued + size > self.trainer.options.queue_bytes {
            counts.dropped.fetch_add(1, SeqCst);
            counts.untold.fetch_add(1, SeqCst);
            return;
        }
        counts.queued_bytes.fetch_add(size, SeqCst);
        counts.waiting.fetch_add(1, SeqCst);
        // Were the thread gone, the trajectory would go on counting as waiting.
        let _ = self.queue.send((sequence, piece));
    }

    /// Counts a trajectory that will not be pushed, and leaves its gap.
    pub fn skip(&mut self) {
        self.next_sequence += 1;
        self.counts.dropped.fetch_add(1, SeqCst);
    }

    pub fn flush(&self, timeout: Duration) -> bool {
        let (lock, settled) = &self.counts.settled;
        let is_waiting = || self.counts.waiting.load(SeqCst) > 0;
        let guard = lock.lock().unwrap_or_else(PoisonError::into_inner);
        drop(settled.wait_timeout_while(guard, timeout, |()| is_waiting()));
        !is_waiting()
    }

    pub fn status(&self) -> Status {
        let counts = &self.counts;
        Status {
            waiting: counts.waiting.load(SeqCst),
            acknowledged: counts.acknowledged.load(SeqCst),
            acknowledged_steps: counts.steps.load(SeqCst),
            acknowledged_bytes: counts.bytes.load(SeqCst),
            dropped: counts.dropped.load(SeqCst),
            is_stalled: counts.is_stalled.load(SeqCst),
            ..Status::default()
        }
    }
}

impl Drop for Uploads {
    fn drop(&mut self) {
        self.trainer.close();
        self.counts.tell_of_overflow(&self.trainer);
        if let trajectories @ 1.. = self.counts.waiting.load(SeqCst) {
            let reason = "the agent ended before the trainer acknowledged them".to_owned();
            self.trainer.say(Event::Dropped { trajectories, reason });
        }
    }
}

impl Counts {
    fn tell_of_overflow(&self, trainer: &Trainer) -> bool {
        let trajectories = self.untold.swap(0, SeqCst);
        if trajectories > 0 {
            let reason = "the queue of uploads was full".to_owned();
            trainer.say(Event::Dropped { trajectories, reason });
        }
        trajectories > 0
    }
}

struct Uploader {
    trainer: Arc<Trainer>,
    counts: Arc<Counts>,
    link: Link,
    last_warning: Option<Instant>,
}

impl Uploader {
    fn run(mut self, pieces: &Receiver<(u64, Piece)>, interface: &Interface) {
        self.link.prepare();
        while !self.trainer.is_closed() {
            self.warn_now_and_then();
            let (sequence, piece) = match pieces.recv_timeout(BETWEEN_WARNINGS) {
                Ok(next) => next,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let (steps, size) = (piece.steps, piece.memory_bytes());
            let (agent, arrays) = (self.trainer.agent.clone(), piece.into_arrays(interface));
            let trajectory = Trajectory { agent, sequence, arrays };
            let Some(outcome) = self.deliver(&trajectory) else { return };
            let counts = &self.counts;
            match outcome {
                Ok(()) => {
                    counts.acknowledged.fetch_add(1, SeqCst);
                    counts.steps.fetch_add(steps, SeqCst);
                    counts.bytes.fetch_add(trajectory.size_bytes() as u64, SeqCst);
                }
                Err(reason) => {
                    counts.dropped.fetch_add(1, SeqCst);
                    self.trainer.say(Event::Dropped { trajectories: 1, reason });
                }
            }
            counts.is_stalled.store(false, SeqCst);
            counts.queued_bytes.fetch_sub(size, SeqCst);
            counts.waiting.fetch_sub(1, SeqCst);
            drop(counts.settled.0.lock());
            counts.settled.1.notify_all();
        }
    }

    /// An error says why it will never be stored. Nothing means that the agent has ended.
    fn deliver(&mut self, trajectory: &Trajectory) -> Option<Result<(), String>> {
        if trajectory.size_bytes() > PAYLOAD_BYTES {
            return Some(Err("it is over the limit of 64 MiB; lower piece_bytes".to_owned()));
        }
        let (mut failures, mut was_refused) = (0, false);
        while !self.trainer.is_closed() {
            if let Some(receipt) = self.trainer.note(self.link.upload(trajectory)) {
                match receipt.outcome() {
                    Outcome::Stored | Outcome::StoredBefore => return Some(Ok(())),
                    Outcome::Invalid => return Some(Err(receipt.reason)),
                    Outcome::TryLater if std::mem::replace(&mut was_refused, true) => {}
                    Outcome::TryLater => {
                        self.trainer.say(Event::UploadsRefused { reason: receipt.reason })
                    }
                }
            }
            self.counts.is_stalled.store(true, SeqCst);
            self.warn_now_and_then();
            thread::sleep(pause(failures));
            failures = failures.saturating_add(1);
        }
        None
    }

    fn warn_now_and_then(&mut self) {
        let is_due = self.last_warning.is_none_or(|last| last.elapsed() >= BETWEEN_WARNINGS);
        if is_due && self.counts.tell_of_overflow(&self.trainer) {
            self.last_warning = Some(Instant::now());
        }
    }
}
