//! Ctrl-C, and the other signals that end a program.

use std::io::IsTerminal;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};

const ENDINGS: [libc::c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Ctrl-C reaches both ends of a pipe, and `rldb` then writes what it has finished. So the first
/// one is only noted, and a second ends the process.
pub fn defer_interrupt_for_pipe() {
    extern "C" fn note(_signal: libc::c_int) {
        WAS_INTERRUPTED.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, and zero is valid for the other fields.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGINT, null(), &mut action);
        // A shell starts a background job with Ctrl-C ignored.
        if action.sa_sigaction != libc::SIG_IGN && !std::io::stdin().is_terminal() {
            action.sa_sigaction = note as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_RESETHAND | libc::SA_RESTART;
            libc::sigaction(libc::SIGINT, &action, null_mut());
        }
    }
}

pub fn was_interrupted() -> bool {
    WAS_INTERRUPTED.load(Ordering::Relaxed)
}

/// Ends the process by a deferred Ctrl-C, so that the shell knows to stop its script too.
pub fn deliver_interrupt() {
    if was_interrupted() {
        // SAFETY: `raise` takes no pointer, and the handler has reset itself.
        unsafe { libc::raise(libc::SIGINT) };
    }
}

/// No signal ends the process before `work` has cleared up its files.
pub fn held<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are valid when zeroed, and outlive the calls. There is only one thread.
    unsafe {
        // A limit on the size of files becomes a failed write.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        let (mut endings, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigemptyset(&mut endings);
        for signal in ENDINGS {
            libc::sigaddset(&mut endings, signal);
        }
        libc::sigprocmask(libc::SIG_BLOCK, &endings, &mut before);
        let result = work();
        libc::sigprocmask(libc::SIG_SETMASK, &before, null_mut());
        result
    }
}
