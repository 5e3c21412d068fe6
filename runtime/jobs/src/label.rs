//! What an engine file cannot hold: its tensors' roles, its metadata and how it was built.
//!
//! The engine stays a plain one that any program loads. Its export's record lies beside it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rldb_onnx::Model;
use rldb_onnx::signature::Overrides;
use rldb_record::ModelId;
use serde_json::Value;

/// The settings that an engine keeps from its build.
const BUILD_SETTINGS: &[&str] = &["precision", "fp16_by", "tf32", "batch_profile", "gpu_fallback"];

const MAX_BYTES: u64 = 8 << 20;

/// As a `Value`, since reading the record's own types would add too much code to rldb.
pub struct Label(Value);

impl Label {
    pub fn path_for(engine: &Path) -> PathBuf {
        engine.with_added_extension("json")
    }

    /// Another program's file of that name is no label.
    pub fn read(engine: &Path, id: &ModelId) -> Result<Option<Label>> {
        let path = Label::path_for(engine);
        if !path.is_file() {
            return Ok(None);
        }
        let shown = path.display();
        let is_small = path.metadata()?.len() <= MAX_BYTES;
        ensure!(
            is_small,
            "{shown} is over the limit of 8 MiB for a description; move or delete it"
        );
        let record =
            Model::read_bytes(&path).and_then(|bytes| Ok(serde_json::from_slice::<Value>(&bytes)?));
        let record = record.ok().with_context(|| {
            format!("{shown}, which describes it, is damaged; export it again, or delete that file")
        })?;
        if record["kind"].as_str() != Some("model") {
            return Ok(None);
        }
        ensure!(
            record["model"]["sha256"].as_str() == id.sha256.as_deref(),
            "it is damaged or was replaced, for it is not the file that {shown} describes; export \
             it again, or delete that description"
        );
        Ok(Some(Label(record)))
    }

    /// A server describes its model in the same form.
    pub fn parse(text: &str) -> Result<Label> {
        Ok(Label(serde_json::from_slice(text.as_bytes())?))
    }

    fn list(&self, key: &str) -> &[Value] {
        self.0[key].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.0["metadata"][key].as_str()
    }

    pub fn takes_masks(&self) -> bool {
        self.list("inputs").iter().any(|input| input["role"].as_str() == Some("mask"))
    }

    /// The name of each input that has this role, and the shape of one row if that is fixed.
    pub fn inputs_with(&self, role: &str) -> Vec<(String, Option<Vec<usize>>)> {
        let row = |input: &Value| {
            let lengths = input["shape"].as_array()?.iter().zip(0..);
            let lengths = lengths.filter(|&(_, axis)| input["batch_axis"].as_u64() != Some(axis));
            lengths.map(|(length, _)| usize::try_from(length.as_u64()?).ok()).collect()
        };
        let inputs = self.list("inputs").iter().filter(|input| input["role"] == role);
        inputs.filter_map(|input| Some((input["name"].as_str()?.to_owned(), row(input)))).collect()
    }

    /// The export's doubts about the tensors' roles end when the user gives them.
    pub fn warnings(&self, overrides: &Overrides) -> Vec<String> {
        let Overrides { input_name, action_outputs, states, .. } = overrides;
        let is_settled = |warning: &str| {
            (!action_outputs.is_empty() && warning.contains("--action-output"))
                || ((input_name.is_some() || !states.is_empty()) && warning.contains("--state"))
        };
        let all = self.list("warnings").iter().filter_map(Value::as_str);
        all.filter(|warning| !is_settled(warning)).map(String::from).collect()
    }

    fn setting(&self, key: &str) -> Option<&str> {
        self.0["backend"]["options"][key].as_str()
    }

    /// If it takes any batch from 1 to some size.
    pub fn max_batch_size(&self) -> Option<usize> {
        self.setting("batch_profile")?.rsplit(',').next()?.parse().ok()
    }

    /// An engine for a DLA runs on the core that it was built for, unless another is named.
    pub fn add_device(&self, options: &mut Vec<(String, String)>) -> Result<()> {
        let is_named = options.iter().any(|(key, _)| key == "dla_core");
        match self.setting("dla_core") {
            Some(core) if !is_named => options.push(("dla_core".to_owned(), core.to_owned())),
            built_for => ensure!(
                built_for.is_some() || !is_named,
                "it was built for the GPU; give dla_core to `rldb export`"
            ),
        }
        Ok(())
    }

    pub fn build_settings(&self) -> impl Iterator<Item = (&'static str, &str)> {
        BUILD_SETTINGS.iter().filter_map(|&key| Some((key, self.setting(key)?)))
    }

    /// Adds the roles that the graph showed, where the user has not given others.
    pub fn add_roles(&self, overrides: &mut Overrides) {
        let text = |value: &Value| value.as_str().map(String::from);
        let named = |side: &str, role: &str| -> Vec<String> {
            let mut own: Vec<&Value> = self.list(side).iter().collect();
            own.retain(|tensor| tensor["role"].as_str() == Some(role));
            own.sort_by_key(|tensor| tensor["action_part"].as_u64());
            own.into_iter().filter_map(|tensor| text(&tensor["name"])).collect()
        };
        if overrides.action_outputs.is_empty() {
            overrides.action_outputs = named("outputs", "action");
            // Another action may read other inputs.
            overrides.unused_inputs = named("inputs", "unused");
        }
        if overrides.scores_outputs.is_empty() {
            let outputs = self.list("outputs").iter();
            let in_place = outputs.filter(|output| output["holds_scores"].as_bool() == Some(true));
            overrides.scores_outputs = named("outputs", "scores");
            overrides.scores_outputs.extend(in_place.filter_map(|output| text(&output["name"])));
        }
        if overrides.episode_start_input.is_none() {
            let start = named("inputs", "episode_start").pop();
            overrides.episode_start_input =
                start.filter(|name| overrides.input_name.as_ref() != Some(name));
        }
        if overrides.states.is_empty() && overrides.input_name.is_none() {
            for input in self.list("inputs") {
                overrides.states.extend(text(&input["name"]).zip(text(&input["fed_from"])));
            }
        }
    }
}
