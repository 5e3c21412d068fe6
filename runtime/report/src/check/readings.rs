//! The figures that the gate takes from each kind of record.

use rldb_record::{Body, Deadline, Latency, Locomotion, Margin, Record, RewardComparison, Verdict};

use super::falls::Falls;
use super::reward::Returns;
use super::verdicts::of_check;

/// Each list has an entry for each repeat.
#[derive(Debug, Default)]
pub struct Readings<'a> {
    pub latencies: Vec<&'a Latency>,
    pub deadlines: Vec<&'a Deadline>,
    pub returns: Vec<Returns<'a>>,
    pub falls: Vec<Falls>,
    pub margins: Vec<&'a Margin>,
    pub verdicts: Vec<Verdict>,
    /// The sum over all repeats.
    pub non_finite_runs: u64,
}

impl<'a> Readings<'a> {
    pub fn add(&mut self, record: &'a Record) {
        match &record.body {
            Body::Benchmark(benchmark) => {
                self.latencies.push(&benchmark.latency);
                self.deadlines.extend(&benchmark.deadline);
                let runs = benchmark.non_finite_runs.unwrap_or(0);
                self.non_finite_runs = self.non_finite_runs.saturating_add(runs);
            }
            Body::Evaluation(evaluation) => {
                self.latencies.extend(&evaluation.latency);
                self.returns.push(Returns { first_seed: record.seed, values: &evaluation.returns });
                self.add_falls(record.seed, evaluation.eval_episodes, &evaluation.locomotion);
            }
            Body::Comparison(comparison) => {
                self.latencies.extend(&comparison.candidate.latency);
                comparison.reward.iter().for_each(|reward| self.add_candidate(reward));
                self.verdicts.push(comparison.verdict);
            }
            Body::Candidate(candidate) => {
                self.latencies.extend(&candidate.latency);
                self.deadlines.extend(&candidate.deadline);
                candidate.reward.iter().for_each(|reward| self.add_candidate(reward));
                self.verdicts.extend(candidate.verdict);
            }
            Body::Verification(verification) => self.verdicts.push(of_check(verification.passed)),
            Body::Replay(replay) => self.verdicts.push(of_check(replay.passed)),
            Body::Doctor(doctor) => self.verdicts.push(of_check(doctor.is_sound())),
            Body::Margin(margin) => {
                self.margins.push(margin);
                self.verdicts.push(of_check(margin.passed));
            }
            _ => {}
        }
        self.returns.pop_if(|run| run.values.is_empty());
    }

    fn add_candidate(&mut self, reward: &'a RewardComparison) {
        let first_seed = Some(reward.first_seed);
        self.returns.push(Returns { first_seed, values: &reward.candidate_returns });
        self.add_falls(first_seed, reward.episodes, &reward.candidate_locomotion);
    }

    fn add_falls(&mut self, first_seed: Option<u64>, episodes: u64, walk: &Option<Locomotion>) {
        self.falls.extend(walk.as_ref().map(|it| Falls { first_seed, episodes, falls: it.falls }));
    }
}
