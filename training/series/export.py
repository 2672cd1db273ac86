"""The network as two lean ONNX graphs, with all scaling folded into the weights."""

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from training.series import network as net
from training.series.tables import BANDS

Shapes = dict[str, list[int | str]]
node = helper.make_node


def encoder_graph(network: net.Network) -> onnx.ModelProto:
    """Pixels stay on the last axis until the last node, so that every loop is long."""
    weight, when_absent = network.expand.weight.split([len(net.INPUTS), len(BANDS)], dim=1)
    constants = {
        "one": torch.tensor(1.0),
        "darkest": torch.tensor(net.DARKEST),
        "brightest": torch.tensor(net.BRIGHTEST),
        "needs": net.NEEDS.T,
        "difference": net.FIRST - net.SECOND,
        "total": net.FIRST + net.SECOND,
        "expand": weight / net.SPREAD,
        "minus_centre": -net.CENTRE[:, None],
        "when_absent": when_absent,
        "expand_bias": network.expand.bias[:, None],
        "pass": net.PASS,
        "project": network.project.weight,
    }
    nodes = [
        # Absent bands switch off columns of the weights, which costs nothing per pixel.
        node("Sub", ["one", "present"], ["absent"]),
        node("Gemm", ["absent", "needs", "one"], ["unmet"], transA=1, alpha=-1.0),
        node("Relu", ["unmet"], ["usable"]),
        node("Mul", ["expand", "usable"], ["expand_usable"]),
        node("Mul", ["pass", "usable"], ["pass_usable"]),
        node("Gemm", ["when_absent", "absent", "expand_bias"], ["uncentred_bias"]),
        node("Gemm", ["expand_usable", "minus_centre", "uncentred_bias"], ["bias"]),
        # Per pixel.
        node("Clip", ["reflectance", "darkest", "brightest"], ["bands"]),
        node("MatMul", ["difference", "bands"], ["differences"]),
        node("MatMul", ["total", "bands"], ["totals"]),
        node("Div", ["differences", "totals"], ["indices"]),
        node("Concat", ["bands", "indices"], ["inputs"], axis=0),
        node("Gemm", ["expand_usable", "inputs", "bias"], ["expanded"]),
        node("Relu", ["expanded"], ["hidden"]),
        node("MatMul", ["pass_usable", "inputs"], ["plain"]),
        node("MatMul", ["project", "hidden"], ["learned"]),
        node("Concat", ["plain", "learned"], ["stacked"], axis=0),
        node("Transpose", ["stacked"], ["features"]),
    ]
    inputs: Shapes = {"reflectance": [len(BANDS), "N"], "present": [len(BANDS), 1], "day": [1, 1]}
    return _model("encoder", nodes, constants, inputs, {"features": ["N", net.FEATURES]})


def head_graph(network: net.Network) -> onnx.ModelProto:
    learned = network.project.out_features
    # A constant passes through both a maximum and a mean, so the encoder's last bias moves here.
    centre = torch.cat([net.PLAIN_CENTRE, -network.project.bias]).repeat(2)
    spread = torch.cat([net.PLAIN_SPREAD, torch.ones(learned)]).repeat(2)
    weight = network.first.weight / spread
    shortfall = -3 / net.ENOUGH_LOOKS
    constants = {
        "first": torch.block_diag(weight, shortfall[:, None]).T,
        "first_bias": torch.cat(
            [network.first.bias - weight @ centre, -shortfall * net.ENOUGH_LOOKS]
        ),
        "second": network.second.weight.T,
        "second_bias": network.second.bias,
        "decide": network.decide.weight,
        "decide_bias": network.decide.bias,
        "column": torch.tensor([-1, 1]),
    }
    nodes = [
        node("Gemm", ["pooled", "first", "first_bias"], ["first_sum"]),
        node("Relu", ["first_sum"], ["first_layer"]),
        node("Gemm", ["first_layer", "second", "second_bias"], ["second_sum"]),
        node("LeakyRelu", ["second_sum"], ["hidden"], alpha=net.LEAK),
        # ONNX Runtime is several times faster at one long row than at one long column.
        node("Gemm", ["decide", "hidden", "decide_bias"], ["row"], transB=1),
        node("Reshape", ["row", "column"], ["logit"]),
    ]
    outputs: Shapes = {"logit": ["N", 1], "hidden": ["N", net.HEAD_WIDTHS[-1]]}
    return _model("head", nodes, constants, {"pooled": ["N", 2 * net.FEATURES + 1]}, outputs)


def _model(
    name: str,
    nodes: list[onnx.NodeProto],
    constants: dict[str, Tensor],
    inputs: Shapes,
    outputs: Shapes,
) -> onnx.ModelProto:
    def declare(shapes: Shapes) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(k, TensorProto.FLOAT, v) for k, v in shapes.items()]

    weights = [
        numpy_helper.from_array(np.array(value.detach().numpy(), order="C"), key)
        for key, value in constants.items()
    ]
    graph = helper.make_graph(nodes, name, declare(inputs), declare(outputs), weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.checker.check_model(model, full_check=True)
    return model
