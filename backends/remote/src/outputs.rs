//! What a reply holds, as a trial request shows it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use rldb_abi::TensorInfo;
use rldb_tensor::Tensor;
use rldb_wire::client::Reply;

use crate::inputs::Layout;
use crate::options::Options;

pub struct Output {
    pub info: TensorInfo,
    /// Each row of the output is a row of each part, end to end.
    parts: Vec<Part>,
}

struct Part {
    /// As the server sends it.
    info: TensorInfo,
    rows: usize,
    /// The start of each row that is used.
    used_bytes: usize,
}

impl Part {
    fn whole(name: &str, array: &Tensor) -> Part {
        let (data_type, shape) = (array.data_type(), array.shape().to_vec());
        let info = TensorInfo { name: name.to_owned(), data_type, shape };
        Part { info, rows: 1, used_bytes: array.bytes().len() }
    }
}

pub fn find(trial: &Reply, layout: &Layout, options: &Options) -> Result<Vec<Output>> {
    if layout.is_assumed {
        return Ok(vec![action(trial, layout, options)?]);
    }
    if !options.action_keys.is_empty() || options.takes_first_of_chunk.is_some() {
        ensure!(layout.description.is_none(), "drop the options action_key and chunk");
        return Ok(vec![action(trial, layout, options)?]);
    }
    let names: Vec<&str> = match &layout.description {
        Some(description) => (description["outputs"].as_array().into_iter().flatten())
            .filter(|output| !(layout.state_is_on_server && output["role"] == "state"))
            .filter_map(|output| output["name"].as_str())
            .collect(),
        None => trial.outputs.iter().map(|(name, _)| name.as_str()).collect(),
    };
    let mut seen = BTreeSet::new();
    if let Some(name) = names.iter().find(|name| !seen.insert(**name)) {
        bail!("the server has two outputs named '{name:.80}'");
    }
    let whole = |name| {
        let part = Part::whole(name, array(trial, name)?);
        Ok(Output { info: part.info.clone(), parts: vec![part] })
    };
    names.into_iter().map(whole).collect()
}

fn action(trial: &Reply, layout: &Layout, options: &Options) -> Result<Output> {
    let mut keys: Vec<&str> = options.action_keys.iter().map(String::as_str).collect();
    if keys.is_empty() {
        keys = trial.outputs.iter().map(|(name, _)| name.as_str()).collect();
        if keys.len() > 1 {
            keys.retain(|key| matches!(*key, "action" | "actions"));
        }
        ensure!(
            keys.len() == 1,
            "the reply holds {}; name the action with the option action_key=KEY, or its parts in \
             order with action_key=KEY,KEY",
            contents(trial)
        );
    }
    let rows = layout.batch_size.unwrap_or(1);
    let is_batched = if layout.is_assumed { layout.sends_batch_axis } else { rows > 1 };
    let (mut parts, mut row) = (Vec::<Part>::new(), Vec::new());
    for key in keys {
        let array = array(trial, key)?;
        let own = one_action(array.shape(), is_batched.then_some(rows), options);
        let own = own.with_context(|| format!("the reply's '{key}' is {:?}", array.shape()))?;
        let count: usize = own.iter().product();
        ensure!(!array.is_empty(), "the reply's '{key}' is empty");
        ensure!(
            parts.first().is_none_or(|first| first.info.data_type == array.data_type()),
            "the action's parts differ in their types: the reply holds {}",
            contents(trial)
        );
        row = if parts.is_empty() { own } else { vec![row.iter().product::<usize>() + count] };
        let used_bytes = count * array.data_type().size_bytes();
        parts.push(Part { rows, used_bytes, ..Part::whole(key, array) });
    }
    let (data_type, shape) = (parts[0].info.data_type, [&[rows], &row[..]].concat());
    Ok(Output { info: TensorInfo { name: "action".to_owned(), data_type, shape }, parts })
}

/// The shape of the action for one observation and one step.
fn one_action(shape: &[usize], batch: Option<usize>, options: &Options) -> Result<Vec<usize>> {
    let row = match (shape, batch) {
        ([first, row @ ..], Some(size)) if *first == size => row,
        ([1, row @ ..], None) if row.len() > 1 => row,
        (_, None | Some(1)) => shape,
        (_, Some(size)) => bail!("that is no batch of {size}"),
    };
    Ok(match (row, options.takes_first_of_chunk) {
        ([_, step @ ..], Some(true)) | ([1, step @ ..], None) if row.len() > 1 => step.to_vec(),
        // A list of floats is far likelier one action than a chunk of scalars.
        ([] | [_], Some(true)) => {
            bail!("that is no chunk of [steps, values]; drop the option chunk")
        }
        ([steps, _, ..], None) => bail!(
            "that looks like a chunk of {steps} actions; set the option chunk=first to ask at every \
             step and take the first, or chunk=none to take all of it"
        ),
        _ => row.to_vec(),
    })
}

fn array<'a>(reply: &'a Reply, key: &str) -> Result<&'a Tensor> {
    let found = reply.outputs.iter().find(|(name, _)| name == key).map(|(_, array)| array);
    found.with_context(|| format!("the reply has no array '{key}', but {}", contents(reply)))
}

fn contents(reply: &Reply) -> String {
    let show = |(name, array): &(String, Tensor)| {
        format!("'{name}' ({} {:?})", array.data_type(), array.shape())
    };
    let all: Vec<String> = reply.outputs.iter().take(20).map(show).collect();
    if all.is_empty() { "no array of numbers".to_owned() } else { all.join(", ") }
}

impl Output {
    pub fn fill(&self, reply: &Reply, buffer: &mut [u8]) -> Result<()> {
        let mut offset = 0;
        for Part { info, rows, used_bytes } in &self.parts {
            let array = array(reply, &info.name)?;
            ensure!(
                array.data_type() == info.data_type && array.shape() == info.shape,
                "'{}' was {} {:?} in the first reply, and this one holds {}",
                info.name,
                info.data_type,
                info.shape,
                contents(reply)
            );
            let (from, to) = (array.bytes().len() / rows, buffer.len() / rows);
            for row in 0..*rows {
                let values = &array.bytes()[row * from..][..*used_bytes];
                buffer[row * to + offset..][..*used_bytes].copy_from_slice(values);
            }
            offset += used_bytes;
        }
        Ok(())
    }
}
