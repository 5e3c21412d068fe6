//! The plugin's options. `docs/remote.md` describes them.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rldb_abi::DataType;
use rldb_wire::{Token, client};

pub const KEYS: &CStr = c"timeout,token_file,max_message_mb,state,key,key.*,dtype,dtype.*,\
                          batch_axis,text.*,action_key,chunk,observed,observed.*";

/// In the maps, an empty name is that of an observation that is one array.
#[derive(Default)]
pub struct Options {
    pub client: client::Settings,
    pub state_is_on_server: Option<bool>,
    pub observed: BTreeMap<String, Observed>,
    pub keys: BTreeMap<String, String>,
    pub data_types: BTreeMap<String, DataType>,
    pub has_batch_axis: Option<bool>,
    pub texts: BTreeMap<String, String>,
    pub action_keys: Vec<String>,
    pub takes_first_of_chunk: Option<bool>,
}

/// One observation as the host has it, such as `uint8[84, 84, 3]` or `[4]`.
#[derive(Default)]
pub struct Observed {
    pub data_type: Option<DataType>,
    pub row: Vec<usize>,
}

impl Options {
    pub fn parse(given: &[(String, String)]) -> Result<Options> {
        let mut options = Options::default();
        for (key, value) in given {
            // The value is left out, because that of a mistaken option may be a secret.
            options.set(key, value).with_context(|| format!("the option {key}"))?;
        }
        if options.client.token.is_none() {
            options.client.token = Token::find(None)?;
        }
        Ok(options)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (kind, name) = key.split_once('.').unwrap_or((key, ""));
        let name = name.to_owned();
        match kind {
            "timeout" => self.client.timeout = Duration::from_secs_f64(within(value, 1e6)?),
            "token_file" => self.client.token = Token::find(Some(Path::new(value)))?,
            "max_message_mb" => self.client.max_bytes = (within(value, 2e3)? * 1048576.0) as usize,
            "state" => self.state_is_on_server = Some(either(value, "server", "client")?),
            "batch_axis" => self.has_batch_axis = Some(either(value, "yes", "no")?),
            "chunk" => self.takes_first_of_chunk = Some(either(value, "first", "none")?),
            "action_key" => self.action_keys = value.split(',').map(String::from).collect(),
            "key" => drop(self.keys.insert(name, value.to_owned())),
            "text" => drop(self.texts.insert(name, value.to_owned())),
            "dtype" => drop(self.data_types.insert(name, type_named(value)?)),
            "observed" => {
                let (data_type, row) = value.split_once('[').unwrap_or(("", value));
                let observed = self.observed.entry(name).or_default();
                if !data_type.is_empty() {
                    observed.data_type = Some(type_named(data_type)?);
                }
                let lengths = row.split([',', ' ', ']']).filter(|length| !length.is_empty());
                let row: Result<_, _> = lengths.map(str::parse).collect();
                observed.row = row.context("expected a shape such as [4] or uint8[84,84,3]")?;
            }
            _ => bail!("there is no such option"),
        }
        Ok(())
    }

    /// Whether any is set that says how to talk to a server that describes no tensors.
    pub fn gives_layout(&self) -> bool {
        !(self.keys.is_empty() && self.data_types.is_empty() && self.has_batch_axis.is_none())
    }
}

pub fn type_named(name: &str) -> Result<DataType> {
    let found = DataType::ALL.iter().find(|known| known.name() == name);
    found.copied().context("expected a NumPy type such as float32 or uint8")
}

fn within(text: &str, most: f64) -> Result<f64> {
    let number = text.parse().ok().filter(|number| (0.001..=most).contains(number));
    number.with_context(|| format!("expected a number from 0.001 to {most}"))
}

fn either(text: &str, yes: &str, no: &str) -> Result<bool> {
    if text == yes || text == no { Ok(text == yes) } else { bail!("expected {yes} or {no}") }
}
