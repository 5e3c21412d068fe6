//! The regular expressions that Isaac Lab picks joints with, matched as Python's `re.fullmatch` does.
//!
//! A regex crate would not fit in `rldb`, and the usual one has no lookahead, which these files use.
//! Each part of a pattern becomes a table of where in the name it can end, for each place where it
//! can start. Nothing backtracks, so no pattern can take long.

const MAX_PATTERN_BYTES: usize = 1000;
const MAX_DEPTH: usize = 16;
const MAX_REPEATS: usize = 127;

/// Bit j of row i is set if the part matches the name from i to j.
type Spans = Vec<u128>;

/// `None` if the pattern is malformed, or uses what is not known here, such as flags.
pub fn matches(pattern: &str, name: &str) -> Option<bool> {
    let name = name.as_bytes();
    if pattern.len() > MAX_PATTERN_BYTES || name.len() >= u128::BITS as usize {
        return None;
    }
    let mut matcher = Matcher { rest: pattern.as_bytes(), name };
    let spans = matcher.alternatives(0)?;
    matcher.rest.is_empty().then(|| spans[0] >> name.len() & 1 == 1)
}

struct Matcher<'a> {
    rest: &'a [u8],
    name: &'a [u8],
}

impl Matcher<'_> {
    fn takes(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    /// Matches nothing, at the places that pass a test.
    fn places(&self, passes: &dyn Fn(usize) -> bool) -> Spans {
        (0..=self.name.len()).map(|at| u128::from(passes(at)) << at).collect()
    }

    /// Matches one character that passes a test.
    fn character(&self, passes: &dyn Fn(u8) -> bool) -> Spans {
        let places = self.places(&|at| self.name.get(at).is_some_and(|&c| passes(c)));
        places.into_iter().map(|row| row << 1).collect()
    }

    fn alternatives(&mut self, depth: usize) -> Option<Spans> {
        let mut all = self.places(&|_| false);
        loop {
            let mut spans = self.places(&|_| true);
            while !matches!(self.rest.first(), None | Some(b'|' | b')')) {
                let atom = self.atom(depth)?;
                spans = then(&spans, &self.repeated(atom)?);
            }
            add(&mut all, &spans);
            if !self.takes("|") {
                return Some(all);
            }
        }
    }

    fn atom(&mut self, depth: usize) -> Option<Spans> {
        Some(match self.next()? {
            b'(' if depth < MAX_DEPTH => self.group(depth)?,
            b'[' => self.class()?,
            b'.' => self.character(&|_| true),
            b'^' => self.places(&|at| at == 0),
            b'$' => self.places(&|at| at == self.name.len()),
            b'\\' => {
                let ranges = escaped(self.next()?)?;
                self.character(&|c| is_among(&ranges, c))
            }
            b'(' | b'*' | b'+' | b'?' | b'{' => return None,
            literal => self.character(&|c| c == literal),
        })
    }

    fn group(&mut self, depth: usize) -> Option<Spans> {
        let kind = ["?=", "?!", "?<=", "?<!", "?:"].into_iter().find(|kind| self.takes(kind));
        let inner = self.alternatives(depth + 1)?;
        let ends = inner.iter().fold(0, |ends, row| ends | row);
        self.takes(")").then(|| match kind {
            Some(kind @ ("?=" | "?!")) => self.places(&|at| (inner[at] != 0) == (kind == "?=")),
            Some(kind @ ("?<=" | "?<!")) => {
                self.places(&|at| (ends >> at & 1 == 1) == (kind == "?<="))
            }
            _ => inner,
        })
    }

    fn class(&mut self) -> Option<Spans> {
        let is_negated = self.takes("^");
        let mut ranges = Vec::new();
        while ranges.is_empty() || !self.takes("]") {
            match self.next()? {
                b'\\' => ranges.extend(escaped(self.next()?)?),
                low if !self.rest.starts_with(b"-]") && self.takes("-") => {
                    ranges.push((low, self.next()?));
                }
                only => ranges.push((only, only)),
            }
        }
        Some(self.character(&|c| is_among(&ranges, c) != is_negated))
    }

    fn repeated(&mut self, once: Spans) -> Option<Spans> {
        let (least, most) = match self.rest.first() {
            Some(b'*') => (0, MAX_REPEATS),
            Some(b'+') => (1, MAX_REPEATS),
            Some(b'?') => (0, 1),
            Some(b'{') => {
                let (counts, _) = str::from_utf8(&self.rest[1..]).ok()?.split_once('}')?;
                self.rest = &self.rest[counts.len() + 1..];
                let (least, most) = counts.split_once(',').unwrap_or((counts, counts));
                let count = |text: &str, usual| {
                    if text.is_empty() { Some(usual) } else { text.parse().ok() }
                };
                (count(least, 0).filter(|&it| it <= MAX_REPEATS)?, count(most, MAX_REPEATS)?)
            }
            _ => return Some(once),
        };
        self.next();
        // Whether it is lazy makes no difference to whether the whole name matches.
        self.takes("?");
        let (mut all, mut spans) = (self.places(&|_| false), self.places(&|_| true));
        for count in 0..=most.min(least + self.name.len()) {
            if count >= least {
                add(&mut all, &spans);
            }
            spans = then(&spans, &once);
        }
        Some(all)
    }
}

fn escaped(c: u8) -> Option<Vec<(u8, u8)>> {
    match c {
        b'd' => Some(vec![(b'0', b'9')]),
        b'w' => Some(vec![(b'0', b'9'), (b'a', b'z'), (b'A', b'Z'), (b'_', b'_')]),
        _ => c.is_ascii_punctuation().then(|| vec![(c, c)]),
    }
}

fn is_among(ranges: &[(u8, u8)], c: u8) -> bool {
    ranges.iter().any(|&(low, high)| (low..=high).contains(&c))
}

fn add(all: &mut Spans, more: &Spans) {
    all.iter_mut().zip(more).for_each(|(row, more)| *row |= more);
}

fn then(first: &Spans, second: &Spans) -> Spans {
    let onward = |&(mut middles): &u128| {
        let mut ends = 0;
        while middles != 0 {
            ends |= second[middles.trailing_zeros() as usize];
            middles &= middles - 1;
        }
        ends
    };
    first.iter().map(onward).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_must_match_the_whole_name() {
        for (pattern, fits, does_not_fit) in [
            (".*L_hip_joint", "FL_hip_joint", "FL_hip_joint2"),
            ("F[L,R]_thigh.*", "FR_thigh_joint", "RR_thigh_joint"),
            ("joint_[1-4]", "joint_4", "joint_5"),
            ("(left|right)_(?:hip|knee)", "right_knee", "right_"),
            ("a|bc", "bc", "ac"),
            ("^(?!.*_foot_joint).*$", "FL_hip_joint", "FL_foot_joint"),
            (".*(?<!wrist)_yaw", "hip_yaw", "wrist_yaw"),
            (r"leg\d{1,2}_\w+?", "leg12_a_b", "leg123_a"),
            (r"[^a-c-]\.x?", "d.", "-."),
            ("(a*)*b", "aaab", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"),
        ] {
            assert_eq!(matches(pattern, fits), Some(true), "{pattern}");
            assert_eq!(matches(pattern, does_not_fit), Some(false), "{pattern}");
        }
    }

    #[test]
    fn what_is_not_understood_is_no_answer() {
        for pattern in
            ["*hip", "(hip", "hip)", "[hip", "(?i)hip", r"\bhip", "a{x}", "a*+", &"(".repeat(99)]
        {
            assert_eq!(matches(pattern, "hip"), None, "{pattern}");
        }
    }
}
