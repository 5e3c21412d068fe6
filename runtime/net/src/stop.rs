//! Ctrl-C, `SIGTERM` and `SIGHUP`, as a request to end cleanly.

use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering::SeqCst};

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
