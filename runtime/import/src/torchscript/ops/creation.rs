//! Operators that make a tensor from numbers.

use anyhow::Result;
use rldb_tensor::DataType::{self, F32, F64, I64};

use super::super::arithmetic::promoted;
use super::super::array::Array;
use super::super::strided::checked_count;
use super::super::value::Value;
use super::Call;

/// They make a tensor with no axes of one number.
pub const WRAPPERS: &[&str] = &["tensor", "as_tensor", "scalar_tensor", "NumToTensor"];

impl<'a> Call<'_, 'a> {
    pub fn creation(&self, name: &str) -> Result<Option<Array>> {
        let graph = self.graph;
        let asked = |default| self.as_type(self.keyword("dtype"), default);
        // PyTorch makes a Python float a float32.
        let usual = |array: &Array| if array.data_type == F64 { F32 } else { array.data_type };
        Ok(Some(match name {
            "NumToTensor" => self.array(0)?,
            _ if WRAPPERS.contains(&name) => {
                let array = self.nested(self.value(0), &[])?;
                // `as_tensor` would give a tensor itself, and no copy.
                self.require(!self.is_tensor(0))?;
                graph.cast(
                    &array,
                    asked(if name == "scalar_tensor" { F32 } else { usual(&array) })?,
                )?
            }
            "arange" => {
                let (start, end) = match self.has(1) {
                    true => (self.number(0, 0.0)?, self.number(1, 0.0)?),
                    false => (0.0, self.number(0, 0.0)?),
                };
                let step = self.number(2, 1.0)?;
                let is_float = self.positional.iter().any(|value| matches!(value, Value::Float(_)));
                let count = ((end - start) / step).ceil() as usize;
                let data_type = asked(if is_float { F32 } else { I64 })?;
                graph.generated(data_type, &[count], &mut |at| start + at as f64 * step)?
            }
            "linspace" => {
                let (start, end, count) =
                    (self.number(0, 0.0)?, self.number(1, 0.0)?, self.count(2, 100)?);
                let step = (end - start) / (count.max(2) - 1) as f64;
                graph.generated(asked(F32)?, &[count], &mut |at| start + at as f64 * step)?
            }
            "eye" => {
                let rows = self.count(0, 0)?;
                let columns = self.count(1, rows as i64)?;
                graph.generated(asked(F32)?, &[rows, columns], &mut |at| {
                    (at / columns == at % columns).into()
                })?
            }
            _ => {
                let (is_new, is_like) = (name.starts_with("new_"), name.ends_with("_like"));
                let after_shape = 1 + usize::from(is_new);
                let (value, mut data_type): (f64, DataType) = match name
                    .trim_start_matches("new_")
                    .trim_end_matches("_like")
                {
                    // What `empty` holds is unspecified, so a sound program writes it first.
                    "zeros" | "empty" => (0.0, F32),
                    "ones" => (1.0, F32),
                    "full" => (self.number(after_shape, 0.0)?, usual(&self.array(after_shape)?)),
                    _ => return Ok(None),
                };
                if is_new || is_like {
                    data_type = self.type_of(&self.view(0)?);
                }
                let shape =
                    if is_like { self.view(0)?.at.shape } else { self.counts(after_shape - 1)? };
                graph.filled(asked(data_type)?, &shape, value)?
            }
        }))
    }

    /// A number, or lists of them. `outer` has a 1 for each list around it, to bound the depth.
    fn nested(&self, value: Value<'a>, outer: &[usize]) -> Result<Array> {
        let Value::List(list) = value else { return self.as_array(value) };
        let (mut parts, inner) = (Vec::new(), [outer, &[1]].concat());
        checked_count(&inner)?;
        for item in self.run.items(list)? {
            parts.push(self.nested(item, &inner)?.unsqueezed(0));
        }
        let data_type = promoted(&Vec::from_iter(&parts));
        self.require(parts.iter().all(|part| part.data_type == data_type))?;
        if parts.is_empty() {
            self.graph.filled(F32, &[0], 0.0)
        } else {
            self.graph.joined(&parts, 0)
        }
    }
}
