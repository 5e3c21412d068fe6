//! Reads the records of a file, or of standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rldb_record::Record;

/// Stands for `-`, which argh would take for a flag. No file has this name.
pub const STANDARD_INPUT: &str = "\0";

/// Hands each record of `file` to `take`, and returns an error message for each that was skipped.
pub fn each(file: &Path, take: &mut dyn FnMut(Record)) -> Vec<String> {
    let name = name_of(file);
    match open(file).and_then(|input| rldb_record::read(rldb_console::text(input), take)) {
        Ok(faults) => faults.iter().map(|fault| format!("{name}: {fault}")).collect(),
        Err(error) => vec![cannot_read(file, &error)],
    }
}

/// Reads all of a file. One of more than `most_mb` is an error, which ends with `remedy`.
pub fn whole(file: &Path, most_mb: u64, remedy: &str) -> anyhow::Result<Vec<u8>> {
    let most = most_mb << 20;
    let mut bytes = Vec::new();
    let read = open(file).and_then(|input| input.take(most + 1).read_to_end(&mut bytes));
    let length = read.map_err(|error| anyhow::anyhow!(cannot_read(file, &error)))?;
    anyhow::ensure!(
        length as u64 <= most,
        "{} has more than {most_mb} MB; {remedy}",
        name_of(file)
    );
    Ok(bytes)
}

pub fn is_standard_input(file: &Path) -> bool {
    file == Path::new(STANDARD_INPUT)
}

pub fn name_of(file: &Path) -> String {
    if is_standard_input(file) { "standard input".to_owned() } else { file.display().to_string() }
}

fn open(file: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if is_standard_input(file) { Box::new(io::stdin()) } else { Box::new(File::open(file)?) })
}

fn cannot_read(file: &Path, error: &io::Error) -> String {
    format!("cannot read {}: {error}; check the path", name_of(file))
}
