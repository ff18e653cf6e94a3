"""Scalar, operator-valued and localised kernels."""

from lmv.kernels.base import Kernel, Product, Scaled, Sum, as_kernel, as_points, feature_map
from lmv.kernels.interval import Brownian, Wendland
from lmv.kernels.localised import Cells
from lmv.kernels.operators import MatrixFunction, OperatorKernel, PerOutput, Separable
from lmv.kernels.radial import Exponential, Gaussian

__all__ = [
    "Brownian",
    "Cells",
    "Exponential",
    "Gaussian",
    "Kernel",
    "MatrixFunction",
    "OperatorKernel",
    "PerOutput",
    "Product",
    "Scaled",
    "Separable",
    "Sum",
    "Wendland",
    "as_kernel",
    "as_points",
    "feature_map",
]
