//! Choosing an instruction set, and compiling a kernel for it.

use anyhow::{Result, bail};

use super::{Geometry, Vector};
use crate::plan::{Memory, Step};

/// A step that is written once for every instruction set.
pub trait Kernel: Send + 'static {
    fn run<V: Vector>(&mut self, memory: &Memory);
}

/// An instruction set that this CPU has.
#[derive(Debug, Clone, Copy)]
pub struct Isa(Kind);

#[derive(Debug, Clone, Copy)]
enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
}

/// Evaluates `$body` with `$vector` as the instruction set's vector type.
macro_rules! with_vector {
    ($isa:expr, $vector:ident => $body:expr) => {
        match $isa.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => {
                type $vector = super::avx512::Avx512;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => {
                type $vector = super::avx2::Avx2;
                $body
            }
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => {
                type $vector = super::neon::Neon;
                $body
            }
            Kind::Portable => {
                type $vector = super::portable::Portable;
                $body
            }
        }
    };
}

impl Isa {
    /// The fastest comes first.
    fn available() -> Vec<Isa> {
        let kinds = [
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512, super::avx512::is_available()),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2, super::avx2::is_available()),
            #[cfg(target_arch = "aarch64")]
            (Kind::Neon, super::neon::is_available()),
            (Kind::Portable, true),
        ];
        kinds.into_iter().filter_map(|(kind, is_here)| is_here.then_some(Isa(kind))).collect()
    }

    pub fn named(name: &str) -> Result<Isa> {
        let available = Isa::available();
        match available.iter().find(|isa| name == "auto" || isa.name() == name) {
            Some(&isa) => Ok(isa),
            None => {
                let names: Vec<_> = available.into_iter().map(Isa::name).collect();
                bail!("isa '{name}' is not available on this CPU; use auto, {}", names.join(", "))
            }
        }
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => "neon",
            Kind::Portable => "portable",
        }
    }

    pub fn geometry(self) -> Geometry {
        with_vector!(self, V => V::GEOMETRY)
    }

    pub(crate) fn specialize(self, mut kernel: impl Kernel) -> Step {
        with_vector!(self, V => Box::new(move |memory: &Memory| {
            kernel.run::<V>(memory);
            Ok(())
        }))
    }
}
