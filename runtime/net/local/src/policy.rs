//! A loaded policy, and its recurrent state.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rldb_abi::{TensorInfo, host};
use rldb_engine::{Policy, Wiring};
use rldb_onnx::signature::{InputRole, Signature};
use rldb_tensor::Tensor;

/// It may move between threads. Tensors are numbered as in its signature.
pub struct LocalPolicy {
    policy: Policy,
    signature: Signature,
    batch_size: usize,
    backend_name: String,
    backend_version: String,
    backend_path: Option<PathBuf>,
    /// Of the edits that its backend asked for.
    warnings: Vec<String>,
    /// Each mask input, with the bytes that allow everything.
    open_masks: Vec<(usize, Vec<u8>)>,
    /// The inputs that hold the episode so far.
    carried: Vec<usize>,
}

/// A policy's recurrent state. The default is that of an episode's start.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct State(Vec<u8>);

impl State {
    pub fn size_bytes(&self) -> usize {
        self.0.len()
    }
}

impl LocalPolicy {
    pub(crate) fn bind(
        model: host::Model,
        signature: Signature,
        batch_size: usize,
        (backend_name, backend_version, backend_path): (String, String, Option<PathBuf>),
        warnings: Vec<String>,
    ) -> Result<LocalPolicy> {
        let mut open_masks = Vec::new();
        for (index, (input, info)) in signature.inputs.iter().zip(model.inputs()).enumerate() {
            if input.role == InputRole::Mask {
                let ones = Tensor::filled(info.data_type, &info.shape, 1.0)?;
                open_masks.push((index, ones.into_bytes()));
            }
        }
        let wiring = Wiring {
            states: signature.state_indices()?,
            starts: signature.input_indices(&InputRole::EpisodeStart),
            actions: signature.action_indices()?,
        };
        let carried = wiring.carried().collect();
        let policy = Policy::new(model, wiring)?;
        let mut local = LocalPolicy {
            policy,
            signature,
            batch_size,
            backend_name,
            backend_version,
            backend_path,
            warnings,
            open_masks,
            carried,
        };
        local.allow_every_action();
        Ok(local)
    }

    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    pub fn inputs(&self) -> &[TensorInfo] {
        self.policy.session().model().inputs()
    }

    pub fn outputs(&self) -> &[TensorInfo] {
        self.policy.session().model().outputs()
    }

    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    pub fn backend_name(&self) -> &str {
        &self.backend_name
    }

    pub fn backend_version(&self) -> &str {
        &self.backend_version
    }

    /// A built-in backend has none.
    pub fn backend_path(&self) -> Option<&Path> {
        self.backend_path.as_deref()
    }

    /// The settings in force, the backend's defaults included.
    pub fn backend_settings(&self) -> Result<Vec<(String, String)>> {
        Ok(self.policy.session().model().settings()?)
    }

    pub fn warnings(&self) -> Result<Vec<String>> {
        let said = self.backend_settings()?.into_iter().filter(|(key, _)| key == "warning");
        Ok(self.warnings.iter().cloned().chain(said.map(|(_, warning)| warning)).collect())
    }

    pub fn input(&self, index: usize) -> &[u8] {
        self.policy.session().input(index)
    }

    /// An input keeps what it holds from run to run, unless it is state.
    pub fn input_mut(&mut self, index: usize) -> &mut [u8] {
        self.policy.session_mut().input_mut(index)
    }

    pub fn output(&self, index: usize) -> &[u8] {
        self.policy.session().output(index)
    }

    /// Makes every mask all true, as it is after loading.
    pub fn allow_every_action(&mut self) {
        for (index, ones) in &self.open_masks {
            self.policy.session_mut().input_mut(*index).copy_from_slice(ones);
        }
    }

    /// Makes the inputs that the action never reads zero, as they are after loading.
    pub fn clear_unused_inputs(&mut self) {
        for (index, input) in self.signature.inputs.iter().enumerate() {
            if input.role == InputRole::Unused {
                self.policy.session_mut().input_mut(index).fill(0);
            }
        }
    }

    /// Runs on what the inputs hold now, and carries the state on. It allocates nothing.
    pub fn run(&mut self) -> Result<()> {
        Ok(self.policy.act()?)
    }

    /// Starts a new episode.
    pub fn reset(&mut self) -> Result<()> {
        Ok(self.policy.reset()?)
    }

    /// Whether the backend keeps state that [`Self::save_state`] cannot reach.
    pub fn hides_state(&self) -> bool {
        self.policy.session().hides_state()
    }

    /// Copies out the state that the next run would start from, reusing `state`'s memory.
    pub fn save_state(&self, state: &mut State) {
        state.0.clear();
        for &input in &self.carried {
            state.0.extend_from_slice(self.input(input));
        }
    }

    /// Fails if the state came from a policy whose own has another size.
    pub fn restore_state(&mut self, state: &State) -> Result<()> {
        if state.0.is_empty() {
            self.policy.reset_inputs();
            return Ok(());
        }
        let size: usize = self.carried.iter().map(|&input| self.input(input).len()).sum();
        ensure!(state.0.len() == size, "the state is another model's");
        let mut rest = &state.0[..];
        for &index in &self.carried {
            let input = self.policy.session_mut().input_mut(index);
            input.copy_from_slice(rest.split_off(..input.len()).unwrap_or_default());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rldb_onnx::build::{Builder, dims};
    use rldb_tensor::DataType::F32;

    use super::*;
    use crate::{Origin, Settings};

    /// Its action is the sum of the episode's observations.
    fn summing(settings: &Settings) -> Result<LocalPolicy> {
        let mut graph = Builder::new(17);
        graph.input("observation", F32, dims("batch,1"));
        graph.input("sum_in", F32, dims("batch,1"));
        graph.node("Add", &["observation", "sum_in"], &["sum_out"], &[]);
        graph.node("Relu", &["sum_out"], &["action"], &[]);
        graph.output("action", F32, dims("batch,1"));
        graph.output("sum_out", F32, dims("batch,1"));
        LocalPolicy::load(Origin::Graph(&graph.finish()?), settings)
    }

    #[test]
    fn two_clients_share_a_policy_and_each_keeps_its_own_state() {
        let mut policy = summing(&Settings::default()).unwrap();
        let mut states = [State::default(), State::default()];
        for (client, observation, sum) in
            [(0, 1f32, 1f32), (1, 10., 10.), (0, 2., 3.), (1, 5., 15.)]
        {
            policy.restore_state(&states[client]).unwrap();
            policy.input_mut(0).copy_from_slice(&observation.to_le_bytes());
            policy.run().unwrap();
            policy.save_state(&mut states[client]);
            assert_eq!(policy.output(0), sum.to_le_bytes());
        }
    }

    #[test]
    fn an_option_that_the_named_backend_lacks_is_refused() {
        let options = vec![("colour".to_owned(), "red".to_owned())];
        let settings = Settings { backend: Some("native".into()), options, ..Settings::default() };
        let error = summing(&settings).err().unwrap();
        assert!(format!("{error:#}").contains("no option 'colour'"), "{error:#}");
    }
}
