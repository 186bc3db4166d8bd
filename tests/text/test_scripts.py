import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest

from nid_stream.text import Encoder
from nid_stream.text.scripts import chinese, japanese, korean
from tests.text.conftest import encode_texts, extract_words, learn_texts

CASES = {
    "Chinese names": (
        "习近平会见特朗普，阿里巴巴与比亚迪合作",
        "习近平 会见 特朗普 阿里巴巴 比亚迪 合作",
    ),
    "traditional names": ("習近平會見特朗普，他們說華為沒有晶片", "習近平 會見 特朗普 華為 晶片"),
    "Chinese grammar": ("这是我们的港口，他也不会知道这三个码头已经关闭了", "港口 码头 关闭"),
    "Latin in Chinese": ("苹果iPhone的5G芯片 https://a.example/b", "苹果 iphone 5g 芯片"),
    "Japanese compounds": ("財務省と文化庁は参議院で感染者を調べた", "財務省 文化庁 参議院 感染者"),
    "Japanese affixes": ("副大統領とトランプ氏は日米の港で3万人に会う", "副大統領 トランプ 日米"),
    "Korean particles": ("국회는 국회가 국회의 예산을 전문가들에게 알렸다", "국회 예산 전문가"),
    "Korean lookalikes": ("민주주의 어린이 제주도 평론가", "민주주의 어린이 제주도 평론가"),
    "Korean verbs": ("젤렌스키는 LG전자를 방문했다 SK는 3만명이 올랐다", "젤렌스키 lg전자 방문 sk"),
    "Arabic grammar": ("وأضافت أنهم لديهم ميناء ولكنه ليس لهذا", "ميناء"),
    "Arabic spellings": ("إيران ايران الأمن الامن آسيا اسيا مَدْرَسَة مدرسة", "ايران الامن اسيا مدرسة"),
    "Persian spellings": ("آب کشور كشور در این", "آب کشور"),
    "Hindi grammar": ("उन्होंने मुझसे कहा क्योंकि हमारे किसान पानी चाहते हैं", "किसान पानी"),
    "Hindi spellings": ("ज़मीन जमीन \u095bमीन गाँव गांव लड़की", "जमीन गांव लड़की"),
    "Turkish suffixes": (
        "Ankara'da Ankara’nın ABD'ye Berlin'e Berlin'in 2024'te",
        "ankara abd berlin",
    ),
    "Turkish case": ("KADIN kadın Irak'ta IRAK'IN İzmir IMF yarışı", "kadın ırak izmir imf yarışı"),
    "Turkish names": ("Kılıçdaroğlu in Iraq and ISRAEL", "kılıçdaroğlu iraq israel"),
    "other apostrophes": ("Qur'an Hawai'i De'Sean qo'shma", "qur'an hawai'i de'sean qo'shma"),
}


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_words_are_extracted_from_each_script(text, expected, form):
    assert extract_words(unicodedata.normalize(form, text)) == expected.split()


def test_thai_is_segmented():
    assert extract_words("รัฐบาลประกาศนโยบาย") == ["รัฐบาล", "ประกาศ", "นโยบาย"]


def test_a_title_of_kanji_is_read_in_the_language_of_its_text():
    counts = learn_texts(Encoder(9), ["これは速報です"], ["最高裁判決"])[0]
    assert counts.keys() >= {"最高裁", "判決"}


def test_one_function_word_outweighs_the_language_of_the_feed():
    encoder = Encoder(9, deduplicate=False)
    learn_texts(encoder, ["The port said that it would close and they had left"] * 50)
    assert learn_texts(encoder, ["उन्होंने बजट", "لقد الميناء"]) == [{"बजट": 1}, {"الميناء": 1}]


def test_texts_that_differ_only_in_dropped_words_are_not_duplicates():
    texts = [
        "주가가 올랐다",
        "주가가 내렸다",
        "株価が上がる",
        "株価が下がる",
        "港口没有关闭",
        "港口已经关闭",
    ]
    assert not Encoder(9).encode_texts(texts, [None] * 6)[1].any()


def test_custom_stop_words_apply():
    stop_words = ["最高裁", "연합뉴스", "新华社", "الأناضول"]
    texts = ["最高裁の判決です", "연합뉴스는 항구", "新华社港口", "الاناضول ميناء"]
    rows = learn_texts(Encoder(9, stop_words), texts)
    assert rows == [{"判決": 1}, {"항구": 1}, {"港口": 1}, {"ميناء": 1}]


@pytest.mark.parametrize("fragment", ["港口", "ア", "港の", "항구"])
def test_a_long_span_without_spaces_is_tokenized(fragment):
    assert extract_words(f"{fragment * 20_000} gold")[-1] == "gold"


def test_threads_share_the_segmenters():
    texts = [text for text, _ in CASES.values()] * 20
    encoder = Encoder(9)
    learn_texts(encoder, texts)
    lexicon = encoder.freeze()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(encode_texts, [lexicon] * 8, [texts] * 8, timeout=300))
        assert results == [encode_texts(lexicon, texts)] * 8


@pytest.mark.parametrize("name", ["阿里巴巴集团", "すしざんまい", "삼성전자"])
def test_a_name_quoted_in_another_script_is_not_segmented(name, monkeypatch):
    for segmenter in (chinese, japanese, korean):
        monkeypatch.delattr(segmenter, "segment")
    words = extract_words(f"{'harbour ' * 60}Acme{name} Erdoğan")
    assert words == ["harbour", "acme", name, "erdoğan"]
