"""The abbreviations that pages use, spelled out."""

import re

_MEANINGS = {
    "TCL": "time-contrastive learning",
    "PCL": "permutation-contrastive learning",
    "GCL": "generalized contrastive learning",
    "InfoNCE": "a contrastive loss on pairs, after noise-contrastive estimation",
    "ICA": "independent component analysis",
    "MCC": "the mean correlation coefficient between each source and its matched feature",
    "RDC": "the randomized dependence coefficient, a correlation that need not be linear",
    "DCI": "disentanglement, completeness and informativeness",
    "MIG": "the mutual information gap",
    "SAP": "separated attribute predictability",
    "CKA": "centred kernel alignment",
}


def spelled_out(text: str) -> str:
    """A sentence for each abbreviation that occurs in the text as a word, in either case."""
    words = set(re.findall("[a-z]+", text.lower()))
    return " ".join(
        f"{short} is {meaning}." for short, meaning in _MEANINGS.items() if short.lower() in words
    )
