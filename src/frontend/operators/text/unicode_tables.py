"""Writes the C++ source that defines the tables of unicode.h, to the path that it is given."""

import itertools
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path


def characters() -> Iterator[str]:
    return map(chr, range(sys.maxunicode + 1))


def category_runs() -> Iterator[str]:
    for category, group in itertools.groupby(characters(), unicodedata.category):
        run = list(group)
        if category != "Cn":
            yield f'{{{ord(run[0])}, {ord(run[-1])}, "{category}"}}'


def case_foldings() -> Iterator[str]:
    for character in characters():
        # Python's folding is the full one, which may give several characters.
        folded = character.casefold() if len(character.casefold()) == 1 else character.lower()
        if len(folded) == 1 and folded != character:
            yield f"{{{ord(character)}, {ord(folded)}}}"


def table(row_type: str, name: str, rows: Iterator[str]) -> str:
    body = ",\n".join(rows)
    return f"""std::span<const {row_type}> {name}() {{
static constexpr {row_type} kRows[] = {{{body}}};
return kRows;
}}"""


Path(sys.argv[1]).write_text(f"""#include "frontend/operators/text/unicode.h"
namespace tilewright::frontend {{
{table("CategoryRun", "category_runs", category_runs())}
{table("CaseFolding", "case_foldings", case_foldings())}
}}
""")
