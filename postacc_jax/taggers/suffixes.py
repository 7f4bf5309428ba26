"""The endings of words, numbered apart for each shape of word."""

import numpy as np
import pyarrow as arrow
import pyarrow.compute as compute
from jaxtyping import Int

from postacc_jax.taggers.corpus import Strings

LONGEST = 4
_SHAPES = (r"^\p{Lu}", r"\p{N}", r".-.", r"\p{Ll}")  # capitalised, digit, hyphen, small letter


def _endings(forms: Strings) -> arrow.Array:
    """For every form: a root that all share, then its shape, the shape with its last letter, and so on."""
    words = arrow.array(forms, arrow.string())
    shapes = sum(
        compute.match_substring_regex(words, pattern).to_numpy(zero_copy_only=False) * (1 << bit)
        for bit, pattern in enumerate(_SHAPES)
    )
    prefix = arrow.array(shapes).cast(arrow.string())
    lower = compute.utf8_lower(words)
    endings = [arrow.repeat("", len(words)), prefix]
    for length in range(1, LONGEST + 1):
        ending = compute.utf8_slice_codeunits(lower, -length)
        endings.append(compute.binary_join_element_wise(prefix, str(length), ending, " "))
    return arrow.concat_arrays(endings)


class Suffixes:
    """The suffixes of a corpus's forms, as a tree: the root, the shape, then up to `LONGEST` letters."""

    def __init__(self, forms: Strings) -> None:
        encoded = _endings(forms).dictionary_encode()
        self._known = encoded.dictionary
        self.of_corpus: Int[np.ndarray, "depth form"] = encoded.indices.to_numpy().reshape(LONGEST + 2, -1)

    def __len__(self) -> int:
        return len(self._known)

    def find(self, forms: Strings) -> Int[np.ndarray, "depth form"]:
        """The suffixes of any forms. One that the corpus lacks gets the spare number `len(self)`."""
        found = compute.index_in(_endings(forms), self._known).fill_null(len(self))
        return found.to_numpy().reshape(LONGEST + 2, -1)
