//! SIGINT and SIGTERM, as a request to end cleanly.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

static IS_ASKED: AtomicBool = AtomicBool::new(false);

/// From here on, either signal only sets [`is_asked`]. The same one again ends the process.
pub fn catch() {
    extern "C" fn note(_signal: libc::c_int) {
        IS_ASKED.store(true, Ordering::Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler only stores to an atomic, and zero is valid for the other fields.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = note as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_RESETHAND | libc::SA_RESTART;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

pub fn is_asked() -> bool {
    IS_ASKED.load(Ordering::Relaxed)
}

pub fn wait() {
    while !is_asked() {
        std::thread::sleep(Duration::from_millis(50));
    }
}
