"""The numbers that say when a study's stored fits are out of date.

They are part of each fit's file name, and the release is not. So an upgrade keeps every fit whose
numbers it leaves alone.
"""

import pkgutil

from everyprobe.study.spec import LearnerSpec

# Raise a learner's number when the same settings, rows and seed would give other features: a new
# default, loss, schedule or first weights. After a change to shared training code, raise the number
# of every learner that it reaches. A change in speed or in wording needs nothing.
LEARNER_RECIPES = {
    "GCL": 1,
    "InfoNCE": 1,
    "PCL": 1,
    "Reconstructor": 1,
    "SegmentFlow": 2,
    "Smoother": 1,
    "TCL": 1,
}

# A stored fit holds scores too. Raise one of these when that kind of study draws its rows or scores
# its fits differently, or stores another figure. Every fit of that kind is then done again. The
# pretext study scores with the smoother and the two-step learner, so a change to those counts.
SWEEP_REVISION = 0
PRETEXT_REVISION = 0


def recipe_of(learner: LearnerSpec, revision: int) -> str:
    """The learner's recipe number and the study's revision, as they enter a fit's key.

    A user's subclass of one of our learners has that learner's number. Any other estimator has 1,
    and `source_digest` tells when it changes. The first recipe reads "0.1.0", which is what the
    fits of release 0.1.0 are keyed by.
    """
    classes = getattr(pkgutil.resolve_name(learner.estimator), "__mro__", ())
    ours = [cls.__name__ for cls in classes if cls.__module__.startswith("everyprobe.")]
    number = next((LEARNER_RECIPES[name] for name in ours if name in LEARNER_RECIPES), 1)
    return f"0.{number}.{revision}"
