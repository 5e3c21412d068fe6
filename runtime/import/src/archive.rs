//! Zip archives, read within a budget.

use std::cell::Cell;
use std::io::{Cursor, Read};

use anyhow::{Context, Result, anyhow, ensure};
use zip::ZipArchive;
use zip::read::{ArchiveOffset, Config};

const ALLOWANCE_BYTES: usize = 32 << 20;
/// Real weights hardly compress at all.
const MAX_EXPANSION: usize = 30;
const MAX_MEMBERS: usize = 20_000;

/// How many bytes may still be made from one file: unpacked, or built from the sizes it declares.
pub struct Budget(Cell<usize>);

impl Budget {
    pub fn for_file_of(size: usize) -> Budget {
        Budget(Cell::new(size.saturating_mul(MAX_EXPANSION).saturating_add(ALLOWANCE_BYTES)))
    }

    pub fn spend(&self, bytes: usize) -> Result<()> {
        let left = self.0.get().checked_sub(bytes).with_context(|| {
            format!(
                "it would unpack to more than 32 MB plus {MAX_EXPANSION} times its own size, which \
                 no real model does; get the file again from a source that you trust"
            )
        })?;
        self.0.set(left);
        Ok(())
    }

    /// Once parsed, each object takes a whole node of a tree, and each element a slot.
    pub fn spend_on_json(&self, text: &[u8]) -> Result<()> {
        let room = |byte: &u8| match byte {
            b'{' => 640,
            b'[' | b',' => 64,
            _ => 4,
        };
        self.spend(text.iter().map(room).fold(0, usize::saturating_add))
    }
}

pub struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    names: Vec<String>,
}

fn damaged(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("it is truncated, damaged or not a zip archive ({error}); copy or save it again")
}

impl<'a> Archive<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Archive<'a>> {
        // A search for the directory overlooks the 76 bytes of zip64 records that PyTorch writes
        // after it, and so starts at its second entry whenever the first has that length.
        let config = Config { archive_offset: ArchiveOffset::Known(0) };
        let mut zip = ZipArchive::with_config(config, Cursor::new(bytes)).map_err(damaged)?;
        // When an agent is cut short, the last directory left is that of a zip inside it.
        ensure!(zip.offset() == 0, damaged("its directory is missing"));
        let count = zip.len();
        ensure!(
            count <= MAX_MEMBERS,
            "it is over the limit of {MAX_MEMBERS} members; zip the agent alone"
        );
        let mut names = Vec::new();
        for index in 0..count {
            let member = zip.by_index_raw(index).map_err(damaged)?;
            names.push(String::from_utf8_lossy(member.name_raw()).replace('\\', "/"));
        }
        Ok(Archive { zip, names })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Each folder that holds a member of this name: empty, or ending in a slash.
    pub fn folders_with(&self, member: &str) -> Vec<String> {
        let folders = self.names.iter().filter_map(|name| name.strip_suffix(member));
        folders
            .filter(|folder| folder.is_empty() || folder.ends_with('/'))
            .map(String::from)
            .collect()
    }

    pub fn read(&mut self, name: &str, budget: &Budget) -> Result<Option<Vec<u8>>> {
        let Some(index) = self.names.iter().position(|known| known == name) else {
            return Ok(None);
        };
        let member = self.zip.by_index(index).map_err(damaged)?;
        let size = usize::try_from(member.size()).unwrap_or(usize::MAX);
        budget.spend(size)?;
        // One byte more, so that the member reaches its end and checks its checksum.
        let mut bytes = Vec::with_capacity(size + 1);
        member.take(size as u64 + 1).read_to_end(&mut bytes).map_err(damaged)?;
        ensure!(
            bytes.len() == size,
            damaged(format!("'{name}' is not of the size that it declares"))
        );
        Ok(Some(bytes))
    }
}
