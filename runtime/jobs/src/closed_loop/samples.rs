//! Observations from many episodes, the same for the same seed.

use anyhow::{Context, Result, ensure};
use rldb_arrays::{Arrays, OBSERVATIONS, key_of_input};
use rldb_env::Spec;
use rldb_measure::rollout::{Keep, Schedule};
use rldb_record::Warning;
use rldb_tensor::{DataType, Tensor};

use super::binding::{is_observed, observed};
use super::{Actor, Environment, Goal, Rollouts};
use crate::Runner;
use crate::observations::{MASKS, ObservationFile, STARTS};

/// They are held as float64.
const MAX_VALUES: usize = 1 << 28;

pub struct Samples {
    pub spec: Spec,
    pub env_id: String,
    /// Rows of the environment's observation, behind its wrappers, and then its mask.
    values: Vec<f64>,
    width: usize,
    /// For each row, whether it is the first of its episode's.
    starts: Vec<bool>,
    /// Whether an episode's rows follow each other from its reset on.
    is_ordered: bool,
    pub warnings: Vec<Warning>,
}

impl Samples {
    /// A policy with state needs them `is_ordered`. Otherwise each step is as likely as any other
    /// in its episode, and no episode gives more than its share.
    pub fn collect(
        (environment, actor): (&Environment, Actor<'_>),
        count: usize,
        is_ordered: bool,
        mut schedule: Schedule,
    ) -> Result<Samples> {
        let episodes = match (is_ordered, environment.setup.traits().is_fast) {
            (true, _) => (count / 200).clamp(5, 100),
            (false, true) => (count / 10).clamp(50, 1000),
            (false, false) => (count / 50).clamp(10, 100),
        };
        let share = count.div_ceil(episodes);
        schedule.keep = if is_ordered { Keep::Opening(share) } else { Keep::Sample(share) };
        let rollouts = Rollouts::start(environment, actor, episodes.min(count) as u64)?;
        let (spec, env_id, seed) =
            (rollouts.spec.clone(), rollouts.env_id.clone(), schedule.first_seed);
        if !spec.has_masks {
            schedule.kept_mask_len = 0;
        }
        let width = spec.observation_len() + schedule.kept_mask_len;
        ensure!(
            (1..=MAX_VALUES).contains(&(count * width)),
            "{count} observations of {width} values are over the limit of 2^28 values; ask for fewer"
        );
        let goal = Goal { kept_values: (count * width) as u64, ..Goal::NONE };
        let outcome = rollouts.play("collecting observations", schedule, goal)?;
        outcome.check_sound(seed)?;
        let (mut values, mut starts) = (Vec::new(), Vec::new());
        for played in outcome.episodes {
            starts.extend((0..played.kept.len() / width).map(|row| row == 0));
            values.extend(played.kept);
        }
        values.truncate(count * width);
        starts.truncate(count);
        ensure!(
            values.iter().all(|value| value.is_finite()),
            "{env_id} observed NaN or infinity; mend the environment"
        );
        Ok(Samples { spec, env_id, values, width, starts, is_ordered, warnings: outcome.warnings })
    }

    pub fn episodes(&self) -> usize {
        self.starts.iter().filter(|&&starts| starts).count()
    }

    /// The rows, end to end.
    pub fn into_values(self) -> Vec<f64> {
        self.values
    }

    /// Both come from one environment, behind the same wrappers.
    pub fn append(&mut self, other: Samples) {
        self.values.extend(other.values);
        self.starts.extend(other.starts);
    }

    fn gather(&self, indices: &[u32], data_type: DataType, row: &[usize]) -> Result<Tensor> {
        let rows = self.values.chunks(self.width);
        let values = rows.flat_map(|row| indices.iter().map(|&index| row[index as usize]));
        Tensor::from_f64(data_type, &[&[self.starts.len()], row].concat(), values)
    }

    fn with_starts(&self, mut arrays: Vec<(String, Tensor)>) -> Result<Vec<(String, Tensor)>> {
        if self.is_ordered {
            let flags = self.starts.iter().map(|&starts| u8::from(starts)).collect();
            let starts = Tensor::from_bytes(DataType::Bool, vec![self.starts.len()], flags)?;
            arrays.push((STARTS.to_owned(), starts));
        }
        Ok(arrays)
    }

    /// In the environment's own shapes and types.
    pub fn as_observed(&self) -> Result<Vec<(String, Tensor)>> {
        let (mut arrays, mut start) = (Vec::new(), 0);
        for part in &self.spec.observation {
            let data_type = DataType::ALL.iter().find(|known| known.name() == part.dtype);
            let data_type = data_type.with_context(|| format!("{} cannot be saved", part.dtype))?;
            let indices: Vec<u32> = (start..).take(part.element_count()).collect();
            let key = part.key.as_deref().map_or(OBSERVATIONS.to_owned(), key_of_input);
            arrays.push((key, self.gather(&indices, *data_type, &part.shape)?));
            start += indices.len() as u32;
        }
        self.with_starts(arrays)
    }

    /// In the shapes and types of a model's inputs.
    pub fn as_taken_by(&self, runner: &Runner) -> Result<Vec<(String, Tensor)>> {
        let inputs = runner.signature.inputs.iter().enumerate();
        let fed: Vec<usize> =
            inputs.filter(|(_, input)| is_observed(input, &self.spec)).map(|(at, _)| at).collect();
        let mut arrays = Vec::new();
        for &index in &fed {
            let (info, indices) = (&runner.inputs[index], observed(runner, index, &self.spec)?);
            let key =
                if fed.len() == 1 { OBSERVATIONS.to_owned() } else { key_of_input(&info.name) };
            arrays.push((key, self.gather(&indices, info.data_type, &runner.row_shape(index))?));
        }
        self.with_starts(arrays)
    }

    /// If the schedule asked for them, and the environment has them.
    pub fn masks(&self) -> Result<Option<(String, Tensor)>> {
        let indices = Vec::from_iter(self.spec.observation_len() as u32..self.width as u32);
        let gather = || self.gather(&indices, DataType::Bool, &[indices.len()]);
        (!indices.is_empty()).then(|| Ok((MASKS.to_owned(), gather()?))).transpose()
    }

    pub fn as_file_for(&self, runner: &Runner) -> Result<ObservationFile> {
        let arrays = Arrays::from(self.as_taken_by(runner)?);
        Ok(ObservationFile { path: self.env_id.clone().into(), arrays })
    }
}
