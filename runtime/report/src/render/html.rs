//! One page of tables, with no script and nothing to fetch.

use super::printable;
use crate::document::{Block, Column, Document, Table};

const STYLE: &str = "\
:root{color-scheme:light dark}\
body{font:15px/1.5 system-ui,sans-serif;max-width:72rem;margin:2rem auto;padding:0 1rem}\
h2{margin-top:2rem}h1,h2,p,li{overflow-wrap:anywhere}\
.wide{overflow-x:auto;margin:1rem 0}table{border-collapse:collapse}\
th,td{padding:.3rem .7rem;border-bottom:1px solid #8884;text-align:left;white-space:nowrap}\
.number{text-align:right;font-variant-numeric:tabular-nums}";

pub fn render(document: &Document) -> String {
    let title = escape(document.title.as_deref().unwrap_or("rldb report"));
    let body: String = document.blocks.iter().map(|part| block(part) + "\n").collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>{title}</title>\n<style>{STYLE}</style>\n<h1>{title}</h1>\n{body}</html>\n"
    )
}

fn block(block: &Block) -> String {
    match block {
        Block::Heading(text) => element("h2", text),
        Block::Paragraph(text) => element("p", text),
        Block::List(items) => {
            format!("<ul>{}</ul>", items.iter().map(|item| element("li", item)).collect::<String>())
        }
        Block::Table(contents) => table(contents),
    }
}

fn table(table: &Table) -> String {
    let line = |tag: &str, text_of: &dyn Fn(&Column) -> &str| {
        let cells = table.columns.iter().map(|column| {
            let class = if column.is_numeric { " class=\"number\"" } else { "" };
            format!("<{tag}{class}>{}</{tag}>", escape(text_of(column)))
        });
        format!("<tr>{}</tr>\n", cells.collect::<String>())
    };
    let rows: String =
        (0..table.row_count()).map(|row| line("td", &|column| &column.cells[row])).collect();
    format!(
        "<div class=\"wide\"><table>\n{}{rows}</table></div>",
        line("th", &|column| &column.title)
    )
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", escape(text))
}

fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
