//! A log in NumPy's formats. Each array is like a table's column of lists, so the same names find it.

use anyhow::{Context, Result, bail, ensure};
use rldb_tensor::{DataType, Tensor};
use zip::{CompressionMethod, ZipArchive};

use super::member::{Column, Member};
use super::span::Span;
use crate::choice::Part;
use crate::columns::{Columns, MAX_COLUMNS, Plan, wrong_size};
use crate::file::Seekable;
use crate::names::{Found, Names, Series, plain, spellings};
use crate::{Arrays, MASKS, OBSERVATIONS, is_observed, npz, shown};

/// Of all the arrays that are read, together.
const MAX_ROW_VALUES: usize = 16 * MAX_COLUMNS;

pub struct Archive {
    columns: Vec<Column>,
    outputs: Vec<Output>,
    rows: usize,
    /// The next row to give.
    pub place: usize,
}

/// One array of each portion.
struct Output {
    key: String,
    /// Those whose rows are joined.
    columns: Vec<usize>,
    /// The values that it takes of such a row, unless that is all of them as they stand.
    picked: Option<Vec<usize>>,
}

impl Archive {
    /// The plan that is returned has the notes, and the series that were found.
    pub fn of_npz(file: &Span, choice: &[Part<'_>], names: &Names) -> Result<(Archive, Plan)> {
        let (mut arrays, mut lists, mut longest) = (Vec::new(), Vec::new(), 0);
        let (members, notes) = members(file)?;
        for member in members {
            let header =
                member.header().with_context(|| format!("array '{}'", shown(&member.name)));
            match header {
                Ok(header) if header.data_type().is_ok() && !header.shape.is_empty() => {
                    longest = longest.max(header.shape[0]);
                    arrays.push((member, header));
                }
                Err(error) if is_observed(&member.name) => return Err(error),
                _ => lists.push(member),
            }
        }
        let columns: Vec<Column> = arrays
            .into_iter()
            .map(|(member, header)| Column::new(member, header, longest))
            .collect();
        let keys: Vec<String> = columns.iter().map(|it| it.member.name.clone()).collect();
        // These keys need no finding, and hold rows of any shape.
        let mut parts = choice.to_vec();
        for key in &keys {
            let lower = key.to_lowercase();
            let is_taken =
                |part: &Part<'_>| part.key.to_lowercase() == lower || part.items == [key];
            if (is_observed(&lower) || lower == MASKS) && !parts.iter().any(is_taken) {
                let name = key.split_once('.').map(|(_, input)| crate::key_of_input(input));
                parts.push(Part { key: name.unwrap_or(lower), items: vec![key] });
            }
        }
        let widths = columns.iter().map(|it| it.width().min(MAX_ROW_VALUES + 1)).collect();
        let mut plan = Columns::of_arrays(keys.clone(), widths).plan(&parts, names)?;
        plan.notes.extend(notes);
        let mut archive = Archive { columns, outputs: Vec::new(), rows: 0, place: 0 };
        for (key, columns) in std::mem::take(&mut plan.arrays) {
            let mut output = Output { key, columns, picked: None };
            let series = names.series.iter().find(|series| series.key == output.key);
            let found = plan.found.iter_mut().find(|found| found.key == output.key);
            if let (Some(series), Some(found)) = (series, found) {
                let name = &keys[output.columns[0]];
                let width = archive.width_of(&output);
                let list = [name, series.key, "joint"].iter().find_map(|stem| {
                    let list = lists.iter().find(|it| it.name == format!("{stem}_names"))?;
                    let is_for_it = |all: &Vec<String>| all.len() == width && !found.is_labelled;
                    Some((&list.name, list.names().filter(is_for_it)?))
                });
                output.picked =
                    list.and_then(|it| by_names(series, name, it, found, &mut plan.notes));
                let width = archive.width_of(&output);
                if let Some(size) = series.size.filter(|&size| size != width) {
                    let reason = wrong_size(name, width, size, series.key);
                    ensure!(found.stem.is_some(), "{reason}; choose another array");
                    plan.notes.push(reason);
                    plan.found.retain(|found| found.key != series.key);
                    continue;
                }
            }
            archive.outputs.push(output);
        }
        Ok((archive.checked()?, plan))
    }

    /// A lone array has only places to choose by.
    pub fn of_npy(file: &Span, choice: &[Part<'_>], names: &Names) -> Result<(Archive, Plan)> {
        let name = OBSERVATIONS.to_owned();
        let member = Member { name, stored: file.clone(), is_deflated: false, checksum: None };
        let header = member.header()?;
        header.data_type()?;
        let [_, count @ ..=MAX_COLUMNS] = header.shape[..] else {
            bail!("only an array of two axes has columns to choose; save the log with numpy.savez");
        };
        let mut plan = Columns::unnamed(count).plan(choice, names)?;
        let output = |(key, places)| Output { key, columns: vec![0], picked: Some(places) };
        let outputs = plan.arrays.drain(..).map(output).collect();
        let columns = vec![Column::new(member, header, 0)];
        Ok((Archive { columns, outputs, rows: 0, place: 0 }.checked()?, plan))
    }

    /// Sets the number of rows, which all the arrays that are read must share.
    fn checked(mut self) -> Result<Archive> {
        let mut first: Option<&Column> = None;
        for &at in self.outputs.iter().flat_map(|output| &output.columns) {
            let column = &self.columns[at];
            let (name, rows) = (shown(&column.member.name), column.header.shape[0]);
            ensure!(rows > 0 && column.width() > 0, "'{name}' is empty; log some steps");
            if column.is_constant {
                continue;
            }
            let other = *first.get_or_insert(column);
            self.rows = other.header.shape[0];
            ensure!(
                rows == self.rows,
                "'{name}' has {rows} rows, and '{}' has {}; give each array one row a step",
                shown(&other.member.name),
                self.rows
            );
        }
        ensure!(
            self.row_values() <= MAX_ROW_VALUES,
            "a row is over the limit of {MAX_ROW_VALUES} values; save one row for each step"
        );
        Ok(self)
    }

    fn width_of(&self, output: &Output) -> usize {
        output.picked.as_ref().map_or_else(|| self.joined_width(output), Vec::len)
    }

    fn joined_width(&self, output: &Output) -> usize {
        output.columns.iter().fold(0, |sum, &at| self.columns[at].width().saturating_add(sum))
    }

    /// How many values are read for one row.
    pub fn row_values(&self) -> usize {
        self.outputs.iter().fold(0, |sum, output| self.joined_width(output).saturating_add(sum))
    }

    /// Each key that the portions have, and its values in a row.
    pub fn widths(&self) -> Vec<(String, usize)> {
        self.outputs.iter().map(|output| (output.key.clone(), self.width_of(output))).collect()
    }

    /// The arrays that it has, for someone who has to choose.
    pub fn listing(&self) -> String {
        let names: Vec<String> = self.columns.iter().map(|it| shown(&it.member.name)).collect();
        format!("arrays [{}]", names.join(", "))
    }

    pub fn next(&mut self, max_rows: usize) -> Result<Option<Arrays>> {
        let count = max_rows.min(self.rows - self.place);
        if count == 0 {
            return Ok(None);
        }
        // Two outputs may take the same array, which can be read only once.
        let mut read: Vec<Option<Tensor>> = vec![None; self.columns.len()];
        let mut arrays = Arrays::default();
        for Output { key, columns, picked } in &self.outputs {
            let mut parts = Vec::new();
            for &at in columns {
                let column = &mut self.columns[at];
                if read[at].is_none() {
                    let rows = column.read(self.place, count);
                    let name = &column.member.name;
                    read[at] = Some(rows.with_context(|| format!("array '{}'", shown(name)))?);
                }
                let part = read[at].clone().context("the array has gone")?;
                parts.push(match columns.len() == 1 && picked.is_none() {
                    true => part,
                    false => part.cast(DataType::F64)?.reshaped(&[count, column.width()])?,
                });
            }
            let joined = match parts.len() {
                1 => parts.remove(0),
                _ => Tensor::concat(&parts.iter().collect::<Vec<_>>(), 1)?,
            };
            let rows = picked.as_ref().map(|places| joined.take(1, places)).transpose()?;
            arrays.insert(key, Ok(rows.unwrap_or(joined)));
        }
        self.place += count;
        Ok(Some(arrays))
    }
}

/// Where each of the series' labels is in the array `name`, whose values `list` names.
fn by_names(
    series: &Series,
    name: &str,
    (list, names): (&String, Vec<String>),
    found: &mut Found,
    notes: &mut Vec<String>,
) -> Option<Vec<usize>> {
    let place_of = |label: &String| {
        let spelled = spellings(label);
        let exact = names.iter().position(|name| plain(name) == plain(label));
        exact
            .or(names.iter().position(|name| spellings(name).iter().any(|it| spelled.contains(it))))
    };
    let places: Vec<usize> = series.labels.iter().filter_map(place_of).collect();
    found.is_labelled = !places.is_empty() && places.len() == series.labels.len();
    if !found.is_labelled {
        if let Some(label) =
            series.labels.iter().find(|it| !places.is_empty() && place_of(it).is_none())
        {
            notes.push(format!("'{list}' has no '{label}', so '{name}' is taken as it stands"));
        }
        found.names = names;
        return None;
    }
    if !places.is_sorted() {
        notes.push(format!(
            "'{name}' is taken to be in the order of '{list}', and is put in the policy's"
        ));
    }
    Some(places)
}

/// With the notes that the archive carries.
fn members(file: &Span) -> Result<(Vec<Member>, Vec<String>)> {
    let mut bytes = std::io::BufReader::new(file.clone());
    let mut archive: ZipArchive<&mut dyn Seekable> = npz::open(&mut bytes)?;
    let mut members = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(npz::damaged)?;
        let name = String::from_utf8_lossy(entry.name_raw());
        let Some(name) = name.strip_suffix(".npy") else { continue };
        members.push(Member {
            name: name.to_owned(),
            stored: file.part(entry.data_start().unwrap_or(u64::MAX), entry.compressed_size()),
            is_deflated: entry.compression() != CompressionMethod::Stored,
            checksum: Some(entry.crc32()),
        });
    }
    ensure!(!members.is_empty(), npz::NO_ARRAYS);
    Ok((members, npz::notes(archive.comment())))
}
