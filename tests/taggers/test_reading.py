"""Corpora and tag maps, as they are really saved."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postacc_jax.errors import InputError
from postacc_jax.taggers import read_corpus, read_tag_map

from .language import as_columns

SENTENCES = [[("Café", "N"), ("#", "SYM"), ("1/2", "NUM"), ('"', "P")], [("NA", "N"), (",", ",")]]
COLUMNS = as_columns(SENTENCES)
SLASH = '\tCafé/N #/SYM 1/2/NUM "/P\n\n\nNA/N ,/,\n'


def row(number, word, upos="_", xpos="_"):
    return f"{number}\t{word}\t_\t{upos}\t{xpos}\t_\t_\t_\t_\t_\n"


CONLLU = (
    "# newdoc id = a\n# text = Can't 1 000\n"
    + (row("1-2", "Can't") + row(1, "Ca", "AUX", "MD") + row(2, "n't", "PART", "RB"))
    + (row("2.1", "pay", "VERB", "VB") + row(3, "1  000", "NUM", "CD") + "\n")
    + (row(1, "_", "SYM", "NFP") + "\n# newdoc\n" + row(1, "#", "SYM", "NN"))
)


def save(folder, text, name="corpus.txt"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        COLUMNS,
        SLASH,
        "\ufeff" + COLUMNS.replace("\n", "\r\n"),
        SLASH.replace("\n", "\r"),
        COLUMNS.replace("\n", " \t\n"),
        COLUMNS.replace("\t", "   "),
        COLUMNS.replace("\n\n", "\n\n\n\n").rstrip(),
        COLUMNS.replace("é", "e\u0301"),
        COLUMNS.replace('"', '""""').replace(",", '","').replace("\n\n", '\n""\t""\n'),
        "word\ttag\n# a comment\n" + COLUMNS,
        "No\tPOS\tToken\n" + "\n".join("".join(f"1\t{tag}\t{word}\n" for word, tag in s) for s in SENTENCES),
    ],
)
def test_the_same_sentences_however_saved(tmp_path, text):
    corpus = read_corpus(save(tmp_path, text))
    assert corpus.tagged() == SENTENCES
    assert corpus.digest() == read_corpus(save(tmp_path, COLUMNS)).digest()


@given(st.lists(st.lists(st.tuples(*[st.text("aZ#/\"'=,ß字", min_size=1)] * 2), min_size=2), min_size=1))
def test_columns_round_trip(tmp_path_factory, sentences):
    sentences = [*sentences, [('"', "P")]]
    path = save(tmp_path_factory.getbasetemp(), as_columns(sentences))
    assert read_corpus(path, format="columns").tagged() == sentences


def test_conllu_has_syntactic_words_and_documents(tmp_path):
    corpus = read_corpus(save(tmp_path, CONLLU))
    assert corpus.tagged() == [
        [("Ca", "AUX"), ("n't", "PART"), ("1  000", "NUM")],
        [("_", "SYM")],
        [("#", "SYM")],
    ]
    assert corpus.documents.tolist() == [0, 0, 1]
    assert read_corpus(save(tmp_path, CONLLU), tags="xpos").tagged()[0][0] == ("Ca", "MD")


def test_chosen_columns_and_document_marks(tmp_path):
    path = save(tmp_path, "-DOCSTART- -X- O\n\nEU NNP ORG\nacts VBZ O\n\n-DOCSTART- -X- O\n\nno DT O\n")
    corpus = read_corpus(path, columns=(1, 3))
    assert corpus.tagged() == [[("EU", "ORG"), ("acts", "O")], [("no", "O")]]
    assert corpus.documents.tolist() == [0, 1]


def test_a_folder_has_a_document_for_each_file(tmp_path):
    (tmp_path / "more").mkdir()
    save(tmp_path, gzip.compress(COLUMNS.encode()), "a.tsv.gz")
    save(tmp_path, "b\tN", "more/b")
    save(tmp_path, "Not a corpus.", "README.md")
    save(tmp_path, b"\0\1", ".DS_Store")
    corpus = read_corpus(tmp_path)
    assert corpus.tagged() == [*SENTENCES, [("b", "N")]]
    assert corpus.documents.tolist() == [0, 0, 1]
    save(tmp_path, CONLLU, "treebank.conllu")
    assert len(read_corpus(tmp_path).words) == 5


CATEGORIES = "ca01 news\nca02 news\n"


@pytest.mark.parametrize("text", [SLASH, COLUMNS, COLUMNS.replace("\t", " ")])
@pytest.mark.parametrize("index", [CATEGORIES, CATEGORIES.replace(" ", "\t")])
def test_an_index_among_the_texts_is_skipped_with_a_note(tmp_path, text, index):
    texts = [save(tmp_path, text, "ca01"), save(tmp_path, text.replace("NA", "it"), "ca02")]
    named = [*texts, save(tmp_path, index, "cats.txt")]
    save(tmp_path, "BROWN CORPUS\n\nA Standard Corpus of Present-Day English", "README")
    save(tmp_path, "A. PRESS: REPORTAGE (44 texts)", "CONTENTS")
    save(tmp_path, "\n", "empty")
    for source in (tmp_path, named):
        corpus = read_corpus(source)
        assert corpus.tagged() == read_corpus(texts).tagged()
        assert "skipped cats.txt (" in str(corpus)


def test_layouts_mix_only_in_files_that_are_named(tmp_path):
    files = [save(tmp_path, COLUMNS * 9, "a"), save(tmp_path, SLASH, "b"), save(tmp_path, SLASH * 2, "c")]
    with pytest.raises(InputError, match="mixes layouts: b has word/tag, and a has columns with tabs"):
        read_corpus(tmp_path)
    assert read_corpus(files).tagged() == SENTENCES * 12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COLUMNS + "stray\n", "line 9: expected 2 columns"),
        ("a\tX\n\tY\n", "line 2: an empty word or tag"),
        ("".join(f"X\tw{i}\n" for i in range(60)), "line 1: more tags than words"),
        ("a\tX\tO\n", "line 1: 3 columns; name those"),
        ("a\tX\r\r\n" * 20, "line 2: a blank line"),
        (SLASH + "a/X b c/Y\n", "line 5: expected word/tag: 'b'"),
        (CONLLU.replace("\tMD", ""), "line 4: CoNLL-U has 10 columns"),
        (CONLLU.replace("AUX", "_"), "line 4: no UPOS tag"),
        (CONLLU.replace("2.1", "two"), "line 6: .*not a valid ID"),
        (CONLLU.replace("\n\n", "\n"), "line 8: expected word 4, found 1"),
        (("a\tX\n" + COLUMNS).encode("cp1252"), "line 2: not utf-8 text"),
        ("a\tX\n".encode("utf-16-le"), "line 1: not utf-8 text"),
        ("\n\n", "no tagged words"),
    ],
)
def test_malformed_input_is_named_by_file_and_line(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"corpus\.txt[,:] {message}"):
        read_corpus(save(tmp_path, text))


def test_unusable_files(tmp_path):
    path = save(tmp_path, COLUMNS)
    with pytest.raises(InputError, match=r"absent\.tsv: No such file"):
        read_corpus(tmp_path / "absent.tsv")
    with pytest.raises(InputError, match=r"cut\.gz: Truncated"):
        read_corpus(save(tmp_path, gzip.compress(COLUMNS.encode())[:30], "cut.gz"))
    with pytest.raises(InputError, match="the same text as"):
        read_corpus([path, path])
    with pytest.raises(InputError, match="--tags is for conllu"):
        read_corpus(path, tags="xpos")
    with pytest.raises(InputError, match="grows over 200 times"):
        read_corpus(save(tmp_path, gzip.compress(b"\n" * (1 << 22)) * 64, "bomb.gz"))
    with pytest.raises(InputError, match="unknown encoding 'hex'"):
        read_corpus(path, encoding="hex")


def test_another_encoding(tmp_path):
    assert read_corpus(save(tmp_path, COLUMNS.encode("cp1252")), encoding="cp1252").tagged() == SENTENCES


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("map.txt", "# from the manual\nNN  N\n,\t.\n#\t.\n"),
        ("map.csv", '\ufeffNN,N\r\n",",.\r\n#,.\r\n\r\n'),
    ],
)
def test_tag_maps(tmp_path, name, text):
    assert read_tag_map(save(tmp_path, text, name)) == {"NN": "N", ",": ".", "#": "."}


def test_a_tag_map_and_its_corpus_may_compose_accents_differently(tmp_path):
    tag_map = read_tag_map(save(tmp_path, "E\u0301 X\n", "map.txt"))
    assert read_corpus(save(tmp_path, "a\tÉ\n")).map_tags(tag_map).tagged() == [[("a", "X")]]


def test_bad_tag_maps(tmp_path):
    with pytest.raises(InputError, match="line 2: 'A' already maps to 'X'"):
        read_tag_map(save(tmp_path, "A X\nA Y\n"))
    with pytest.raises(InputError, match="line 1: expected two tags with a tab or spaces"):
        read_tag_map(save(tmp_path, "A\n"))
    with pytest.raises(InputError, match="lacks 4 of the tags of corpus: ','"):
        read_corpus(save(tmp_path, COLUMNS)).map_tags({"N": "NOUN"})


def test_an_encoding_is_a_name(tmp_path):
    (tmp_path / "a.txt").write_text("a/X b/Y")
    with pytest.raises(InputError, match="the encoding is a name"):
        read_corpus(tmp_path / "a.txt", encoding=5)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("index", ["news/ca01\nnews/ca02\n", "ca01 news\n\nca02 lore\n"])
def test_an_index_with_several_paragraphs_or_the_corpus_layout(tmp_path, index, named):
    for i in (1, 2):
        (tmp_path / f"ca0{i}").write_text(f"The/at dog{i}/nn ran/vbd\nA/at cat/nn sat/vbd\n")
    (tmp_path / "cats.txt").write_text(index)
    corpus = read_corpus(sorted(tmp_path.glob("c*")) if named else tmp_path)
    assert sorted(corpus.tagset) == ["at", "nn", "vbd"] and "skipped cats.txt" in corpus.notes[0]
