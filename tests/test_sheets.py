import pytest
from hypothesis import given
from hypothesis import strategies as st

from actlib.errors import UserError
from actlib.sheets import read_sheet, sheet_text


def cells(folder, content, columns=("filename", "label")):
    (folder / "sheet.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [list(line.cells.values()) for line in read_sheet(folder / "sheet.csv", columns)]


@pytest.mark.parametrize(
    "content",
    [
        'filename,label\n"a,b.wav",NA\né.wav,007\n',
        "\ufefffilename;label\r\na,b.wav;NA\r\né.wav;007",
        "FileName\tLABEL\ra,b.wav\tNA\ré.wav\t007\r",
        'My clips,,\n\nLabel, Filename,\nNA, "a,b.wav",\n,,\n007 , é.wav,\n\n',
        'sep=;\n"id";"filename";"label"\n1;"a,b.wav";"NA"\n"id";"filename";"label"\n2;"é.wav";"007"\n',
    ],
)
def test_the_forms_that_people_save_read_alike(tmp_path, content):
    assert cells(tmp_path, content) == [["a,b.wav", "NA"], ["é.wav", "007"]]


def test_in_a_single_column_a_comma_is_text(tmp_path):
    assert cells(tmp_path, 'text\nYes, it is.\n"No, ""never""."\nnull\n', ["text"]) == [
        ["Yes, it is."],
        ['No, "never".'],
        ["null"],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("filename,label\na,b.wav,dog\n", "line 2: there are 2 columns, but this line has 3"),
        ("filename,label\na.wav,dog\nb.wav\n", "line 3: .* this line has 1"),
        ('filename,label\n"a.wav,dog\nb.wav,cat\n', "line 2: the quotes"),
        ("file,class\na.wav,dog\n", "header line with 'filename' and 'label'"),
        ("filename,label,Label\na.wav,dog,cat\n", "two 'label' columns"),
        ("filename,label\né.wav,dog\n".encode("cp1252"), "CSV UTF-8"),
        ("filename,label\n", "no rows"),
    ],
)
def test_an_ambiguous_file_gets_its_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        cells(tmp_path, content)


@given(st.lists(st.lists(st.text("=+-@'\",;a0<|", min_size=1), min_size=2, max_size=2), min_size=1, max_size=4))
def test_written_text_is_no_formula_and_reads_back_unchanged(tmp_path_factory, rows):
    text = sheet_text(["filename", "label"], rows)
    assert not any(line.lstrip('"').startswith(tuple("=+-@")) for line in text.splitlines() if line[1:2] != '"')
    assert cells(tmp_path_factory.getbasetemp(), text) == rows
