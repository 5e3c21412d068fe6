//! Time, as the loops see it.

pub trait Clock {
    fn now_ns(&self) -> u64;

    /// Returns at once if that time has passed.
    fn sleep_until(&self, ns: u64);
}

/// `CLOCK_MONOTONIC`, which can be slept on to an absolute time, so that a loop does not drift.
pub struct Monotonic;

const NS_PER_SECOND: u64 = 1_000_000_000;

impl Clock for Monotonic {
    #[inline]
    fn now_ns(&self) -> u64 {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `now` is a valid place for the result.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
        now.tv_sec as u64 * NS_PER_SECOND + now.tv_nsec as u64
    }

    fn sleep_until(&self, ns: u64) {
        let until = libc::timespec {
            tv_sec: (ns / NS_PER_SECOND) as _,
            tv_nsec: (ns % NS_PER_SECOND) as _,
        };
        // A signal ends the sleep early.
        while self.now_ns() < ns {
            let no_remainder = std::ptr::null_mut();
            // SAFETY: `until` is valid, and an absolute sleep writes no remainder.
            unsafe {
                libc::clock_nanosleep(
                    libc::CLOCK_MONOTONIC,
                    libc::TIMER_ABSTIME,
                    &until,
                    no_remainder,
                )
            };
        }
    }
}

/// What a sample of no work at all would measure.
pub fn clock_overhead_ns(clock: &impl Clock) -> u64 {
    let mut samples = [0; 101].map(|_| {
        let start = clock.now_ns();
        (clock.now_ns() - start) as f64
    });
    crate::moments::sort(&mut samples);
    samples[samples.len() / 2] as u64
}
