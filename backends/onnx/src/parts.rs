//! Counts the parts of an encoded message. Two bytes of a file can decode to hundreds.

use anyhow::{Result, ensure};
use prost::bytes::Bytes;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use crate::model::NotOnnx;

/// Nodes, attributes, weights, declared values and their axes, in one model.
const MAX_PARTS: usize = 1_000_000;

/// Of graphs in graphs. The decoder gives up a little deeper, and does not say why.
const MAX_NESTING: usize = 30;

const REMEDY: &str = "export a simpler graph";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    Tensor,
    ValueInfo,
    ValueType,
    TensorType,
    Shape,
    Leaf,
}

impl Part {
    /// The tags are those of [`crate::proto`].
    fn field(self, tag: u32) -> Option<Part> {
        use Part::*;
        Some(match (self, tag) {
            (Model, 7) | (Attribute, 6) => Graph,
            (Model, 25) => Function,
            (Graph, 1) | (Function, 7) => Node,
            (Node, 5) | (Function, 11) => Attribute,
            (Graph | Attribute, 5) => Tensor,
            (Graph, 11..=13) => ValueInfo,
            (ValueInfo, 2) => ValueType,
            (ValueType, 1) => TensorType,
            (TensorType, 2) => Shape,
            (Model, 8 | 14) | (Function, 9) | (Tensor, 13) | (Shape, 1) => Leaf,
            _ => return None,
        })
    }
}

#[derive(Default)]
pub(crate) struct Tally(usize);

impl Tally {
    /// Damage is an error here already: the decoder reads on past the end of a part that is too short.
    pub fn add(&mut self, part: Part, mut bytes: Bytes, nesting: usize) -> Result<()> {
        let nesting = nesting + usize::from(part == Part::Graph);
        ensure!(
            nesting <= MAX_NESTING,
            "its graphs nest deeper than the limit of {MAX_NESTING}; {REMEDY}"
        );
        self.0 += 1;
        ensure!(
            self.0 <= MAX_PARTS,
            "its nodes, attributes and tensors are over the limit of {MAX_PARTS}; {REMEDY}"
        );
        let damaged = |error: prost::DecodeError| NotOnnx(error.to_string());
        while !bytes.is_empty() {
            let (tag, wire_type) = decode_key(&mut bytes).map_err(damaged)?;
            let Some(field) = part.field(tag).filter(|_| wire_type == WireType::LengthDelimited)
            else {
                skip_field(wire_type, tag, &mut bytes, DecodeContext::default())
                    .map_err(damaged)?;
                continue;
            };
            let length = decode_varint(&mut bytes).map_err(damaged)?;
            ensure!(length <= bytes.len() as u64, NotOnnx("a part runs past its end".to_owned()));
            self.add(field, bytes.split_to(length as usize), nesting)?;
        }
        Ok(())
    }
}
