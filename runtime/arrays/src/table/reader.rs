//! Reads a table's rows of numbers, as many at a time as are wanted.

use std::io::Read;

use anyhow::{Context, Result};

use super::gaps::Gaps;
use super::headings::Headings;
use super::layout::{Layout, Sampled, Thousands};
use super::rows::Rows;
use super::values::Table;
use crate::choice::Part;
use crate::{Arrays, Request};

type Text<'a> = Box<dyn Read + 'a>;

pub(crate) struct Reader<'a> {
    layout: Layout,
    rows: Rows<Sampled<Text<'a>>>,
    pub table: Table,
    gaps: Gaps,
}

impl<'a> Reader<'a> {
    /// Reads up to the first row of numbers. Lines of text above it are a title or a header.
    pub fn open(
        bytes: Text<'a>,
        choice: &[Part<'_>],
        request: &Request<'_>,
        is_log: bool,
    ) -> Result<Reader<'a>> {
        let text: Text<'a> = Box::new(rldb_console::text(bytes));
        let (layout, mut rows) = Layout::detect(text, Thousands::Unmarked)?;
        let mut headings = Headings::new(layout);
        let mut gaps = Gaps::default();
        let table = loop {
            let row = rows.next_row()?;
            let row = row.context("it has no rows of numbers; give each number its own cell")?;
            if row.cells.is_empty() {
                gaps.empty.add(row.line, u64::from(headings.have_begun_table()));
            } else if !headings.take(&row)? {
                let found = headings.finish(&row, (choice, request))?;
                gaps.last_line = row.line;
                break Table::new(layout, found, (choice, request), &row, is_log)?;
            }
        };
        Ok(Reader { layout, rows, table, gaps })
    }

    /// Reads on until the table holds so many rows, or the text ends.
    pub fn fill(&mut self, max_rows: usize) -> Result<()> {
        while self.table.held_rows < max_rows {
            match self.rows.next_row() {
                Ok(None) => break,
                Ok(Some(row)) if self.gaps.take(&row, self.layout, self.table.column_count()) => {}
                Ok(Some(row)) => self.table.add(&row)?,
                // A list of several lines that was cut short is never closed.
                Err(error) => match self.rows.open_last_line().filter(|_| self.table.is_log) {
                    Some(line) => self.table.note_cut(line),
                    None => return Err(error),
                },
            }
        }
        Ok(())
    }

    /// Whether another row of data follows. That row is lost.
    pub fn has_more(&mut self) -> Result<bool> {
        while let Some(row) = self.rows.next_row()? {
            if !self.gaps.take(&row, self.layout, self.table.column_count()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The rows that the table holds. The limits on a file's size then begin anew.
    pub fn take(&mut self) -> Result<Arrays> {
        self.rows.forget_length();
        self.table.take()
    }

    /// What has had to be assumed so far.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.table.notes();
        notes.extend(self.gaps.empty.note("empty cells only"));
        notes.extend(self.gaps.commented.note("a # before its numbers"));
        notes
    }
}
