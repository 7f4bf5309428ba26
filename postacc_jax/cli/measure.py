"""`postacc measure`."""

import argparse
from typing import Any

from postacc_jax.cli.options import number, numbers
from postacc_jax.errors import InputError
from postacc_jax.wording import printable

SUMMARY = "Measure a tagger's learning curve on a tagged corpus, and say what more annotation will buy."
EXAMPLES = """\
  postacc measure corpus.conllu --tagger thede-harper --kernel 5000 --step 5000 --folds 10 --out curve.csv
  postacc measure brown/ --min-gain 1 --tag-map universal.tsv --at 2m,5m --unit-cost 0.05
  postacc measure corpus.tsv --train-command './fit {train} {model}' --tag-command './tag {model} {input}'"""

_SCHEME = (
    "kernel step max_size folds first_folds split seed tag_map threshold min_gain unit_cost out force resume"
)
_SPLITS = {"documents": "whole documents", "blocks": "contiguous blocks", "sentences": "shuffled sentences"}


def _whole(text: str) -> int:
    value = number(text)
    if not value.is_integer() or (text[-4:-3] == "." and text[-3:].isdigit()):  # 5.000 may mean 5000
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(value)


def _columns(text: str) -> list[int]:
    return [_whole(part) for part in text.split(",")]


def _sizes(text: str) -> list[float]:
    sizes = numbers(text)
    if not all(0 < size < float("inf") for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} must be sizes above 0")
    return sizes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", nargs="+", metavar="CORPUS", help="files or folders, gzipped or not")
    add = parser.add_argument_group("reading the corpus").add_argument
    add("--format", choices=["conllu", "columns", "slash"], help="default: from each file's first lines")
    add("--tags", choices=["upos", "xpos"], default="upos", help="CoNLL-U's column of tags (default: upos)")
    add("--columns", type=_columns, metavar="WORD,TAG", help="their numbers, in a file with over two columns")
    add("--encoding", default="utf-8", help="default: utf-8")
    add("--tag-map", metavar="FILE", help="lines of a fine and a coarse tag; measures both tag sets")

    add = parser.add_argument_group("the tagger").add_argument
    add("--tagger", help="thede-harper (the default), merialdo, crfsuite or module:name")
    add("--decoder", choices=["viterbi", "posterior"], help="of the HMM taggers (default: viterbi)")
    add("--candidates", type=_whole, metavar="N", help="the most tags that they try for a word (default: 8)")
    add("--floor", type=number, metavar="SHARE", help="nor those under this share of its likeliest (0.01)")
    add("--train-command", metavar="COMMAND", help="your own tagger: reads {train}, and writes {model}")
    add("--tag-command", metavar="COMMAND", help="reads {model} and {input}; prints, or writes {output}")

    add = parser.add_argument_group("the scheme").add_argument
    add("--kernel", type=_whole, default=5000, metavar="WORDS", help="the first size (default: 5000)")
    add("--step", type=_whole, default=5000, metavar="WORDS", help="between sizes (default: 5000)")
    add("--max-size", type=_whole, metavar="WORDS", help="the last size (default: all the training text)")
    add("--folds", type=_whole, default=10, metavar="K", help="default: 10")
    add("--first-folds", type=_whole, metavar="N", help="measure only N of the folds")
    add("--split", choices=["auto", *_SPLITS], default="auto", help="auto: documents, or else blocks")
    add("--seed", type=_whole, default=0, help="of the shuffles (default: 0)")

    add = parser.add_argument_group("stopping early, and output").add_argument
    add("--min-gain", type=number, metavar="POINTS", help="stop once a doubling is forecast to gain less")
    add("--threshold", type=number, metavar="DEGREES", help="or at the paper's CLevel for this slope")
    add("--at", type=_sizes, metavar="WORDS,..", help="sizes to forecast (default: 2 and 4 times the corpus)")
    add("--unit-cost", type=number, metavar="MONEY", help="the price of a word beyond the corpus")
    add("--out", default="curve.csv", metavar="FILE", help="the curve (default: curve.csv)")
    add("--force", action="store_true", help="start afresh, and replace existing output")
    add("--resume", action="store_true", help="go on with unfinished work although the tagger has changed")


def _tagger(arguments: argparse.Namespace) -> Any:
    from dataclasses import replace

    from postacc_jax.measure import find_tagger
    from postacc_jax.taggers import HmmTagger, ShellTagger

    commands = arguments.train_command, arguments.tag_command
    if any(commands) and (arguments.tagger or not all(commands)):
        raise InputError("give both --train-command and --tag-command, and no --tagger")
    tagger = ShellTagger(*commands) if any(commands) else find_tagger(arguments.tagger or "thede-harper")
    given = {n: v for n in ("decoder", "candidates", "floor") if (v := getattr(arguments, n)) is not None}
    if given and not isinstance(tagger, HmmTagger):
        raise InputError(f"--{next(iter(given))} is for thede-harper and merialdo only")
    return replace(tagger, **given) if given else tagger


def run(arguments: argparse.Namespace) -> None:
    from postacc_jax.measure import measure_curve
    from postacc_jax.taggers import read_corpus

    tagger = _tagger(arguments)
    how = {name: getattr(arguments, name) for name in ("format", "tags", "columns", "encoding")}
    corpus = read_corpus(arguments.corpus, **how)
    print(printable(str(corpus)), flush=True)
    scheme = {name: getattr(arguments, name) for name in _SCHEME.split()}
    result = measure_curve(corpus, tagger, progress=True, **scheme)
    resumed = f"; {result.resumed:,} runs resumed" if result.resumed else ""
    folds = f"{result.folds} of {arguments.folds} folds of {_SPLITS[result.split]}"
    print(printable(f"wrote {arguments.out}: {result.levels:,} levels, {folds}{resumed}"), flush=True)
    print("", result.summary(arguments.at), "", sep="\n")
    print(
        f"to price more words with postacc forecast or compare, add --have {result.corpus_size}: "
        "the curve ends short of the corpus"
    )
