//! Reading a node's inputs and attributes.

use crate::proto::{Attribute, Graph, Node};

impl Node {
    /// The operator's name, if it belongs to the standard domain.
    pub fn standard_op(&self) -> Option<&str> {
        matches!(self.domain.as_str(), "" | "ai.onnx").then_some(&self.op_type)
    }

    /// Such as `Gemm`, or `com.microsoft.FusedGemm`.
    pub fn qualified_op(&self) -> String {
        self.standard_op().map_or_else(|| format!("{}.{}", self.domain, self.op_type), String::from)
    }

    /// How an error names the node.
    pub fn subject(&self) -> String {
        format!("{} (node '{}')", self.qualified_op(), self.name)
    }

    /// An input, unless it was left out.
    pub fn input(&self, index: usize) -> Option<&str> {
        self.inputs.get(index).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    // Some writers leave a zero out, so an attribute that is there without a value is zero.
    pub fn int(&self, name: &str) -> Option<i64> {
        self.attribute(name).map(|attribute| attribute.int.unwrap_or(0))
    }

    pub fn float(&self, name: &str) -> Option<f32> {
        self.attribute(name).map(|attribute| attribute.float.unwrap_or(0.0))
    }

    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        self.attribute(name).map(|attribute| attribute.ints.as_slice())
    }

    pub fn string(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.attribute(name)?.string.as_deref()?).ok()
    }

    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes.iter().filter_map(|attribute| attribute.graph.as_deref())
    }

    pub(crate) fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut Graph> {
        self.attributes.iter_mut().filter_map(|attribute| attribute.graph.as_deref_mut())
    }

    /// Every value that the node reads, including those that its subgraphs take from outside.
    pub fn dependencies(&self) -> Vec<&str> {
        let own = self.inputs.iter().map(String::as_str).filter(|name| !name.is_empty());
        own.chain(self.subgraphs().flat_map(Graph::captured)).collect()
    }

    /// Whether the node, or one inside it, draws random numbers.
    pub fn samples(&self) -> bool {
        match self.standard_op() {
            Some("RandomNormal" | "RandomNormalLike" | "RandomUniform" | "RandomUniformLike")
            | Some("Multinomial" | "Bernoulli") => true,
            // Reading a model drops a `training_mode` that is false.
            Some("Dropout") => self.input(2).is_some(),
            _ => self.subgraphs().any(|graph| graph.nodes.iter().any(Node::samples)),
        }
    }
}
