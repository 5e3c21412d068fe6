//! Core pinning, real-time priority and locked memory.

use std::io;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::Refusal;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scheduling {
    /// Empty for any.
    pub cpus: Vec<usize>,
    /// A `SCHED_FIFO` priority, from 1 to 99.
    pub priority: Option<u8>,
    pub lock_memory: bool,
}

/// How threads were scheduled before [`Scheduling::apply`].
#[derive(Clone, Copy)]
pub struct Unscheduled {
    cpus: libc::cpu_set_t,
}

impl Scheduling {
    /// For a record, under the names of the flags.
    pub fn as_options(&self) -> [(&'static str, Option<String>); 3] {
        let cpus: Vec<String> = self.cpus.iter().map(usize::to_string).collect();
        [
            ("cpu", Some(cpus.join(",")).filter(|cpus| !cpus.is_empty())),
            ("priority", self.priority.map(|priority| priority.to_string())),
            ("lock_memory", Some(self.lock_memory.to_string())),
        ]
    }

    /// Finds out whether the machine allows this, and leaves the calling thread as it is.
    pub fn check(&self) -> Result<()> {
        let trial = std::thread::scope(|scope| scope.spawn(|| self.apply().map(drop)).join());
        // SAFETY: munlockall takes no pointer.
        unsafe { libc::munlockall() };
        trial.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Applies to this thread and those that it starts. What cannot be had is an error.
    pub fn apply(&self) -> Result<Unscheduled> {
        let before = Unscheduled { cpus: affinity()? };
        if !self.cpus.is_empty() {
            pin(&self.cpus)?;
        }
        if let Some(priority) = self.priority {
            set_policy(libc::SCHED_FIFO, priority).context(Refusal::Scheduling(
                "real-time priority was refused: run as root, raise `ulimit -r`, or do without"
                    .into(),
            ))?;
        }
        if self.lock_memory {
            // SAFETY: mlockall takes no pointer.
            check(unsafe { libc::mlockall(libc::MCL_CURRENT | libc::MCL_FUTURE) }).context(
                Refusal::Scheduling(
                    "locking memory was refused: run as root, raise `ulimit -l`, or do without"
                        .into(),
                ),
            )?;
        }
        Ok(before)
    }
}

impl Unscheduled {
    /// Takes a helper thread out of the timed thread's way, as far as that is allowed.
    pub fn restore_this_thread(&self) {
        let _ = set_policy(libc::SCHED_OTHER, 0);
        let _ = set_affinity(&self.cpus);
    }
}

fn pin(cpus: &[usize]) -> Result<()> {
    let absent = |cpu| {
        Refusal::Scheduling(format!("CPU {cpu} is offline or not ours to use; choose another"))
    };
    let mut wanted = no_cpus();
    for &cpu in cpus {
        ensure!(cpu < libc::CPU_SETSIZE as usize, absent(cpu));
        // SAFETY: `cpu` is within the set.
        unsafe { libc::CPU_SET(cpu, &mut wanted) };
    }
    set_affinity(&wanted).with_context(|| absent(cpus[0]))?;
    // The kernel is content with any part of the set.
    let granted = affinity()?;
    for &cpu in cpus {
        // SAFETY: `cpu` is within the set.
        ensure!(unsafe { libc::CPU_ISSET(cpu, &granted) }, absent(cpu));
    }
    Ok(())
}

fn no_cpus() -> libc::cpu_set_t {
    // SAFETY: a CPU set is plain bits.
    unsafe { std::mem::zeroed() }
}

fn affinity() -> io::Result<libc::cpu_set_t> {
    let mut cpus = no_cpus();
    // SAFETY: the size is that of the set.
    check(unsafe { libc::sched_getaffinity(0, size_of_val(&cpus), &mut cpus) })?;
    Ok(cpus)
}

fn set_affinity(cpus: &libc::cpu_set_t) -> io::Result<()> {
    // SAFETY: the size is that of the set.
    check(unsafe { libc::sched_setaffinity(0, size_of_val(cpus), cpus) })
}

fn set_policy(policy: i32, priority: u8) -> io::Result<()> {
    // SAFETY: the parameters are plain integers, and outlive the call.
    check(unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = priority.into();
        libc::sched_setscheduler(0, policy, &parameters)
    })
}

fn check(status: i32) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
