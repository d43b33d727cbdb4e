import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actlib.commands import names
from actlib.rows import Row, activation_name, parse_row


def test_a_row_has_an_activation_options_switches_and_widths():
    row = parse_row(" 64-32 + leaky_relu( slope=1e+2 ) +bn", ["bn", "dr"], has_widths=True)
    assert row == Row("64-32+leaky_relu(slope=100.0)+bn", "leaky_relu", {"slope": 100}, ["bn"], {"widths": "64-32"})
    assert parse_row("gated( isrlu(b=true,a=[1, 2]))").name == "gated(isrlu(a=[1, 2], b=True))"
    assert parse_row("relu+bn", ["bn"]).folder == "relu+bn"


@given(st.dictionaries(st.sampled_from("abc"), st.integers() | st.floats(-9, 9) | st.text("./\\:*é '", max_size=9)))
def test_a_name_reads_back_and_its_folder_is_safe(options):
    row = parse_row(activation_name("mine", options))
    assert row.options == options
    assert re.fullmatch(r"[\w+-]+", row.folder, re.ASCII)


@pytest.mark.parametrize("text", ["elu(2)", "elu(alpha=open('x'))", "elu(alpha=1", "elu(a=1)(b=2)", "relu+bn"])
def test_a_malformed_row_is_refused(text):
    with pytest.raises(ValueError, match=r"KEY=VALUE|no switches"):
        parse_row(text)


def test_the_command_line_takes_options_and_files_in_one_list(tmp_path):
    (file := tmp_path / "my file.py").touch()
    found, registrations = names.activations(f"prelu(slope=0.1,per_channel=true), {file}:mine(a=2),gated({file}:mine)")
    assert found == ["prelu(slope=0.1,per_channel=true)", "mine(a=2)", "gated(mine)"]
    assert {call.args for call in registrations} == {(file, "mine")}
