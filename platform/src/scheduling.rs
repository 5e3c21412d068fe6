//! Core pinning, real-time priority and locked memory.

use std::io;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::Refusal;

/// A locked stack that grows past `ulimit -l` ends the process, so this much more must fit in it.
const STACK_ROOM: usize = 8 << 20;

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
        // This comes first, since a second thread maps memory that a worker does not.
        self.lock_mapped_memory()?;
        // SAFETY: munlockall takes no pointer.
        unsafe { libc::munlockall() };
        let trial = std::thread::scope(|scope| scope.spawn(|| self.apply().map(drop)).join());
        trial.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Gives this thread, and those that it starts, their CPUs and priority. What cannot be had is an error.
    pub fn apply(&self) -> Result<Unscheduled> {
        let before = Unscheduled { cpus: affinity()? };
        if !self.cpus.is_empty() {
            pin(&self.cpus)?;
        }
        if let Some(priority) = self.priority {
            set_policy(libc::SCHED_FIFO, priority).context(Refusal::Priority(
                "real-time priority was refused: run as root, raise `ulimit -r`, or do without"
                    .into(),
            ))?;
        }
        Ok(before)
    }

    /// Locks all that the process has mapped, if that was asked for. Call it once the model is loaded.
    ///
    /// Later mappings are left unlocked. With `MCL_FUTURE`, any of them could pass `ulimit -l` and
    /// fail, in a backend or in the middle of a run, as if memory had run out.
    pub fn lock_mapped_memory(&self) -> Result<()> {
        if !self.lock_memory {
            return Ok(());
        }
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the mapping is new, nothing reads it, and it is removed with its own size.
        let locked = unsafe {
            let room = libc::mmap(std::ptr::null_mut(), STACK_ROOM, libc::PROT_NONE, flags, -1, 0);
            let locked = check(libc::mlockall(libc::MCL_CURRENT));
            if room != libc::MAP_FAILED {
                libc::munmap(room, STACK_ROOM);
            }
            locked
        };
        locked.context(Refusal::LockMemory(
            "locking memory was refused: run as root, raise `ulimit -l` (a backend and its model \
             may need `unlimited`), or do without"
                .into(),
        ))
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
    let absent =
        |cpu| Refusal::Cpu(format!("CPU {cpu} is offline or not ours to use; choose another"));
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the kernel marks the mapping that begins there as locked.
    fn is_locked(address: *mut libc::c_void) -> bool {
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let (_, own) = maps.split_once(&format!("\n{:08x}-", address as usize)).unwrap();
        own.lines().find(|line| line.starts_with("VmFlags:")).unwrap().contains(" lo")
    }

    /// A shared mapping is never merged with its neighbours.
    fn map_a_page() -> *mut libc::c_void {
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        // SAFETY: the mapping is new, and is never read.
        unsafe { libc::mmap(std::ptr::null_mut(), 4096, libc::PROT_READ, flags, -1, 0) }
    }

    #[test]
    fn what_is_mapped_after_the_lock_does_not_count_against_the_limit() {
        let scheduling = Scheduling { lock_memory: true, ..Scheduling::default() };
        scheduling.apply().unwrap();
        let before = map_a_page();
        assert!(!is_locked(before), "a backend loads with nothing locked");
        match scheduling.lock_mapped_memory() {
            Ok(()) => assert!(is_locked(before)),
            Err(error) => assert!(error.to_string().contains("ulimit -l")),
        }
        assert!(!is_locked(map_a_page()));
        // SAFETY: munlockall takes no pointer.
        unsafe { libc::munlockall() };
    }
}
