//! Splits the text of a CSV file into columns, whichever program saved it.

use anyhow::{Context, Result, bail, ensure};
use csv::{Reader, ReaderBuilder, StringRecord};

use super::number::{Decimal, is_blank, is_number, looks_whole};
use crate::units::count;

pub struct Sheet<'a> {
    text: &'a str,
    separator: u8,
    /// Empty for a file without a header.
    pub names: Vec<String>,
    /// The cells of each column.
    columns: Vec<StringRecord>,
    /// Where in the text each row ends.
    ends: Vec<usize>,
    pub warnings: Vec<String>,
}

/// Those of d3rlpy: the epoch, the step and the value.
const COLUMNS_WITHOUT_HEADER: usize = 3;
const MOST_COLUMNS: usize = 2000;
const MOST_CELLS: usize = 20_000_000;

impl<'a> Sheet<'a> {
    /// A header is a row with a name that `is_known`. Whatever is above it is a title.
    pub fn split(text: &'a str, is_known: fn(&str) -> bool) -> Result<Sheet<'a>> {
        ensure!(!text.contains('\0'), "it is not text; name a CSV file, saved as UTF-8");
        // A row is split before its cells can be counted.
        check_cells(
            text.bytes().filter(|byte| matches!(byte, b'|' | b'\t' | b';' | b',')).count(),
        )?;
        let separators = [b'|', b'\t', b';', b','].into_iter();
        let separator = separators.max_by_key(|&by| count_numbers(text, by)).unwrap_or(b',');
        let (names, columns, ends, warnings) = Default::default();
        let mut sheet = Sheet { text, separator, names, columns, ends, warnings };
        let (mut reader, mut row) = (reader(text, separator), StringRecord::new());
        let (mut width_above, mut full_width, mut wordy_ends) = (0, None, Vec::new());
        while reader.read_record(&mut row)? {
            let end = reader.position().byte() as usize;
            let filled = || row.iter().map(str::trim).filter(|cell| !cell.is_empty());
            let is_header = || filled().count() > 1 && filled().any(is_known);
            let is_comment = |cell: &str| cell.starts_with("#{") || cell.starts_with("# ");
            let starts_with_text = filled().next().is_none_or(|cell| !is_number(cell));
            if starts_with_text && is_header() && !filled().any(is_number) {
                sheet.take_header(&row, end)?;
            } else if filled().next().is_none_or(is_comment) {
                continue;
            } else if sheet.columns.is_empty() && (starts_with_text || filled().count() < 2) {
                width_above = filled().count();
                let is_damaged = filled().skip(1).filter(|cell| is_number(cell)).count() == 2;
                ensure!(!is_damaged, "line {} has no epoch; mend or delete it", sheet.line_at(end));
            } else if sheet.ends.is_empty() && !filled().any(is_number) {
                wordy_ends.push(end);
            } else {
                if sheet.columns.is_empty() {
                    ensure!(
                        width_above < COLUMNS_WITHOUT_HEADER || filled().count() < width_above,
                        "the header above line {} has none of the columns of d3rlpy or SB3; name \
                         the column to count by epoch or step",
                        sheet.line_at(end)
                    );
                    sheet.columns.resize(COLUMNS_WITHOUT_HEADER, StringRecord::new());
                }
                let has_no_end = end == text.len() && !text.ends_with(['\n', '\r']);
                if !has_no_end || sheet.is_whole(&row, full_width, end) {
                    sheet.take_row(&row, end)?;
                }
                full_width = Some(row.len());
            }
        }
        ensure!(!sheet.ends.is_empty(), "it has no whole row of numbers; name a training log");
        let warning = match wordy_ends[..] {
            [] => return Ok(sheet),
            [only] => format!("line {} has no number, and is left out", sheet.line_at(only)),
            [first, .., last] => {
                let [first, last] = [first, last].map(|end| sheet.line_at(end));
                format!("lines {first} to {last} have no number, and are left out")
            }
        };
        sheet.warnings.insert(0, warning);
        Ok(sheet)
    }

    fn take_header(&mut self, row: &StringRecord, end: usize) -> Result<()> {
        let mut names: Vec<String> = row.iter().map(|name| name.trim().to_owned()).collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        ensure!(
            names.len() <= MOST_COLUMNS,
            "it has more than {} columns; keep those that you need",
            count(MOST_COLUMNS as u64)
        );
        if self.ends.is_empty() {
            self.columns = vec![StringRecord::new(); names.len()];
            self.names = names;
        } else {
            let line = self.line_at(end);
            ensure!(names == self.names, "line {line} starts another table; give it its own file");
        }
        Ok(())
    }

    fn take_row(&mut self, row: &StringRecord, end: usize) -> Result<()> {
        let width = self.columns.len();
        check_cells(width * (self.ends.len() + 1))?;
        ensure!(
            row.iter().skip(width).all(|cell| cell.trim().is_empty()),
            "line {} has more than {width} cells; if it has decimal commas or commas between \
             thousands, save the file with semicolons between the cells",
            self.line_at(end)
        );
        ensure!(
            !row.as_slice().contains('\n'),
            "a quotation mark after line {} is not closed; delete it",
            self.ends.last().map_or(0, |&end| self.line_at(end))
        );
        for (at, column) in self.columns.iter_mut().enumerate() {
            column.push_field(row.get(at).unwrap_or_default().trim());
        }
        self.ends.push(end);
        Ok(())
    }

    /// Of a last line without a line end, which may have been cut anywhere. Since a cut number is
    /// still a number, it is held against the shape of those above it, and the user is told.
    fn is_whole(&mut self, row: &StringRecord, full_width: Option<usize>, end: usize) -> bool {
        let cell = row.iter().next_back().unwrap_or_default().trim();
        let cells = self.columns.get(row.len() - 1).into_iter().flat_map(|all| all.iter().rev());
        let above: Vec<&str> = cells.take(100).filter(|cell| !is_blank(cell)).collect();
        let may_be_empty = row.len() > self.columns.len() || above.len() < self.ends.len().min(100);
        let is_whole = row.len() >= full_width.unwrap_or(self.columns.len())
            && if cell.is_empty() { may_be_empty } else { looks_whole(cell, &above) };
        let line = self.line_at(end);
        self.warnings.push(match is_whole {
            true => format!("line {line} has no line end, so its last number may be cut short"),
            false => format!("line {line} looks cut short, and is left out; end it to keep it"),
        });
        is_whole
    }

    /// One mark serves the whole file, so any number that can be read in only one way settles it.
    pub fn decimal(&self) -> Result<Decimal> {
        let cells = || self.columns.iter().flat_map(|column| column.iter().enumerate());
        let has_comma = self.columns.iter().any(|column| column.as_slice().contains(','));
        if self.separator == b',' && !has_comma {
            return Ok(Decimal::Point);
        }
        let mut unclear = None;
        for (row, cell) in cells().filter(|(_, cell)| cell.contains(['.', ','])) {
            match (Decimal::Point.parse(cell), Decimal::Comma.parse(cell)) {
                (Some(_), None) => return Ok(Decimal::Point),
                (None, Some(_)) => return Ok(Decimal::Comma),
                (Some(_), Some(_)) => unclear = unclear.or(Some((row, cell))),
                (None, None) => {}
            }
        }
        let Some((row, cell)) = unclear else { return Ok(Decimal::Point) };
        bail!(
            "{cell} in line {} may hold thousands or a fraction; give --decimal point or --decimal \
             comma",
            self.line(row)
        )
    }

    /// `None` for an empty cell.
    pub fn numbers(&self, column: usize, decimal: Decimal) -> Result<Vec<Option<f64>>> {
        let number = |(row, cell): (usize, &str)| {
            let fault = || {
                let cause = match is_number(cell) {
                    true => "whose decimal mark is not that of the others",
                    false => "which is not a number",
                };
                format!("line {} has \"{cell:.40}\", {cause}; mend or delete it", self.line(row))
            };
            (!is_blank(cell)).then(|| decimal.parse(cell).with_context(fault)).transpose()
        };
        self.columns[column].iter().enumerate().map(number).collect()
    }

    pub fn line(&self, row: usize) -> usize {
        self.line_at(self.ends[row])
    }

    fn line_at(&self, end: usize) -> usize {
        let before = self.text.as_bytes()[..end].trim_ascii_end();
        let count = |ending| before.iter().filter(|&&byte| byte == ending).count();
        1 + count(b'\n').max(count(b'\r'))
    }
}

fn check_cells(cells: usize) -> Result<()> {
    ensure!(
        cells <= MOST_CELLS,
        "it has more than {} cells; keep fewer of its rows or columns",
        count(MOST_CELLS as u64)
    );
    Ok(())
}

fn reader(text: &str, separator: u8) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes())
}

/// The true separator cuts the most numbers out of the first rows.
fn count_numbers(text: &str, separator: u8) -> usize {
    let rows = reader(text, separator).into_records().take(200).flatten();
    rows.map(|row| row.iter().filter(|cell| is_number(cell.trim())).count()).sum()
}
