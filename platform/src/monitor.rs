//! Counts CPU time and memory over exactly each turn, from a thread that never delays a run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use crate::usage::{Ticks, Usage, memory};

const INTERVAL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(2);

enum Command {
    Watch(Option<u32>),
    Report(u32, Sender<Usage>),
}

/// Processes take turns, and the load during a turn is counted towards that process.
pub struct Monitor {
    commands: Sender<Command>,
}

impl Monitor {
    pub fn start(root: PathBuf) -> std::io::Result<Monitor> {
        let (commands, received) = mpsc::channel();
        std::thread::Builder::new()
            .name("monitor".into())
            .spawn(move || serve(&root, &received))?;
        Ok(Monitor { commands })
    }

    /// Counts the time that `turn` takes towards `pid`.
    pub fn during<T>(&self, pid: u32, turn: impl FnOnce() -> T) -> T {
        // If the thread is gone, `usage` has nothing to report, which is all that follows.
        let _ = self.commands.send(Command::Watch(Some(pid)));
        let result = turn();
        let _ = self.commands.send(Command::Watch(None));
        result
    }

    /// The load over all of a process's turns.
    pub fn usage(&self, pid: u32) -> Option<Usage> {
        let (reply, usage) = mpsc::channel();
        self.commands.send(Command::Report(pid, reply)).ok()?;
        usage.recv_timeout(PATIENCE).ok()
    }
}

fn serve(root: &Path, commands: &Receiver<Command>) {
    let mut usages: HashMap<u32, Usage> = HashMap::new();
    let mut turn: Option<(u32, Option<Ticks>)> = None;
    loop {
        let command = commands.recv_timeout(INTERVAL);
        if let Some(((pid, _), memory)) = turn.and_then(|turn| Some((turn, memory(root)?))) {
            usages.entry(pid).or_default().add_memory(memory);
        }
        match command {
            Ok(Command::Watch(next)) => {
                if let Some((pid, Some(start))) = turn
                    && let Some(end) = Ticks::read(root, Some(pid))
                {
                    usages.entry(pid).or_default().add_stretch(start, end);
                }
                turn = next.map(|pid| (pid, Ticks::read(root, Some(pid))));
            }
            Ok(Command::Report(pid, reply)) => {
                let _ = reply.send(usages.remove(&pid).unwrap_or_default());
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
