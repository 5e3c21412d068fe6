use serde_json::Value;

/// The actions that an environment takes, with an entry for each element of one.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum ActionSpace {
    /// The least and the greatest value, which may be infinite.
    Continuous(Vec<(f64, f64)>),
    /// How many choices there are, and the first of them.
    Discrete(Vec<(usize, i64)>),
}

impl ActionSpace {
    /// From an export's metadata, for an action of at most `width` elements.
    pub(crate) fn from_json(text: &str, width: usize) -> Option<ActionSpace> {
        let space: Value = serde_json::from_str(text).ok()?;
        let whole = |value: &Value| usize::try_from(value.as_u64()?).ok();
        let list = |key| space[key].as_array()?.iter().map(whole).collect::<Option<Vec<usize>>>();
        let size = || {
            let size = list("shape")?.into_iter().try_fold(1, usize::checked_mul);
            size.filter(|&size| size <= width)
        };
        Some(match space["type"].as_str()? {
            "Discrete" => {
                let start = space["start"].as_i64().unwrap_or(0);
                ActionSpace::Discrete(vec![(whole(&space["n"])?, start)])
            }
            "MultiDiscrete" => {
                ActionSpace::Discrete(list("nvec")?.into_iter().map(|count| (count, 0)).collect())
            }
            "MultiBinary" => ActionSpace::Discrete(vec![(2, 0); size()?]),
            "Box" => {
                let bound = |key, at: usize| space[key].get(at).unwrap_or(&space[key]).as_f64();
                let bounds = |at| {
                    let low = bound("low", at).unwrap_or(f64::NEG_INFINITY);
                    (low, bound("high", at).unwrap_or(f64::INFINITY))
                };
                ActionSpace::Continuous((0..size()?).map(bounds).collect())
            }
            _ => return None,
        })
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            ActionSpace::Continuous(bounds) => bounds.len(),
            ActionSpace::Discrete(parts) => parts.len(),
        }
    }
}
