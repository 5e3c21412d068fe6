//! Gathers the rows of a training log into named columns.

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use rldb_arrays::table::{self, Decimal, Row, is_number};

use super::number::{is_blank, looks_whole};
use crate::units::count;

#[derive(Default)]
pub struct Sheet {
    separator: u8,
    /// Empty for a file without a header.
    pub names: Vec<String>,
    /// The cells of each column.
    columns: Vec<StringRecord>,
    /// The line in the file of each row of numbers.
    pub lines: Vec<u64>,
    pub warnings: Vec<String>,
}

/// Those of d3rlpy: the epoch, the step and the value.
const COLUMNS_WITHOUT_HEADER: usize = 3;
const MOST_COLUMNS: usize = 2000;
const MOST_CELLS: usize = 20_000_000;

impl Sheet {
    /// A header is a row with a name that `is_known`. Whatever is above it is a title.
    pub fn split(text: &str, is_known: fn(&str) -> bool) -> Result<Sheet> {
        ensure!(!text.contains('\0'), "it is not text; name a CSV file, saved as UTF-8");
        // Counting the separators refuses a huge table before any of it is stored.
        check_cells(text.matches(['|', '\t', ';', ',']).count())?;
        let mut rows = table::rows(text.as_bytes())?;
        let mut sheet = Sheet { separator: rows.separator(), ..Sheet::default() };
        let mut title_width = 0;
        let mut previous_width = None;
        let mut text_lines = Vec::new();
        while let Some(row) = rows.next_row()? {
            let line = row.line;
            let filled = || row.cells.iter().copied().filter(|cell| !cell.is_empty());
            let is_header = || filled().count() > 1 && filled().any(is_known);
            let starts_with_text = filled().next().is_none_or(|cell| !is_number(cell));
            if starts_with_text && is_header() && !filled().any(is_number) {
                sheet.take_header(&row)?;
            } else if row.is_comment || row.cells.is_empty() {
                continue;
            } else if sheet.columns.is_empty() && (starts_with_text || filled().count() < 2) {
                title_width = filled().count();
                let is_damaged = filled().skip(1).filter(|cell| is_number(cell)).count() == 2;
                ensure!(!is_damaged, "line {line} has no epoch; mend or delete it");
            } else if sheet.lines.is_empty() && !filled().any(is_number) {
                text_lines.push(line);
            } else {
                if sheet.columns.is_empty() {
                    ensure!(
                        title_width < COLUMNS_WITHOUT_HEADER || filled().count() < title_width,
                        "the header above line {line} has none of the columns of d3rlpy or SB3; \
                         name the column to count by epoch or step"
                    );
                    sheet.columns.resize(COLUMNS_WITHOUT_HEADER, StringRecord::new());
                }
                ensure!(
                    !row.cells.iter().any(|cell| cell.contains('\n')),
                    "a quotation mark after line {} is not closed; delete it",
                    sheet.lines.last().unwrap_or(&0)
                );
                if row.has_line_end || sheet.is_whole(&row, previous_width) {
                    sheet.take_row(&row)?;
                }
                previous_width = Some(row.written);
            }
        }
        ensure!(!sheet.lines.is_empty(), "it has no whole row of numbers; name a training log");
        let warning = match text_lines[..] {
            [] => return Ok(sheet),
            [only] => format!("line {only} has no number, and is left out"),
            [first, .., last] => {
                format!("lines {first} to {last} have no number, and are left out")
            }
        };
        sheet.warnings.insert(0, warning);
        Ok(sheet)
    }

    fn take_header(&mut self, row: &Row<'_>) -> Result<()> {
        let names: Vec<String> = row.cells.iter().map(|&name| name.to_owned()).collect();
        ensure!(
            names.len() <= MOST_COLUMNS,
            "it has more than {} columns; keep those that you need",
            count(MOST_COLUMNS as u64)
        );
        if self.lines.is_empty() {
            self.columns = vec![StringRecord::new(); names.len()];
            self.names = names;
        } else {
            let line = row.line;
            ensure!(names == self.names, "line {line} starts another table; give it its own file");
        }
        Ok(())
    }

    fn take_row(&mut self, row: &Row<'_>) -> Result<()> {
        let width = self.columns.len();
        check_cells(width * (self.lines.len() + 1))?;
        ensure!(
            row.cells.len() <= width,
            "line {} has more than {width} cells; if it has decimal commas or commas between \
             thousands, save the file with semicolons between the cells",
            row.line
        );
        for (at, column) in self.columns.iter_mut().enumerate() {
            column.push_field(row.cells.get(at).unwrap_or(&""));
        }
        self.lines.push(row.line);
        Ok(())
    }

    /// Judges a last line that has no line end, and so may have been cut anywhere. A cut number is
    /// still a number, so it is compared with the shape of those above it, and the user is told.
    fn is_whole(&mut self, row: &Row<'_>, previous_width: Option<usize>) -> bool {
        let last = row.written - 1;
        let cell = *row.cells.get(last).unwrap_or(&"");
        let cells = self.columns.get(last).into_iter().flat_map(|all| all.iter().rev());
        let above: Vec<&str> = cells.take(100).filter(|cell| !is_blank(cell)).collect();
        let may_be_empty = last >= self.columns.len() || above.len() < self.lines.len().min(100);
        let is_whole = row.written >= previous_width.unwrap_or(self.columns.len())
            && if cell.is_empty() { may_be_empty } else { looks_whole(cell, &above) };
        let line = row.line;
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
            self.lines[row]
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
                format!("line {} has \"{cell:.40}\", {cause}; mend or delete it", self.lines[row])
            };
            (!is_blank(cell)).then(|| decimal.parse(cell).with_context(fault)).transpose()
        };
        self.columns[column].iter().enumerate().map(number).collect()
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
