//! One stored NumPy array, which is read some rows at a time.

use std::io::{self, Read};

use anyhow::{Context, Result, ensure};
use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use rldb_tensor::Tensor;

use super::span::Span;
use crate::npy::Header;
use crate::unreadable;

/// Of an array of names.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// A vector of up to this many values, beside longer arrays, is the same in every row.
const MAX_CONSTANT_VALUES: usize = 4;
const CUT_SHORT: &str = "it ends too soon; copy it again";

pub struct Member {
    pub name: String,
    pub stored: Span,
    pub is_deflated: bool,
    /// A lone `.npy` file has none.
    pub checksum: Option<u32>,
}

/// A member's values, with the checksum of what has been read.
type Contents = CrcReader<Box<dyn Read>>;

impl Member {
    fn open(&self) -> Result<(Header, Contents)> {
        let stored: Box<dyn Read> = Box::new(self.stored.clone());
        let bytes: Box<dyn Read> =
            if self.is_deflated { Box::new(DeflateDecoder::new(stored)) } else { stored };
        let mut contents = CrcReader::new(bytes);
        Ok((Header::read(&mut contents)?, contents))
    }

    pub fn header(&self) -> Result<Header> {
        Ok(self.open()?.0)
    }

    /// Its strings, if it is a list of them.
    pub fn names(&self) -> Option<Vec<String>> {
        let (header, mut contents) = self.open().ok()?;
        let (letter, letters) = header.descr.get(1..)?.split_at_checked(1)?;
        let letter_bytes = [("U", 4), ("S", 1)].iter().find(|(code, _)| *code == letter)?.1;
        let size = letters.parse::<usize>().ok()?.checked_mul(letter_bytes)?;
        let [count] = header.shape[..] else { return None };
        let mut bytes =
            vec![0; size.checked_mul(count).filter(|all| (1..MAX_TEXT_BYTES).contains(all))?];
        contents.read_exact(&mut bytes).ok()?;
        let letter = |bytes: &[u8]| {
            let code = bytes.iter().rev().fold(0, |code, &byte| code << 8 | u32::from(byte));
            char::from_u32(code).filter(|letter| !letter.is_control())
        };
        Some(
            bytes
                .chunks(size)
                .map(|name| name.chunks(letter_bytes).filter_map(letter).collect())
                .collect(),
        )
    }

    fn check_sum(&self, contents: &mut Contents) -> Result<()> {
        io::copy(contents, &mut io::sink()).map_err(unreadable)?;
        let is_sound = self.checksum.is_none_or(|sum| sum == contents.crc().sum());
        ensure!(is_sound, "it is damaged, since its checksum is wrong; copy it again");
        Ok(())
    }
}

/// A member that holds numbers, and how far it has been read.
pub struct Column {
    pub member: Member,
    pub header: Header,
    /// It is one row, which stands for all.
    pub is_constant: bool,
    contents: Option<Contents>,
    /// In Fortran order each row is spread over the whole array, so all of it must be at hand.
    spread: Option<Span>,
}

impl Column {
    /// `longest` is the most rows that an array of the file has.
    pub fn new(member: Member, mut header: Header, longest: usize) -> Column {
        let is_short = |length| length <= MAX_CONSTANT_VALUES && length < longest;
        let is_constant = matches!(header.shape[..], [length] if is_short(length));
        if is_constant {
            header.shape.insert(0, 1);
        }
        Column { member, header, is_constant, contents: None, spread: None }
    }

    pub fn width(&self) -> usize {
        self.header.shape[1..].iter().fold(1, |width, &length| length.saturating_mul(width))
    }

    /// Rows are asked for in order, and row 0 begins anew.
    pub fn read(&mut self, first: usize, count: usize) -> Result<Tensor> {
        if self.is_constant {
            return self.read_rows(0, 1)?.take(0, &vec![0; count]);
        }
        self.read_rows(first, count)
    }

    fn read_rows(&mut self, first: usize, count: usize) -> Result<Tensor> {
        let (rows, width) = (self.header.shape[0], self.width());
        let size = self.header.data_type()?.size_bytes();
        let mut bytes = vec![0; count * width * size];
        if self.header.is_fortran && width > 1 {
            let all = self.spread()?;
            for (column, part) in bytes.chunks_mut(count * size).enumerate() {
                let before = column.saturating_mul(rows).saturating_add(first).saturating_mul(size);
                all.part(before as u64, u64::MAX).read_exact(part).ok().context(CUT_SHORT)?;
            }
        } else {
            let mut contents = match self.contents.take().filter(|_| first > 0) {
                Some(contents) => contents,
                None => self.member.open()?.1,
            };
            contents.read_exact(&mut bytes).map_err(unreadable)?;
            if first + count == rows {
                self.member.check_sum(&mut contents)?;
            }
            self.contents = Some(contents);
        }
        self.header.tensor([&[count], &self.header.shape[1..]].concat(), bytes)
    }

    /// The values of an array in Fortran order, unpacked so that any of them can be read.
    fn spread(&mut self) -> Result<Span> {
        if self.spread.is_none() {
            let (_, mut contents) = self.member.open()?;
            let header_bytes = contents.crc().amount();
            self.spread = Some(match self.member.is_deflated {
                true => Span::copy_of(&mut contents)?,
                false => self.member.stored.part(header_bytes.into(), u64::MAX),
            });
            self.member.check_sum(&mut contents)?;
        }
        self.spread.clone().context(CUT_SHORT)
    }
}
