"""Tokenising a corpus with a real Hugging Face tokenizer."""

import pytest
import tokenizers
import transformers

import recordfmt as rf

TEXTS = [" ".join(["the", "cat", "sat", "on", "mat"][: n % 6]) for n in range(600)]


@pytest.fixture(scope="module")
def tokenizer():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.train_from_iterator(TEXTS, tokenizers.trainers.WordLevelTrainer(special_tokens=["?"]))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?")


@pytest.fixture
def corpus(tmp_path):
    rf.write(tmp_path / "corpus", [{"text": text} for text in TEXTS])
    return rf.open(tmp_path / "corpus")


def test_a_batch_encoding_is_written_in_processes(tokenizer, corpus, path):
    rf.write(path, corpus.map_batches(lambda batch: tokenizer(batch["text"])), processes=2, resume=True)
    expected, written = tokenizer(TEXTS), rf.open(path)
    assert written.schema == dict.fromkeys(expected, "int64[-1]")
    assert [record["input_ids"].tolist() for record in written] == expected["input_ids"]


@pytest.mark.parametrize("tensors", [None, "np", "pt"])
def test_padded_batches(tokenizer, corpus, tensors):
    options = {"padding": "max_length", "max_length": 8, "return_tensors": tensors}
    schema = dict.fromkeys(tokenizer("cat"), "uint16[8]")
    view = corpus.map_batches(lambda batch: tokenizer(batch["text"], **options), schema).select("input_ids")
    expected = tokenizer(TEXTS[:7], padding="max_length", max_length=8)["input_ids"]
    assert next(iter(rf.Loader(view, 7, shuffle=False)))["input_ids"].tolist() == expected
