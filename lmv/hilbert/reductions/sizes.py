"""Whether a model is solved exactly or on landmarks, and whether that fits in memory."""

from lmv.hilbert.model import HilbertModel, Pattern, Regulariser
from lmv.hilbert.reductions.blocks import Space
from lmv.hilbert.reductions.dense import SMALL
from lmv.hilbert.reductions.placement import Placement
from lmv.linalg.cache import Cache
from lmv.linalg.kronecker import kronecker_floats
from lmv.linalg.memory import affords_exact, require_memory

# Up to these, an exact fit takes at most about three times as long as one on landmarks.
EXACT_LABELS = 10_000
_EXACT_GRAPH = 6000
# The time on landmarks grows as rows × landmarks², and the memory as all functions' landmarks².
_LANDMARKS = 2000
_LANDMARKS_OF_MANY = 1000
_MANY_ROWS = 50_000
_LANDMARKS_IN_ALL = 6000
_ROWS_A_LANDMARK = 4  # with fewer, landmarks would save little
_LANDMARK_SQUARES = 6


def landmark_count(
    model: HilbertModel,
    pattern: Pattern,
    setting: Regulariser,
    landmarks: int | str | None,
    cache: Cache,
) -> int:
    """The number of landmarks that the keyword stands for, with 0 for an exact fit.

    A fit too large for the memory is refused. Of the setting, it matters only which γ are 0.
    """
    rows = model.sample.n_rows
    auto = isinstance(landmarks, str)
    if model.size <= SMALL and (auto or not landmarks):
        return 0
    placement = cache(Placement, model, pattern, setting.gamma_w > 0)
    spaces = [labelled.block.space for labelled in placement.labelled_blocks]
    floats = _exact_floats(placement, setting)
    side = placement.side
    if setting.supervised and all(labelled.is_grid for labelled in placement.labelled_blocks):
        floats = sum(kronecker_floats(labelled.known) for labelled in placement.labelled_blocks)
        side = max(len(labelled.sites) for labelled in placement.labelled_blocks)
    if auto:
        sites = 0 if setting.supervised else max(len(space.rows) for space in spaces)
        quick = side <= EXACT_LABELS and sites <= _EXACT_GRAPH
        functions = model.sample.n_views * max(len(space.functions) for space in spaces)
        most = _LANDMARKS if rows <= _MANY_ROWS else _LANDMARKS_OF_MANY
        most = min(most, _LANDMARKS_IN_ALL // functions, rows // _ROWS_A_LANDMARK)
        landmarks = 0 if quick and affords_exact(floats) else most
    # With every row a landmark the problem is the exact one, whose factors round less.
    count = int(landmarks) if landmarks and int(landmarks) < rows else 0
    what = f"An exact fit of {rows:,} rows with {len(pattern.rows):,} labels"
    remedy = "Set landmarks to 'auto' if the model takes them, or use fewer rows."
    remedy += " A gamma_w of 0 needs less too." if setting.gamma_w else ""
    if count:
        floats = _LANDMARK_SQUARES * max(_basis_size(space, count) for space in spaces) ** 2
        what = f"A fit with {count:,} landmarks for each function"
        remedy = "Use fewer landmarks."
    require_memory(floats, what, remedy)
    return count


def _exact_floats(placement: Placement, setting: Regulariser) -> float:
    if setting.supervised:
        return placement.floats
    # Each view holds Φ and C, and with γ_B a smoother. Factoring one needs three more matrices.
    squares = placement.model.sample.n_views * (3 if setting.gamma_b else 2) + 3
    floats = []
    for labelled in placement.labelled_blocks:
        sites = len(labelled.block.space.rows)
        floats.append(sites * (squares * sites + 2 * len(labelled.sites)))
    return placement.floats + max(floats)


def _basis_size(space: Space, count: int) -> int:
    return sum(min(count * len(space.functions), len(sites)) for sites in space.members)
