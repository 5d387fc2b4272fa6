"""Which spellings in a column of words are one level, and which mean that a cell is missing."""

import re
from collections import Counter
from collections.abc import Collection

from bnens._basics.arguments import listing
from bnens.io._options import Options
from bnens.io._profile import ColumnProfile
from bnens.io._spellings import MISSING_OR_LEVEL, folded

# Answers that people type in either case.
_ANSWERS = {"y", "n", "t", "f", "m", "no", "ok", "na"}
# A rarer spelling than this, beside the usual one, is a slip.
_SLIP = 0.1


def word_spellings(
    name: str, column: ColumnProfile, options: Options, gaps: Collection[str]
) -> tuple[dict[str, str | None], list[str]]:
    """The words to replace, and notices. `gaps` are the spellings of a missing cell among the file's numbers."""
    counts, notices = Counter(column.spellings or {}), []
    spellings: dict[str, str | None] = {}
    if "NA" in column.gaps and "NA" not in options.missing:
        codes = sum(bool(re.fullmatch("[A-Z]{2}|APAC|EMEA|LATAM|EUR|ROW", word)) for word in counts if word != "NA")
        if codes and codes >= (len(counts) - 1) / 2 and "YES" not in counts:
            notices.append(f"Kept 'NA' as a level of {name!r}, like its other codes. If it is not, give --missing NA.")
        else:
            spellings["NA"] = None
            del counts["NA"]
    doubtful = [word for word in counts if word != "NA" and word in gaps and word.lower() in MISSING_OR_LEVEL]
    if doubtful:
        notices.append(
            f"Kept {listing(doubtful)} as a level of {name!r}, though among numbers it marks a missing cell. "
            f"If it does here too, give --missing={doubtful[0]}"
        )
    if options.case == "keep" or (name in options.categorical and options.case is None):
        return spellings, notices
    merged, apart = _merge(counts, options.case == "merge")
    if merged:
        pairs = ", ".join(f"{word!r} as {level!r}" for word, level in list(merged.items())[:3])
        more = f" and {len(merged) - 3:,} more" if len(merged) > 3 else ""
        notices.append(f"In {name!r}, read {pairs}{more}. To keep them apart, give --case keep.")
    if apart:
        notices.append(f"In {name!r}, kept {listing(apart)} apart. If case means nothing, give --case merge.")
    return {**spellings, **merged}, notices


def _merge(counts: Counter[str], always: bool) -> tuple[dict[str, str], list[str]]:
    groups: dict[str, list[str]] = {}
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        groups.setdefault(folded(word), []).append(word)
    # Short codes, such as the genotypes Aa and aa or the units Mb and MB, often differ by case on purpose.
    coded = not always and not groups.keys() <= _ANSWERS
    merged: dict[str, str] = {}
    apart: list[str] = []
    for key, (usual, *others) in groups.items():
        meant = [word for word in others if coded and len(key) <= 2 and counts[word] > _SLIP * counts[usual]]
        merged |= {word: usual for word in others if word not in meant}
        apart += [usual, *meant] if meant else []
    return merged, apart
