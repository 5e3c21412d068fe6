//! Names a pickle that no importer reads, which would otherwise be taken for damaged ONNX.

use anyhow::{Result, bail};

use crate::pickle::Pickle;

/// No ONNX file begins as a pickle does.
pub fn refuse_other_pickle(bytes: &[u8]) -> Result<()> {
    if !matches!(bytes, [0x80, 2..=5, ..]) {
        return Ok(());
    }
    let pickle = Pickle::parse(bytes)?;
    let what = match pickle.root().maker() {
        Some((module, class)) => format!("a Python pickle that calls {module}.{class}"),
        None => "a Python pickle".to_owned(),
    };
    bail!(
        "it is {what}, but no policy that rldb reads, and none of it was run; name the file that \
         the training library saved (for Brax, the statistics with the policy), or export it to ONNX"
    )
}
