//! Gathers the chosen columns of each row, and notices what is wrong with a row.

use anyhow::{Context, Result, bail, ensure};
use rldb_tensor::{DataType, MAX_TENSOR_BYTES, Tensor};

use super::layout::Layout;
use super::list;
use super::marks::Marks;
use super::number::plain_number;
use super::rows::Row;
use crate::choice::Part;
use crate::columns::Columns;
use crate::{Arrays, NO_MEMORY, Request, shown};

pub struct Table {
    cells: Cells,
    /// Each array's key, its columns, and its values so far.
    arrays: Vec<(String, Vec<usize>, Vec<u8>)>,
    pub rows: usize,
    /// Whether the first column has held a number or a time, and whether it has held a label.
    first_column: [bool; 2],
    /// Whether the first column is taken though it has no name, and has so far counted the rows.
    may_have_index: bool,
    has_long_cell: bool,
    notes: Vec<String>,
}

/// Turns cells into numbers.
struct Cells {
    layout: Layout,
    columns: Columns,
    marks: Marks,
}

impl Table {
    pub fn new(
        layout: Layout,
        (columns, mut notes): (Columns, Vec<String>),
        (choice, request): (&[Part<'_>], &Request<'_>),
    ) -> Result<Table> {
        let plan = columns.plan(choice, request.names)?;
        notes.extend(plan.notes);
        let arrays = plan.arrays.into_iter().map(|(key, places)| (key, places, Vec::new()));
        Ok(Table {
            may_have_index: choice.is_empty() && !columns.has_names() && columns.count() > 1,
            cells: Cells { layout, columns, marks: Marks::default() },
            arrays: arrays.collect(),
            rows: 0,
            first_column: [false; 2],
            has_long_cell: false,
            notes,
        })
    }

    pub fn column_count(&self) -> usize {
        self.cells.columns.count()
    }

    pub fn add(&mut self, row: &Row<'_>) -> Result<()> {
        self.check_is_whole(row)?;
        let mut size = 0;
        for (_, places, values) in &mut self.arrays {
            let more = self.cells.columns.values_in(places) * size_of::<f64>();
            size += values.len() + more;
            ensure!(
                size <= MAX_TENSOR_BYTES,
                "its numbers are over the limit of 2 GiB; use fewer rows"
            );
            values.try_reserve(more).ok().context(NO_MEMORY)?;
            places.iter().try_for_each(|&place| self.cells.read(row, place, values))?;
        }
        self.may_have_index = self.may_have_index && row.cells[0].parse() == Ok(self.rows);
        self.rows += 1;
        Ok(())
    }

    fn check_is_whole(&mut self, row: &Row<'_>) -> Result<()> {
        let count = self.column_count();
        let line = row.line;
        ensure!(
            (row.cells.len()..=row.written).contains(&count),
            "line {line} has {} values, and the first row {count}; {}",
            row.cells.len(),
            if row.has_line_end { "mend or delete it" } else { "if it was cut short, delete it" }
        );
        self.check_first_cell(row)?;
        // NumPy breaks a long list into lines, which hides nothing.
        let is_long =
            |cell: &&str| cell.contains('\n') && self.cells.layout.values_in(cell).is_none();
        if !self.has_long_cell && row.cells.iter().any(is_long) {
            self.has_long_cell = true;
            self.notes.push(format!(
                "a quoted cell runs over several lines, up to line {line}, and hides any rows \
                 among them; look for a stray quote"
            ));
        }
        let ends_in_list = row.cells.last().is_some_and(|cell| cell.ends_with([']', ')']));
        let is_open = !row.has_line_end && row.written == count && !ends_in_list;
        if is_open
            && self.rows > 0
            && self.arrays.iter().any(|(_, places, _)| places.contains(&(count - 1)))
        {
            self.notes.push(format!(
                "line {line} has no line end, so its last number may have been cut short"
            ));
        }
        Ok(())
    }

    /// A row of totals, or a header of numbers, shows only by a label that may not be chosen.
    fn check_first_cell(&mut self, row: &Row<'_>) -> Result<()> {
        let cell = row.cells[0];
        let is_time = cell.starts_with(|c: char| c.is_ascii_digit())
            && (cell.contains(':') || !cell.contains(char::is_alphabetic));
        let is_number = is_time || self.cells.layout.values_in(cell).is_some();
        let is_label = !is_number && !cell.is_empty();
        ensure!(
            !is_label || self.first_column != [true, false],
            "line {}, column 1 is '{}', not a number as above; mend or delete the line",
            row.line,
            shown(cell)
        );
        if is_number && self.rows == 1 && self.first_column[1] {
            self.notes.push(format!(
                "the row above line {} starts with a name, and is taken to be data; if it is a \
                 header, delete it",
                row.line
            ));
        }
        self.first_column = [self.first_column[0] || is_number, self.first_column[1] || is_label];
        Ok(())
    }

    pub fn finish(mut self) -> Result<Arrays> {
        if self.may_have_index && self.rows > 2 {
            self.notes.push(format!(
                "its first column counts the rows, and is taken to be part of the observation; if \
                 it is an index, choose the others, as in FILE:2-{}",
                self.column_count()
            ));
        }
        self.notes.extend(self.cells.marks.doubt());
        let mut arrays = Arrays { notes: self.notes, ..Arrays::default() };
        for (key, places, values) in self.arrays {
            let shape = vec![self.rows, self.cells.columns.values_in(&places)];
            arrays.insert(&key, Ok(Tensor::from_bytes(DataType::F64, shape, values)?));
        }
        arrays.columns = Some(self.cells.columns);
        Ok(arrays)
    }
}

impl Cells {
    /// Appends the number in a cell, or each number of its list.
    fn read(&mut self, row: &Row<'_>, place: usize, values: &mut Vec<u8>) -> Result<()> {
        let cell = row.cells.get(place).copied().unwrap_or_default();
        let at = || format!("line {}, column {}", row.line, place + 1);
        let mut count = 0;
        let mut push = |value: f64| {
            values.extend_from_slice(&value.to_le_bytes());
            count += 1;
        };
        if let Some(value) = self.layout.number(cell) {
            // Where commas separate the cells, a point can only be a decimal mark.
            if self.layout.separator != b',' {
                self.marks.add(cell, row.line)?;
            }
            push(value);
        } else if let Some(items) = list::items(cell) {
            for item in items {
                ensure!(
                    item != list::ELISION,
                    "the list in {} has '...' in place of some values; log `array.tolist()`, or \
                     save the arrays with numpy.savez",
                    at()
                );
                push(plain_number(item).with_context(|| {
                    let item = shown(item);
                    format!(
                        "the list in {} holds '{item}', not a number; mend or delete the line",
                        at()
                    )
                })?);
            }
        } else {
            bail!(
                "{} is '{}', not a number; mend or delete the line, or leave the column out by \
                 choosing, as in FILE:FIRST-LAST, from its {}",
                at(),
                shown(cell),
                self.columns
            );
        }
        let width = self.columns.width(place);
        ensure!(
            count == width,
            "{} has {count} values, where {width} were expected; mend or delete the line",
            at()
        );
        Ok(())
    }
}
