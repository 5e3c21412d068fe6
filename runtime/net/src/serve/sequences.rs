//! Triton's sequences: the recurrent states of one connection, which no other can name.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result, bail};
use rldb_wire::oip::{self, Choice, Parameter};

use super::policy::Memory;

const MOST_SEQUENCES: usize = 1024;

/// A request's place in its sequence.
pub struct Place {
    id: Choice,
    starts: bool,
    ends: bool,
}

impl Place {
    pub fn of(parameters: &BTreeMap<String, Parameter>) -> Result<Place> {
        let get = |key| parameters.get(key).and_then(|parameter| parameter.choice.as_ref());
        let flag = |key| match get(key) {
            None => Ok(false),
            Some(Choice::Bool(flag)) => Ok(*flag),
            Some(_) => bail!("{key} must be a bool"),
        };
        let id = match get(oip::SEQUENCE_ID) {
            Some(Choice::Text(text)) if text.len() > 256 => bail!("the sequence_id is too long"),
            None | Some(Choice::Int(0) | Choice::Unsigned(0) | Choice::Bool(_)) => bail!(
                "the model is recurrent; send its state inputs, or a sequence_id with \
                 sequence_start at each episode's first step"
            ),
            Some(id) => id.clone(),
        };
        Ok(Place { id, starts: flag(oip::SEQUENCE_START)?, ends: flag(oip::SEQUENCE_END)? })
    }
}

pub struct Sequences {
    /// The last used comes last.
    open: VecDeque<(Choice, Memory)>,
    max_bytes: usize,
}

impl Sequences {
    pub fn new(max_bytes: usize) -> Sequences {
        Sequences { open: VecDeque::new(), max_bytes }
    }

    /// A step that fails ends its sequence.
    pub fn step<T>(&mut self, at: Place, act: impl FnOnce(&mut Memory) -> Result<T>) -> Result<T> {
        let found = self.open.iter().rposition(|(id, _)| *id == at.id);
        let kept = found.and_then(|index| self.open.remove(index)).map(|(_, memory)| memory);
        let mut memory = if at.starts { Some(Memory::default()) } else { kept }.context(
            "this connection has no such sequence: it never started, it ended, it was evicted, or \
             its connection was lost; start an episode with sequence_start",
        )?;
        let done = act(&mut memory)?;
        if !at.ends {
            self.open.push_back((at.id, memory));
            let mut bytes: usize = self.open.iter().map(|(_, memory)| memory.size_bytes()).sum();
            while self.open.len() > MOST_SEQUENCES
                || (bytes > self.max_bytes && self.open.len() > 1)
            {
                bytes -= self.open.pop_front().map_or(0, |(_, memory)| memory.size_bytes());
            }
        }
        Ok(done)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sequence_that_was_evicted_or_has_ended_is_an_error_and_not_a_fresh_state() {
        let mut sequences = Sequences::new(usize::MAX);
        let mut step = |id, starts, ends| {
            sequences.step(Place { id: Choice::Int(id), starts, ends }, |memory| {
                // It stands in for the state.
                memory.batch_size += 1;
                Ok(memory.batch_size)
            })
        };
        (0..=MOST_SEQUENCES as i64).for_each(|id| assert_eq!(step(id, true, false).unwrap(), 1));
        assert!(step(0, false, false).unwrap_err().to_string().contains("evicted"));
        assert_eq!(step(1, false, true).unwrap(), 2);
        assert!(step(1, false, false).is_err());
        assert_eq!(step(2, true, false).unwrap(), 1);
    }
}
