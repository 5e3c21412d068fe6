//! The CPU's floating-point mode during a run.

/// While this lives, denormals count as zero, results round to nearest and nothing traps.
///
/// The compiler assumes the default mode, and may move arithmetic across a change of it. So all
/// arithmetic under this guard is behind a call that the compiler cannot see through.
pub struct FlushDenormals {
    callers: register::Bits,
}

impl FlushDenormals {
    #[inline]
    pub fn enter() -> FlushDenormals {
        let callers = register::read();
        register::write(register::flushing(callers));
        FlushDenormals { callers }
    }
}

impl Drop for FlushDenormals {
    #[inline]
    fn drop(&mut self) {
        register::write(self.callers);
    }
}

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub type Bits = u32;

    /// The sticky flags are kept: changing one makes some CPUs drain their pipeline.
    #[inline]
    pub fn flushing(callers: Bits) -> Bits {
        const STICKY_FLAGS: Bits = 0x3f;
        const DENORMALS_ARE_ZERO: Bits = 1 << 6;
        const NO_TRAPS: Bits = 0x3f << 7;
        const FLUSH_TO_ZERO: Bits = 1 << 15;
        callers & STICKY_FLAGS | DENORMALS_ARE_ZERO | NO_TRAPS | FLUSH_TO_ZERO
    }

    #[inline]
    pub fn read() -> Bits {
        let mut bits: Bits = 0;
        // SAFETY: it writes the four bytes of `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits
    }

    #[inline]
    pub fn write(bits: Bits) {
        // SAFETY: `bits` came from `read` or `flushing`, so no reserved bit is set.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub type Bits = u64;

    #[inline]
    pub fn flushing(_callers: Bits) -> Bits {
        const FLUSH_TO_ZERO: Bits = 1 << 24;
        FLUSH_TO_ZERO
    }

    #[inline]
    pub fn read() -> Bits {
        let bits;
        // SAFETY: user code may read this register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        bits
    }

    #[inline]
    pub fn write(bits: Bits) {
        // SAFETY: `bits` came from `read` or `flushing`, so no reserved bit is set.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack, preserves_flags)) };
    }
}

/// Other CPUs keep the caller's mode.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub type Bits = u32;

    pub fn flushing(callers: Bits) -> Bits {
        callers
    }

    pub fn read() -> Bits {
        0
    }

    pub fn write(_bits: Bits) {}
}
