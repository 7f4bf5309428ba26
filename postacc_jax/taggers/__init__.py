"""Tagged corpora, two trigram HMM taggers, and adapters for other taggers."""

from postacc_jax.taggers.corpus import Corpus, Text
from postacc_jax.taggers.external import CrfSuite, ShellTagger
from postacc_jax.taggers.merialdo import Merialdo
from postacc_jax.taggers.reading import read_corpus, read_tag_map
from postacc_jax.taggers.reestimation import Reestimation, baum_welch
from postacc_jax.taggers.thede_harper import ThedeHarper

__all__ = [
    "Corpus",
    "CrfSuite",
    "Merialdo",
    "Reestimation",
    "ShellTagger",
    "Text",
    "ThedeHarper",
    "baum_welch",
    "read_corpus",
    "read_tag_map",
]
