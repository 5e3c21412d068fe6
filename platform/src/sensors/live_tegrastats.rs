//! `tegrastats` as a sensor.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::patience::{Shared, detach};
use crate::reading::Sample;
use crate::sampler::Sensor;
use crate::tegrastats::TegrastatsLine;

const START_PATIENCE: Duration = Duration::from_secs(3);
/// A line stands for two intervals and this long. After that, tegrastats has stopped.
const GRACE: Duration = Duration::from_millis(300);
const REMEDY: &str = "choose the source jetson or cpu";

#[derive(Default)]
struct Feed {
    latest: Option<(Instant, Sample)>,
    has_ended: bool,
}

pub(super) fn start(interval: Duration) -> Result<Sensor> {
    let mut command = Command::new("tegrastats");
    command.arg("--interval").arg(interval.as_millis().to_string());
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    let parent = std::process::id() as libc::pid_t;
    let die_with_parent = move || {
        // SAFETY: neither call takes a pointer.
        let is_tied = unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) == 0
                && libc::getppid() == parent
        };
        if is_tied { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    // SAFETY: it only makes system calls, as is allowed between fork and exec.
    unsafe { command.pre_exec(die_with_parent) };
    let started = command.spawn();
    let mut child = started.with_context(|| {
        crate::Refusal::Monitor(format!("tegrastats cannot be started from the PATH; {REMEDY}"))
    })?;
    let lines = BufReader::new(child.stdout.take().context("tegrastats has no output")?);
    let feed = Arc::new(Shared::<Feed>::default());
    let theirs = Arc::clone(&feed);
    detach(Box::new(move || {
        for line in lines.split(b'\n').map_while(Result::ok) {
            if let Some(line) = TegrastatsLine::parse(&String::from_utf8_lossy(&line)) {
                theirs.lock().latest = Some((Instant::now(), line.sample));
                theirs.notify();
            }
        }
        theirs.lock().has_ended = true;
        theirs.notify();
        let _ = child.wait();
    }));
    let is_known = |feed: &Feed| feed.latest.is_some() || feed.has_ended;
    let has_spoken = feed.wait(START_PATIENCE + interval, &is_known).latest.is_some();
    ensure!(
        has_spoken,
        crate::Refusal::Monitor(format!(
            "tegrastats printed no readings; try it by hand, or {REMEDY}"
        ))
    );
    let read = move |sample: &mut Sample| {
        let (time, latest) = feed.lock().latest.clone()?;
        (time.elapsed() < 2 * interval + GRACE).then(|| *sample = latest)
    };
    Ok(Sensor::new("tegrastats".to_owned(), Box::new(read)))
}
