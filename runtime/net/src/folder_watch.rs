//! Sleeping until a file in a folder has been written.

use std::ffi::CString;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

/// Only a hint: it can wake for nothing, and misses what another machine writes. Look afterwards.
pub struct FolderWatch(Option<File>);

impl FolderWatch {
    pub fn new(folder: &Path) -> FolderWatch {
        let path = CString::new(folder.as_os_str().as_bytes()).unwrap_or_default();
        // SAFETY: the path ends in NUL, and nothing else owns the new descriptor.
        let events = unsafe {
            let descriptor = libc::inotify_init1(libc::IN_CLOEXEC | libc::IN_NONBLOCK);
            let kinds = libc::IN_CLOSE_WRITE | libc::IN_MOVED_TO;
            libc::inotify_add_watch(descriptor, path.as_ptr(), kinds);
            (descriptor >= 0).then(|| File::from_raw_fd(descriptor))
        };
        FolderWatch(events)
    }

    pub fn wait(&self, longest: Duration) {
        let Some(mut events) = self.0.as_ref() else { return std::thread::sleep(longest) };
        let mut wanted = libc::pollfd { fd: events.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one `pollfd`, which outlives the call.
        unsafe { libc::poll(&mut wanted, 1, longest.as_millis() as i32) };
        let _ = events.read(&mut [0; 4096]);
    }
}

/// The kernel's number for the kind of file system that holds `file`, or 0.
pub fn file_system(file: &File) -> u32 {
    // SAFETY: zero is valid for each field, and the structure outlives the call.
    unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        libc::fstatfs(file.as_raw_fd(), &mut system);
        system.f_type as u32
    }
}
