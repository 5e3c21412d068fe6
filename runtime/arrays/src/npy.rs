//! NumPy's format for one array.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use rldb_tensor::{DataType, Tensor, checked_size};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;
/// An array of numbers needs two. The header's parser takes exponential time over nested ones.
const MAX_HEADER_BRACKETS: usize = 4;

/// `budget` is how many bytes of data may still be read.
pub fn read(mut source: impl Read, budget: &mut usize) -> Result<Tensor> {
    let header = read_header(&mut source)?;
    let DType::Plain(stored) = header.dtype() else {
        bail!("it has named fields; save a plain array of numbers");
    };
    let is_stored_type = |data_type: &DataType| {
        kind(*data_type) == stored.type_char()
            && data_type.size_bytes() as u64 == stored.size_field()
    };
    let data_type = DataType::ALL.iter().copied().find(is_stored_type).with_context(|| {
        format!("it holds '{stored}' values, not floats, integers or bools; save a plain array of numbers")
    })?;
    let mut shape: Vec<usize> = header.shape().iter().map(|&length| length as usize).collect();
    let size = checked_size(data_type, &shape)?;
    *budget = budget.checked_sub(size).context("the file's arrays are over the limit of 2 GiB")?;
    // One byte more, so that a zip entry reaches its end and checks its checksum.
    let mut bytes = Vec::new();
    source.take(size as u64 + 1).read_to_end(&mut bytes).context("it is damaged; copy it again")?;
    ensure!(bytes.len() >= size, "it ends after {} of {size} bytes; copy it again", bytes.len());
    bytes.truncate(size);
    if stored.endianness() == Endianness::Big {
        bytes.chunks_exact_mut(data_type.size_bytes()).for_each(<[u8]>::reverse);
    }
    if data_type == DataType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    if header.order() == Order::C {
        return Tensor::from_bytes(data_type, shape, bytes);
    }
    shape.reverse();
    let reversed: Vec<usize> = (0..shape.len()).rev().collect();
    Tensor::from_bytes(data_type, shape, bytes)?.transposed(&reversed)
}

fn read_header(source: &mut impl Read) -> Result<NpyHeader> {
    const DAMAGED: &str = "its header is cut short or damaged; save it again";
    let mut header = Vec::new();
    let mut extend = |header: &mut Vec<u8>, count: usize| {
        let start = header.len();
        header.resize(start + count, 0);
        source.read_exact(&mut header[start..]).context(DAMAGED).map(|()| start)
    };
    extend(&mut header, MAGIC.len() + 2)?;
    let length_bytes = if header[MAGIC.len()] == 1 { 2 } else { 4 };
    let start = extend(&mut header, length_bytes)?;
    let length =
        header[start..].iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
    ensure!(length <= MAX_HEADER_BYTES, DAMAGED);
    let start = extend(&mut header, length)?;
    let text = &header[start..];
    let brackets = text.iter().filter(|byte| b"([{".contains(byte)).count();
    ensure!(brackets <= MAX_HEADER_BRACKETS, "it has named fields; save a plain array of numbers");
    // npyz multiplies the shape out unchecked.
    let numbers = text.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let mut numbers = numbers.map(|digits| str::from_utf8(digits).ok()?.parse::<u64>().ok());
    let product = numbers.try_fold(1u64, |product, number| product.checked_mul(number?.max(1)));
    ensure!(product.is_some(), "its shape is over the limit of 2 GiB");
    NpyHeader::from_reader(&header[..]).context(DAMAGED)
}

fn kind(data_type: DataType) -> TypeChar {
    match data_type {
        DataType::Bool => TypeChar::Bool,
        DataType::U8 | DataType::U16 | DataType::U32 | DataType::U64 => TypeChar::Uint,
        _ if data_type.is_float() => TypeChar::Float,
        _ => TypeChar::Int,
    }
}

/// npyz writes only element types that are known when it is compiled.
pub fn write(tensor: &Tensor) -> Vec<u8> {
    let (kind, size) = (kind(tensor.data_type()).to_str(), tensor.data_type().size_bytes());
    let shape: String = tensor.shape().iter().map(|length| format!("{length}, ")).collect();
    let order = if size == 1 { '|' } else { '<' };
    let header =
        format!("{{'descr': '{order}{kind}{size}', 'fortran_order': False, 'shape': ({shape})}}");
    let prefix = MAGIC.len() + 4;
    let length = (prefix + header.len() + 1).next_multiple_of(64) - prefix;
    let header = format!("{header:<0$}\n", length - 1);
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), header.as_bytes(), tensor.bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(header: &str, data: &[u8]) -> Result<Tensor> {
        let header = format!("{header}\n");
        let file = [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), data];
        read(&file.concat()[..], &mut (1 << 30))
    }

    fn refusal(descr: &str, shape: &str) -> String {
        let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}");
        format!("{:#}", decode(&header, &[0; 8]).unwrap_err())
    }

    #[test]
    fn every_type_comes_back_as_it_was_written() {
        for &data_type in DataType::ALL {
            let tensor = Tensor::from_f64(data_type, &[2, 1], [0.0, 1.0]).unwrap();
            assert_eq!(read(&write(&tensor)[..], &mut 99).unwrap(), tensor);
        }
    }

    #[test]
    fn fortran_order_and_big_endian_are_converted() {
        let header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }";
        let tensor = decode(header, &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6]).unwrap();
        assert_eq!((tensor.shape(), tensor.to_i64()), (&[2, 3][..], vec![1, 2, 3, 4, 5, 6]));
    }

    #[test]
    fn what_is_not_a_whole_array_of_numbers_is_refused() {
        assert!(refusal("'|O'", "(1,)").contains("plain array of numbers"));
        assert!(refusal("'<f4'", "(3,)").contains("ends after 8 of 12 bytes"));
        assert!(refusal("'<f4'", "(4294967296, 4294967296)").contains("limit"));
        assert!(refusal(&"[".repeat(200), "(1,)").contains("plain array of numbers"));
    }
}
