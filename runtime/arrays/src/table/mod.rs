//! Rows of numbers as text: CSV, as a logger writes it or a spreadsheet saves it.
//!
//! This is rldb's one CSV reader. [`rows`] serves tables that do not hold arrays, such as training
//! logs.

mod gaps;
mod headings;
mod layout;
mod list;
mod marks;
mod number;
mod reader;
mod rows;
mod values;

use std::fmt::Write;
use std::io::Read;

use anyhow::Result;
use rldb_tensor::{DataType, Tensor};

use self::layout::{Layout, Thousands};
pub use self::number::{Decimal, is_number};
pub(crate) use self::reader::Reader;
pub use self::rows::{Row, Rows};
use crate::choice::Part;
use crate::{Arrays, Request};

/// The rows of a text that is already decoded, cut at whichever separator it uses. Its numbers may
/// have marks between their thousands, which [`Decimal::parse`] reads.
pub fn rows(text: impl Read) -> Result<Rows<impl Read>> {
    Ok(Layout::detect(text, Thousands::MayBeMarked)?.1)
}

/// Reads one row for each step.
pub(crate) fn read(bytes: impl Read, choice: &[Part<'_>], request: &Request<'_>) -> Result<Arrays> {
    let mut reader = Reader::open(Box::new(bytes), choice, request, false)?;
    reader.fill(request.max_rows.unwrap_or(usize::MAX))?;
    let is_cut = reader.has_more()?;
    let (notes, arrays) = (reader.notes(), reader.take()?);
    Ok(Arrays { is_cut, notes, columns: Some(reader.table.into_columns()), ..arrays })
}

pub(crate) fn write(key: &str, tensor: &Tensor) -> Vec<u8> {
    let width = tensor.shape().iter().skip(1).product::<usize>().max(1);
    let end = |place: usize| if (place + 1).is_multiple_of(width) { '\n' } else { ',' };
    // Only the key can need quotes.
    let key = key.replace('"', "\"\"");
    let quote = if key.contains([',', '"', '\n', '\r']) { "\"" } else { "" };
    let mut text = String::new();
    for column in 0..width {
        let _ = write!(text, "{quote}{key}_{column}{quote}{}", end(column));
    }
    for (place, value) in tensor.iter_f64().enumerate() {
        let _ = match tensor.data_type() {
            DataType::F32 => write!(text, "{}{}", value as f32, end(place)),
            _ => write!(text, "{value}{}", end(place)),
        };
    }
    text.into_bytes()
}
