//! The lines above the numbers: titles, a header and units. A row of data is never taken for one
//! of them without a word.

use std::collections::{HashSet, VecDeque};

use anyhow::{Result, bail, ensure};

use super::layout::{Layout, SEPARATORS};
use super::list;
use super::rows::Row;
use crate::choice::Part;
use crate::columns::{Columns, Header, MAX_COLUMNS, is_unnamed};
use crate::{Request, shown};

/// An instrument may list its settings first. More lines than this are data that went wrong.
pub const MAX_LINES: usize = 50;
/// A title of more lines is worth a warning.
const USUAL_TITLE_LINES: usize = 5;

/// What programs write in place of a value that they do not have.
const MISSING: [&str; 7] = ["none", "null", "nil", "na", "n/a", "<na>", "undefined"];

pub struct Headings {
    layout: Layout,
    lines: Vec<Heading>,
    /// The last few, since `numpy.savetxt` writes its header as a comment.
    comments: VecDeque<Heading>,
    notes: Vec<String>,
}

struct Heading {
    line: u64,
    cells: Vec<String>,
    has_number: bool,
}

impl Headings {
    pub fn new(layout: Layout) -> Headings {
        Headings { layout, lines: Vec::new(), comments: VecDeque::new(), notes: Vec::new() }
    }

    fn widest(&self) -> usize {
        self.lines.iter().map(|heading| heading.cells.len()).max().unwrap_or(0)
    }

    /// Whether a line that could be the header has come, so that what follows could be data.
    pub fn have_begun_table(&self) -> bool {
        self.widest() >= self.layout.width.max(1)
    }

    /// Returns whether the row is a heading, and not the first row of numbers.
    pub fn take(&mut self, row: &Row<'_>) -> Result<bool> {
        let cells = || row.cells.iter().map(|&cell| cell.to_owned()).collect();
        if row.is_comment {
            self.comments.truncate(MAX_LINES);
            self.comments.push_front(Heading { line: row.line, cells: cells(), has_number: false });
            return Ok(true);
        }
        let mut own = self.layout.of_row(row);
        // Above columns that hold no lists, `[1]` is a name or a unit.
        let has_no_lists = self.layout.bare_numbers == self.layout.numeric_cells.max(1);
        if has_no_lists && row.cells.len() >= self.layout.width {
            own.numeric_cells = own.bare_numbers;
        }
        if !self.is_text(row, own) && !self.is_header_of_numbers(row) {
            return Ok(false);
        }
        self.check_is_no_broken_row(row, own)?;
        ensure!(
            self.lines.len() < MAX_LINES,
            "over {MAX_LINES} lines stand above its first row of numbers, which is too many for a \
             title; line {} begins with '{}'. Delete them, or give each number its own cell",
            row.line,
            shown(row.cells[0])
        );
        self.lines.push(Heading {
            line: row.line,
            cells: cells(),
            has_number: own.numeric_cells > 0,
        });
        Ok(true)
    }

    /// A row with some numbers in it is data, with a label or a fault, and must not vanish: if it
    /// is full, or if it fits a header above it.
    fn is_text(&self, row: &Row<'_>, own: Layout) -> bool {
        let (typical, widest, numbers) = (self.layout, self.widest(), own.numeric_cells);
        let fits_header = widest == row.written && widest >= typical.width;
        let is_short =
            row.cells.len() < typical.width && 2 * numbers <= typical.numeric_cells && !fits_header;
        own.width > numbers && (numbers == 0 || is_short)
    }

    /// pandas heads unnamed columns with 0, 1, 2. People count from 1, but that is also what they
    /// type to try a model, so it is a header only above an index.
    fn is_header_of_numbers(&mut self, row: &Row<'_>) -> bool {
        let has_header = self.lines.last().is_some_and(|last| last.cells.len() == row.cells.len());
        let Some(first) = [0, 1].into_iter().find(|&first| self.counts_from(first, &row.cells))
        else {
            if !has_header && self.may_be_picked_columns(&row.cells) {
                self.notes.push(format!(
                    "line {} could be the numbers of columns, and is taken to be data; if it is a \
                     header, delete it",
                    row.line
                ));
            }
            return false;
        };
        let is_first = self.notes.is_empty();
        let is_header = is_first && (is_unnamed(row.cells[0]) || (first == 0 && !has_header));
        if is_header || first == 0 || (is_first && !has_header) {
            let role = if is_header { "a header" } else { "data; if it is a header, delete it" };
            let line = row.line;
            self.notes.push(format!("line {line} counts from {first}, and is taken to be {role}"));
        }
        is_header
    }

    /// Columns that are picked from a frame keep their numbers, as in 3, 4, 5 or in 7, 2.
    fn may_be_picked_columns(&self, cells: &[&str]) -> bool {
        let numbers: Vec<u32> = cells.iter().map_while(|cell| cell.parse().ok()).collect();
        let is_count = numbers.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
        numbers.iter().collect::<HashSet<_>>().len() == cells.len().max(2)
            && (is_count || self.layout.has_fraction)
    }

    /// The count starts again where frames were joined, and there may be names among the numbers.
    fn counts_from(&self, first: usize, cells: &[&str]) -> bool {
        let (mut count, mut longest, mut has_name) = (0, 0, false);
        for &cell in cells {
            count = match cell.parse::<usize>() {
                Ok(number) if number == first + count => count + 1,
                Ok(number) if number == first && count > 2 => 1,
                _ if self.layout.values_in(cell).is_some() => return false,
                _ => {
                    has_name |= !cell.is_empty();
                    count
                }
            };
            longest = longest.max(count);
        }
        longest > if is_unnamed(cells[0]) { 0 } else { 2 - usize::from(has_name || first == 1) }
    }

    fn check_is_no_broken_row(&self, row: &Row<'_>, own: Layout) -> Result<()> {
        // A short line that begins with a digit may be the date of a title, and the first full one
        // may be a header such as `0.5m,1.0m`.
        let is_row = row.cells.len() >= self.layout.width && self.have_begun_table();
        let is_value = |cell: &&&str| is_failed_value(cell) || (is_row && is_spelled_value(cell));
        let mut values = row.cells.iter().filter(is_value);
        match values.next() {
            Some(value) if 2 * (1 + values.count()) > own.width => bail!(
                "line {} holds '{}', not a number; mend or delete it, and any lines like it",
                row.line,
                shown(value)
            ),
            _ => Ok(()),
        }
    }

    /// The lines that have a name for each of `first`'s cells, the likeliest first.
    fn headers(&self, first: &Row<'_>) -> Vec<Header> {
        let (mut headers, mut recut) = (Vec::new(), Vec::new());
        let lines = self.lines.iter().map(|heading| (heading, false));
        for (heading, is_comment) in lines.chain(self.comments.iter().map(|it| (it, true))) {
            let header = |names| Header { names, line: heading.line, is_comment };
            if fits(first, heading.cells.len()) {
                headers.push(header(heading.cells.clone()));
            }
            // `numpy.savetxt` writes its header as it is given, whatever separates the numbers.
            let text = heading.cells.join(&char::from(self.layout.separator).to_string());
            for separator in SEPARATORS.into_iter().filter(|&it| it != self.layout.separator) {
                let names = text.split(char::from(separator)).map(str::trim);
                let names = names.filter(|name| separator != b' ' || !name.is_empty());
                let count = names.clone().count();
                if count > 1 && fits(first, count) {
                    recut.push(header(names.map(String::from).collect()));
                }
            }
        }
        // The names of groups may stand above those of the columns, and units below them.
        headers.sort_by_cached_key(|it| {
            (it.is_comment, (!it.is_comment).then(|| flaws_as_header(&it.names)))
        });
        if headers.is_empty() {
            // Any sentence can be cut into words, so such a header has to do better than none.
            headers.push(Header::default());
        }
        headers.extend(recut);
        headers
    }

    /// The columns, and what had to be assumed. `first` is the first row of numbers, which shows
    /// how long each list is.
    pub fn finish(
        mut self,
        first: &Row<'_>,
        wanted: (&[Part<'_>], &Request<'_>),
    ) -> Result<(Columns, Vec<String>)> {
        ensure!(
            first.written <= MAX_COLUMNS,
            "it is over the limit of {MAX_COLUMNS} columns; use .npz"
        );
        let widths: Vec<usize> =
            first.cells.iter().map(|cell| self.layout.values_in(cell).unwrap_or(1)).collect();
        let (columns, line) = Columns::under_best_of(self.headers(first), &widths, wanted)?;
        let widest = self.widest();
        let top = self.lines.iter().position(|it| it.line == line || fits(first, it.cells.len()));
        let header = self.lines.iter().position(|heading| heading.line == line);
        let header = header.map(|at| self.lines.remove(at).cells);
        if !columns.has_names() && widest > 1 {
            self.notes.push(format!(
                "its header has {widest} names, and line {} has {} values; check its separator and \
                 its decimal mark",
                first.line,
                first.cells.len()
            ));
        }
        let (title, below) = self.lines.split_at(top.unwrap_or(self.lines.len()));
        let is_usual_title = title.len() <= USUAL_TITLE_LINES
            && (header.is_some() || !title.iter().any(|heading| heading.has_number));
        for (lines, role) in [(title, "a title"), (below, "units or other text")]
            .into_iter()
            .skip(usize::from(is_usual_title))
        {
            self.notes.extend(left_out(lines, role));
        }
        let names = header.unwrap_or_default();
        let is_value = |name: &&String| {
            is_spelled_value(name)
                || list::items(name)
                    .is_some_and(|mut items| items.any(|item| self.layout.number(item).is_some()))
        };
        if names.len() > 1 && names.iter().all(|name| *name == names[0]) {
            let name = shown(&names[0]);
            self.notes.push(format!("its first row is all '{name}', and is taken to be a header"));
        } else if let Some(name) = names.iter().find(is_value) {
            let name = shown(name);
            self.notes.push(format!("line {line} holds '{name}', and is taken to be a header"));
        }
        Ok((columns, self.notes))
    }
}

/// Whether a row has this many cells, with or without its empty ones at the end.
fn fits(row: &Row<'_>, count: usize) -> bool {
    (row.cells.len()..=row.written).contains(&count)
}

fn left_out(lines: &[Heading], role: &str) -> Option<String> {
    let (first, text) = (lines.first()?.line, shown(&lines[0].cells.join(" ")));
    Some(match lines.len() {
        1 => format!("line {first} ('{text}') is left out as {role}"),
        count => format!("{count} lines from line {first} on ('{text}') are left out as {role}"),
    })
}

/// Whether names are missing or repeated, and how many go without one at the start, as an index may.
fn flaws_as_header(names: &[String]) -> (bool, usize) {
    let unnamed = names.iter().take_while(|name| name.is_empty()).count();
    let mut seen = HashSet::new();
    (names[unnamed..].iter().any(|name| name.is_empty() || !seen.insert(name)), unnamed)
}

/// Such as `None`, `#N/A` or `tensor(0.5)`.
fn is_failed_value(cell: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(cell))
        || (cell.starts_with('#') && (cell.ends_with(['!', '?']) || cell == "#N/A"))
        || cell.split_once('(').is_some_and(|(maker, _)| list::is_maker(maker))
}

/// Such as `0.5 m` or `12:00:01`, and unlike the name `3d_pos` or the unit `1/s`.
fn is_spelled_value(cell: &str) -> bool {
    let rest = cell.trim_start_matches(['-', '+', '(', '\'']);
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    after.len() < rest.len() && matches!(after.as_bytes(), [b'.' | b',' | b':', b'0'..=b'9', ..])
}
