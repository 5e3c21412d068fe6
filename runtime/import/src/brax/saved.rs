//! Where the statistics and the policy's weights lie, in each arrangement that people save.

use anyhow::{Context, Result, ensure};

use crate::pickle::Object;

const MAX_OBSERVATION_KEYS: usize = 1000;

pub struct Saved<'a> {
    statistics: Object<'a>,
    pub policy: Object<'a>,
    /// Only PPO saves one.
    pub has_critic: bool,
}

/// The dictionary that Flax's `FrozenDict` wraps, or else the object itself.
pub fn thawed(object: Object<'_>) -> Object<'_> {
    let is_frozen = object.maker().is_some_and(|(_, class)| class == "FrozenDict");
    object.argument(0).filter(|_| is_frozen).unwrap_or(object)
}

/// A dataclass in a pickle is a dictionary in an Orbax folder.
fn field<'a>(object: Object<'a>, name: &str) -> Option<Object<'a>> {
    thawed(object).get(name).or_else(|| object.attribute(name))
}

impl<'a> Saved<'a> {
    /// `train` returns a tuple, and MuJoCo Playground's users often give its parts names.
    pub fn read(root: Object<'a>) -> Result<Saved<'a>> {
        const FOREIGN: &str = "it does not hold what Brax's train returns, which is \
            (normalizer_params, policy_params); save those with brax.io.model.save_params";
        let part = |index, name| root.element(index).or_else(|| field(root, name));
        let statistics = part(0, "normalizer_params").context(FOREIGN)?;
        let networks = part(1, "policy_params").or(field(root, "params")).context(FOREIGN)?;
        if let Some((module, class)) = statistics.maker() {
            ensure!(
                class == "RunningStatisticsState" && module.ends_with("running_statistics"),
                "its statistics are a {module}.{class}, which is not Brax's class, so how they \
                 apply is not known; export it to ONNX with your own code"
            );
        }
        field(statistics, "mean").and(field(statistics, "std")).context(FOREIGN)?;
        // Brax 0.10 gives PPO's callback both networks in one `PPONetworkParams`.
        let policy = field(networks, "policy");
        let has_critic = policy.or(part(2, "value_params")).is_some() && root.element(3).is_none();
        Ok(Saved { statistics, policy: policy.unwrap_or(networks), has_critic })
    }

    /// `mean_clip_scale` came with Brax 0.14.1, and `std_eps` just before it.
    pub fn may_clip_its_mean(&self) -> bool {
        field(self.statistics, "std_eps").is_some()
    }

    /// Those of a dictionary of observations. There are none for a single vector.
    pub fn keys(&self) -> Vec<&'a str> {
        let entries = field(self.statistics, "mean").map(thawed).and_then(Object::entries);
        let mut keys = Vec::new();
        for (key, _) in entries.into_iter().flatten().take(MAX_OBSERVATION_KEYS) {
            keys.push(key);
        }
        keys
    }

    /// The means and the deviations, if there is one of each for `size` observed values.
    pub fn statistics(&self, key: Option<&str>, size: usize) -> Option<[Vec<f64>; 2]> {
        let values = |name| {
            let all = field(self.statistics, name)?;
            let array = key.map_or(Some(all), |key| field(all, key))?.array()?;
            (array.shape() == [size]).then(|| array.to_f64())
        };
        Some([values("mean")?, values("std")?])
    }
}
