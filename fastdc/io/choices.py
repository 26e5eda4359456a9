"""A table's roles in the command: the user's options and a model's columns first, then the judged ones."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from fastdc.data import roles
from fastdc.data.roles import Column
from fastdc.data.vectors import vector_spans
from fastdc.io.source import ReadOptions, find_columns, find_roles, listed


@dataclass
class Choices:
    numbers: list[int] = field(default_factory=list)  # scalars and vectors
    categories: list[int] = field(default_factory=list)
    carried: dict[int, str] = field(default_factory=dict)  # every column but the numbers, with the reason
    roles: dict[str, int] = field(default_factory=dict)  # the id's column, and those of --labels and its like
    doubts: list[str] = field(default_factory=list)

    def describe(self, names: Sequence[str], only: Collection[int] | None = None) -> str:
        hints = {roles.CATEGORIES: "categories; see --one-hot"}
        shown = self.carried if only is None else only
        return listed([f"{names[at]} ({hints.get(self.carried[at], self.carried[at])})" for at in shown], 40)

    def text_advice(self, columns: Sequence[Column]) -> str | None:
        """Names the column of the longest free text, if there is one."""
        texts = [
            columns[at] for at, reason in self.carried.items() if reason in (roles.TEXT, roles.CATEGORIES)
        ]
        if not (texts := [column for column in texts if roles.is_free_text(column)]):
            return None
        name = max(texts, key=lambda column: sum(map(len, column.values))).name
        return f"To cluster the texts, give --text COLUMN, such as --text {shlex.quote(name)}."


def choose(columns: Sequence[Column], options: ReadOptions) -> Choices:
    names, chosen = [column.name for column in columns], Choices()
    given = dict.fromkeys(find_columns(options.ignore, names, "--ignore"), "--ignore")
    chosen.roles = find_roles(options, names)
    given |= {at: f"--{role}" for role, at in chosen.roles.items()}
    named = find_columns(options.columns, names, "--columns")
    chosen.categories = find_columns(options.one_hot or (), names, "--one-hot")
    for at in given.keys() & {*named, *chosen.categories}:
        raise ValueError(f"column {names[at]!r} is given to {given[at]}, so it cannot be clustered on")

    # Transposed, the columns of numbers past the first are items, whatever their names.
    items = {at for at, c in enumerate(columns) if options.transpose and at and c.kind == "number"}
    decided = {*given, *chosen.categories, *(at for at in items if len(columns[at].values))}
    reasons = roles.set_aside(columns, decided)
    if options.one_hot is not None and not options.one_hot:
        chosen.categories = [at for at in named or sorted(reasons) if reasons.get(at) == roles.CATEGORIES]
    given |= dict.fromkeys(chosen.categories, "--one-hot")
    is_judged = not (
        named or options.text or options.model_columns or (options.is_prediction and options.one_hot)
    )
    if is_judged:
        named = [at for at in range(len(names)) if at not in reasons]
    elif not named:
        known = {*options.model_columns, *vector_spans(options.model_columns)}
        named = [at for at, name in enumerate(names) if name in known]
    chosen.numbers = [at for at in named if at not in given]
    rest = sorted(set(range(len(names))).difference(chosen.numbers))
    chosen.carried = {at: given.get(at) or reasons.get(at, "not chosen") for at in rest}

    if is_judged:
        aside = {at: reason for at, reason in reasons.items() if at not in given}
        roles.check_text(columns, aside, "give it to --columns or to --ignore")
        guesses = [at for at in aside if columns[at].kind == "number" or _is_digits(columns[at], aside[at])]
        guesses = [at for at in guesses if reasons[at] not in (roles.INDEX, roles.EMPTY)]
        if guesses := [at for at in guesses if names[at].lower() != "id"]:
            chosen.doubts.append(f"Not clustering on {chosen.describe(names, guesses)}; see --columns.")
        if doubtful := roles.doubtful([columns[at] for at in chosen.numbers if at not in items]):
            chosen.doubts.append(
                f"Clustering on {listed(doubtful)}, which may be ids or times; see --ignore."
            )
    if "id" not in chosen.roles:
        keys = [at for at in rest if reasons.get(at) in roles.KEYS and columns[at].is_distinct]
        keys.sort(key=lambda at: (reasons[at] != roles.ID, columns[at].is_index))
        if keys := keys or (rest if options.transpose else []):  # gene symbols repeat
            chosen.roles["id"] = keys[0]
    return chosen


def _is_digits(column: Column, reason: str) -> bool:
    return reason in (roles.TEXT, roles.CATEGORIES) and all(map(str.isdigit, column.values))
