"""Which spellings in a column of words are one level, and which mean that a cell is missing."""

import re
from collections import Counter
from collections.abc import Collection

from bnens._basics.arguments import listing
from bnens.io._columns.profile import ColumnProfile
from bnens.io._options import Options
from bnens.io._vocabulary import MISSING_OR_LEVEL, normalized

# Short answers that people type in either case.
_SHORT_ANSWERS = {"y", "n", "t", "f", "m", "no", "ok", "na"}
# A spelling that is rarer than this share of the usual one is a typing error.
_TYPO_SHARE = 0.1
_REGION_CODE = re.compile("[A-Z]{2}|APAC|EMEA|LATAM|EUR|ROW")


def word_replacements(
    name: str, column: ColumnProfile, options: Options, missing_elsewhere: Collection[str]
) -> tuple[dict[str, str | None], list[str]]:
    """The words to replace, with None for a missing cell; and notices.

    `missing_elsewhere` are the spellings of a missing cell among the file's numbers, dates and booleans.
    """
    counts = Counter(column.spellings or {})
    replacements: dict[str, str | None] = {}
    notices = []
    if "NA" in column.missing_spellings and "NA" not in options.missing:
        if _are_region_codes(counts):
            notices.append(
                f"Kept 'NA' as a level of {name!r}, like its other codes. If it is not, give `missing=['NA']`."
            )
        else:
            replacements["NA"] = None
            del counts["NA"]
    doubtful = [
        word for word in counts if word != "NA" and word in missing_elsewhere and word.lower() in MISSING_OR_LEVEL
    ]
    if doubtful:
        notices.append(
            f"Kept {listing(doubtful)} as a level of {name!r}, though among numbers it marks a missing cell. "
            f"If it does here too, give `missing={doubtful[:1]}`"
        )
    if options.case == "keep" or (name in options.categorical and options.case is None):
        return replacements, notices
    merged, kept_apart = _merge_spellings(counts, always=options.case == "merge")
    replacements.update(merged)
    if merged:
        notices.append(merging_notice(name, merged))
    if kept_apart:
        notices.append(f"In {name!r}, kept {listing(kept_apart)} apart. If case means nothing, give `case='merge'`.")
    return replacements, notices


def merging_notice(name: str, merged: dict[str, str]) -> str:
    """Say which words of a column were read as which levels."""
    pairs = ", ".join(f"{word!r} as {level!r}" for word, level in list(merged.items())[:3])
    if len(merged) > 3:
        pairs += f" and {len(merged) - 3:,} more"
    return f"In {name!r}, read {pairs}. To keep them apart, give `case='keep'`."


def _are_region_codes(counts: Counter[str]) -> bool:
    """Whether NA stands among codes like it, as Namibia or North America."""
    n_codes = sum(bool(_REGION_CODE.fullmatch(word)) for word in counts if word != "NA")
    return n_codes > 0 and n_codes >= (len(counts) - 1) / 2 and "YES" not in counts


def _merge_spellings(counts: Counter[str], *, always: bool) -> tuple[dict[str, str], list[str]]:
    """The commonest spelling for each other spelling of a word; and the spellings that stay apart."""
    groups: dict[str, list[str]] = {}
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        groups.setdefault(normalized(word), []).append(word)
    # Short codes, such as the genotypes Aa and aa or the units Mb and MB, often differ by case on purpose.
    may_be_codes = not always and not groups.keys() <= _SHORT_ANSWERS
    merged: dict[str, str] = {}
    kept_apart: list[str] = []
    for form, (usual, *others) in groups.items():
        deliberate = []
        for word in others:
            if may_be_codes and len(form) <= 2 and counts[word] > _TYPO_SHARE * counts[usual]:
                deliberate.append(word)
            else:
                merged[word] = usual
        if deliberate:
            kept_apart += [usual, *deliberate]
    return merged, kept_apart
