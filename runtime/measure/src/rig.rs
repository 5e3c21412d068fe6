//! A policy with a supply of inputs: what the loops time.

use std::ffi::CStr;

use rldb_abi::Result;
use rldb_engine::Policy;
use rldb_tensor::{all_finite, read_f64};

use crate::Actor;

/// Values for one input, end to end, which are used in turn.
pub struct Feed {
    input: usize,
    values: Vec<u8>,
    next: usize,
}

impl Feed {
    /// `values` holds a whole number of the input's tensors, and at least one.
    pub fn new(input: usize, values: Vec<u8>) -> Feed {
        Feed { input, values, next: 0 }
    }
}

pub struct Rig {
    pub policy: Policy,
    feeds: Vec<Feed>,
    scores: Vec<usize>,
    runs: u64,
    non_finite_runs: u64,
    phases_ns: heapless::Vec<(heapless::String<32>, u64), 8>,
}

impl Rig {
    pub fn new(policy: Policy) -> Rig {
        Rig {
            policy,
            feeds: Vec::new(),
            scores: Vec::new(),
            runs: 0,
            non_finite_runs: 0,
            phases_ns: heapless::Vec::new(),
        }
    }

    pub fn set_feeds(&mut self, feeds: Vec<Feed>) {
        self.feeds = feeds;
    }

    /// The outputs that the action is chosen by. An argmax would hide a NaN among them.
    pub fn watch_scores(&mut self, outputs: Vec<usize>) {
        self.scores = outputs;
    }

    /// The runs whose action held NaN or infinity, or whose scores held NaN.
    pub fn non_finite_runs(&self) -> u64 {
        self.non_finite_runs
    }

    pub fn mean_phases_ns(&self) -> impl Iterator<Item = (&str, u64)> {
        self.phases_ns.iter().map(|(phase, ns)| (phase.as_str(), ns / self.runs.max(1)))
    }
}

impl Actor for Rig {
    #[inline]
    fn act(&mut self) -> Result<()> {
        for feed in &mut self.feeds {
            let input = self.policy.session_mut().input_mut(feed.input);
            let end = feed.next + input.len();
            input.copy_from_slice(&feed.values[feed.next..end]);
            feed.next = if end == feed.values.len() { 0 } else { end };
        }
        self.policy.act()
    }

    fn after_act(&mut self) -> Result<()> {
        let session = self.policy.session();
        let is_finite = |&index: &usize| {
            all_finite(session.model().outputs()[index].data_type, session.output(index))
        };
        let holds_nan = |&index: &usize| {
            let data_type = session.model().outputs()[index].data_type;
            let mut elements = session.output(index).chunks_exact(data_type.size_bytes());
            !is_finite(&index) && elements.any(|element| read_f64(data_type, element).is_nan())
        };
        let is_sound = self.policy.wiring().actions.iter().all(is_finite);
        self.runs += 1;
        self.non_finite_runs += u64::from(!is_sound || self.scores.iter().any(holds_nan));
        session.split_time(&mut |phase: &CStr, ns| {
            let phase = phase.to_str().unwrap_or("?");
            let phase = &phase[..phase.floor_char_boundary(32)];
            match self.phases_ns.iter_mut().find(|(known, _)| known == phase) {
                Some((_, total)) => *total += ns,
                None => drop(self.phases_ns.push((phase.try_into().unwrap_or_default(), ns))),
            }
        })
    }
}

/// A rig whose runs count towards nothing.
pub struct Warming<'a>(pub &'a mut Rig);

impl Actor for Warming<'_> {
    fn act(&mut self) -> Result<()> {
        self.0.act()
    }

    fn after_act(&mut self) -> Result<()> {
        Ok(())
    }
}
