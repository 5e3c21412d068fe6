//! Sees to it that no process outlives this one.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use libc::{c_ulong, pid_t};
use rldb_console::signals;

/// Between the request to end and the kill.
const GRACE: Duration = Duration::from_secs(1);
/// A little more than Python's supervisor gives an environment to close.
const CLOSING_TIME: Duration = Duration::from_millis(2500);
/// Work whose child has gone fails, and takes this long to remove its temporary files.
const UNWINDING_TIME: Duration = Duration::from_millis(300);
const NAP: Duration = Duration::from_millis(10);

static HAS_ENVIRONMENTS: AtomicBool = AtomicBool::new(false);

/// Returns what the script prints. Its errors go straight to the user.
pub fn run_script(script: &Path) -> Result<String> {
    let mut bash = Command::new("bash");
    signals::tie_child(&mut bash, signals::SIGTERM, &[]);
    let done = bash
        .arg(script)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start bash; install it")?;
    ensure!(done.status.success(), "the messages above say why");
    Ok(String::from_utf8_lossy(&done.stdout).trim_end().to_owned())
}

/// A Python environment may be a robot. When its worker has gone it is left to close, and awaited.
pub fn let_environments_close() {
    HAS_ENVIRONMENTS.store(true, Ordering::Relaxed);
    adopt_orphans();
}

fn adopt_orphans() {
    // SAFETY: it takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as c_ulong) };
}

pub struct Children {
    /// A shell may leave some of its own, such as the `tee` of `> >(tee log)`.
    inherited: Vec<Running>,
}

#[derive(PartialEq)]
struct Running {
    pid: pid_t,
    /// Of ours, only Python's supervisors do.
    leads_a_group: bool,
}

impl Children {
    pub fn from_now_on() -> Children {
        Children { inherited: running() }
    }

    /// After a signal: ends each child and then the children that it leaves, and gives the work a
    /// moment to notice.
    pub fn end(&self) {
        adopt_orphans();
        let (began, mut last_seen) = (Instant::now(), Instant::now());
        // One that is stuck in a driver cannot even be killed.
        while began.elapsed() < CLOSING_TIME + 2 * GRACE {
            let was_done = signals::work_has_stopped() || last_seen.elapsed() > UNWINDING_TIME;
            let mut own = running();
            own.retain(|child| !self.inherited.contains(child));
            if own.is_empty() && was_done {
                break;
            }
            for Running { pid, leads_a_group } in own {
                last_seen = Instant::now();
                let is_closing = leads_a_group && HAS_ENVIRONMENTS.load(Ordering::Relaxed);
                let patience = if is_closing { CLOSING_TIME } else { Duration::ZERO };
                let Some(overdue) = began.elapsed().checked_sub(patience) else { continue };
                // SAFETY: it takes no pointer.
                unsafe {
                    libc::kill(pid, if overdue < GRACE { libc::SIGTERM } else { libc::SIGKILL })
                };
            }
            std::thread::sleep(NAP);
        }
        // SAFETY: the status may be null. A container may have nobody else to reap them.
        while unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) } > 0 {}
    }
}

/// Not every kernel has `/proc/self/task/*/children`.
fn running() -> Vec<Running> {
    let (own, mut found) = (std::process::id().to_string(), Vec::new());
    let only_look = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: zero is a valid place for the answer.
    if unsafe { libc::waitid(libc::P_ALL, 0, &mut std::mem::zeroed(), only_look) } != 0 {
        return found;
    }
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let name = entry.file_name();
        let Ok(pid) = name.to_string_lossy().parse() else { continue };
        let stat = std::fs::read(entry.path().join("stat")).unwrap_or_default();
        let stat = String::from_utf8_lossy(&stat);
        // The program's name comes before these, and may hold anything.
        let fields: Vec<&str> = stat.rsplit(") ").next().unwrap_or_default().split(' ').collect();
        if let [state, parent, group, ..] = fields[..]
            && parent == own
        {
            // The 18th counts the threads. The first may end before the others.
            let has_ended = state == "Z" && fields.get(17) == Some(&"1");
            found.extend((!has_ended).then(|| Running { pid, leads_a_group: name == group }));
        }
    }
    found
}
