//! The lines that `tegrastats` prints. They differ with board, release and user, so each field is
//! known by its shape, and the rest is skipped.

use crate::reading::{Quantity, Sample};

/// A real line has under a thousand.
const MAX_BYTES: usize = 16 << 10;

#[derive(Debug, PartialEq)]
pub struct TegrastatsLine {
    /// As `2025-07-21T16:33:42`, in the device's time zone.
    pub time: Option<String>,
    pub sample: Sample,
    /// The CPU load or a temperature is there, and cannot be read.
    pub is_damaged: bool,
}

impl TegrastatsLine {
    /// `None` unless it has the `RAM` field, which every release prints first.
    pub fn parse(line: &str) -> Option<TegrastatsLine> {
        let line = &plain(Some(line).filter(|line| line.len() <= MAX_BYTES)?);
        // A log that was cut off and appended to has the stump of a line before the whole one.
        let (before, rest) = line.rmatch_indices("RAM ").find_map(|(start, _)| {
            let (before, rest) = line.split_at(start);
            memory(rest.split_whitespace().nth(1)?).map(|_| (before, rest))
        })?;
        let words: Vec<&str> = rest.split_whitespace().collect();
        let (mut sample, mut is_damaged) = (Sample::default(), false);
        for place in 1..words.len() {
            let (name, word) = (words[place - 1], words[place]);
            let is_known = (name.eq_ignore_ascii_case("CPU") && word.starts_with('['))
                || (word.contains('@') && word.ends_with('C'));
            is_damaged |=
                field(name, word, place + 1 == words.len(), &mut sample).is_none() && is_known;
        }
        sample.add_up_rails();
        Some(TegrastatsLine { time: time(before), sample, is_damaged })
    }
}

/// Undoes what a spreadsheet does to a log that it takes for CSV: other separators in the lists,
/// quotes, and empty cells.
fn plain(line: &str) -> String {
    let (mut plain, mut is_in_list) = (String::new(), false);
    for letter in line.chars().filter(|&letter| letter != '"') {
        match letter {
            ',' | ';' | '|' | '\t' | ' ' if is_in_list && plain.ends_with(',') => {}
            ',' | ';' | '|' | '\t' if is_in_list => plain.push(','),
            ';' | '|' => plain.push(' '),
            _ => {
                is_in_list = letter == '[' || (is_in_list && !matches!(letter, ']' | ' '));
                plain.push(letter);
            }
        }
    }
    plain.truncate(plain.trim_end_matches([',', ' ']).len());
    plain
}

/// The last word of a line may have lost digits.
fn field(name: &str, word: &str, is_last: bool, sample: &mut Sample) -> Option<()> {
    let clock_name = match name {
        "GR3D_FREQ" | "GR3D2_FREQ" | "GR3D" => "gpu",
        "EMC_FREQ" | "EMC" => "emc",
        _ => "",
    };
    if name == "RAM" {
        let (used, total) = memory(word)?;
        sample.put(Quantity::MemoryUsedMb, "", used);
        sample.put(Quantity::MemoryTotalMb, "", total);
    } else if name.eq_ignore_ascii_case("CPU") && word.starts_with('[') {
        cores(word, sample)?;
    } else if !clock_name.is_empty() {
        let (load, clocks) = word.split_once('@').unwrap_or((word, ""));
        if let Some(load) = percent(load).filter(|_| clock_name == "gpu") {
            sample.put(Quantity::GpuPercent, "", load);
        }
        if !is_last || clocks.ends_with(']') {
            for mhz in clocks.trim_matches(['[', ']']).split(',') {
                sample.put(Quantity::ClockMhz, clock_name, number(mhz)?);
            }
        }
    } else if let Some((zone, degrees)) = word.split_once('@') {
        let now = degrees.split('/').next()?.strip_suffix('C')?;
        sample.put_temperature(zone, now.parse().ok()?);
    } else if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        // Now, then the mean, then perhaps the peak. Swap and IRAM have another unit.
        let (now, rest) = word.split_once('/')?;
        let milliwatts = match now.strip_suffix("mW") {
            Some(now) => number(now)?,
            None if matches!(name, "SWAP" | "IRAM") => return None,
            None => number(rest).and(number(now))?,
        };
        sample.put(Quantity::RailWatts, name, milliwatts / 1e3);
    }
    Some(())
}

/// `[7%@1728,31%@1036,off]`, or on the first releases `[7%,31%,off]@1728`.
fn cores(word: &str, sample: &mut Sample) -> Option<()> {
    let (list, _) = word[1..].split_once(']')?;
    let (mut sum, mut online) = (0.0, 0.0);
    for core in list.split(',').filter(|core| *core != "off") {
        let (load, mhz) = core.split_once('@').unwrap_or((core, ""));
        (sum, online) = (sum + percent(load)?, online + 1.0);
        if !mhz.is_empty() {
            sample.put(Quantity::ClockMhz, "cpu", number(mhz)?);
        }
    }
    sample.put(Quantity::CpuPercent, "", sum / online);
    Some(())
}

fn memory(word: &str) -> Option<(f64, f64)> {
    let (used, total) = word.strip_suffix("MB")?.split_once('/')?;
    number(used).zip(number(total))
}

fn percent(word: &str) -> Option<f64> {
    number(word.strip_suffix('%')?)
}

fn number(word: &str) -> Option<f64> {
    word.parse::<u32>().ok().map(f64::from)
}

/// From a text that ends in `MM-DD-YYYY HH:MM:SS`.
fn time(before: &str) -> Option<String> {
    const SHAPE: &str = "00-00-0000 00:00:00";
    let before = before.trim_end();
    let text = before.get(before.len().checked_sub(SHAPE.len())?..)?;
    let fits = |(byte, shape): (u8, u8)| byte == shape || (shape == b'0' && byte.is_ascii_digit());
    let has_shape = text.bytes().zip(SHAPE.bytes()).all(fits);
    has_shape.then(|| format!("{}-{}T{}", &text[6..10], &text[..5], &text[11..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = "03-04-2026 05:06:07 RAM 2000/30000MB (lfb 5x4MB) SWAP 10/15000MB (cached \
        0MB) CPU [10%@729,30%@1500,off] EMC_FREQ 2%@2133 GR3D_FREQ 25%@[612,408] NVENC off APE 174 \
        CV0@-256C cpu@-3.5C/40C PMIC@100C VDD_GPU_SOC 2000mW/1mW/9mW VDD_CPU_CV 1000mW/1mW NC \
        0mW/0mW VDDQ_VDD2_1V8AO 500mW/1mW VIN_SYS_5V0 4000mW/1mW";

    fn readings(line: &str) -> Vec<String> {
        let all = TegrastatsLine::parse(line).map(|line| line.sample.readings).unwrap_or_default();
        all.iter().map(|one| format!("{:?} {} {}", one.quantity, one.name, one.value)).collect()
    }

    #[test]
    fn each_field_is_known_by_its_shape() {
        assert_eq!(
            readings(LINE).join("; "),
            "MemoryUsedMb  2000; MemoryTotalMb  30000; ClockMhz cpu 1500; CpuPercent  20; ClockMhz \
             emc 2133; GpuPercent  25; ClockMhz gpu 612; Celsius cpu -3.5; RailWatts VDD_GPU_SOC \
             2; RailWatts VDD_CPU_CV 1; RailWatts VDDQ_VDD2_1V8AO 0.5; RailWatts VIN_SYS_5V0 4; \
             BoardWatts VDD_GPU_SOC + VDD_CPU_CV + VIN_SYS_5V0 7"
        );
        assert_eq!(TegrastatsLine::parse(LINE).unwrap().time.unwrap(), "2026-03-04T05:06:07");
    }

    #[test]
    fn a_line_that_went_through_a_spreadsheet_reads_the_same() {
        for separator in [";", "\t", "|", ", ", "\",\""] {
            assert_eq!(readings(&format!("{LINE},,").replace(',', separator)), readings(LINE));
        }
        assert!(!TegrastatsLine::parse(LINE).unwrap().is_damaged);
        assert!(TegrastatsLine::parse(&LINE.replace("30%", "0.3")).unwrap().is_damaged);
    }

    #[test]
    fn a_line_that_is_cut_anywhere_loses_readings_and_changes_none() {
        let whole = readings(LINE);
        for end in 0..LINE.len() {
            let cut = &LINE[..end];
            assert!(readings(cut).iter().all(|reading| whole.contains(reading)), "{cut}");
            assert_eq!(TegrastatsLine::parse(&format!("{cut}{LINE}")), TegrastatsLine::parse(LINE));
        }
    }
}
