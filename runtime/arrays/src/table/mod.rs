//! Rows of numbers as text: CSV, as a logger writes it or a spreadsheet saves it.

mod rows;

use std::borrow::Cow;
use std::fmt::Write;

use anyhow::{Context, Result, bail, ensure};
use rldb_tensor::{DataType, MAX_TENSOR_BYTES, Tensor};

use self::rows::{Layout, Row, Rows};
use crate::choice::Part;
use crate::columns::Columns;
use crate::{Arrays, OBSERVATIONS, shown};

/// Judged by the start of a file, so that one without an end is refused at once.
pub fn check_is_text(start: &[u8]) -> Result<()> {
    ensure!(
        utf16_order(start).is_some() || !start.iter().take(256).any(|&byte| byte == 0),
        "it is not .npz, .npy or CSV; unpack it, or save it as one of those"
    );
    Ok(())
}

fn utf16_order(bytes: &[u8]) -> Option<fn([u8; 2]) -> u16> {
    match bytes {
        [0xff, 0xfe, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] => Some(u16::from_be_bytes),
        _ => None,
    }
}

fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let Some(unit) = utf16_order(bytes) else { return String::from_utf8_lossy(bytes) };
    let units: Vec<u16> = bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect();
    String::from_utf16_lossy(&units).into()
}

/// One row a step. Lines of text above the numbers are a title or a header.
pub fn read(bytes: &[u8], choice: &[Part<'_>]) -> Result<Arrays> {
    check_is_text(bytes)?;
    let text = decode(bytes);
    let text = text.trim_start_matches('\u{feff}');
    let layout = Layout::of(text)?;
    let mut rows = Rows::new(text, layout);
    let (mut headings, mut header_width, mut notes) = (0, 0, Vec::new());
    // Of the headings that are no comment.
    let mut widest = 0;
    let mut table = loop {
        let row =
            rows.next()?.context("it has no rows of numbers; give each number its own cell")?;
        let mut is_heading = row.is_comment || layout.is_heading(&row, widest);
        if !is_heading && layout.counts_columns(&row.cells) {
            is_heading =
                notes.is_empty() && (header_width != row.cells.len() || row.cells[0].is_empty());
            let role = if is_heading { "a header" } else { "data" };
            notes.push(format!("line {} counts from 0, and is taken to be {role}", row.line()));
        }
        if !is_heading {
            let columns = row.columns(layout, headings)?;
            if columns.names.is_empty() && widest > 1 {
                notes.push(format!(
                    "its header has {widest} names, and line {} has {} values; check its \
                     separator and its decimal mark",
                    row.line(),
                    columns.count
                ));
            }
            let mut table = Table::new(layout, columns, choice, notes)?;
            table.add(&row)?;
            break table;
        }
        (headings, header_width) = (headings + 1, row.cells.len());
        widest = widest.max(if row.is_comment { 0 } else { header_width });
    };
    while let Some(row) = rows.next()? {
        if !row.is_comment {
            table.add(&row)?;
        }
    }
    table.finish()
}

struct Table<'a> {
    layout: Layout,
    columns: Columns,
    /// Each array's key, its columns, and its values so far.
    arrays: Vec<(&'a str, Vec<usize>, Vec<u8>)>,
    rows: usize,
    /// Whether the first column has held a number or a time, and whether it has held a label.
    first_column: [bool; 2],
    has_long_cell: bool,
    /// Whether a number has had a point in it, and whether one has had a comma.
    marks: [bool; 2],
    notes: Vec<String>,
}

impl<'a> Table<'a> {
    fn new(
        layout: Layout,
        columns: Columns,
        choice: &[Part<'a>],
        mut notes: Vec<String>,
    ) -> Result<Table<'a>> {
        let mut arrays = Vec::new();
        for part in choice {
            arrays.push((part.key, columns.pick(&part.items)?, Vec::new()));
        }
        if choice.is_empty() {
            // pandas writes its index as a first column with no name.
            let has_index = columns.names.first().is_some_and(String::is_empty);
            if has_index {
                notes.push("the first column has no name, and is taken to be an index".to_owned());
            }
            arrays.push((
                OBSERVATIONS,
                (usize::from(has_index)..columns.count).collect(),
                Vec::new(),
            ));
        }
        for (_, places, _) in &arrays {
            columns.doubts(places, !choice.is_empty(), &mut notes);
        }
        Ok(Table {
            layout,
            columns,
            arrays,
            rows: 0,
            first_column: [false; 2],
            has_long_cell: false,
            marks: [false; 2],
            notes,
        })
    }

    fn add(&mut self, row: &Row<'_>) -> Result<()> {
        self.check_is_whole(row)?;
        let mut size = 0;
        for (_, places, values) in &mut self.arrays {
            for &place in places.iter() {
                let cell = row.cells.get(place).copied().unwrap_or_default();
                let Some(value) = self.layout.number(cell) else {
                    bail!(
                        "line {}, column {} is '{}', not a number; mend or delete the line, or \
                         leave the column out by choosing, as in FILE:FIRST-LAST, from its {}",
                        row.line(),
                        place + 1,
                        shown(cell),
                        self.columns
                    );
                };
                cell.bytes().for_each(|byte| {
                    self.marks[0] |= byte == b'.';
                    self.marks[1] |= byte == b',';
                });
                ensure!(
                    self.marks != [true; 2],
                    "by '{}' on line {}, its numbers have both points and commas, so one may group \
                     thousands; save it with one decimal mark and no grouping",
                    shown(cell),
                    row.line()
                );
                values.extend_from_slice(&value.to_le_bytes());
            }
            size += values.len();
        }
        ensure!(
            size <= MAX_TENSOR_BYTES,
            "its numbers are over the limit of 2 GiB; use fewer rows"
        );
        self.rows += 1;
        Ok(())
    }

    fn check_is_whole(&mut self, row: &Row<'_>) -> Result<()> {
        let (count, (before, after)) = (self.columns.count, row.around);
        ensure!(
            (row.cells.len()..=row.written).contains(&count),
            "line {} has {} values, and the first row {count}; {}",
            row.line(),
            row.cells.len(),
            if after.trim().is_empty() {
                "if it was cut short, delete it"
            } else {
                "mend or delete it"
            }
        );
        self.check_first_cell(row)?;
        if !self.has_long_cell && row.cells.iter().any(|cell| cell.contains(['\n', '\r'])) {
            self.has_long_cell = true;
            self.notes.push(format!(
                "a quoted cell runs over several lines, up to line {}, and hides any rows among \
                 them; look for a stray quote",
                row.line()
            ));
        }
        let is_open = after.is_empty() && !before.ends_with(['\n', '\r']) && row.written == count;
        if is_open
            && self.rows > 0
            && self.arrays.iter().any(|(_, places, _)| places.contains(&(count - 1)))
        {
            self.notes.push(format!(
                "line {} has no line end, so its last number may have been cut short",
                row.line()
            ));
        }
        Ok(())
    }

    /// A row of totals, or a header of numbers, shows only by a label that may not be chosen.
    fn check_first_cell(&mut self, row: &Row<'_>) -> Result<()> {
        let cell = row.cells[0];
        let is_time = cell.starts_with(|c: char| c.is_ascii_digit())
            && (cell.contains(':') || !cell.contains(char::is_alphabetic));
        let is_number = is_time || self.layout.number(cell).is_some();
        let is_label = !is_number && !cell.is_empty();
        ensure!(
            !is_label || self.first_column != [true, false],
            "line {}, column 1 is '{}', not a number as above; mend or delete the line",
            row.line(),
            shown(cell)
        );
        if is_number && self.rows == 1 && self.first_column[1] {
            self.notes.push(format!(
                "the row above line {} starts with a name, and is taken to be data; if it is a \
                 header, delete it",
                row.line()
            ));
        }
        self.first_column = [self.first_column[0] || is_number, self.first_column[1] || is_label];
        Ok(())
    }

    fn finish(self) -> Result<Arrays> {
        let mut arrays =
            Arrays { notes: self.notes, columns: Some(self.columns), ..Arrays::default() };
        for (key, places, values) in self.arrays {
            let values = Tensor::from_bytes(DataType::F64, vec![self.rows, places.len()], values)?;
            arrays.insert(key, Ok(values));
        }
        Ok(arrays)
    }
}

pub fn write(key: &str, tensor: &Tensor) -> Vec<u8> {
    let width = tensor.shape().iter().skip(1).product::<usize>().max(1);
    let end = |place: usize| if (place + 1).is_multiple_of(width) { '\n' } else { ',' };
    // Only the key can need quotes, so the csv crate's writer is not worth its size.
    let (key, mut text) = (key.replace('"', "\"\""), String::new());
    let quote = if key.contains([',', '"', '\n', '\r']) { "\"" } else { "" };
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
