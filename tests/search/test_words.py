"""What `Dataset.search` takes for a word, a phrase and a prefix."""

import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.spec_reader import reader

import recordfmt as rf
from recordfmt.format import words
from recordfmt.format.words import spaced_words

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore:.*no word to search for")]
# Each text, the queries that find it, and some that do not.
CASES = [
    (
        "A Zebra, and a lion.",
        ["zebra", "LION zebra", "zeb*", '"and a lion"', '"a li"*', '"a li*"', "“a lion”"],
        ["zeb"],
    ),
    ("black and white", ["AND", 'white"black and"', '"white black', "black-and"], ['"white black"', "black NOT white"]),
    ("e-mail don't snake_case 3.14", ["mail", "e-mail", "don’t", "case", "3.14", "(e) ^mail"], ["email", "14.3"]),
    ("nul\0byte", ["nul byte", "nul\0byte"], ["nulbyte"]),
    ("Café crème", ["cafe", "CAFÉ", "cafe\u0301", "cre*", "crè*"], ["caf"]),
    ("nai\u0308ve Vie\u0302\u0323t", ["naïve", "naive", "Việt", "viet"], ["nai"]),
    ("Łódź, Ørsted, Đà, İstanbul, ılık, cœur", ["lodz orsted da istanbul ILIK coeur"], []),
    ("Straße ﬁne hy\u00adphen Acme™", ["STRASSE", "straße", "STRAẞE", "fine", "hyphen", "acme"], ["strase"]),
    ("ＦＵＬＬ１２ ｶﾞｲﾄﾞ", ["full12", "ｆｕｌｌ*", "ガイド"], ["カイト"]),
    ("Ο Οδυσσεύς ᾠδή", ["ΟΔΥΣΣΕΥΣ", "οδυσσευσ", "ωδη"], []),
    ("Мой ёж, Україна", ["МОЙ", "мои\u0306", "еж", "україна"], ["мои", "украіна"]),
    ("我爱北京天安门", ["北", "北京", "京天安", "门 我", "我爱北京天安门", "北*", "北京*"], ["京北", "北天", "南"]),
    ("东北，京城", ["东北", "北，京", '"北 京"', "京 北"], ["北京"]),
    ("新iPhone手机2024年", ["iphone", "新iphone手", "手机", "2024", "机2024年", "iph*"], ["phone", "新手"]),
    ("⼈口 \U00020bb7", ["人口", "\U00020bb7"], []),
    ("東京タワーがすき", ["タワー", "ワ", "か\u3099す", "京タ"], ["か", "タワーか"]),
    ("서울에서 학교", ["서울", "학교", unicodedata.normalize("NFD", "서울"), '"에서 학"'], ["하", "서학"]),
    ("ฉันกินข้าวที่บ้าน", ["กิน", "ข้าว", "ที่บ้าน"], ["ขาว", "กัน", "ที"]),
    ("किताब हिन्दी", ["किताब", "हिन्दी", "कि*"], ["कताब", "कुताब", "क", "ताब"]),
    ("كِتَاب שָׁלוֹם", ["كتاب", "שלום"], []),
    ("good👍🏽day ❤️", ["👍", "good day", "❤"], ["👎"]),
    ("x" * 40_000 + " end", ["x" * 40_000, "xxx*"], ["xxx"]),
]


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    """The texts, in enough shards for their filters to be asked."""
    path = tmp_path_factory.mktemp("words") / "data"
    rf.write(path, [(text,) for text, _, _ in CASES], {"text": "string"}, search="text", shard_rows=2)
    return rf.open(path)


@pytest.mark.parametrize("row", range(len(CASES)))
def test_a_text_is_found_by_its_words_and_by_no_others(texts, row):
    _, finding, missing = CASES[row]
    assert [query for query in finding + missing if row in texts.search("text", query).row_ids()] == finding


# The second reader goes by this Python's Unicode, so it is given only characters that every version has.
CHARACTERS = st.characters(max_codepoint=0x33FF).filter(lambda one: unicodedata.ucd_3_2_0.category(one) != "Cn")
PIECES = [*"\"*()^:+-{},'\\%\0 \n“¦¶\ud800\u0301", "AND", "OR", "NOT", "NEAR", "words", "zebra", "a", "北", "京", "é"]


@given(st.lists(st.sampled_from(PIECES) | CHARACTERS, max_size=8).map("".join))
def test_any_query_gives_the_rows_that_the_spec_says(texts, query):
    expected = [row for row, (text, _, _) in enumerate(CASES[:-1]) if reader.search.matches(text, query)]
    assert texts[:-1].search("text", query).row_ids().tolist() == expected


@given(st.text(CHARACTERS | st.sampled_from("иуі\u0306\u0308\u0301 北か\u3099กิ")))
def test_the_words_are_those_of_the_spec_whether_composed_or_not(text):
    found = spaced_words(text).split()
    assert found == reader.search.words(text)
    if all(unicodedata.category(character)[0] in "LM" for character in text):
        assert found == spaced_words(unicodedata.normalize("NFD", text)).split()


def test_the_fixed_table_agrees_with_pythons_own_on_the_characters_of_unicode_14():
    for character in map(chr, range(0, sys.maxunicode, 61)):
        is_listed, is_alphanumeric = character in words._ALPHANUMERIC, unicodedata.category(character)[0] in "LMN"
        assert is_listed == is_alphanumeric or (is_alphanumeric and unicodedata.unidata_version != "14.0.0")


def test_a_query_with_no_word_warns_and_a_long_one_works(texts):
    with pytest.warns(RuntimeWarning, match="no word"):
        assert len(texts.search("text", "?! *")) == 0
    assert len(texts.search("text", " ".join(f"z{n}*" for n in range(1500)))) == 0


def test_words_may_be_in_any_items_of_a_list_but_a_phrase_only_in_one(path):
    lists = [["red fox", "den"], ["red", "fox den"], None, [], ["北", "京"], ["北京"]]
    rf.write(path, [(one,) for one in lists], {"tags": "string[-1]?"}, search=["tags"])
    found = [rf.open(path).search("tags", one).row_ids().tolist() for one in ("den red", '"red fox"', "北京", "京 北")]
    assert found == [[0, 1], [0], [5], [4, 5]]
