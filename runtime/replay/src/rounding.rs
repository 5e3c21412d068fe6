//! How an array was rounded when it was logged, as its values show it.
//!
//! The text of a CSV file says less than its values do: `0.25` may be exact, and a value that was
//! rounded to four decimals may be printed with seventeen, or saved in an `.npz`.

use std::fmt;

/// More digits than these lose nothing that a float32 policy could tell.
const MAX_DECIMALS: i32 = 7;
const MAX_SIGNIFICANT: i32 = 6;
/// The bits after the leading one in bfloat16 and in float16.
const BFLOAT16_BITS: u32 = 7;
const FLOAT16_BITS: u32 = 10;
/// The significant digits that tell any float16 from the next.
const FLOAT16_DIGITS: i32 = 5;
/// float16 has no finer step than this, however small the value.
const FLOAT16_LEAST_STEP: f64 = 1.0 / (1 << 24) as f64;
/// Fewer different values than this may all be round by design, as commands and limits are.
const MIN_DIFFERENT: usize = 6;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Rounding {
    /// It has all the digits of a float32, or too few different values to tell.
    #[default]
    None,
    Decimals(i32),
    Significant(i32),
    Float16,
    /// With the fewest decimal digits that tell one float16 from the next, as NumPy prints them.
    PrintedFloat16,
    BFloat16,
}

impl Rounding {
    pub fn of(values: &[f64]) -> Rounding {
        let mut digits = Digits::default();
        digits.add(values);
        digits.rounding()
    }

    /// The most that rounding can have moved a value that was logged as this.
    pub fn error(self, value: f64) -> f64 {
        // This is the power of two at or below its magnitude, which only the exponent's bits give.
        let binade = f64::from_bits(value.to_bits() & (0x7ff << 52));
        let step = match self {
            _ if !value.is_finite() => 0.0,
            Rounding::None => 0.0,
            Rounding::Decimals(decimals) => power_of_ten(-decimals),
            Rounding::Significant(_) if value == 0.0 => 0.0,
            Rounding::Significant(digits) => power_of_ten(magnitude(value) + 1 - digits),
            Rounding::Float16 => (binade / f64::from(1 << FLOAT16_BITS)).max(FLOAT16_LEAST_STEP),
            Rounding::PrintedFloat16 => 4.0 * Rounding::Float16.error(value),
            Rounding::BFloat16 => binade / f64::from(1 << BFLOAT16_BITS),
        };
        step / 2.0
    }
}

impl fmt::Display for Rounding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Rounding::None => f.write_str("all digits"),
            Rounding::Decimals(1) => f.write_str("1 decimal"),
            Rounding::Decimals(decimals) => write!(f, "{decimals} decimals"),
            Rounding::Significant(digits) => write!(f, "{digits} significant digits"),
            Rounding::Float16 | Rounding::PrintedFloat16 => f.write_str("float16"),
            Rounding::BFloat16 => f.write_str("bfloat16"),
        }
    }
}

/// The most digits of each kind that any value of an array has needed so far.
#[derive(Debug, Clone, Default)]
pub struct Digits {
    decimals: i32,
    significant: i32,
    /// The bits after the leading one.
    bits: u32,
    /// The first few magnitudes that differ from each other.
    different: Vec<f64>,
    /// The sizes at which the kinds of rounding are compared.
    smallest: f64,
    largest: f64,
    /// Some value is not a float16 as it would be printed.
    is_no_float16: bool,
}

impl Digits {
    pub fn add(&mut self, values: &[f64]) {
        for value in values.iter().map(|value| value.abs()).filter(|value| value.is_normal()) {
            if self.are_all_there() {
                return;
            }
            while self.decimals <= MAX_DECIMALS && !has_decimals(value, self.decimals) {
                self.decimals += 1;
            }
            let has_digits = |digits: i32| has_decimals(value, digits - 1 - magnitude(value));
            while self.significant <= MAX_SIGNIFICANT && !has_digits(self.significant) {
                self.significant += 1;
            }
            // A float16 may have been printed with only the digits that a float32 needs.
            let fraction = (value as f32).to_bits() | 1 << 23;
            self.bits = self.bits.max(23 - fraction.trailing_zeros());
            if !self.is_no_float16 {
                let digits = (1..=FLOAT16_DIGITS).find(|&digits| has_digits(digits));
                let step = 2.0 * Rounding::Float16.error(value);
                let distance = (value - (value / step).round() * step).abs();
                let is_near =
                    |digits| distance <= Rounding::Significant(digits).error(value) * 1.01;
                self.is_no_float16 = !digits.is_some_and(is_near);
            }
            self.smallest =
                if self.different.is_empty() { value } else { self.smallest.min(value) };
            self.largest = self.largest.max(value);
            if self.different.len() < MIN_DIFFERENT && !self.different.contains(&value) {
                self.different.push(value);
            }
        }
    }

    /// Whether no more values could show it to be rounded.
    pub fn are_all_there(&self) -> bool {
        self.decimals > MAX_DECIMALS
            && self.significant > MAX_SIGNIFICANT
            && self.bits > FLOAT16_BITS
    }

    /// Such values are taken to be exact: they are counts, flags, pixels or discrete actions.
    pub fn are_whole(&self) -> bool {
        self.decimals == 0
    }

    pub fn rounding(&self) -> Rounding {
        if self.are_whole() || self.different.len() < MIN_DIFFERENT {
            return Rounding::None;
        }
        let decimals = Rounding::Decimals(self.decimals);
        let significant = Rounding::Significant(self.significant);
        // Any float32 is the nearest to some number with as many digits as it can hold.
        let lost = decimals.error(self.smallest) / self.smallest;
        let has_decimals = self.decimals <= MAX_DECIMALS && lost > 2.0 * f64::from(f32::EPSILON);
        // Values with four decimals have a limited number of significant digits too, and the
        // reverse. The true kind is the one that the other describes worse.
        let coarser = |one: Rounding, other: Rounding, value| one.error(value) / other.error(value);
        let is_fixed = has_decimals
            && (self.significant > MAX_SIGNIFICANT
                || coarser(decimals, significant, self.smallest)
                    >= coarser(significant, decimals, self.largest));
        match () {
            _ if self.bits <= BFLOAT16_BITS => Rounding::BFloat16,
            _ if self.bits <= FLOAT16_BITS => Rounding::Float16,
            _ if !self.is_no_float16 && self.significant > 3 && self.decimals > 4 => {
                Rounding::PrintedFloat16
            }
            _ if is_fixed => decimals,
            _ if self.significant <= MAX_SIGNIFICANT => significant,
            _ => Rounding::None,
        }
    }
}

/// Whether it is a number of so many decimals, or the float32 that is nearest to one.
fn has_decimals(value: f64, decimals: i32) -> bool {
    let scaled = value * power_of_ten(decimals);
    (scaled - scaled.round()).abs() <= scaled.abs() * f64::from(f32::EPSILON) * 0.51
}

/// The power of ten of its first digit.
fn magnitude(value: f64) -> i32 {
    // The float32 that is nearest to 0.01 lies just under it.
    (value.abs() * (1.0 + f64::from(f32::EPSILON))).min(f64::MAX).log10().floor() as i32
}

fn power_of_ten(power: i32) -> f64 {
    10f64.powi(power)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounding_of(write: impl Fn(f64) -> f64) -> Rounding {
        let values = Vec::from_iter((1..400).map(|at| write(3.0 * f64::from(at).sin().powi(3))));
        let saved = Vec::from_iter(values.iter().map(|&value| f64::from(value as f32)));
        assert_eq!(Rounding::of(&values), Rounding::of(&saved));
        Rounding::of(&values)
    }

    fn to_float16(value: f64) -> f64 {
        let step = 2.0 * Rounding::Float16.error(value);
        (value / step).round() * step
    }

    #[test]
    fn values_show_how_they_were_rounded_even_as_float32() {
        assert_eq!(rounding_of(|value| value), Rounding::None);
        for digits in 1..=6 {
            let fixed = rounding_of(|value| format!("{value:.digits$}").parse().unwrap());
            assert_eq!(fixed, Rounding::Decimals(digits as i32));
            let floating =
                rounding_of(|value| format!("{value:.0$e}", digits - 1).parse().unwrap());
            assert_eq!(floating, Rounding::Significant(digits as i32));
        }
        assert_eq!(rounding_of(to_float16), Rounding::Float16);
        let printed = |value: f64| {
            let texts =
                (0..).map(|digits| format!("{:.digits$e}", to_float16(value)).parse().unwrap());
            texts.into_iter().find(|&text| to_float16(text) == to_float16(value)).unwrap()
        };
        assert_eq!(rounding_of(printed), Rounding::PrintedFloat16);
    }

    #[test]
    fn values_that_are_round_by_design_excuse_nothing() {
        assert_eq!(Rounding::of(&[1.0, -1.0, 0.5, 0.0, 1.0, -0.5].repeat(9)), Rounding::None);
        assert_eq!(Rounding::of(&Vec::from_iter((0..256).map(f64::from))), Rounding::None);
        let at_limit = [100.0, 0.0012, 1.2345, -2.5001, 0.3333, 7.0707];
        assert_eq!(Rounding::of(&at_limit), Rounding::Decimals(4));
    }
}
