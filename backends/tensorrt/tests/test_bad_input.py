"""What the plugin refuses by itself, for a host that checks nothing. Memory and time are capped."""

import os
import resource
import subprocess
import sys

import graphs
from support import WithPlugin

LOAD = """
import sys, pathlib, host
path = pathlib.Path(sys.argv[1])
try:
    host.Model(path.read_bytes()) if path.suffix == ".onnx" else host.Model(location=path)
except host.RefusalError as refusal:
    print(refusal)
"""


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


class BadInput(WithPlugin):
    def refusal_of(self, path):
        command, here = [sys.executable, "-B", "-c", LOAD, path], os.path.dirname(__file__)
        return subprocess.check_output(command, cwd=here, preexec_fn=cap, text=True)

    def refusal_of_graph(self, graph):
        (self.folder / "a.onnx").write_bytes(graph)
        return self.refusal_of(self.folder / "a.onnx")

    def test_uint8_is_seen_past_another_operator_and_an_unset_output_dtype(self):
        unset = graphs.integer_attribute("output_dtype", 0)
        for graph in (
            graphs.quantized(graphs.UINT8, between="Transpose"),
            graphs.quantized(None, between="Transpose"),
            graphs.quantized(None, attributes=unset),
        ):
            self.assertIn("'down' (QuantizeLinear) works in UINT8", self.refusal_of_graph(graph))

    def test_a_node_with_a_great_many_inputs_and_attributes_is_read_in_one_pass(self):
        to = graphs.integer_attribute("to", graphs.UINT8)
        many = graphs.node("many", "Cast", ["observation"] * 200_000, "x", to * 200_000)
        graph = graphs.model(many, graphs.node("up", "DequantizeLinear", ["x"], "action"))
        self.assertIn("'up' (DequantizeLinear) works in UINT8", self.refusal_of_graph(graph))

    def test_a_graph_of_millions_of_nodes_is_refused(self):
        graph = graphs.model(graphs.field(1, "") * 20_000_000)
        self.assertIn("over 4000000 nodes and tensors", self.refusal_of_graph(graph))

    def test_an_engine_file_over_the_limit_is_not_read(self):
        with open(self.folder / "a.engine", "wb") as sparse:
            sparse.truncate(2**32 + 1)
        self.assertIn("a.engine is over 4 GB", self.refusal_of(self.folder / "a.engine"))
