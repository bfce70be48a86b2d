"""Models in files: fastsmo's own format, LIBSVM's, and ONNX."""

from fastsmo.io._archive import load, save
from fastsmo.io._libsvm_reader import read_libsvm_model
from fastsmo.io._libsvm_writer import write_libsvm_model
from fastsmo.io._onnx_pipelines import to_onnx

__all__ = ["load", "read_libsvm_model", "save", "to_onnx", "write_libsvm_model"]
