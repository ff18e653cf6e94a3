from . import kernels as kernels
from . import losses as losses
from .admissibility.assumptions import check_admissibility as check_admissibility
from .admissibility.lebesgue import lebesgue_constant as lebesgue_constant
from .admissibility.search import find_counterexample as find_counterexample
from .admissibility.verdict import LebesgueCheck as LebesgueCheck
from .banach.spaces import BanachSpace as BanachSpace
from .errors import InputError as InputError
from .estimators import FunctionalRegressor as FunctionalRegressor
from .estimators import GroupLassoRegressor as GroupLassoRegressor
from .estimators import LocalisedRegressor as LocalisedRegressor
from .estimators import MultiviewClassifier as MultiviewClassifier
from .estimators import MultiviewRegressor as MultiviewRegressor
from .estimators import ToyRegressor as ToyRegressor
from .estimators.first_batch import first_batch as first_batch
from .hilbert.graphs import Graph as Graph
from .hilbert.problem import Problem as Problem
from .hilbert.solve import solve as solve
from .losses import Loss as Loss
from .pipeline.store.model import load_model as load_model
from .pipeline.study.generators import Generator as Generator
from .solution import Solution as Solution
from .solution import Status as Status

__version__: str
