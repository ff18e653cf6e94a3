"""Scalar, operator-valued and localised kernels."""

from lmv.kernels.base import Kernel, Product, Scaled, Sum, as_kernel, as_points, feature_map
from lmv.kernels.diffusion import Diffusion
from lmv.kernels.hierarchical import Drawn, Hierarchical
from lmv.kernels.interval import Brownian, Wendland
from lmv.kernels.localised import Cells
from lmv.kernels.mapped import Joint, Logarithmic, Mapped
from lmv.kernels.operators import MatrixFunction, OperatorKernel, PerOutput, Separable
from lmv.kernels.radial import Exponential, Gaussian, Matern
from lmv.kernels.simple import Additive, Constant, Linear, Nugget

__all__ = [
    "Additive",
    "Brownian",
    "Cells",
    "Constant",
    "Diffusion",
    "Drawn",
    "Exponential",
    "Gaussian",
    "Hierarchical",
    "Joint",
    "Kernel",
    "Linear",
    "Logarithmic",
    "Mapped",
    "Matern",
    "MatrixFunction",
    "Nugget",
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
