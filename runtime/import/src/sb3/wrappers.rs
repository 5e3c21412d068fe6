//! The wrappers that the RL Zoo's `config.yml` names. Names and values stay text, and are never run.

use rldb_onnx::metadata;
use rldb_record::WarningCode;
use serde_json::{Map, Value, json};

use super::SideFiles;

impl SideFiles {
    /// Each is `{name, kwargs}`, innermost first.
    pub(crate) fn note_wrappers(&mut self, config: &Map<String, Value>) {
        let mut wrappers = Vec::new();
        let mut add = |name: &str, kwargs: &Value| {
            let kwargs = if kwargs.is_null() { &json!({}) } else { kwargs };
            wrappers.push(json!({"name": name, "kwargs": kwargs}));
        };
        for listed in ["env_wrapper", "vec_env_wrapper"].iter().filter_map(|&key| config.get(key)) {
            for wrapper in listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice) {
                wrapper.as_object().into_iter().flatten().for_each(|(name, all)| add(name, all));
                wrapper.as_str().into_iter().for_each(|name| add(name, &Value::Null));
            }
        }
        let frames = config.get("frame_stack").and_then(Value::as_f64);
        self.frame_stack = frames.map(|count| count as usize).filter(|&count| count > 1);
        if let Some(count) = self.frame_stack {
            add("stable_baselines3.common.vec_env.VecFrameStack", &json!({"n_stack": count}));
        }
        let names: Vec<&str> = wrappers
            .iter()
            .filter_map(|wrapper| wrapper["name"].as_str()?.rsplit('.').next())
            .collect();
        if !names.is_empty() {
            let names = names.join(", ");
            self.warnings.push(WarningCode::NeedsWrappers.with(format!(
                "it was trained behind {names}, which the graph does not include; apply the same \
                 first"
            )));
        }
        self.metadata.push((metadata::WRAPPERS, Value::from(wrappers).to_string()));
    }

    /// Says what `frame_stack`, the last wrapper, must pad with.
    pub(super) fn note_fill(&mut self, fill: &Value) {
        for (_, text) in self.metadata.iter_mut().filter(|(key, _)| *key == metadata::WRAPPERS) {
            let mut wrappers: Value = serde_json::from_str(text).unwrap_or_default();
            if let Some(stack) = wrappers.as_array_mut().and_then(|all| all.last_mut()) {
                stack["kwargs"]["fill"] = fill.clone();
                // Going by the raw frame, an image with its channels first would stack on those.
                if fill.is_array() {
                    stack["kwargs"]["channels_order"] = "last".into();
                }
            }
            *text = wrappers.to_string();
        }
        self.warnings.push(WarningCode::NeedsWrappers.with(format!(
            "it was trained behind a stack of normalised frames; when an episode starts, pad the \
             stack not with zeros but with VecFrameStack's 'fill' in the metadata {}",
            metadata::WRAPPERS
        )));
    }
}
