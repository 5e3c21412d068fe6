//! The shapes of the `Attention` operator.

use anyhow::{Result, bail, ensure};
use rldb_tensor::DataType;

use super::operands::lengths;
use super::{Fact, Operands, broadcast_shape};

/// The sizes of an `Attention` node, whose inputs have been checked against each other.
pub struct Heads {
    pub batch: usize,
    pub query_heads: usize,
    /// The heads of the keys and of the values. Their number divides `query_heads`.
    pub key_heads: usize,
    pub queries: usize,
    /// The number of keys, the past ones included.
    pub keys: usize,
    pub past_keys: usize,
    pub key_size: usize,
    pub value_size: usize,
}

impl Heads {
    pub const MASK: usize = 3;
    pub const PAST_KEYS: usize = 4;
    pub const PAST_VALUES: usize = 5;
    /// The input that says how many keys of each batch row are not padding.
    pub const KEY_COUNTS: usize = 6;

    pub fn of(operands: &Operands<'_>) -> Result<Heads> {
        let first = operands.required(0)?;
        let by_head = |index, attribute| {
            let input = operands.required(index)?;
            let heads = lengths(&[operands.node.int(attribute).unwrap_or(0)])?[0];
            ensure!(input.shape.len() == first.shape.len(), "its inputs differ in rank");
            ensure!(input.data_type.is_float(), "it is not supported on {}", input.data_type);
            match input.shape[..] {
                [batch, own, length, size] if heads == 0 || heads == own => {
                    Ok([batch, own, length, size])
                }
                [batch, length, width] if heads > 0 && width % heads == 0 => {
                    Ok([batch, heads, length, width / heads])
                }
                _ => bail!("{:?} does not suit {attribute}={heads}", input.shape),
            }
        };
        let [batch, query_heads, queries, key_size] = by_head(0, "q_num_heads")?;
        let (key, value) = (by_head(1, "kv_num_heads")?, by_head(2, "kv_num_heads")?);
        let [_, key_heads, new_keys, value_size] = value;
        let agree = key == [batch, key_heads, new_keys, key_size] && value[0] == batch;
        ensure!(agree, "its keys {key:?} and values {value:?} do not suit its queries");
        let divides = key_heads > 0 && query_heads % key_heads == 0;
        ensure!(divides, "{query_heads} heads of queries cannot share {key_heads} of keys");

        let past = operands.optional(Heads::PAST_KEYS);
        let past_keys = past.and_then(|past| past.shape.get(2).copied()).unwrap_or(0);
        if past.or(operands.optional(Heads::PAST_VALUES)).is_some() {
            for (index, size) in [(Heads::PAST_KEYS, key_size), (Heads::PAST_VALUES, value_size)] {
                let shape = [batch, key_heads, past_keys, size];
                ensure!(
                    operands.required(index)?.shape == shape,
                    "input {index} must be {shape:?}"
                );
            }
        }
        if let Some(counts) = operands.optional(Heads::KEY_COUNTS) {
            let fits = past.is_none() && counts.data_type == DataType::I64;
            ensure!(fits && counts.shape == [batch], "its nonpad_kv_seqlen does not fit");
        }
        let keys = past_keys + new_keys;
        let heads =
            Heads { batch, query_heads, key_heads, queries, keys, past_keys, key_size, value_size };
        let scores = Fact::variable(DataType::Bool, heads.scores().to_vec())?.shape;
        if let Some(mask) = operands.optional(Heads::MASK) {
            // A mask may be shorter than the keys, and hides the rest of them.
            let fits = mask.shape.split_last().is_some_and(|(&last, others)| {
                last <= keys
                    && broadcast_shape(others, &scores[..3]).is_ok_and(|s| s == scores[..3])
            });
            ensure!(fits, "its mask {:?} does not fit {scores:?}", mask.shape);
        }
        Ok(heads)
    }

    /// The shape of the scores.
    pub fn scores(&self) -> [usize; 4] {
        [self.batch, self.query_heads, self.queries, self.keys]
    }
}

pub(super) fn infer(operands: &Operands<'_>) -> Result<Vec<Fact>> {
    let (heads, queries) = (Heads::of(operands)?, operands.required(0)?);
    let Heads { batch, query_heads, key_heads, keys, key_size, value_size, .. } = heads;
    let result = match queries.shape.len() {
        3 => vec![batch, heads.queries, query_heads * value_size],
        _ => vec![batch, query_heads, heads.queries, value_size],
    };
    Ok(vec![
        Fact::variable(queries.data_type, result)?,
        Fact::variable(queries.data_type, vec![batch, key_heads, keys, key_size])?,
        Fact::variable(operands.required(2)?.data_type, vec![batch, key_heads, keys, value_size])?,
        Fact::variable(queries.data_type, heads.scores().to_vec())?,
    ])
}
