//! Ends any command at Ctrl-C, `SIGTERM` or `SIGHUP`, whatever it is doing.
//!
//! A thread of its own ends the children, saves the finished records and dies by the signal. The
//! work does not have to look for it: it stops for good when it next has something to show or
//! write, so nothing that a signal cut short can pass for a result.

use std::cell::Cell;
use std::io::{PipeReader, Read};
use std::os::fd::IntoRawFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use libc::c_int;
use rldb_measure::{Clock, Monotonic};

use crate::children::Children;

pub const SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

/// `timeout` sends its signal twice, and a terminal that closes may too. A later one is meant.
const ECHO_NS: u64 = 1_000_000_000;
/// How long a reader of standard output may hold up the end.
const READER_TIME: Duration = Duration::from_secs(1);
/// Work whose child has gone fails, and removes its temporary files on the way out.
const UNWINDING_TIME: Duration = Duration::from_millis(300);
const NAP: Duration = Duration::from_millis(5);

static SIGNAL: AtomicI32 = AtomicI32::new(0);
static CAME_AT_NS: AtomicU64 = AtomicU64::new(0);
static BELL: AtomicI32 = AtomicI32::new(-1);
static HOLDS: AtomicUsize = AtomicUsize::new(0);
static WORK_HAS_STOPPED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static OWN_HOLDS: Cell<usize> = const { Cell::new(0) };
}

/// `save` runs once the children have gone. It is told whether standard output takes more.
pub fn watch(save: Box<dyn FnOnce(bool) + Send>) {
    // SAFETY: it takes no pointer. A write past `ulimit -f` then fails as on a full disk.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let Ok((heard, bell)) = std::io::pipe() else { return };
    let children = Children::from_now_on();
    if !spawn(Box::new(move || end_at_signal(heard, children, save))) {
        return;
    }
    BELL.store(bell.into_raw_fd(), SeqCst);
    for signal in SIGNALS {
        // SAFETY: the handler is async-signal-safe, and zero is valid for the other fields.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            // As under `nohup`, and for Ctrl-C in a script's background job.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = note as *const () as libc::sighandler_t;
                action.sa_flags = libc::SA_RESTART;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

pub fn spawn(work: Box<dyn FnOnce() + Send>) -> bool {
    std::thread::Builder::new().spawn(work).is_ok()
}

/// While one lives, the end waits.
pub struct Hold(());

/// For a step that must be taken whole. After a signal, this never returns, unless it is part of
/// such a step.
pub fn hold() -> Hold {
    HOLDS.fetch_add(1, SeqCst);
    if OWN_HOLDS.replace(OWN_HOLDS.get() + 1) == 0 && SIGNAL.load(SeqCst) != 0 {
        HOLDS.fetch_sub(1, SeqCst);
        WORK_HAS_STOPPED.store(true, SeqCst);
        loop {
            std::thread::park();
        }
    }
    Hold(())
}

impl Drop for Hold {
    fn drop(&mut self) {
        OWN_HOLDS.set(OWN_HOLDS.get() - 1);
        HOLDS.fetch_sub(1, SeqCst);
    }
}

/// After a signal, this never returns.
pub fn stop_if_asked() {
    drop(hold());
}

extern "C" fn note(signal: c_int) {
    let now_ns = Monotonic.now_ns();
    match CAME_AT_NS.compare_exchange(0, now_ns, SeqCst, SeqCst) {
        Ok(_) => {
            SIGNAL.store(signal, SeqCst);
            // SAFETY: it reads one byte of a constant, and the pipe is never closed.
            unsafe { libc::write(BELL.load(SeqCst), c"!".as_ptr().cast(), 1) };
        }
        Err(first_ns) if now_ns > first_ns + ECHO_NS => die_by(signal),
        Err(_) => {}
    }
}

fn end_at_signal(mut heard: PipeReader, children: Children, save: Box<dyn FnOnce(bool) + Send>) {
    // A child that has forked and not yet started its program may ring too.
    while SIGNAL.load(SeqCst) == 0 {
        if heard.read_exact(&mut [0]).is_err() {
            return;
        }
    }
    OWN_HOLDS.set(1);
    let began = Instant::now();
    while HOLDS.load(SeqCst) > 0 && (began.elapsed() < READER_TIME || stdout_has_room()) {
        std::thread::sleep(NAP);
    }
    children.end(&|alone_for| WORK_HAS_STOPPED.load(SeqCst) || alone_for > UNWINDING_TIME);
    save(HOLDS.load(SeqCst) == 0 && stdout_has_room());
    die_by(SIGNAL.load(SeqCst));
}

fn stdout_has_room() -> bool {
    let mut stdout = libc::pollfd { fd: libc::STDOUT_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: it is given one valid entry.
    unsafe { libc::poll(&mut stdout, 1, 0) != 0 }
}

/// A shell then knows to stop its script too.
fn die_by(signal: c_int) -> ! {
    // SAFETY: all are async-signal-safe, and zero is a valid empty set.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
        libc::raise(signal);
        // The first process of a container does not die by a signal.
        libc::_exit(128 + signal)
    }
}
