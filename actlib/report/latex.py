"""Tables for a paper. Every cell stays text, and compiles with pdfLaTeX."""

import re
import unicodedata
from string import ascii_lowercase

from .markup import Table
from .names import display_name

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # After \\ they would be taken for its arguments.
    **{letter: f"$\\{name}$" for letter, name in zip("αβγδεζηθικλμνξπρστφχψω", _GREEK.split(), strict=True)},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
}
# What the default fonts have beyond ASCII: these signs, and letters with one of these accents.
SIGNS, ACCENTS = "ßæÆœŒøØłŁ–—‘’“”°²³", "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


def latex(name: str, title: str, paragraphs: list[str], tables: list[Table]) -> str:
    """`table` environments labelled `tab:<name>`, `tab:<name>-2`... Each holds the notes, to be copied with it."""
    label = "tab:" + re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    parts = [r"% Needs \usepackage{booktabs}. With \usepackage{graphicx}, a table that is too wide shrinks to fit."]
    for number, table in enumerate(tables, 1):
        parts.append(_environment(table, label if number == 1 else f"{label}-{number}", title, paragraphs))
    return "\n".join(parts)


def _environment(table: Table, label: str, title: str, paragraphs: list[str]) -> str:
    # Marks become footnotes, since a column of them would be wider than all the numbers.
    distinct = dict.fromkeys(mark for marks in table.marks for mark in marks)
    signs = {mark: ascii_lowercase[place % 26] * (1 + place // 26) for place, mark in enumerate(distinct)}
    lines = [[_cell(table, line, column) for column in range(len(table.header))] for line in range(len(table.lines))]
    for cells, marks in zip(lines, table.marks, strict=False):
        if marks:
            cells[0] += rf"\textsuperscript{{{','.join(sorted(signs[mark] for mark in marks))}}}"
    notes = [rf"\textsuperscript{{{sign}}}\,{_text(mark)}." for mark, sign in signs.items()]
    if table.best:
        notes.append("Bold is the best mean, whether or not its lead is clear.")
    notes += map(_text, paragraphs)
    header, *body = (" & ".join(cells) + r" \\" for cells in [[*map(_text, table.header)], *lines])
    alignment = "".join("l" if table.is_text(column) else "r" for column in range(len(table.header)))
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{_text(title)}. {_text(table.caption)}.}}",
            rf"\label{{{label}}}",
            r"\providecommand{\resizebox}[3]{#3}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            *[r"\toprule", header, r"\midrule", *body, r"\bottomrule"],
            r"\end{tabular}}",
            rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {' '.join(notes)}}}",
            r"\end{table}",
            "",
        ]
    )


def _cell(table: Table, line: int, column: int) -> str:
    cell = table.lines[line][column]
    if table.header[column] in ("Row", "Against", "Baseline", "Best on eva"):
        return _text(display_name(cell))
    if table.is_text(column):
        return _text(cell)
    number = re.sub(r"(?<=\d)e\+?(-?)0*(\d+)", r"$\\times10^{\1\2}$", _text(re.sub(r"(?<!\w)-(?=\d)", "−", cell)))
    return rf"\textbf{{\boldmath {number}}}" if (line, column) in table.best else number


def _text(text: str) -> str:
    escaped = "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))
    return re.sub(r"-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.


def _character(character: str) -> str:
    if character in ESCAPES:
        return ESCAPES[character]
    code = f"{{[}}U+{ord(character):04X}{{]}}"
    if not character.isprintable():
        return code
    letter, *accents = list(unicodedata.normalize("NFD", character))
    is_accented = letter.isascii() and len(accents) == 1 and accents[0] in ACCENTS and character < "\u0180"
    if character.isascii() or character in SIGNS or is_accented:
        return character
    # XeLaTeX and LuaLaTeX can take any character. pdfLaTeX would stop, so it gets the character's number.
    return rf"\ifdefined\Umathchar {character}\else{code}\fi{{}}"
