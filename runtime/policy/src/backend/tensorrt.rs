//! All that is particular to TensorRT outside its plugin.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Pairs, TunedBackend};
use crate::internal::Description;

/// It ships as source, to be compiled against the device's own TensorRT.
pub const TENSORRT: &str = "tensorrt";

/// What its engines are called.
pub const ENGINE_SUFFIXES: &[&str] = &["engine", "plan", "trt"];

/// The settings that an engine keeps from its build.
const BUILD_SETTINGS: &[&str] = &["precision", "fp16_by", "tf32", "batch_profile", "gpu_fallback"];

/// The options that an engine does not keep, and that count each time that it is loaded.
const RUN_OPTIONS: &[&str] = &["memory", "cuda_graph"];

/// In a package, the script that compiles the plugin.
pub(super) fn build_script() -> Option<PathBuf> {
    let executable = std::env::current_exe().ok()?;
    let script = executable.ancestors().nth(2)?.join("share/rldb/tensorrt/build.sh");
    script.is_file().then_some(script)
}

/// The script that compiles the backend of this name, if it is one that ships as source.
pub fn compile_script(name: &str) -> Option<Result<PathBuf>> {
    let absent = "the TensorRT plugin's source comes with rldb's package, and this rldb is not in \
                  one; in a checkout, run `scripts/build tensorrt`";
    (name == TENSORRT).then(|| build_script().context(absent))
}

impl TunedBackend {
    /// What is left of the choice once an engine has been built with it.
    pub fn for_engine(mut self) -> TunedBackend {
        self.options.retain(|(key, _)| RUN_OPTIONS.contains(&key.as_str()));
        self
    }
}

impl Description {
    /// If the engine takes any batch from 1 to some size.
    pub fn max_batch_size(&self) -> Option<usize> {
        self.setting("batch_profile")?.rsplit(',').next()?.parse().ok()
    }

    /// An engine for a DLA runs on the core that it was built for, unless another is named.
    pub(crate) fn add_device(&self, options: &mut Pairs) -> Result<()> {
        let is_named = options.iter().any(|(key, _)| key == "dla_core");
        match self.setting("dla_core") {
            Some(core) if !is_named => options.push(("dla_core".to_owned(), core.to_owned())),
            built_for => ensure!(
                built_for.is_some() || !is_named,
                "it was built for the GPU; give dla_core to `rldb export`"
            ),
        }
        Ok(())
    }

    pub(crate) fn build_settings(&self) -> impl Iterator<Item = (&'static str, &str)> {
        BUILD_SETTINGS.iter().filter_map(|&key| Some((key, self.setting(key)?)))
    }
}
