//! Cuts text into rows of cells, and tells the rows of numbers from what stands above them.

use anyhow::{Result, ensure};

use crate::columns::{Columns, MAX_COLUMNS};

/// In order of preference: a comma among the first three is a decimal comma.
const SEPARATORS: [u8; 5] = *b"\t;|, ";
const MAX_LINE_BYTES: usize = 16 << 20;

/// How a typical row of numbers is written.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    separator: u8,
    width: usize,
    numbers: usize,
}

pub struct Rows<'a> {
    text: &'a str,
    layout: Layout,
    reader: csv::Reader<&'a [u8]>,
    record: csv::StringRecord,
}

pub struct Row<'a> {
    /// Less the empty ones at the end, and the `#` of a comment.
    pub cells: Vec<&'a str>,
    /// With those empty ones.
    pub written: usize,
    pub is_comment: bool,
    /// The text up to the row's end, and after it.
    pub around: (&'a str, &'a str),
}

impl Layout {
    pub fn of(text: &str) -> Result<Layout> {
        let digits = |line: &str| line.bytes().filter(u8::is_ascii_digit).count();
        // The very last line may have been cut short.
        let (mut typical, mut candidates) = ("", 3);
        for line in text.rsplit(['\n', '\r']) {
            ensure!(line.len() <= MAX_LINE_BYTES, "a line is over the limit of 16 MB; use .npz");
            if candidates > 0 && digits(line) > 0 && !line.starts_with('#') {
                let is_numeric =
                    line.bytes().filter(u8::is_ascii_alphabetic).count() < digits(line);
                if typical.is_empty() || (is_numeric && digits(line) > digits(typical)) {
                    typical = line;
                }
                candidates -= 1;
            }
        }
        let mut best = Layout { separator: b',', ..Layout::default() };
        for separator in SEPARATORS {
            let mut layout = Layout { separator, ..Layout::default() };
            let mut is_quoted = false;
            let cells = typical.split(|letter| {
                is_quoted ^= letter == '"';
                letter == char::from(separator) && !is_quoted
            });
            for cell in cells.map(str::trim) {
                layout.width += usize::from(!cell.is_empty());
                layout.numbers += usize::from(layout.number(cell.trim_matches('"')).is_some());
            }
            if (layout.numbers, layout.width.min(2)) > (best.numbers, best.width.min(2)) {
                best = layout;
            }
        }
        Ok(best)
    }

    pub fn number(self, cell: &str) -> Option<f64> {
        match cell {
            "True" | "true" | "TRUE" => Some(1.0),
            "False" | "false" | "FALSE" => Some(0.0),
            _ if self.separator != b',' && cell.contains(',') => {
                cell.replace(',', ".").parse().ok()
            }
            _ => cell.parse().ok(),
        }
    }

    /// A row with some numbers in it is data, with a label or a fault, and must not vanish: if it
    /// is full, or if it fits a header above it that is `header_width` wide.
    pub fn is_heading(self, row: &Row<'_>, header_width: usize) -> bool {
        let cells = &row.cells;
        let numbers = cells.iter().filter(|cell| self.number(cell).is_some()).count();
        let has_text = cells.iter().filter(|cell| !cell.is_empty()).count() > numbers;
        let fits_header = header_width == row.written && header_width >= self.width;
        let is_short = cells.len() < self.width && 2 * numbers <= self.numbers && !fits_header;
        has_text && (numbers == 0 || is_short)
    }

    /// pandas heads unnamed columns with 0, 1, 2, and starts again where frames were joined.
    pub fn counts_columns(self, cells: &[&str]) -> bool {
        let (mut next, mut longest, mut has_name) = (0, 0, false);
        for &cell in cells {
            next = match cell.parse::<usize>() {
                Ok(number) if number == next || (number == 0 && next > 2) => number + 1,
                _ if self.number(cell).is_some() => return false,
                _ => {
                    has_name |= !cell.is_empty();
                    next
                }
            };
            longest = longest.max(next);
        }
        longest > if cells[0].is_empty() { 0 } else { 2 - usize::from(has_name) }
    }
}

impl<'a> Rows<'a> {
    pub fn new(text: &'a str, layout: Layout) -> Rows<'a> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(layout.separator).has_headers(false).flexible(true);
        let reader = builder.from_reader(text.as_bytes());
        Rows { text, layout, reader, record: csv::StringRecord::new() }
    }

    /// The next row that is not empty.
    pub fn next(&mut self) -> Result<Option<Row<'_>>> {
        loop {
            if !self.reader.read_record(&mut self.record)? {
                return Ok(None);
            }
            if self.record.iter().any(|cell| !matches!(cell.trim(), "" | "#")) {
                break;
            }
        }
        let is_spaced = self.layout.separator == b' ';
        let kept = self.record.iter().map(str::trim).filter(|cell| !is_spaced || !cell.is_empty());
        let mut cells: Vec<&str> = kept.take(MAX_COLUMNS + 1).collect();
        ensure!(
            cells.len() <= MAX_COLUMNS,
            "it is over the limit of {MAX_COLUMNS} columns; use .npz"
        );
        let comment = comment_in(cells[0]);
        match comment {
            Some("") if is_spaced => drop(cells.remove(0)),
            Some(rest) => cells[0] = rest,
            None => {}
        }
        let written = cells.len();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        let around = self.text.split_at(self.reader.position().byte() as usize);
        Ok(Some(Row { cells, written, is_comment: comment.is_some(), around }))
    }
}

impl Row<'_> {
    /// Counted only for a message, since it takes a pass over the text.
    pub fn line(&self) -> usize {
        let before = self.around.0.trim_end_matches(['\n', '\r']).as_bytes();
        1 + before
            .windows(2)
            .filter(|two| matches!(two, [b'\n', _]) || (two[0] == b'\r' && two[1] != b'\n'))
            .count()
    }

    /// The columns of a table whose first row of numbers this is. `numpy.savetxt` writes its header
    /// as a comment, and a line of units may follow a real one.
    pub fn columns(&self, layout: Layout, headings: usize) -> Result<Columns> {
        let mut columns = Columns { count: self.cells.len(), names: Vec::new() };
        if headings == 0 {
            return Ok(columns);
        }
        let mut rows = Rows::new(self.around.0, layout);
        for _ in 0..headings {
            let Some(row) = rows.next()? else { break };
            if (self.cells.len()..=self.written).contains(&row.cells.len()) {
                columns.count = row.cells.len();
                columns.names = row.cells.iter().map(|&name| name.to_owned()).collect();
                if !row.is_comment {
                    break;
                }
            }
        }
        Ok(columns)
    }
}

/// A spreadsheet's `#N/A` or `#DIV/0!` is a broken value, and must not make its row vanish.
fn comment_in(first_cell: &str) -> Option<&str> {
    let is_error_value =
        |rest: &str| !rest.is_empty() && !rest.contains(|c: char| c.is_lowercase() || c == ' ');
    first_cell.strip_prefix('#').filter(|rest| !is_error_value(rest)).map(str::trim)
}
