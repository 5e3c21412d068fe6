//! Samples in the background while candidates take turns, and keeps each one's share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::patience::{Shared, detach};
use crate::reading::{Quantity, Sample};
use crate::sampler::Sampler;

const MAX_POINTS: usize = 120;

/// The samples during one candidate's turns.
#[derive(Debug, Default)]
pub struct Log {
    pub summary: Sample,
    pub series: Vec<Sample>,
    /// Each point holds 2 to this power of samples.
    halvings: u32,
    count: u64,
}

impl Log {
    fn add(&mut self, sample: &Sample) {
        self.summary.merge(sample, &|_| true);
        if self.count == (MAX_POINTS as u64) << self.halvings {
            for index in 0..MAX_POINTS / 2 {
                let later = self.series.remove(index + 1);
                self.series[index].merge(&later, &|_| true);
            }
            self.halvings += 1;
        }
        match self.series.last_mut().filter(|_| !self.count.is_multiple_of(1 << self.halvings)) {
            Some(point) => point.merge(sample, &|_| true),
            None => self.series.push(sample.clone()),
        }
        self.count += 1;
    }
}

/// The merged samples of a time in which one thing ran without a break.
#[derive(Debug, Default)]
pub struct Stretch {
    pub all: Sample,
    /// Those that were taken once the sensors had caught up with the load.
    pub settled: Sample,
}

#[derive(Default)]
struct State {
    is_over: bool,
    turn: Option<u32>,
    /// Who has had a turn since the last sample.
    recent: Vec<u32>,
    logs: Vec<(u32, Log)>,
    /// With the time at which it has settled.
    stretch: Option<(Instant, Stretch)>,
}

impl State {
    fn log(&mut self, id: u32) -> &mut Log {
        let place = self.logs.iter().position(|log| log.0 == id).unwrap_or_else(|| {
            self.logs.push((id, Log::default()));
            self.logs.len() - 1
        });
        &mut self.logs[place].1
    }

    fn add(&mut self, sample: &Sample) {
        // These outlast a turn, or may have begun in one that fell between two samples.
        for id in std::mem::replace(&mut self.recent, Vec::from_iter(self.turn)) {
            self.log(id).summary.merge(sample, &|reading| {
                matches!(reading.quantity, Quantity::Throttled | Quantity::Celsius)
            });
        }
        if let Some(id) = self.turn {
            self.log(id).add(sample);
        }
        if let Some((settled_at, stretch)) = &mut self.stretch {
            let settled_s = settled_at.elapsed().as_secs_f64();
            stretch.all.merge(sample, &|_| true);
            stretch.settled.merge(sample, &|reading| reading.span_s < settled_s);
        }
    }
}

pub struct Recorder {
    state: Arc<Shared<State>>,
    sampler: Arc<Shared<Option<Sampler>>>,
}

impl Recorder {
    pub fn start(sampler: Sampler, interval: Duration) -> Result<Recorder> {
        let recorder = Recorder { state: Arc::default(), sampler: Arc::default() };
        *recorder.sampler.lock() = Some(sampler);
        let (state, sampler) = (Arc::clone(&recorder.state), Arc::clone(&recorder.sampler));
        let started = detach(Box::new(move || {
            while !state.wait(interval, &|state| state.is_over).is_over {
                take_sample(&sampler, &state);
            }
        }));
        ensure!(
            started,
            crate::Refusal::Monitor(
                "no thread can be started for the monitor; do without it".into()
            )
        );
        Ok(recorder)
    }

    /// Samples count towards this candidate from now on.
    pub fn set_turn(&self, id: Option<u32>) {
        let mut state = self.state.lock();
        state.turn = id;
        if let Some(id) = id.filter(|id| !state.recent.contains(id)) {
            state.recent.push(id);
        }
    }

    pub fn begin_stretch(&self, settling: Duration) {
        self.state.lock().stretch = Some((Instant::now() + settling, Stretch::default()));
    }

    pub fn end_stretch(&self) -> Stretch {
        self.state.lock().stretch.take().map(|(_, stretch)| stretch).unwrap_or_default()
    }

    pub fn take_log(&self, id: u32) -> Log {
        let is_recent = self.state.lock().recent.contains(&id);
        if is_recent {
            take_sample(&self.sampler, &self.state);
        }
        std::mem::take(self.state.lock().log(id))
    }

    pub fn silence_warning(&self) -> Option<String> {
        self.sampler.lock().as_ref()?.silence_warning()
    }
}

fn take_sample(sampler: &Shared<Option<Sampler>>, state: &Shared<State>) {
    if let Some(sampler) = sampler.lock().as_mut() {
        let sample = sampler.sample();
        state.lock().add(&sample);
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.state.lock().is_over = true;
        self.state.notify();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(quantity: Quantity, value: f64) -> Sample {
        let mut sample = Sample::default();
        sample.put_over(quantity, "", value, 0.1);
        sample
    }

    #[test]
    fn a_long_series_stays_short_and_keeps_its_means() {
        let mut log = Log::default();
        (0..9600).for_each(|index| log.add(&sample(Quantity::GpuWatts, index.into())));
        let watts = |sample: &Sample| (sample.value(Quantity::GpuWatts).unwrap() * 2.0).round();
        assert_eq!(log.series.len(), 75);
        let doubled_means = [&log.series[0], &log.series[74], &log.summary].map(watts);
        assert_eq!(doubled_means, [127.0, 19071.0, 9599.0]);
    }

    #[test]
    fn a_turn_between_two_samples_is_given_their_throttling_but_not_their_load() {
        let mut state = State { turn: Some(2), recent: vec![1, 2], ..State::default() };
        let mut both = sample(Quantity::Throttled, 1.0);
        both.put(Quantity::GpuPercent, "", 90.0);
        state.add(&both);
        assert_eq!(state.log(1).summary.readings, both.readings[..1]);
        assert_eq!(state.log(2).summary.value(Quantity::GpuPercent), Some(90.0));
    }
}
