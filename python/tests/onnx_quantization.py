"""ONNX's quantization operators in terms of Tenon's."""

import onnx

import tenon


def counterpart(function):
    def run(call, x, scale, zero_point=None, output_dtype=0, **attributes):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(output_dtype).name if output_dtype else None
        return call(function, x, scale, zero_point, dtype=dtype, **attributes)

    return run


COUNTERPARTS = {
    "DequantizeLinear": counterpart(tenon.dequantize),
    "QuantizeLinear": counterpart(tenon.quantize),
}


def exclusion(case):
    levels = case.outputs[0] if case.op == "QuantizeLinear" else case.inputs[0]
    return None if levels.itemsize == 1 else "levels have 8 bits"
