//! Checks what a run gave, and turns it into the caller's action.

use std::ops::Range;

use rand::SeedableRng;
use rand_pcg::Pcg64;
use rldb_abi::DataType;
use rldb_onnx::signature::OutputRole;
use rldb_record::WarningCode;

use super::error::{Messages, refuse};
use super::finite::{first_not_finite, is_finite, values};
use crate::Result;
use crate::internal::{
    self, ActionSpace, BoundModel, Choice, Chunk, ChunkPlayer, Exploration, ModelFile, Policy,
};

/// Past this, not every whole number is a float32.
const MAX_INDEX: i64 = 1 << 24;

const BROKEN: &str = "check the observation's units, and the weights with `rldb inspect`";

pub(super) struct Outputs {
    pub choice: Choice,
    pub player: Option<ChunkPlayer>,
    /// The action is a chunk, whether or not its steps are played.
    pub is_chunk: bool,
    /// Every value is an index. An action that has both floats and indices is given as floats.
    pub is_discrete: bool,
    shortcut: Shortcut,
    checked: Vec<Checked>,
    /// The choice takes one, though nothing is left to chance.
    random: Pcg64,
    given: Vec<f64>,
    scores: Vec<f64>,
    chosen: Vec<f64>,
    action: Vec<f32>,
}

/// The two usual kinds of action, for which the choice would only repeat the model's one output.
enum Shortcut {
    None,
    Floats(usize),
    /// With the indices that are in the action space. It holds only where there is no mask.
    Index(usize, Range<i64>),
}

/// An output of floats.
struct Checked {
    output: usize,
    data_type: DataType,
    /// Minus infinity is how a score rules an action out.
    may_be_infinite: bool,
}

impl Outputs {
    pub fn of(policy: &mut Policy, model: &ModelFile) -> anyhow::Result<Outputs> {
        let (player, is_chunk) =
            (ChunkPlayer::new(policy, model)?, Chunk::of(policy, model).is_some());
        policy.warnings.extend((is_chunk && player.is_none()).then(|| {
            WarningCode::LooksLikeChunk.with(
                "its action looks like a chunk of steps, and each call gives all of them; to get \
                 one step for each call, say how many to play",
            )
        }));
        let widths = internal::Outputs::of(policy);
        let space = match is_chunk {
            true => None,
            false => model.action_space(widths.actions).or_else(|| space_of_scores(policy)),
        };
        let choice = Choice::new(space, widths, Exploration::Off)?;

        let wiring = &policy.bound().wiring;
        let has_floats =
            wiring.actions.iter().any(|place| policy.outputs[place.tensor].data_type.is_float());
        let is_discrete = choice.is_discrete() && (choice.space().is_some() || !has_floats);
        let actions = wiring.actions.iter().map(|place| (place.tensor, choice.is_from_scores()));
        let scores = wiring.scores.iter().map(|place| (place.tensor, true));
        let states = wiring.states.iter().map(|&(output, _)| (output, false));
        let checked = actions.chain(scores).chain(states).map(|(output, may_be_infinite)| {
            Checked { output, data_type: policy.outputs[output].data_type, may_be_infinite }
        });
        let only = match wiring.actions[..] {
            [only] if policy.batch_size == 1 && player.is_none() => Some(only.tensor),
            _ => None,
        };
        let shortcut = match (only.map(|at| (at, policy.outputs[at].data_type)), choice.space()) {
            (Some((at, DataType::F32)), Some(ActionSpace::Continuous(_))) => Shortcut::Floats(at),
            (Some((at, DataType::I64)), Some(ActionSpace::Discrete(parts))) => match parts[..] {
                [(count, 0)] => Shortcut::Index(at, 0..count.min(MAX_INDEX as usize) as i64),
                _ => Shortcut::None,
            },
            _ => Shortcut::None,
        };
        let width = player.as_ref().map_or(choice.width(), |player| player.chunk().width());
        Ok(Outputs {
            shortcut,
            checked: checked.filter(|checked| checked.data_type.is_float()).collect(),
            random: Pcg64::seed_from_u64(0),
            given: Vec::with_capacity(widths.actions),
            scores: Vec::with_capacity(widths.scores),
            chosen: Vec::with_capacity(choice.width()),
            action: vec![0.0; width],
            choice,
            player,
            is_chunk,
            is_discrete,
        })
    }

    #[inline]
    pub fn action_size(&self) -> usize {
        self.action.len()
    }

    /// How many choices each part of a discrete action has, where that is known.
    pub fn parts(&self) -> &[(usize, i64)] {
        if let Some(ActionSpace::Discrete(parts)) = self.choice.space() { parts } else { &[] }
    }

    #[inline]
    pub fn needs_run(&self) -> bool {
        self.player.as_ref().is_none_or(ChunkPlayer::needs_chunk)
    }

    /// Sets the action from the run that has just been made. `mask` is empty, or has a flag for
    /// each choice.
    #[inline(always)]
    pub fn read(
        &mut self,
        model: &BoundModel,
        mask: &[bool],
        messages: &mut Messages,
    ) -> Result<()> {
        for checked in &self.checked {
            if !is_finite(checked.data_type, model.session.output(checked.output)) {
                checked.examine(model, messages)?;
            }
        }
        match &self.shortcut {
            Shortcut::Floats(_) => return Ok(()),
            Shortcut::Index(output, known) if mask.is_empty() => {
                let index = model.session.output(*output).first_chunk().copied();
                if let Some(index) = index.map(i64::from_le_bytes).filter(|it| known.contains(it)) {
                    self.action[0] = index as f32;
                    return Ok(());
                }
            }
            _ => {}
        }
        self.choose(model, mask, messages)
    }

    #[inline(never)]
    fn choose(&mut self, model: &BoundModel, mask: &[bool], messages: &mut Messages) -> Result<()> {
        model.read_row(&model.wiring.actions, 0, &mut self.given);
        let is_discrete = self.choice.is_discrete();
        let chosen = match &self.player {
            Some(_) => &self.given,
            None => {
                model.read_row(&model.wiring.scores, 0, &mut self.scores);
                let outputs = (&self.given[..], &self.scores[..]);
                if let Err(why) =
                    self.choice.apply(outputs, mask, &mut self.random, &mut self.chosen)
                {
                    refuse!(messages, Model, "the policy gave no action: {why}");
                }
                &self.chosen
            }
        };
        let most = if is_discrete { MAX_INDEX as f64 } else { f32::MAX.into() };
        if let Some(value) = chosen.iter().find(|value| value.abs() > most) {
            refuse!(
                messages,
                NotFinite,
                "the policy gave {value:e}, which float32 cannot hold; {BROKEN}"
            );
        }
        match &mut self.player {
            Some(player) => player.load(chosen),
            None => narrow(chosen, &mut self.action),
        }
        self.play();
        Ok(())
    }

    /// Sets the action to this tick's step of a chunk.
    #[inline(never)]
    pub fn play(&mut self) {
        if let Some(player) = &self.player {
            narrow(player.action(), &mut self.action);
        }
    }

    #[inline]
    pub fn action<'a>(&'a self, model: &'a BoundModel) -> &'a [f32] {
        match self.shortcut {
            Shortcut::Floats(output) => bytemuck::cast_slice(model.session.output(output)),
            _ => &self.action,
        }
    }
}

impl Checked {
    #[cold]
    fn examine(&self, model: &BoundModel, messages: &mut Messages) -> Result<()> {
        let bytes = model.session.output(self.output);
        let fault = match self.may_be_infinite {
            true => values(self.data_type, bytes).enumerate().find(|(_, value)| value.is_nan()),
            false => Some(first_not_finite(self.data_type, bytes)),
        };
        let Some((at, value)) = fault else { return Ok(()) };
        let name = &model.session.model().outputs()[self.output].name;
        refuse!(messages, NotFinite, "the policy gave {value} as value {at} of '{name}'; {BROKEN}");
    }
}

pub(super) fn narrow(wide: &[f64], narrowed: &mut [f32]) {
    narrowed.iter_mut().zip(wide).for_each(|(narrowed, &wide)| *narrowed = wide as f32);
}

/// A model that ends at its scores has one choice for each of those outputs.
fn space_of_scores(policy: &mut Policy) -> Option<ActionSpace> {
    let (mut parts, mut guessed) = (Vec::new(), None);
    for at in policy.output_indices(OutputRole::Action) {
        let (output, info) = (&policy.signature.outputs[at], &policy.outputs[at]);
        let count = info.shape.iter().product::<usize>() / policy.batch_size;
        // A matrix of scores may be one choice or one for each row, so it is given as it is.
        let is_vector = info.shape.contains(&count);
        if !(output.is_named_as_scores() && info.data_type.is_float() && count > 1 && is_vector) {
            return None;
        }
        guessed = guessed.or((!output.is_scores_in_place_of_action()).then_some(&info.name));
        parts.push((count, 0));
    }
    policy.warnings.extend(guessed.map(|name| {
        WarningCode::GuessedScores.with(format!(
            "by its name, '{name}' holds scores, so the action is the index of the best; say so if \
             that is right"
        ))
    }));
    Some(ActionSpace::Discrete(parts))
}
