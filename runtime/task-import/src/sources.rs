//! Tells each file's ecosystem from its contents, and hands the files to that one's converter.

use std::io;

use anyhow::{Result, anyhow, bail};
use rldb_task::{Bounds, Mode};
use rldb_yaml::Node;

use crate::field::Field;
use crate::isaac_lab::{descriptors, env};
use crate::{Draft, Robot, mjlab, rl_gym, rl_sar, unitree_deploy};

const KNOWN: &str = "the deploy.yaml of unitree_rl_lab or unitree_rl_mjlab, Isaac Lab's env.yaml or \
                     IO descriptors, rl_sar's base.yaml with config.yaml, a config of \
                     unitree_rl_gym, or a model with mjlab's metadata";

/// Is called only once the terms are known to be ours, since no robot can mend a missing term.
pub type GetRobot<'a> = &'a mut dyn FnMut() -> Result<Robot>;

/// One of another tool's files.
pub struct Config {
    file: String,
    document: Node,
    format: Format,
}

/// What a model says of itself.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub file: String,
    pub metadata: Vec<(String, String)>,
    /// Of its one observation input.
    pub observation_width: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    UnitreeDeploy,
    IsaacDescriptors,
    IsaacEnv,
    /// RSL-RL's `agent.yaml`, which lies beside `env.yaml` and may clip the actions.
    Agent,
    RlGym,
    RlSarConfig,
    RlSarBase,
    /// mjlab's `env.yaml` or mjswan's JSON, which come with a model whose metadata says it all.
    BesideMetadata,
}

impl Config {
    pub fn read(path: &str) -> Result<Config> {
        let text = rldb_yaml::read_text(path.as_ref()).map_err(|error| {
            let is_unopened =
                error.downcast_ref::<io::Error>().is_some_and(|it| it.raw_os_error().is_some());
            match is_unopened {
                true => anyhow!("cannot read {path}: {error}; check the path"),
                false => anyhow!("cannot read {path} as text: {error}; give {KNOWN}"),
            }
        })?;
        Config::parse(path, &text)
    }

    /// `file` is its name in messages.
    pub fn parse(file: &str, text: &str) -> Result<Config> {
        let document = rldb_yaml::parse(text).map_err(|error| anyhow!("{file}: {error}"))?;
        let top = Field { file, key: "", node: &document };
        let has_within = |key| matches!(top.entries()[..], [only] if only.has(key));
        let format = match () {
            () if top.has("joint_ids_map") => Format::UnitreeDeploy,
            () if top.has("articulations") => Format::IsaacDescriptors,
            () if top.has("scene.entities") || top.has("obs_config") => Format::BesideMetadata,
            () if top.has("sim") && top.has("scene") => Format::IsaacEnv,
            () if top.has("num_steps_per_env") => Format::Agent,
            () if top.has("kps") || top.has("default_angles") => Format::RlGym,
            () if has_within("rl_kp") || has_within("observations") => Format::RlSarConfig,
            () if has_within("fixed_kp") || has_within("joint_names") => Format::RlSarBase,
            () if top.has("observation") && top.has("episode") => {
                bail!("{file} is a task already; use it as the environment of another command")
            }
            () => bail!("{file} is of no kind that a task can be written from; give {KNOWN}"),
        };
        Ok(Config { file: file.to_owned(), document, format })
    }

    fn top(&self) -> Field<'_> {
        let top = Field { file: &self.file, key: "the file", node: &self.document };
        match self.format {
            Format::RlSarConfig | Format::RlSarBase => top.entries()[0],
            _ => top,
        }
    }
}

/// The files may come in any order.
pub fn draft(configs: &[Config], policy: Option<&Policy>, robot: GetRobot<'_>) -> Result<Draft> {
    use Format::*;
    let find = |format| configs.iter().find(|config| config.format == format).map(Config::top);
    let document = policy.and_then(|policy| mjlab::document(&policy.metadata));
    let metadata = policy.zip(document.as_ref());
    let metadata = metadata.map(|(it, node)| Field { file: &it.file, key: "its metadata", node });

    let main = [UnitreeDeploy, IsaacDescriptors, IsaacEnv, RlGym, RlSarConfig];
    let main = main.into_iter().find_map(|format| Some((format, find(format)?)));
    // The formats that are read, and those that its tool writes beside them.
    let (read, beside): (&[Format], &[Format]) = match main.map(|it| it.0) {
        Some(UnitreeDeploy) => {
            (&[UnitreeDeploy, Agent], &[IsaacEnv, IsaacDescriptors, BesideMetadata])
        }
        Some(IsaacDescriptors | IsaacEnv) => (&[IsaacDescriptors, IsaacEnv, Agent], &[]),
        Some(RlGym) => (&[RlGym], &[]),
        Some(_) => (&[RlSarConfig, RlSarBase], &[]),
        None => (&[Agent], &[BesideMetadata]),
    };
    for (at, Config { file, format, .. }) in configs.iter().enumerate() {
        if let Some(twin) = configs[..at].iter().find(|other| other.format == *format) {
            bail!("{} and {file} are of the same kind; give the files of one policy", twin.file);
        }
        match main {
            _ if read.contains(format) || beside.contains(format) => {}
            Some((_, main)) => {
                bail!("{} and {file} are of different tools; give only one", main.file)
            }
            None => bail!("{file} describes only the robot; give the policy's config.yaml too"),
        }
    }
    let (tool, mut draft) = match (main, metadata) {
        (Some((UnitreeDeploy, file)), _) => {
            ("Unitree", unitree_deploy::read(file, metadata, robot)?)
        }
        (Some((IsaacDescriptors, file)), _) => {
            ("Isaac Lab", descriptors::read(file, find(IsaacEnv), robot)?)
        }
        (Some((IsaacEnv, file)), _) => ("Isaac Lab", env::read(file, robot)?),
        (Some((RlGym, file)), _) => ("unitree_rl_gym", rl_gym::read(file, robot)?),
        (Some((_, file)), _) => ("rl_sar", rl_sar::read(file, find(RlSarBase), robot)?),
        (None, Some(file)) => {
            let width = policy.and_then(|policy| policy.observation_width);
            ("mjlab", mjlab::read(file, width, robot)?)
        }
        (None, None) => {
            let given = policy.map(|it| &it.file).or(configs.first().map(|it| &it.file));
            let given = given.map_or("nothing that was given", String::as_str);
            bail!("{given} does not describe the policy's observations; give {KNOWN}")
        }
    };
    let mut files: Vec<&str> =
        metadata.iter().filter(|_| main.is_none()).map(|it| it.file).collect();
    for Config { file, format, .. } in configs {
        match read.contains(format) {
            true => files.push(file),
            false => draft.doubts.push(format!(
                "{file} was not read, since {} describes the policy",
                main.map(|it| it.1).or(metadata).map_or("", |it| it.file)
            )),
        }
    }
    draft.origin = format!("{} ({tool})", files.join(" and "));
    if let Some(most) = find(Agent).and_then(|agent| agent.get("clip_actions")) {
        draft.action.clip.fill(Bounds { low: -most.limit()?, high: most.limit()? });
    }
    check_wheels(&draft)?;
    draft.complete();
    Ok(draft)
}

/// Those tools pull a wheel that has a stiffness back to its default angle, which a task cannot do.
fn check_wheels(draft: &Draft) -> Result<()> {
    for (&joint, &mode) in draft.action.joints.iter().zip(&draft.modes) {
        if mode == Mode::Velocity && draft.kp[joint] != 0.0 {
            bail!(
                "{}: {} is driven by its speed and has a stiffness too, which a task cannot play; \
                 check that its stiffness should not be 0",
                draft.origin,
                draft.robot.names(&[draft.joints[joint]])
            );
        }
    }
    Ok(())
}
