//! Ctrl-C during a long run: it stops the work, and the results so far are still shown and saved.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};

static HAS_COME: AtomicBool = AtomicBool::new(false);

/// From here on, the first Ctrl-C only makes [`check`] fail. A second ends the process.
pub fn defer() {
    extern "C" fn note(_signal: libc::c_int) {
        HAS_COME.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, and zero is valid for the other fields.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGINT, std::ptr::null(), &mut action);
        // A shell starts a background job with Ctrl-C ignored.
        if action.sa_sigaction != libc::SIG_IGN {
            action.sa_sigaction = note as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_RESETHAND | libc::SA_RESTART;
            libc::sigaction(libc::SIGINT, &action, std::ptr::null_mut());
        }
    }
}

pub fn check() -> Result<()> {
    ensure!(!HAS_COME.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

/// Ends the process by a deferred Ctrl-C, so that the shell knows to stop its script too.
pub fn deliver() {
    if check().is_err() {
        // SAFETY: `raise` takes no pointer, and the handler has reset itself.
        unsafe { libc::raise(libc::SIGINT) };
    }
}
