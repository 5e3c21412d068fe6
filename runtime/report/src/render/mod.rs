//! Writes a document in each format.

pub mod csv;
pub mod html;
mod markdown;
mod terminal;

use rldb_console::printable;
use unicode_width::UnicodeWidthStr;

use crate::document::{Answer, Block, Document, Table};

/// A longer cell runs over, and does not widen every row.
const WIDEST_COLUMN: usize = 200;
const COMMANDS_HEADING: &str = "To repeat it";

#[derive(Debug, Clone, Copy)]
pub enum Format {
    Terminal,
    Markdown,
    Html,
}

impl Format {
    pub fn render(self, document: &Document) -> String {
        match self {
            Format::Terminal => terminal::render(document),
            Format::Markdown => markdown::render(document),
            Format::Html => html::render(document),
        }
    }
}

fn joined(blocks: impl Iterator<Item = String>) -> String {
    blocks.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

/// An answer, for a format that has only text.
fn plain_parts(answer: &Answer) -> [Block; 3] {
    [
        Block::Heading(answer.headline.clone()),
        Block::Paragraph(answer.reason.clone()),
        Block::List([&answer.facts[..], &answer.warnings].concat()),
    ]
}

/// A table's lines as cells that line up: the titles, a `rule` for each column, then the rows.
fn aligned_lines(
    table: &Table,
    escape: fn(&str) -> String,
    rule: fn(usize, bool) -> String,
) -> Vec<Vec<String>> {
    let mut lines = vec![Vec::new(); table.row_count() + 2];
    for column in &table.columns {
        let mut cells: Vec<String> =
            [&column.title].into_iter().chain(&column.cells).map(|c| escape(c)).collect();
        let width =
            cells.iter().map(|cell| cell.width()).max().unwrap_or(0).clamp(3, WIDEST_COLUMN);
        cells.insert(1, rule(width, column.is_numeric));
        for (line, cell) in lines.iter_mut().zip(cells) {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            line.push(if column.is_numeric { padding + &cell } else { cell + &padding });
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::TableOf;

    fn rendered(format: Format) -> String {
        let mut document = Document::default();
        let rows = [("</b>|*x*\x1b[2J\n", Some("1")), ("模型", None)];
        let table = TableOf::new(&rows).text("model", |row| row.0.to_owned());
        document.table(table.number("p50", |row| row.1.map(String::from)).number("none", |_| None));
        format.render(&document)
    }

    #[test]
    fn a_name_stays_text_in_every_format() {
        assert!(rendered(Format::Markdown).contains(r"| \</b\>\|\*x\* \[2J  |"));
        assert!(rendered(Format::Html).contains("<td>&lt;/b&gt;|*x* [2J </td>"));
    }

    #[test]
    fn columns_line_up_and_a_missing_reading_is_a_dash() {
        let expected =
            "model          p50\n─────────────  ───\n</b>|*x* [2J     1\n模型             -\n";
        assert_eq!(rendered(Format::Terminal), expected);
    }
}
