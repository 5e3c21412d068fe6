//! Rows of numbers as text: CSV, as a logger writes it or a spreadsheet saves it.

use anyhow::{Context, Result, bail, ensure};
use rldb_tensor::{DataType, Tensor};

/// In order of preference: a comma among the others is a decimal comma.
const SEPARATORS: [u8; 4] = *b"\t;|,";

struct Row {
    line: u64,
    cells: Vec<String>,
}

/// One row an observation. Lines of text above the numbers are a title or a header.
pub fn read(bytes: &[u8], notes: &mut Vec<String>) -> Result<Tensor> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    ensure!(!text.contains('\0'), "it is not .npz, .npy or UTF-8 text; save it as one of those");
    let is_data =
        |line: &&str| line.contains(|c: char| c.is_ascii_digit()) && !line.starts_with('#');
    let last_line = text.lines().rfind(is_data).unwrap_or_default();
    let separator =
        SEPARATORS.into_iter().find(|&byte| last_line.trim().contains(char::from(byte)));
    let rows = split(&text, separator.unwrap_or(b' '))?;

    let number = |cell: &String| parse_number(cell, separator != Some(b','));
    let is_text = |cell: &String| !cell.is_empty() && number(cell).is_none();
    let last_width = rows.last().map_or(0, |row| row.cells.len());
    // A full row with some numbers in it is an error to report, not a heading to drop.
    let is_heading = |row: &&Row| {
        let has_number = row.cells.iter().any(|cell| number(cell).is_some());
        row.cells.iter().any(is_text) && !(has_number && row.cells.len() == last_width)
    };
    let mut first = rows.iter().take_while(is_heading).count();
    if let Some(row) = rows.get(first).filter(|row| counts_columns(&row.cells)) {
        notes.push(format!("line {} numbers the columns, and is taken to be a header", row.line));
        first += 1;
    }
    let width = rows.get(first).context("it has no rows of numbers")?.cells.len();
    // pandas writes its index as a first column with no name.
    let header = first.checked_sub(1).map(|above| &rows[above].cells);
    let skipped =
        usize::from(header.is_some_and(|names| names.len() == width && names[0].is_empty()));
    notes.extend(
        (skipped > 0)
            .then(|| "the first column has no name, and is taken to be an index".to_owned()),
    );
    let rows = &rows[first..];
    let mut values = Vec::new();
    for Row { line, cells } in rows {
        let count = cells.len();
        ensure!(
            count == width,
            "line {line} has {count} values, and the first row {width}; mend or delete it"
        );
        for (index, cell) in cells.iter().enumerate().skip(skipped) {
            let Some(value) = number(cell) else {
                bail!(
                    "line {line}, column {} is '{cell}', not a number; mend or delete it",
                    index + 1
                );
            };
            values.push(value);
        }
    }
    Tensor::from_values(&[rows.len(), width - skipped], &values)
}

fn split(text: &str, separator: u8) -> Result<Vec<Row>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    let mut rows = Vec::new();
    let mut reader = builder.from_reader(text.as_bytes());
    let mut record = csv::StringRecord::new();
    while reader.read_record(&mut record)? {
        // A record's own position is that of any empty lines before it.
        let end = reader.position();
        let line = end.line() - u64::from(text[..end.byte() as usize].ends_with('\n'));
        let kept = record.iter().filter(|cell| separator != b' ' || !cell.is_empty());
        let mut cells: Vec<String> = kept.map(String::from).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        if cells.first().is_some_and(|cell| !is_comment(cell)) {
            rows.push(Row { line, cells });
        }
    }
    Ok(rows)
}

/// A spreadsheet's `#N/A` or `#DIV/0!` is a broken value, and must not make its row vanish.
fn is_comment(first_cell: &str) -> bool {
    let is_error_value =
        |rest: &str| !rest.is_empty() && !rest.contains(|c: char| c.is_lowercase() || c == ' ');
    first_cell.strip_prefix('#').is_some_and(|rest| !is_error_value(rest))
}

fn parse_number(cell: &str, allow_decimal_comma: bool) -> Option<f64> {
    match cell {
        "True" | "true" | "TRUE" => Some(1.0),
        "False" | "false" | "FALSE" => Some(0.0),
        _ if allow_decimal_comma && cell.contains(',') => cell.replace(',', ".").parse().ok(),
        _ => cell.parse().ok(),
    }
}

/// pandas heads unnamed columns with 0, 1, 2 and so on.
fn counts_columns(cells: &[String]) -> bool {
    let has_index = cells[0].is_empty();
    let cells = &cells[usize::from(has_index)..];
    (has_index || cells.len() > 2)
        && cells.iter().enumerate().all(|(index, cell)| *cell == index.to_string())
}

pub fn write(key: &str, tensor: &Tensor) -> Result<Vec<u8>> {
    let width = tensor.shape().iter().skip(1).product::<usize>().max(1);
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record((0..width).map(|column| format!("{key}_{column}")))?;
    let is_single = tensor.data_type() == DataType::F32;
    let text =
        |&value: &f64| if is_single { (value as f32).to_string() } else { value.to_string() };
    for row in tensor.to_f64().chunks(width) {
        writer.write_record(row.iter().map(text))?;
    }
    Ok(writer.into_inner()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Vec<f64>> {
        read(text.as_bytes(), &mut Vec::new()).map(|tensor| tensor.to_f64())
    }

    #[test]
    fn the_usual_spellings_of_a_table_read_alike() {
        for text in [
            "0.5,-1,2\n3,4e-1,5",
            "\u{feff}x,y,z\r\n0.5, -1, 2\r\n\r\n3,0.4,5\r\n,,\r\n",
            "Log of 3 May, run 2\nx;y;z\n0,5;-1;2\n3;0,4;5\n",
            "# numpy.savetxt\n0.5  -1 2\n3 0.4 5\n",
            "0,1,2\n\"0.5\",-1,2,\n3,0.4,5,\n",
            ",x,y,z\n0,0.5,-1,2\n1,3,0.4,5\n",
            ",0,1,2\n0,0.5,-1,2\n1,3,0.4,5\n",
            "0.5\t-1\t2\r3\t0.4\t5\r",
        ] {
            assert_eq!(parse(text).unwrap(), [0.5, -1.0, 2.0, 3.0, 0.4, 5.0], "{text:?}");
        }
    }

    #[test]
    fn a_broken_row_is_named_by_its_line() {
        for (text, expected) in [
            ("1,2,3\n\n4,5\n", "line 3 has 2 values"),
            ("1,2,3\n4,,6\n", "line 2, column 2"),
            ("1,oops,3\n4,5,6\n", "line 1, column 2 is 'oops'"),
            ("1,2\n#N/A,3\n", "line 2, column 1 is '#N/A'"),
            ("N/A,N/A,1\n1,2,3\n", "line 1, column 1"),
            ("x,y\n", "no rows"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{text:?}: {error}");
        }
    }
}
