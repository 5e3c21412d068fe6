//! Settles the shapes of the inputs: from the user, from the trace, or else from the weights.

use anyhow::{Error, Result, bail, ensure};
use rldb_record::ErrorCode;

use super::module::Module;
use super::unsupported;

/// The first size that is tried, and the largest. It is a prime, so that no reshape takes it by
/// chance.
const MAX_FOUND_SIZE: usize = 65_521;
const MAX_TRIALS: usize = 30;
const MAX_INPUTS: usize = 100;

#[derive(Clone)]
pub struct Input<'a> {
    pub name: &'a str,
    /// Of one observation, or the whole shape of state for one environment.
    pub shape: Vec<usize>,
}

impl Input<'_> {
    pub fn is_state(&self) -> bool {
        self.name.ends_with("_in")
    }
}

#[derive(Clone)]
pub struct Inputs<'a> {
    /// The observations, and then the state.
    pub all: Vec<Input<'a>>,
    /// Whether the module takes its observations with a batch axis.
    pub has_batch: bool,
    /// Whether it takes them in a dict.
    pub is_dict: bool,
}

impl Inputs<'_> {
    /// Each with its place among all inputs.
    pub fn states(&self) -> impl Iterator<Item = (usize, &Input<'_>)> {
        self.all.iter().enumerate().filter(|(_, input)| input.is_state())
    }
}

enum Trial {
    Fits {
        action: Vec<usize>,
        returns_more: bool,
        spread_values: usize,
    },
    /// With the two sizes that differed last.
    Fails(Error, Option<[usize; 2]>),
}

fn needs_shape(reason: String) -> Error {
    ErrorCode::ObservationShape.with(reason).into()
}

impl<'a> Module<'a> {
    /// What is outside the subset is an error here, since no other shape would cure it.
    fn trial(&self, inputs: &Inputs<'a>) -> Result<Trial> {
        let run = self.start(true)?;
        let first = inputs.all.first().filter(|_| inputs.has_batch);
        run.graph.batched_rank.set(first.map_or(0, |input| input.shape.len() + 1));
        match self.forward(&run, inputs) {
            Ok(results) => Ok(Trial::Fits {
                action: results.action.shape.clone(),
                returns_more: !results.others.is_empty(),
                spread_values: run.graph.spread_values.get(),
            }),
            Err(error) if error.is::<rldb_record::Error>() => Err(error),
            Err(error) => Ok(Trial::Fails(error, run.graph.mismatch.get())),
        }
    }

    /// Whether two rows give no more than the `action` of one, as frames of a history do.
    fn merges_rows(&self, inputs: &Inputs<'a>, action: &[usize]) -> bool {
        let mut two = Inputs { has_batch: false, ..inputs.clone() };
        two.all.iter_mut().for_each(|input| input.shape.insert(0, 2));
        matches!(self.trial(&two), Ok(Trial::Fits { action: merged, .. }) if merged == action)
    }

    pub fn inputs(&self, traced_shapes: &[Vec<usize>]) -> Result<Inputs<'a>> {
        let Some(parameters) = self.required("forward") else {
            bail!(unsupported(format_args!("has no method `forward`")))
        };
        let given = &self.options.obs_shapes;
        ensure!(
            parameters.len().max(given.len()) <= MAX_INPUTS,
            super::over_limit(MAX_INPUTS, "inputs")
        );
        let is_dict = parameters.first().is_some_and(|first| first.is_dict);
        let mut inputs = Inputs { all: Vec::new(), has_batch: true, is_dict };
        let names = Vec::from_iter(parameters.iter().map(|parameter| parameter.name)).join(", ");
        let advice = match parameters {
            [_] if !is_dict => "give the shape of one observation".to_owned(),
            _ => format!(
                "give a named shape for each tensor in ({names}), ending the names of state in _in"
            ),
        };
        if !given.is_empty() {
            for is_state in [false, true] {
                for (name, shape) in given {
                    let input = Input {
                        name: name.as_deref().unwrap_or("observation"),
                        shape: shape.clone(),
                    };
                    inputs.all.extend((input.is_state() == is_state).then_some(input));
                }
            }
            ensure!(
                !inputs.all[0].is_state(),
                needs_shape(format!("only state has a shape; {advice}"))
            );
            // State goes in by its name, but comes back by its place.
            let place = |name: &str| {
                let stem = name.strip_suffix("_in");
                parameters.iter().position(|it| it.name == name || Some(it.name) == stem)
            };
            ensure!(
                inputs.states().filter_map(|(_, input)| place(input.name)).is_sorted(),
                needs_shape(format!("give the shapes of state in the order of ({names})"))
            );
            let mut failure = None;
            for has_batch in [true, false] {
                inputs.has_batch = has_batch;
                let Trial::Fails(error, _) = self.trial(&inputs)? else { return Ok(inputs) };
                failure.get_or_insert(error.to_string());
            }
            let (shape, failure) = (&inputs.all[0].shape, failure.unwrap_or_default());
            bail!(needs_shape(format!(
                "it fails on an observation of shape {shape:?}: {failure}; {advice}"
            )));
        }
        // A trace's first axis is the batch, unless the module then fails or merges its rows.
        for skipped in [1, 0].into_iter().filter(|_| traced_shapes.len() == parameters.len()) {
            inputs.all.clear();
            for (parameter, shape) in parameters.iter().zip(traced_shapes) {
                let shape = shape[if shape.len() > 1 { skipped } else { 0 }..].to_vec();
                inputs.all.push(Input { name: parameter.name, shape });
            }
            inputs.has_batch = skipped == 1 && traced_shapes.iter().all(|shape| shape.len() > 1);
            // Of several inputs, some may be state for which more is returned.
            if inputs.states().count() == 0
                && !inputs.all.is_empty()
                && let Trial::Fits { action, returns_more, .. } = self.trial(&inputs)?
                && (parameters.len() == 1 || !returns_more)
                && !(inputs.has_batch
                    && traced_shapes[0][0] > 1
                    && self.merges_rows(&inputs, &action))
            {
                return Ok(inputs);
            }
        }
        let mut reason = "it does not record the shapes of its inputs".to_owned();
        for has_batch in [true, false].into_iter().filter(|_| parameters.len() == 1 && !is_dict) {
            inputs.all = vec![Input { name: "observation", shape: Vec::new() }];
            inputs.has_batch = has_batch;
            match self.sizes_that_fit(&mut inputs)?[..] {
                [] => reason = "no flat observation was found that fits its weights".to_owned(),
                [size] => {
                    inputs.all[0].shape = vec![size];
                    return Ok(inputs);
                }
                _ => bail!(needs_shape(format!(
                    "observations of several sizes fit its weights; {advice}"
                ))),
            }
        }
        bail!(needs_shape(format!("{reason}; {advice}")))
    }

    /// Each failure names two sizes that should be equal, which suggests the next sizes to try. Once
    /// one fits, those are tried that would fit too if the code cut, pooled or split its input.
    fn sizes_that_fit(&self, inputs: &mut Inputs<'a>) -> Result<Vec<usize>> {
        let (mut sizes, mut fits, mut least_spread) =
            (vec![MAX_FOUND_SIZE], Vec::new(), usize::MAX);
        // The size that was tried, what that gave, and what was wanted.
        let mut failures: Vec<[i64; 3]> = Vec::new();
        let mut next = 0;
        while let Some(&size) = sizes.get(next).filter(|_| fits.len() < 2) {
            if next >= MAX_TRIALS && fits.is_empty() {
                return Ok(Vec::new());
            }
            next += 1;
            inputs.all[0].shape = vec![size];
            let (tried, mut suggested) = (size as i64, Vec::new());
            let mismatch = match self.trial(inputs)? {
                // Several rows of actions mean that it took the observation for several.
                Trial::Fits { action, .. } if action.len() > 1 && action[0] > 1 => {
                    Some([action[0], 1])
                }
                // A single value fits any normaliser, by broadcasting.
                Trial::Fits { spread_values, .. } if spread_values > least_spread => None,
                Trial::Fits { spread_values, .. } => {
                    if spread_values < least_spread {
                        fits.clear();
                    }
                    least_spread = spread_values;
                    fits.push(size);
                    suggested.extend([tried + 1, tried - 1, 2 * tried]);
                    for &[_, _, wanted] in failures.iter().filter(|failure| failure[2] < tried) {
                        suggested.extend([tried + wanted, tried - wanted]);
                    }
                    None
                }
                Trial::Fails(_, mismatch) => mismatch,
            };
            // The code itself may compare any two integers.
            let is_usable =
                |pair: &[usize; 2]| fits.is_empty() && pair.iter().all(|&size| size < 1 << 30);
            if let Some([a, b]) =
                mismatch.filter(is_usable).map(|pair| pair.map(|size| size as i64))
            {
                for (gave, wanted) in [(a, b), (b, a)] {
                    // The line through an earlier failure, through zero, or with a slope of one.
                    let earlier = failures.iter().rfind(|failure| failure[2] == wanted);
                    for [from, from_gave, _] in
                        earlier.copied().into_iter().chain([[0; 3], [tried - 1, gave - 1, 0]])
                    {
                        let (rise, slope) = ((wanted - gave) * (tried - from), gave - from_gave);
                        suggested.extend(
                            (rise.checked_rem(slope) == Some(0)).then(|| tried + rise / slope),
                        );
                    }
                    failures.push([tried, gave, wanted]);
                }
            }
            for size in suggested.into_iter().map(|size| size as usize) {
                if (1..=MAX_FOUND_SIZE).contains(&size) && !sizes.contains(&size) {
                    sizes.push(size);
                }
            }
        }
        Ok(fits)
    }
}
