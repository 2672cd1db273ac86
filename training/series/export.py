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
    """Pixels stay on the last axis until the last product, so that every loop is long."""
    weight, when_absent = network.expand.weight.split([len(net.INPUTS), len(BANDS)], dim=1)
    learned = network.project.out_features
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
        "pass": torch.cat([net.PASS, torch.zeros(learned, len(net.INPUTS))]),
        "project": torch.cat(
            [torch.zeros(net.ENCODER_WIDTH, len(net.PLAIN)), network.project.weight.T], 1
        ),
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
        node("Gemm", ["inputs", "pass_usable"], ["plain"], transA=1, transB=1),
        node("Gemm", ["hidden", "project", "plain"], ["features"], transA=1),
    ]
    inputs: Shapes = {"reflectance": [len(BANDS), "N"], "present": [len(BANDS), 1], "day": [1, 1]}
    return _model("encoder", nodes, constants, inputs, {"features": ["N", net.FEATURES]})


def head_graph(network: net.Network) -> onnx.ModelProto:
    learned = network.project.out_features
    # A constant passes through both a maximum and a mean, so the encoder's last bias moves here.
    centre = torch.cat([net.PLAIN_CENTRE, -network.project.bias]).repeat(2)
    spread = torch.cat([net.PLAIN_SPREAD, torch.ones(learned)]).repeat(2)
    weight = network.first.weight[:, :-1] / spread
    constants = {
        "count_column": torch.tensor([2 * net.FEATURES]),
        "first": torch.cat([weight, torch.zeros(len(weight), 1)], dim=1).T,
        "per_scarcity": 4 * network.first.weight[:, -1:].T,
        "first_bias": network.first.bias - weight @ centre,
        "second": network.second.weight.T,
        "second_bias": network.second.bias,
        "decide": network.decide.weight.T,
        "decide_bias": network.decide.bias,
        "one": torch.tensor(1.0),
    }
    nodes = [
        node("Gather", ["pooled", "count_column"], ["count"], axis=1),
        node("Max", ["count", "one"], ["looks"]),
        node("Sqrt", ["looks"], ["root"]),
        node("Reciprocal", ["root"], ["scarcity"]),
        node("Gemm", ["scarcity", "per_scarcity", "first_bias"], ["bias"]),
        node("Gemm", ["pooled", "first", "bias"], ["first_sum"]),
        node("Relu", ["first_sum"], ["first_layer"]),
        node("Gemm", ["first_layer", "second", "second_bias"], ["second_sum"]),
        node("Relu", ["second_sum"], ["hidden"]),
        node("Gemm", ["hidden", "decide", "decide_bias"], ["logit"]),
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
