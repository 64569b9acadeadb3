"""What one version of an agent allows that another does not.

`lockstep` follows both graphs at once, to show that each run of the one is a run of the other.
Where it cannot, `runs` looks for a run, which counts once `script` has put it to both real gates.
"""

from stategate.errors import import_extra
from stategate.proof.comparison.report import Comparison, Difference
from stategate.proof.comparison.versions import Version

__all__ = ["Comparison", "Difference", "Version", "compare"]


def compare(old: Version, new: Version) -> Comparison:
    import_extra("z3", "proofs")
    from stategate.proof.comparison.differences import comparison_of

    return comparison_of(old, new)
