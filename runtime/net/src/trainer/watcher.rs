//! Publishes each whole model that appears at the watched path.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use rldb_record::{ErrorCode, Warning};
use rldb_wire::limits::PAYLOAD_BYTES;

use super::service::{Notice, Service};
use crate::folder_watch::{FolderWatch, file_system};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A file that has not changed for this long is taken to be finished.
const SETTLED: Duration = Duration::from_secs(1);
const LEFT_OPEN: Duration = Duration::from_secs(5);
/// Two writes that are closer than this can leave a file the same time stamp.
const STAMP_GRAIN: Duration = Duration::from_millis(20);
/// An SB3 zip is larger than the policy in it.
const MOST_ARCHIVE_BYTES: u64 = 1 << 30;
const TOO_LARGE: &str = "it is over the limit of 64 MiB; make it smaller with `rldb quantize`";
const NFS_AND_SMB: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

#[derive(PartialEq, Clone, Copy)]
struct Stamp([i64; 4]);

impl Stamp {
    fn of(file: &Metadata) -> Stamp {
        Stamp([file.ino() as i64, file.size() as i64, file.ctime(), file.ctime_nsec()])
    }
}

pub struct Watcher {
    path: PathBuf,
    import: rldb_import::Options,
    service: Arc<Service>,
    /// The file as it was last seen, and since when.
    seen: Option<(Stamp, Instant)>,
    is_dealt_with: bool,
    has_warned: bool,
    /// Those of the last import, which the next would only repeat.
    doubts: Vec<Warning>,
}

impl Watcher {
    pub fn new(path: PathBuf, import: rldb_import::Options, service: Arc<Service>) -> Watcher {
        let (seen, is_dealt_with, has_warned, doubts) = Default::default();
        Watcher { path, import, service, seen, is_dealt_with, has_warned, doubts }
    }

    pub fn run(mut self) -> ! {
        let watch = FolderWatch::new(&self.path.with_file_name("."));
        loop {
            watch.wait(self.look());
        }
    }

    /// Returns when to look again.
    pub fn look(&mut self) -> Duration {
        let Ok(stamp) = fs::metadata(&self.path).map(|file| Stamp::of(&file)) else {
            return LOOK_EVERY;
        };
        if self.seen.is_none_or(|(seen, _)| seen != stamp) {
            self.seen = Some((stamp, Instant::now()));
            (self.is_dealt_with, self.has_warned) = (false, false);
        }
        if self.is_dealt_with {
            return LOOK_EVERY;
        }
        let age = self.seen.map_or(Duration::ZERO, |(_, since)| since.elapsed());
        let onnx = match read_whole(&self.path, stamp, age >= SETTLED) {
            // A file is reported as closed a moment before it stops counting as open.
            Ok(None) if age < STAMP_GRAIN => return Duration::from_millis(1),
            Ok(None) => {
                if age >= LEFT_OPEN && !std::mem::replace(&mut self.has_warned, true) {
                    let doubt = "it is open for writing, and is published only once it is closed";
                    self.service.tell(Notice::Warning(doubt.to_owned()));
                }
                return LOOK_EVERY;
            }
            Ok(Some(bytes)) => self.convert(bytes),
            Err(error) => Err(error),
        };
        let is_unusable = onnx.is_err();
        match onnx.and_then(|onnx| self.service.publish(onnx)) {
            Ok(()) => self.is_dealt_with = age >= STAMP_GRAIN,
            // Its writer may open it again, and add the rest.
            Err(_) if age < SETTLED => {}
            Err(error) => {
                if !std::mem::replace(&mut self.has_warned, true) {
                    self.service.tell(Notice::Withheld(format!("{error:#}")));
                }
                // A full disk may pass.
                self.is_dealt_with = is_unusable;
                return SETTLED;
            }
        }
        LOOK_EVERY
    }

    /// One self-contained file. Whether it is a good policy is for each agent to say.
    fn convert(&mut self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let convert = || rldb_policy::internal::self_contained(&self.path, bytes, &self.import);
        let converted = catch_unwind(AssertUnwindSafe(convert));
        let (onnx, warnings) =
            converted.unwrap_or_else(|_| bail!("reading it panicked")).map_err(with_remedy)?;
        let new = warnings.iter().filter(|doubt| !self.doubts.contains(doubt));
        new.for_each(|doubt| self.service.tell(Notice::Warning(doubt.to_string())));
        self.doubts = warnings;
        ensure!(onnx.len() <= PAYLOAD_BYTES, TOO_LARGE);
        Ok(onnx)
    }
}

/// A trainer has no flags for what a checkpoint does not record.
fn with_remedy(error: anyhow::Error) -> anyhow::Error {
    use ErrorCode::{ActionBounds, Activation, ObservationKey, RunConfig, StatisticsApplied};
    match rldb_policy::internal::code_of(&error) {
        ActionBounds | Activation | ObservationKey | RunConfig | StatisticsApplied => {
            anyhow!("{error:#}. Only `rldb export` can be told that, so watch the file it writes")
        }
        _ => error,
    }
}

/// Nothing, while the file may still be growing.
fn read_whole(path: &Path, stamp: Stamp, has_settled: bool) -> Result<Option<Vec<u8>>> {
    ensure!(path.is_file(), "it is not an ordinary file");
    let file = File::open(path)?;
    match exclude_writers(&file) {
        Ok(()) => {}
        Err(error) if error.kind() != ErrorKind::WouldBlock && has_settled => {}
        Err(_) => return Ok(None),
    }
    let (mut bytes, size, most) = (Vec::new(), file.metadata()?.len(), MOST_ARCHIVE_BYTES);
    let is_onnx = path.extension().is_some_and(|suffix| suffix == "onnx");
    ensure!(!is_onnx || size <= PAYLOAD_BYTES as u64, TOO_LARGE);
    ensure!(size <= most, "it is over the limit of 1 GiB; export its policy with `rldb export`");
    (&file).take(most).read_to_end(&mut bytes)?;
    Ok((Stamp::of(&file.metadata()?) == stamp).then_some(bytes))
}

/// Takes a lease, which fails with `WouldBlock` if anyone has the file open for writing, and holds
/// up new writers until it is closed. Only its owner gets one, and not on every file system.
fn exclude_writers(file: &File) -> io::Result<()> {
    // SAFETY: neither call takes a pointer. A waiting writer raises SIGIO, which would end us.
    let status = unsafe {
        libc::signal(libc::SIGIO, libc::SIG_IGN);
        libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK)
    };
    if status == 0 {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    // These answer so whenever their server has not delegated the file.
    if error.kind() == ErrorKind::WouldBlock && NFS_AND_SMB.contains(&file_system(file)) {
        return Err(ErrorKind::Unsupported.into());
    }
    Err(error)
}
