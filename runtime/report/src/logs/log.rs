//! A training log: which of its columns count the progress, and which are metrics.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use super::number::Decimal;
use super::sheet::Sheet;
use crate::read;

const MOST_MB: u64 = 200;
/// With the word for several. The first that a file has is used.
const EPOCHS: [(&str, &str); 4] = [
    ("epoch", "epochs"),
    ("epochs", "epochs"),
    ("time/iterations", "iterations"),
    ("time/episodes", "episodes"),
];
const STEPS: [&str; 4] = ["step", "steps", "time/total_timesteps", "time/total timesteps"];
const DEFAULT_METRICS: [&str; 5] =
    ["r", "rollout/ep_rew_mean", "eval/mean_reward", "mean", "value"];

pub type Cells = Vec<Option<f64>>;

pub struct Log {
    /// The file, for messages.
    pub name: String,
    /// What the epochs are called. Absent when only steps count the rows.
    pub epoch_word: Option<&'static str>,
    pub epochs: Cells,
    pub steps: Cells,
    pub metrics: Vec<Metric>,
    /// SB3's `progress.csv`, which logs only some metrics in each row.
    pub is_sparse: bool,
    pub warnings: Vec<String>,
}

pub struct Metric {
    pub name: String,
    /// A column of text is a fault only for whoever asks for it.
    pub cells: Result<Cells>,
}

impl Log {
    pub fn read(path: &Path, decimal: Option<Decimal>) -> Result<Log> {
        let name = read::name_of(path);
        ensure!(!path.is_dir(), "{name} is a folder; name a CSV file in it, or use plot-all");
        let bytes = read::whole(path, MOST_MB, "name a training log, or keep fewer of its rows")?;
        Log::parse(name.clone(), &bytes, decimal).context(name)
    }

    pub fn parse(name: String, bytes: &[u8], decimal: Option<Decimal>) -> Result<Log> {
        let text = std::io::read_to_string(rldb_console::text(bytes))?;
        let mut sheet = Sheet::split(&text, is_known)?;
        let decimal = decimal.map_or_else(|| sheet.decimal(), Ok)?;
        let mut warnings = std::mem::take(&mut sheet.warnings);
        let names = match &sheet.names[..] {
            [] => &["epoch", "step", "value"].map(String::from),
            names => names,
        };
        let find = |name: &str| names.iter().position(|other| other.eq_ignore_ascii_case(name));
        let counter = |column: usize| {
            let cells = sheet.numbers(column, decimal)?;
            let odd = cells.iter().position(|cell| cell.is_some_and(|count| count.fract() != 0.0));
            odd.map_or(Ok(cells), |row| {
                let line = sheet.lines[row];
                let name = &names[column];
                Err(anyhow!("the {name} in line {line} is no whole number; mend or delete it"))
            })
        };
        let epoch = EPOCHS.iter().find_map(|(name, word)| Some((find(name)?, *word)));
        let step = STEPS.into_iter().find_map(find);
        let mut epoch_word = epoch.map(|(_, word)| word);
        let mut epochs = epoch.map_or(Ok(Vec::new()), |(column, _)| counter(column))?;
        let mut steps = step.map_or(Ok(Vec::new()), counter)?;
        if let (None, None) = (epoch, step) {
            let lengths = counter(find("l").context("it has no column l, epoch or step")?)?;
            if let Some(row) = lengths.iter().position(Option::is_none) {
                let line = sheet.lines[row];
                warnings.push(format!("line {line} has no length, so steps are counted up to it"));
            }
            let add = |sum: &mut Option<f64>, length: &Option<f64>| {
                *sum = sum.zip(*length).map(|(sum, length)| sum + length);
                Some(*sum)
            };
            steps = lengths.iter().scan(Some(0.0), add).collect();
            epochs = (1..=lengths.len()).map(|episode| Some(episode as f64)).collect();
            epoch_word = Some("episodes");
        }
        let rows = epochs.len().max(steps.len());
        epochs.resize(rows, None);
        steps.resize(rows, None);
        let goes_back = |pair: &[Option<f64>]| pair[1].is_some() && pair[1] < pair[0];
        if let Some(row) = steps.windows(2).position(goes_back) {
            warnings.push(format!("the steps go back in line {}", sheet.lines[row + 1]));
        }
        let is_metric = |&at: &usize| {
            Some(at) != step && epoch.is_none_or(|(epoch, _)| at != epoch) && !names[at].is_empty()
        };
        let metric =
            |at: usize| Metric { name: names[at].clone(), cells: sheet.numbers(at, decimal) };
        let metrics = (0..names.len()).filter(is_metric).map(metric).collect();
        let is_sparse = names.iter().any(|name| name.starts_with("time/"));
        Ok(Log { name, epoch_word, epochs, steps, metrics, is_sparse, warnings })
    }

    /// The one of this name or, without a name, the one that says most about the training.
    pub fn metric(&self, name: Option<&str>) -> Result<(&str, &Cells)> {
        let find = |name: &str| self.metrics.iter().find(|m| m.name.eq_ignore_ascii_case(name));
        let only = self.metrics.first().filter(|_| self.metrics.len() == 1);
        let metric = name.map_or_else(|| DEFAULT_METRICS.into_iter().find_map(find).or(only), find);
        let file = &self.name;
        let metric = metric.with_context(|| {
            let names: Vec<&str> = self.metrics.iter().map(|metric| &*metric.name).collect();
            let name = name.unwrap_or("of rewards");
            format!("{file} has no column {name}; give --column one of: {}", names.join(", "))
        })?;
        Ok((&metric.name, self.cells(metric)?))
    }

    pub fn cells<'a>(&self, metric: &'a Metric) -> Result<&'a Cells> {
        let (file, name) = (&self.name, &metric.name);
        let cells = metric.cells.as_ref().map_err(|error| anyhow!("{file}: {error}"))?;
        ensure!(cells.iter().any(Option::is_some), "{file}: the column {name} is empty");
        Ok(cells)
    }

    /// Whether the epochs can place a metric. SB3 gives its evaluations only a step.
    pub fn has_epochs_for(&self, cells: &Cells) -> bool {
        let mut rows = cells.iter().zip(&self.epochs);
        self.epoch_word.is_some()
            && (!self.is_sparse || rows.all(|(cell, epoch)| cell.is_none() || epoch.is_some()))
    }
}

fn is_known(name: &str) -> bool {
    let mut known = EPOCHS.iter().map(|(name, _)| name).chain(&STEPS).chain(&["l"]);
    known.any(|known| known.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<(Vec<f64>, String)> {
        let log = Log::parse("x.csv".to_owned(), text.as_bytes(), None)?;
        Ok((log.metric(None)?.1.iter().flatten().copied().collect(), log.warnings.concat()))
    }

    #[track_caller]
    fn check(text: &str, expected: &[f64], warning: &str) {
        let (values, warnings) = read(text).unwrap();
        assert_eq!(values, expected);
        assert!(
            warnings.contains(warning) && warnings.is_empty() == warning.is_empty(),
            "{warnings}"
        );
    }

    #[track_caller]
    fn check_refused(text: &str, cause: &str) {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }

    #[test]
    fn what_a_spreadsheet_saves_reads_as_the_original() {
        for text in [
            "1,1000,0.5\n2,2000,-1234.25\n",
            "1;1000;0,5\r\n2;2000;-1234,25\r\n",
            "sep=;\nRun 7, 2024;;\n;;\n1;1.000;0,5;\n\n2;2.000;-1.234,25;\n;;\n",
            "1,\"1,000\",0.5\r2,\"2,000\",\"-1,234.25\"\r",
            "1;1 000 000;0,5\n2;2 000 000;-1 234,25\n",
            "# epoch step value\n1 1000 0.5\n2 2000 -1234.25\n",
            "1,1000,\"0,5\"\n2,2000,\"-1234,25\"\n",
            "2024\n1\t1 000\t5E-01\n2\t2 000\t−1234.25\n3\t3 000\t\n",
            "epoch;step;min;max;mean;std\n1;1000;0;1;0,5;0\n2;2000;0;1;-1234,25;0\n",
            "#{\"t_start\": 1.5, \"env_id\": \"X\"}\nr,l,t,ok\n0.5,9,1,True\n-1234.25,9,2,False\n",
            "\"#{\"\"t_start\"\": 1.5\";\" \"\"a\"\": 1}\";\nr;l;t\n0,5;9;1\nr;l;t\n-1234,25;9;2\n",
            "a/b,time/total_timesteps,rollout/ep_rew_mean\n,8,0.5\nx,9,\n,10,-1234.25\n",
        ] {
            check(text, &[0.5, -1234.25], "");
        }
    }

    #[test]
    fn a_last_line_that_is_cut_is_left_out_and_named() {
        for last in ["3", "3,30", "3,300,", "3,300,-", "3,300,1", "3,300,1.2", "3,300,1.2345e-0"] {
            check(
                &format!("1,100,1.2345\n2,200,2.3456\n{last}"),
                &[1.2345, 2.3456],
                "line 3 looks",
            );
        }
        check("1,100,1.5e-07\n2,200,1.52345", &[1.5e-7], "line 2 looks cut");
        check("1,100,250\n2,200,25", &[250.0], "line 2 looks cut");
    }

    #[test]
    fn a_last_line_that_only_lacks_its_end_is_kept_and_named() {
        check("1,100,1.25\n2,200,2.75", &[1.25, 2.75], "line 2 has no line end");
        check("1,100,1.25", &[1.25], "line 1 has no line end");
    }

    #[test]
    fn an_episode_without_its_length_is_named() {
        check("r,l,t\n1,9,1\n2,,2\n", &[1.0, 2.0], "line 3 has no length");
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        check_refused("1,100,0,5\n", "line 1 has more than 3 cells");
        check_refused("r,l,t\r\n\r\n1,5,10,0,25\r\n", "line 3 has more than 3 cells");
        check_refused("1;100;1,234\n", "1,234 in line 1 may hold thousands or a fraction");
        check_refused("1;100;0,5\n2;200;0.5\n", "line 2 has \"0.5\", whose decimal mark");
        check_refused("1,100,oops\n2,200,0.5\n", "line 1 has \"oops\"");
        check_refused("oops,100,0.5\n2,200,0.5\n", "line 1 has no epoch");
        check_refused("10.5,200,0.5\n", "the epoch in line 1 is no whole number");
        check_refused("r,l,t\n1,2,3\n#DIV/0!,2,3\n", "line 3 has \"#DIV/0!\"");
        check_refused("a,b,c\n1,2,3\n", "none of the columns");
        check_refused("r,l,t\n1,2,\"3\n4,5,6\n", "not closed");
        check_refused("r,l,t\n", "no whole row");
    }
}
