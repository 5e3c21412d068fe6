//! The arrays of an Orbax checkpoint, by way of TensorStore.
//!
//! Python is given the files' contents and no path, so nothing in them can lead it elsewhere.

use std::path::Path;

use anyhow::Result;

use crate::session::{Service, Session};

const ORBAX: Service =
    Service { module: "orbax", package: Some("tensorstore"), subject: "TensorStore" };
const TIMEOUT_S: f64 = 120.0;

pub struct OrbaxUnpacker(Session);

impl OrbaxUnpacker {
    pub fn start(python: Option<&Path>) -> Result<OrbaxUnpacker> {
        Session::start(&ORBAX, python, TIMEOUT_S).map(OrbaxUnpacker)
    }

    /// `name` is the file's path in the checkpoint's folder.
    pub fn add_file(&mut self, name: &str, contents: &[u8]) -> Result<()> {
        self.0.call(name.as_bytes())?;
        self.0.call(contents).map(drop)
    }

    /// A pickle of lists, dictionaries and NumPy arrays, which is to be read as data.
    pub fn arrays(mut self) -> Result<Vec<u8>> {
        Ok(self.0.call(&[])?.to_vec())
    }
}
