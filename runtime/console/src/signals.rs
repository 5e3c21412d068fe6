//! Ends a program at Ctrl-C, `SIGTERM` or `SIGHUP`, whatever it is doing.
//!
//! A thread of its own cleans up and then dies by the signal. The work does not have to look for
//! it: it stops for good when it next has something to show or write, so nothing that a signal cut
//! short can pass for a result. Work that would rather end by itself, as a server does, [`catch`]es
//! the signal and asks [`is_caught`].

use std::cell::Cell;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};
use std::{io, thread};

use libc::c_int;
pub use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM};
use signal_hook::iterator::{Handle, Signals};
use signal_hook::low_level;

pub const ENDINGS: [c_int; 3] = [SIGINT, SIGTERM, SIGHUP];

/// `timeout` sends its signal twice, and a terminal that closes may too. So only a signal that
/// comes this long after the first counts as a second request.
const ECHO_NS: u64 = 1_000_000_000;
/// How long a stalled reader of standard output may hold up the end.
const READER_TIME: Duration = Duration::from_secs(1);

/// Wakes the thread that ends the program. Times are counted from when it started.
static WATCHER: OnceLock<(Handle, Instant)> = OnceLock::new();
/// The last signal that came, and when the first did. Both are 0 until then.
static SIGNAL: AtomicI32 = AtomicI32::new(0);
static CAME_AT_NS: AtomicU64 = AtomicU64::new(0);
/// A bit for each signal that the work catches.
static CAUGHT: AtomicU64 = AtomicU64::new(0);
static IS_ENDING: AtomicBool = AtomicBool::new(false);
static HOLDS: AtomicUsize = AtomicUsize::new(0);
static WORK_HAS_STOPPED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static OWN_HOLDS: Cell<usize> = const { Cell::new(0) };
}

/// From here on, each of `signals` runs `clean_up` and ends the process. One that the process was
/// started to ignore, as under `nohup` or in a script's background job, stays ignored.
pub fn watch(signals: &[c_int], clean_up: impl FnOnce() + Send + 'static) {
    // A write past `ulimit -f` then fails as it would on a full disk.
    ignore(libc::SIGXFSZ);
    let Ok(mut arrivals) = Signals::new([0; 0]) else { return };
    let handle = arrivals.handle();
    let end = move || {
        arrivals.forever().find(|_| IS_ENDING.load(SeqCst));
        // The cleaning up must not be stopped as the work is.
        OWN_HOLDS.set(1);
        let began = Instant::now();
        while HOLDS.load(SeqCst) > 0 && (began.elapsed() < READER_TIME || stdout_has_room()) {
            thread::sleep(Duration::from_millis(5));
        }
        clean_up();
        crate::progress::clear();
        die_by(SIGNAL.load(SeqCst))
    };
    if thread::Builder::new().spawn(end).is_ok() && WATCHER.set((handle, Instant::now())).is_ok() {
        signals.iter().filter(|&&signal| !is_ignored(signal)).for_each(|&signal| listen(signal));
    }
}

/// From here on, the first of these signals only sets [`is_caught`]. A second one ends the process.
pub fn catch(signals: &[c_int]) {
    CAUGHT.store(signals.iter().map(|signal| 1 << signal).sum(), SeqCst);
}

/// As [`catch`], for a server. It is often a script's background job, where Ctrl-C is ignored at
/// first, and must stop for it all the same.
pub fn catch_as_server() {
    catch(&ENDINGS);
    [SIGINT, SIGTERM].into_iter().filter(|&signal| is_ignored(signal)).for_each(listen);
}

pub fn is_caught() -> bool {
    SIGNAL.load(SeqCst) != 0
}

/// Lets a signal that was caught end the process after all. It returns only if none was.
pub fn end_if_caught() {
    if is_caught() {
        CAUGHT.store(0, SeqCst);
        let _ = low_level::raise(SIGNAL.load(SeqCst));
        stop_if_ending();
    }
}

/// While one lives, the end of the process waits.
pub struct Hold(());

/// For a step that must be taken whole. Once the process is ending, this never returns, unless it
/// is called within such a step.
pub fn hold() -> Hold {
    HOLDS.fetch_add(1, SeqCst);
    if OWN_HOLDS.replace(OWN_HOLDS.get() + 1) == 0 && IS_ENDING.load(SeqCst) {
        HOLDS.fetch_sub(1, SeqCst);
        WORK_HAS_STOPPED.store(true, SeqCst);
        loop {
            thread::park();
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

/// Takes a step whole, as [`hold`] does.
pub fn atomically<T>(step: impl FnOnce() -> T) -> T {
    let _whole = hold();
    step()
}

/// Once the process is ending, this never returns.
pub fn stop_if_ending() {
    drop(hold());
}

/// For the cleaning up: whether the work has reached a point where it stays for good.
pub fn work_has_stopped() -> bool {
    WORK_HAS_STOPPED.load(SeqCst)
}

/// For the cleaning up: whether a write to standard output would go through without waiting.
pub fn stdout_is_free() -> bool {
    HOLDS.load(SeqCst) == 0 && stdout_has_room()
}

/// Makes the child get `signal` when the thread that starts it ends, even by `kill -9`. It ignores
/// the signals in `ignored`.
pub fn tie_child(command: &mut Command, signal: c_int, ignored: &'static [c_int]) {
    let parent = std::process::id();
    let tie = move || {
        ignored.iter().copied().for_each(ignore);
        // SAFETY: it takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, signal as libc::c_ulong) };
        // The parent may have ended just before that.
        let is_tied = std::os::unix::process::parent_id() == parent;
        if is_tied { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
    };
    // SAFETY: the closure only makes system calls, as is allowed between fork and exec.
    unsafe { command.pre_exec(tie) };
}

fn listen(signal: c_int) {
    let Some((watcher, began)) = WATCHER.get() else { return };
    let note = move || note(signal, began.elapsed().as_nanos() as u64 + 1);
    // SAFETY: `note` only reads the clock, uses atomics and ends the process, all of which are
    // async-signal-safe. It is registered first, so it has run when the watcher wakes.
    let _ = unsafe { low_level::register(signal, note) };
    let _ = watcher.add_signal(signal);
}

/// This runs in the signal's handler, so the work knows of it before it sees a child die of it.
fn note(signal: c_int, now_ns: u64) {
    let earlier_ns = CAME_AT_NS.compare_exchange(0, now_ns, SeqCst, SeqCst).err();
    let is_second = earlier_ns.is_some_and(|earlier_ns| now_ns > earlier_ns + ECHO_NS);
    if !IS_ENDING.load(SeqCst) {
        SIGNAL.store(signal, SeqCst);
        if is_second || CAUGHT.load(SeqCst) & (1 << signal) == 0 {
            CAME_AT_NS.store(now_ns, SeqCst);
            IS_ENDING.store(true, SeqCst);
        }
    } else if is_second {
        die_by(signal);
    }
}

/// Dying by the signal, and not by an exit status, tells a shell to stop its script too.
fn die_by(signal: c_int) -> ! {
    // The first process of a container cannot die by a signal that it sends itself.
    if std::process::id() != 1 {
        let _ = low_level::emulate_default_handler(signal);
    }
    low_level::exit(128 + signal)
}

fn ignore(signal: c_int) {
    // SAFETY: it takes no pointer, and installs no handler.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: a zeroed `sigaction` is valid, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn stdout_has_room() -> bool {
    let mut stdout = libc::pollfd { fd: libc::STDOUT_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: it is given one valid entry.
    unsafe { libc::poll(&mut stdout, 1, 0) != 0 }
}
