//! A pickled tensor, which is a view of a storage that is saved beside the pickle.

use anyhow::{Result, bail, ensure};
use rldb_tensor::{DataType, Tensor, checked_size, strided_offsets};

use super::MAX_NAME_BYTES;
use crate::archive::Budget;
use crate::pickle::Object;

/// Where a tensor's elements are.
#[derive(PartialEq)]
pub struct View {
    pub storage: String,
    pub storage_type: String,
    pub offset: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

impl View {
    pub fn of(object: Object<'_>) -> Option<View> {
        let tensor = match object.maker()? {
            ("torch._utils", "_rebuild_parameter") => object.argument(0)?,
            _ => object,
        };
        tensor.maker().filter(|maker| *maker == ("torch._utils", "_rebuild_tensor_v2"))?;
        let id = tensor.argument(0)?.persistent_id()?;
        let short = |text: &str| (text.len() <= MAX_NAME_BYTES).then(|| text.to_owned());
        Some(View {
            storage: short(id.element(2)?.text()?)?,
            storage_type: short(id.element(1)?.global()?.1)?,
            offset: tensor.argument(1)?.count()?,
            shape: tensor.argument(2)?.counts()?,
            strides: tensor.argument(3)?.counts()?,
        })
    }

    /// In the stored type, except that bfloat16 becomes float32 and a bool a byte.
    pub fn read(&self, storage: &[u8], budget: &Budget) -> Result<Tensor> {
        let (stored_as, is_bfloat16) = element_type(&self.storage_type)?;
        let (size, width) = (checked_size(stored_as, &self.shape)?, stored_as.size_bytes());
        budget.spend(size)?;

        let reach = |last: usize, (&length, &stride): (&usize, &usize)| {
            last.checked_add(length.saturating_sub(1).checked_mul(stride)?)
        };
        let last = self.shape.iter().zip(&self.strides).try_fold(self.offset, reach);
        let is_inside = self.strides.len() == self.shape.len()
            && last.is_some_and(|last| last < storage.len() / width);
        ensure!(is_inside, "it lies outside its storage; save it again");
        // The stride of an axis of one element is never taken, and may be anything.
        let steps: Vec<isize> =
            self.strides.iter().map(|&stride| stride.min(storage.len()) as isize).collect();
        let mut bytes = Vec::with_capacity(size);
        // Nearly every weight lies in order, and a large one is far quicker to copy whole.
        let fit = |next: usize, (&length, &stride): (&usize, &usize)| {
            (stride == next).then(|| next.saturating_mul(length))
        };
        if !is_bfloat16
            && size > 0
            && self.shape.iter().zip(&self.strides).rev().try_fold(1, fit).is_some()
        {
            bytes.extend_from_slice(&storage[self.offset * width..][..size]);
            return Tensor::from_bytes(stored_as, self.shape.clone(), bytes);
        }
        for offset in strided_offsets(&self.shape, self.offset, &steps) {
            // bfloat16 is the upper half of a float32.
            bytes.extend_from_slice(if is_bfloat16 { &[0, 0] } else { &[] });
            bytes.extend_from_slice(&storage[offset * width..][..width]);
        }
        let data_type = if is_bfloat16 { DataType::F32 } else { stored_as };
        Tensor::from_bytes(data_type, self.shape.clone(), bytes)
    }
}

/// With whether it is bfloat16, which is stored as 16 plain bits.
pub fn element_type(storage_type: &str) -> Result<(DataType, bool)> {
    let data_type = match storage_type.trim_end_matches("Storage") {
        "Float" => DataType::F32,
        "Double" => DataType::F64,
        "Half" => DataType::F16,
        "BFloat16" => return Ok((DataType::U16, true)),
        "Long" => DataType::I64,
        "Int" => DataType::I32,
        "Short" => DataType::I16,
        "Char" => DataType::I8,
        "Byte" | "Bool" => DataType::U8,
        other => bail!("weights of the type {other} are not supported; save them as float32"),
    };
    Ok((data_type, false))
}
