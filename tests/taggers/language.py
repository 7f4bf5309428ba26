"""A small invented language, with ambiguous words, telling suffixes and ever more new words."""

import numpy as np

SUCCESSORS = {
    "": ["DET", "DET", "NAME", "NOUNS"],
    "DET": ["NOUN", "NOUN", "ADJ", "NOUNS"],
    "ADJ": ["NOUN", "NOUNS", "ADJ"],
    "NOUN": ["VERB", "VERB", "NOUN", "."],
    "NOUNS": ["VERB", "."],
    "NAME": ["VERB", "NAME", "."],
    "VERB": ["DET", "DET", "NAME", "NOUNS", "."],
}
ENDINGS = {
    "NOUN": ["", "", "er"],
    "NOUNS": ["s"],
    "VERB": ["", "s", "ed"],
    "ADJ": ["ed", "er", ""],
    "NAME": [""],
}


def invent(count: int, seed: int = 0) -> list[list[tuple[str, str]]]:
    random = np.random.default_rng(seed)

    def pick(options: list[str]) -> str:
        return options[random.integers(len(options))]

    def word(tag: str) -> str:
        if tag not in ENDINGS:
            return pick(["the", "a"]) if tag == "DET" else "."
        stem = "".join("bakimutelo"[int(digit)] for digit in str(random.zipf(1.3) % 10**6))
        return (stem.title() if tag == "NAME" else stem) + pick(ENDINGS[tag])

    sentences = []
    for _ in range(count):
        tags = [pick(SUCCESSORS[""])]
        while tags[-1] != ".":
            tags.append(pick(SUCCESSORS[tags[-1]]))
        sentences.append([(word(tag), tag) for tag in tags])
    return sentences


def words_of(sentences: list[list[tuple[str, str]]]) -> list[list[str]]:
    return [[word for word, _ in sentence] for sentence in sentences]


def as_columns(sentences: list[list[tuple[str, str]]]) -> str:
    return "".join("".join(f"{word}\t{tag}\n" for word, tag in sentence) + "\n" for sentence in sentences)


def percent_right(tags: list[list[str]], sentences: list[list[tuple[str, str]]]) -> float:
    pairs = zip(tags, sentences, strict=True)
    return 100 * np.mean([tag == gold for row, s in pairs for tag, (_, gold) in zip(row, s, strict=True)])
