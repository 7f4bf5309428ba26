"""Tagged corpora, two trigram HMM taggers, and adapters for other taggers."""

from postacc_jax.taggers.corpus import Corpus, Sentence, Text
from postacc_jax.taggers.counts import Counts, Index, Spellings
from postacc_jax.taggers.external import CrfSuite, ShellTagger
from postacc_jax.taggers.hmm_tagger import HmmTagger
from postacc_jax.taggers.lattice import decode
from postacc_jax.taggers.merialdo import Merialdo
from postacc_jax.taggers.reading import Source, read_corpus, read_tag_map
from postacc_jax.taggers.reestimation import Reestimation, baum_welch
from postacc_jax.taggers.thede_harper import ThedeHarper

__all__ = [
    "Corpus",
    "Counts",
    "CrfSuite",
    "HmmTagger",
    "Index",
    "Merialdo",
    "Reestimation",
    "Sentence",
    "ShellTagger",
    "Source",
    "Spellings",
    "Text",
    "ThedeHarper",
    "baum_welch",
    "decode",
    "read_corpus",
    "read_tag_map",
]
