//! Zip archives. The `zip` crate is generic, so each crate that called it would put
//! another copy into rldb.
//!
//! Internal to rldb.

use std::io::{Cursor, Read, Seek, Write};

pub use zip::CompressionMethod as Method;
pub use zip::result::ZipError as Error;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

pub trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

pub struct Reader<'a>(ZipArchive<Box<dyn Seekable + 'a>>);

pub struct Member<'a> {
    /// What the archive declares, which the contents may belie.
    pub size: u64,
    /// It checks its checksum when it reaches its end.
    pub contents: Box<dyn Read + 'a>,
}

impl<'a> Reader<'a> {
    #[inline(never)]
    pub fn open(bytes: &'a [u8]) -> Result<Reader<'a>, Error> {
        Reader::over(Cursor::new(bytes))
    }

    /// Of a file, it reads only the members that are asked for.
    pub fn over(bytes: impl Seekable + 'a) -> Result<Reader<'a>, Error> {
        ZipArchive::new(Box::new(bytes) as Box<dyn Seekable>).map(Reader)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Whether the archive starts somewhere after the first byte.
    pub fn is_embedded(&self) -> bool {
        self.0.offset() > 0
    }

    #[inline(never)]
    pub fn name(&mut self, index: usize) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(self.0.by_index_raw(index)?.name_raw()).into_owned())
    }

    #[inline(never)]
    pub fn member(&mut self, index: usize) -> Result<Member<'_>, Error> {
        let file = self.0.by_index(index)?;
        Ok(Member { size: file.size(), contents: Box::new(file) })
    }
}

/// Each member is its name and its contents.
pub fn write(
    method: Method,
    members: &mut dyn Iterator<Item = (String, Vec<u8>)>,
) -> Result<Vec<u8>, Error> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in members {
        archive.start_file(name, SimpleFileOptions::default().compression_method(method))?;
        archive.write_all(&contents)?;
    }
    Ok(archive.finish()?.into_inner())
}
