"""What one version of an agent allows that another does not.

`lockstep` follows both graphs at once, to show that each run of the one is a run of the other.
Where it cannot, `runs` looks for a run, which counts once `script` has put it to both real gates.
"""

from stategate.proof.comparison.differences import compare
from stategate.proof.comparison.report import Comparison, Difference
from stategate.proof.comparison.versions import Version

__all__ = ["Comparison", "Difference", "Version", "compare"]
