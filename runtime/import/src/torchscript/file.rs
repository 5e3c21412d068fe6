//! Reads an archive's code, and the module and constants that are pickled beside it.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use rldb_tensor::{DataType, Tensor};

use super::array::Array;
use super::code::Code;
use super::strided::{Strided, checked_count};
use super::value::{Heap, MAX_TEXT_BYTES, VIEW_BYTES, Value, View};
use super::{over_limit, unsupported};
use crate::archive::{Archive, Budget};
use crate::pickle::{Object, Pickle};
use crate::torch;

/// Parsed code takes about this many times the room of its text.
const CODE_EXPANSION: usize = 64;
pub const MAX_MODULE_DEPTH: usize = 100;
const DAMAGED: &str = "its weights are truncated or damaged; copy or save it again";

/// The members that values borrow their names from.
pub struct Members {
    /// Each file of code, after its dotted name.
    sources: Vec<(String, String)>,
    pub data: Vec<u8>,
    pub constants: Vec<u8>,
    /// The shapes of the tensors that it was traced with, where the file has them.
    pub traced_shapes: Vec<Vec<usize>>,
}

impl Members {
    pub fn read(archive: &mut Archive<'_>, folder: &str, budget: &Budget) -> Result<Members> {
        let (mut sources, prefix) = (Vec::new(), format!("{folder}code/"));
        for name in archive.names().to_vec() {
            let Some(module) = name.strip_prefix(&prefix).and_then(|it| it.strip_suffix(".py"))
            else {
                continue;
            };
            let text = archive.read(&name, budget)?.unwrap_or_default();
            budget.spend(text.len().saturating_mul(CODE_EXPANSION + module.len() / 4))?;
            sources.push((module.replace('/', "."), String::from_utf8_lossy(&text).into_owned()));
        }
        let mut read = |name: &str| archive.read(&format!("{folder}{name}"), budget);
        ensure!(
            read("byteorder")?.is_none_or(|order| order == b"little"),
            "it is big-endian; save it on another machine"
        );
        let traced = read("traced_inputs.pkl")?;
        Ok(Members {
            sources,
            data: read("data.pkl")?.context("it has no data.pkl; save it again")?,
            constants: read("constants.pkl")?.unwrap_or_default(),
            traced_shapes: traced.and_then(|bytes| traced_shapes(&bytes)).unwrap_or_default(),
        })
    }

    pub fn code(&self) -> Code<'_> {
        let mut code = Code::default();
        self.sources.iter().for_each(|(module, source)| code.add(module, source));
        code
    }
}

fn traced_shapes(bytes: &[u8]) -> Option<Vec<Vec<usize>>> {
    let pickle = Pickle::parse(bytes).ok()?;
    let mut shapes = Vec::new();
    for input in untagged(untagged(pickle.root()).get("forward")?).elements()?.take(100) {
        shapes.push(torch::View::of(input)?.shape);
    }
    Some(shapes)
}

/// Lists and dicts are wrapped in calls that say what they hold.
fn untagged(object: Object<'_>) -> Object<'_> {
    let is_tagged = object.maker().is_some_and(|(module, _)| module == "torch.jit._pickle");
    object.argument(0).filter(|_| is_tagged).unwrap_or(object)
}

/// Puts one pickle's objects on the heap.
pub struct Loader<'l, 'z, 'a> {
    pub archive: &'l mut Archive<'z>,
    pub budget: &'l Budget,
    pub code: &'l Code<'a>,
    pub heap: &'l mut Heap<'a>,
    /// Where the pickle's storages are.
    pub folder: String,
    /// What has been loaded, so that what is shared stays so: objects by `#` and their number in
    /// the pickle, and storages by their key.
    pub loaded: HashMap<String, Value<'a>>,
}

impl<'a> Loader<'_, '_, 'a> {
    pub fn load(&mut self, object: Object<'a>, depth: usize) -> Result<Value<'a>> {
        ensure!(depth < MAX_MODULE_DEPTH, over_limit(MAX_MODULE_DEPTH, "nested objects"));
        self.budget.spend(2 * size_of::<Value>())?;
        let object = untagged(object);
        if let Some(text) = object.text() {
            ensure!(text.len() <= MAX_TEXT_BYTES, over_limit(MAX_TEXT_BYTES, "bytes in a text"));
            return Ok(Value::Text(text));
        }
        let plain = (object.flag().map(Value::Bool).or(object.int().map(Value::Int)))
            .or(object.number().map(Value::Float))
            .or(object.is_none().then_some(Value::None));
        let key = format!("#{}", object.identity());
        if let Some(value) = plain.or(self.loaded.get(&key).copied()) {
            return Ok(value);
        }
        self.budget.spend(2 * VIEW_BYTES)?;
        let value = match (object.maker(), torch::View::of(object)) {
            (_, Some(view)) => self.tensor(view)?,
            (Some(("torch", "device")), _) => Value::Device,
            (Some((module, name)), _) => self.object(object, &format!("{module}.{name}"), depth)?,
            _ if object.entries().is_some() => Value::Dict(self.items(object, depth)?),
            _ => Value::List(self.items(object, depth)?),
        };
        self.loaded.insert(key, value);
        Ok(value)
    }

    fn items(&mut self, container: Object<'a>, depth: usize) -> Result<usize> {
        let mut items = Vec::new();
        for item in container.contents().context(DAMAGED)? {
            items.push(self.load(item, depth + 1)?);
        }
        Ok(self.heap.add_list(items))
    }

    fn object(&mut self, object: Object<'a>, class: &str, depth: usize) -> Result<Value<'a>> {
        let is_plain =
            |&(class, _): &(usize, &str)| self.code.member(class, "__setstate__").is_none();
        let state = object.state().filter(|state| state.entries().is_some());
        let (Some((class, base)), Some(state)) = (self.code.class(class).filter(is_plain), state)
        else {
            bail!(unsupported(format_args!("holds an object that is made by {class}")));
        };
        let attributes = self.items(state, depth)?;
        // A policy acts in evaluation mode, whichever it was saved in.
        let training = self.heap.place_of(attributes, Value::Text("training"));
        if let Some(place) = training.filter(|_| base == "Module") {
            self.heap.lists[attributes][place] = Value::Bool(false);
        }
        Ok(Value::Object(class, attributes))
    }

    fn tensor(&mut self, view: torch::View) -> Result<Value<'a>> {
        let key = format!("{}{}", self.folder, view.storage);
        if !self.loaded.contains_key(&key) {
            let bytes = self.archive.read(&key, self.budget)?.context(DAMAGED)?;
            let whole = self.heap.add_storage(elements(bytes, &view.storage_type)?);
            self.loaded.insert(key.clone(), self.heap.add_view(whole));
        }
        let Some(&Value::Tensor(whole)) = self.loaded.get(&key) else { bail!(DAMAGED) };
        let View { storage, at: whole } = &self.heap.views[whole];
        let torch::View { shape, mut strides, mut offset, .. } = view;
        ensure!(strides.len() == shape.len(), DAMAGED);
        let (count, mut last) = (checked_count(&shape)?, offset);
        for (&length, stride) in shape.iter().zip(&mut strides) {
            // A stride that is never taken may be anything.
            *stride *= usize::from(length > 1 && count > 0);
            last = last.saturating_add(length.saturating_sub(1).saturating_mul(*stride));
        }
        ensure!(count == 0 || last < whole.len(), DAMAGED);
        offset *= usize::from(count > 0);
        let view = View { storage: *storage, at: Strided { shape, strides, offset } };
        Ok(self.heap.add_view(view))
    }
}

fn elements(bytes: Vec<u8>, storage_type: &str) -> Result<Array> {
    let stored_as = match storage_type {
        "FloatStorage" => DataType::F32,
        "DoubleStorage" => DataType::F64,
        "LongStorage" => DataType::I64,
        "IntStorage" => DataType::I32,
        "BoolStorage" => DataType::Bool,
        other => bail!(unsupported(format_args!("holds a tensor in a {other}"))),
    };
    let count = checked_count(&[bytes.len() / stored_as.size_bytes()])?;
    let stored = Tensor::from_bytes(stored_as, vec![count], bytes).context(DAMAGED)?;
    Ok(if stored_as == DataType::I32 { stored.cast(DataType::I64)? } else { stored }.into())
}
