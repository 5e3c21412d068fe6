//! Ctrl-C, `SIGTERM` and `SIGHUP`, as a request to end cleanly.

use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{io, thread};

use libc::c_int;
use rldb_measure::{Clock, Monotonic};

const SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
/// `timeout` sends its signal twice. Only a later one is a second request.
const ECHO_NS: u64 = 1_000_000_000;

static SIGNAL: AtomicI32 = AtomicI32::new(0);
static CAME_AT_NS: AtomicU64 = AtomicU64::new(0);
static FORMER_HANDLERS: [AtomicUsize; 3] = [const { AtomicUsize::new(libc::SIG_DFL) }; 3];

/// From here on, a signal only sets [`is_asked`]. A second one does what it does in `rldb`.
pub fn catch() {
    for (signal, former) in SIGNALS.into_iter().zip(&FORMER_HANDLERS) {
        // SAFETY: the handler is async-signal-safe.
        unsafe {
            former.store(libc::signal(signal, note as *const () as libc::sighandler_t), SeqCst);
            // As under `nohup`.
            if signal == libc::SIGHUP && former.load(SeqCst) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

/// Undoes [`catch`], and passes on the signal that came since, if one did.
pub fn release() {
    for (signal, former) in SIGNALS.into_iter().zip(&FORMER_HANDLERS) {
        // SAFETY: it was this signal's handler before.
        unsafe { libc::signal(signal, former.load(SeqCst)) };
    }
    if is_asked() {
        // SAFETY: it takes no pointer.
        unsafe { libc::raise(SIGNAL.load(SeqCst)) };
    }
}

/// Ends by the signal that came, as `rldb` does: the children end, and the finished records are kept.
pub fn give_up() -> ! {
    release();
    // That does nothing where the signal was ignored before, as Ctrl-C is in a background job.
    thread::sleep(Duration::from_secs(5));
    // SAFETY: it takes no pointer.
    unsafe { libc::_exit(128 + SIGNAL.load(SeqCst)) }
}

/// Ends the process after `wait`, with a warning, unless it has ended by then.
///
/// A backend that hangs cannot be stopped. It may also hold a lock that its exit handlers want, so
/// those are left out.
pub fn exit_after(wait: Duration, status: c_int, warning: &'static str) -> io::Result<()> {
    let exit = move || {
        thread::sleep(wait);
        crate::listen::warn(warning);
        // SAFETY: it takes no pointer.
        unsafe { libc::_exit(status) }
    };
    thread::Builder::new().spawn(exit).map(drop)
}

pub fn is_asked() -> bool {
    SIGNAL.load(SeqCst) != 0
}

extern "C" fn note(signal: c_int) {
    let now_ns = Monotonic.now_ns();
    SIGNAL.store(signal, SeqCst);
    let first = CAME_AT_NS.compare_exchange(0, now_ns, SeqCst, SeqCst);
    if first.is_err_and(|first_ns| now_ns > first_ns + ECHO_NS) {
        release();
    }
}
