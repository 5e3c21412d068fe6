//! A command's files of observations, which it must not overwrite.

use std::path::Path;

use anyhow::Result;
pub use rldb_arrays::{MASKS, STARTS};
use rldb_policy::internal::ModelFile;
pub use rldb_policy::internal::{ObservationFile, ObservationLog};

use crate::Job;

impl Job {
    /// `typed` may end in a choice of columns, as `log.csv:obs_*` does.
    pub(crate) fn open_observations(&mut self, typed: &Path) -> Result<ObservationLog> {
        self.output.protect(rldb_arrays::split_choice(typed).0)?;
        ObservationLog::open(typed)
    }

    pub(crate) fn read_observations(
        &mut self,
        typed: &Path,
        model: &ModelFile,
    ) -> Result<ObservationFile> {
        self.open_observations(typed)?.read(model, None)
    }
}
