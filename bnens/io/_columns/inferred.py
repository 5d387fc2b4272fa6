"""Deciding how each column is read from what it holds, when there is no model to say.

A column is numbers, codes, dates, booleans, free text or words. For words, it is also decided which spellings are one
level, and which mean that a cell is missing.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from bnens._basics.arguments import counted, listing
from bnens._core.data.columns import FEW_NUMBERS
from bnens.io._columns import rules
from bnens.io._columns.cells import CLOCK, DATES, NUMBERS, Kind
from bnens.io._columns.plans import (
    Conventions,
    Plan,
    check_units,
    doubtful_negative,
    formula_error_notices,
    mixes_units,
    weight_rule,
)
from bnens.io._columns.profile import ColumnProfile, Profile
from bnens.io._options import MISSING_OR_LEVEL, Options, group_by, normalized
from bnens.io._sources.source import Source

# Codes are digits that stay text, such as 007.
ColumnType = Literal["numbers", "codes", "dates", "booleans", "words"]

# As FEW_NUMBERS, for numbers with decimals, which are less often levels.
_FEW_DECIMALS = 5
_DECIMALS = [Kind.POINT, Kind.COMMA, Kind.POINT_OR_GROUP, Kind.COMMA_OR_GROUP]

# Short answers that people type in either case.
_SHORT_ANSWERS = {"y", "n", "t", "f", "m", "no", "ok", "na"}
# A spelling that is rarer than this share of the usual one is a typing error.
_TYPO_SHARE = 0.1
_REGION_CODE = re.compile("[A-Z]{2}|APAC|EMEA|LATAM|EUR|ROW")


def infer_plan(
    source: Source,
    profile: Profile,
    options: Options,
    wanted: Sequence[str],
    weight: str | None,
    not_text: Collection[str] = (),
) -> Plan:
    """A plan for the wanted columns, and then for the column of row weights, if there is one.

    Those in `not_text` are not taken for free text, unless an option says so.
    """
    text_names = source.text_names
    texts = {name for name in wanted if _is_free_text(name, profile, options, not_text)}
    columns = {name: profile.columns[name] for name in wanted if name in text_names and name not in texts}
    types = {name: _column_type(name, column, options) for name, column in columns.items()}
    not_words = [columns[name] for name in columns if types[name] not in ("words", "codes")]
    missing_elsewhere = {word for column in not_words for word in column.missing_spellings}
    if weight in profile.columns:
        not_words.append(profile.columns[weight])
    conventions = Conventions(not_words, options, source.delimiter)

    chosen: dict[str, rules.Rule] = {name: rules.as_text if name in texts else rules.as_stored for name in wanted}
    notices: list[str] = []
    merged: list[tuple[str, str, str]] = []
    for name, column in columns.items():
        match types[name]:
            case "words" | "codes":
                replacements, word_notices = _word_replacements(name, column, options, missing_elsewhere)
                chosen[name] = rules.AsWords(replacements)
                merged += [(name, word, level) for word, level in replacements.items() if level is not None]
                notices += word_notices + _text_notices(name, column, types[name], options)
            case "numbers":
                check_units(name, column)
                is_whole = column.count([Kind.WHOLE, Kind.CODE]) == column.n_cells and "%" not in column.units
                chosen[name] = rules.AsNumbers(conventions.decimal(name, column), is_whole)
                notices += _number_notices(name, column, options)
            case "dates":
                chosen[name] = rules.AsDates(conventions.order(name, column), conventions.first_year(name, column))
            case "booleans":
                chosen[name] = rules.as_booleans
    for name in chosen:
        if name in options.categorical and types.get(name) != "words":
            chosen[name] = rules.AsCategories(chosen[name])
    if weight is not None:
        chosen[weight] = weight_rule(weight, profile, conventions)

    notices += _missing_notices(columns, chosen, options) + formula_error_notices(columns, options)
    if profile.n_empty:
        notices.append(f"Skipped {counted(profile.n_empty, 'empty row')}.")
    units = [
        (name, max(column.units)) for name, column in columns.items() if types[name] == "numbers" and any(column.units)
    ]
    spellings = conventions.spellings(units, merged)
    return Plan(chosen, options, spellings, skips_empty_rows=True, notices=conventions.notices + notices)


def _is_free_text(name: str, profile: Profile, options: Options, not_text: Collection[str]) -> bool:
    if name in options.declared or name in not_text or name not in profile.columns:
        return name in options.text
    return profile.columns[name].is_free_text(name)


def _column_type(name: str, column: ColumnProfile, options: Options) -> ColumnType:
    """The type that an option declares, or else the first that fits enough of the cells."""
    n_filled = column.n_filled
    n_dates = column.count(DATES)
    if name in options.categorical:
        is_plain = set(column.units) == {""} and column.accounting_negative is None
        return "numbers" if is_plain and 0 < n_filled == column.count(Kind.WHOLE) else "words"
    if name in options.numeric or column.count(Kind.MISSING) == column.n_cells:
        return "dates" if n_dates > column.count(NUMBERS) else "numbers"
    if n_filled and column.count(Kind.BOOLEAN) == n_filled:
        return "booleans"
    if n_filled and n_dates >= 0.8 * n_filled:
        return "dates"
    if column.count(Kind.CODE) > 10 * column.count(_DECIMALS):
        return "codes" if column.count(NUMBERS) == n_filled else "words"
    return "numbers" if _are_numbers(column) else "words"


def _are_numbers(column: ColumnProfile) -> bool:
    """Whether a column is numeric, so that any words in it are mistakes and not levels."""
    n_numbers = column.count(NUMBERS)
    n_distinct_numbers = column.n_distinct_numbers
    n_strays = column.n_filled - n_numbers - column.count(Kind.INFINITE)
    if n_numbers and not n_strays:
        return n_distinct_numbers > FEW_NUMBERS or not mixes_units(column)
    has_many_decimals = column.count(_DECIMALS) > 0 and n_distinct_numbers > _FEW_DECIMALS
    has_many_numbers = n_distinct_numbers > FEW_NUMBERS or (has_many_decimals and n_strays <= column.n_filled / 4)
    n_distinct_words = int(column.distinct_by_kind[Kind.WORD :].sum()) - n_distinct_numbers
    has_few_words = n_distinct_numbers > 5 * n_distinct_words or n_strays <= column.n_filled / 10
    return has_many_numbers and has_few_words


def _number_notices(name: str, column: ColumnProfile, options: Options) -> list[str]:
    notices = []
    if "%" in column.units:
        notices.append(f"Read {name!r} as numbers, with 100% as 1.")
    if CLOCK in column.units:
        notices.append(f"Read the times in {name!r} as seconds, with 1:30 as an hour and a half.")
    negative = doubtful_negative(column)
    if negative is not None and name not in options.numeric:
        notices.append(
            f"Read {negative!r} in {name!r} as a negative number, as accountants write it. "
            f"If it is a grade or a code, give `categorical={[name]}`."
        )
    return notices


def _text_notices(name: str, column: ColumnProfile, column_type: ColumnType, options: Options) -> list[str]:
    """Say why a column that looks like numbers or dates is read as text."""
    if name in options.categorical:
        return []
    if column_type == "codes":
        return [f"Kept {name!r} as codes, for its leading zeros or many digits. For numbers, give `numeric=[...]`."]
    is_mostly_numbers = column.count(NUMBERS) >= 0.9 * column.n_filled > 0
    if is_mostly_numbers or column.n_distinct_numbers > FEW_NUMBERS:
        words = listing((word for word in column.spellings or () if isinstance(rules.meaning(word), str)), 3)
        return [
            f"Read {name!r} as categories, as it holds {words} among its numbers. For numbers, give `missing=[...]`."
        ]
    if column.count(DATES) > column.n_filled / 2:
        return [
            f"Read {name!r} as categories, as it holds other text among its dates. "
            f"To see which cells, give `numeric={[name]}`."
        ]
    return []


def _missing_notices(
    columns: Mapping[str, ColumnProfile], chosen: Mapping[str, rules.Rule], options: Options
) -> list[str]:
    """Name the spellings that are read as missing, though they might be levels."""
    names_by_word: dict[str, list[str]] = {}
    for name, column in columns.items():
        for word in _doubtful_missing(column, chosen[name]) - set(options.missing):
            names_by_word.setdefault(word, []).append(name)
    return [
        f"Read {word!r} as missing in {listing(names, 3)}. If it is a level, give `not_missing={[word]}`"
        for word, names in sorted(names_by_word.items())
    ]


def _doubtful_missing(column: ColumnProfile, rule: rules.Rule) -> set[str]:
    """The spellings, such as "None" or "NA", that this rule reads as missing though they might be levels."""
    if not isinstance(rule, rules.AsWords):
        return {word for word in column.missing_spellings if word.lower() in ("none", "nil", "-")}
    words = {word for word in column.missing_spellings if word.lower() in ("n/a", "null")}
    words -= set(column.spellings or ())
    if "NA" in rule.replacements:
        words.add("NA")
    return words


def _word_replacements(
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
        notices.append(rules.merging_notice(name, merged))
    if kept_apart:
        notices.append(f"In {name!r}, kept {listing(kept_apart)} apart. If case means nothing, give `case='merge'`.")
    return replacements, notices


def _are_region_codes(counts: Counter[str]) -> bool:
    """Whether NA stands among codes like it, as Namibia or North America."""
    n_codes = sum(bool(_REGION_CODE.fullmatch(word)) for word in counts if word != "NA")
    return n_codes > 0 and n_codes >= (len(counts) - 1) / 2 and "YES" not in counts


def _merge_spellings(counts: Counter[str], *, always: bool) -> tuple[dict[str, str], list[str]]:
    """The commonest spelling for each other spelling of a word; and the spellings that stay apart."""
    groups = group_by(normalized, sorted(counts, key=lambda word: (-counts[word], word)))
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
