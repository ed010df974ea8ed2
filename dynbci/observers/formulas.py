"""Formulas such as "~ context + trial_number", which formulaic turns into a matrix of terms."""

import ast
import json
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dynbci.data.questions import Array, Columns
from dynbci.data.trials import level_label
from dynbci.errors import InputError, listed
from dynbci.files import to_json

MAX_TERMS = 40
MAX_LENGTH = 1000
INTERCEPT = "Intercept"
#: All that a formula may call. formulaic hands a factor to `eval`, so this list is what keeps a study file inert.
TRANSFORMS = (
    *("center", "scale", "log", "log2", "log10", "exp", "np.log", "np.exp", "np.sqrt", "np.abs", "np.sign"),
    *("poly", "bs", "cr", "cc", "I", "C", "contr.treatment", "contr.sum", "contr.helmert", "contr.diff", "contr.poly"),
)


class Term(NamedTuple):
    """One column of a formula's matrix, with its mean and SD where the formula was coded. An `indicator` is 0 or 1."""

    name: str
    mean: float
    sd: float
    indicator: bool


@dataclass(frozen=True)
class Formula(Sequence[str]):
    """A formula's `text`. As a sequence, it is the columns that it reads.

    Data give the terms their meaning: the levels of a factor, the mean that `center` subtracts, a spline's knots.
    `coding` holds those, as JSON, once the formula is `coded_on` some rows. It then means the same on any others.
    """

    text: str
    coding: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", _parsed(self.text)[0])

    def __getitem__(self, index: Any) -> Any:
        return _parsed(self.text)[1][index]

    def __len__(self) -> int:
        return len(_parsed(self.text)[1])

    def __iter__(self) -> Iterator[str]:
        return iter(_parsed(self.text)[1])

    def __repr__(self) -> str:
        return repr(self.text)

    def refuse_missing(self, columns: Collection[Any]) -> None:
        if missing := [name for name in self if name not in columns]:
            raise InputError(f"{self} names the column {missing[0]!r}, but there are only: {listed(columns)}.")

    @property
    def terms(self) -> list[Term]:
        """Those of a coded formula, but for the intercept."""
        return [Term(*term) for term in json.loads(self.coding or "{}").get("terms", ())]

    @property
    def factors(self) -> list[str]:
        """The columns that were text, or had just two values."""
        return json.loads(self.coding or "{}").get("factors", [])

    def contains(self, other: "Formula") -> bool:
        return _parsed(other.text)[2] <= _parsed(self.text)[2]

    def coded_on(self, columns: Columns, rows: str = "trials", estimable: bool = True) -> "Formula":
        """The formula with the meaning that these `rows` give it. If `estimable`, they must tell its terms apart."""
        frame = self._frame(columns, rows)
        matrix = self._evaluated(frame, {}, {})
        spec, values = matrix.model_spec, np.asarray(matrix, float)[:, 1:]
        # A level that is a whole number reads as one.
        terms = [re.sub(r"(\[(?:T\.)?-?\d+)\.0]", r"\1]", name) for name in spec.column_names[1:]]
        if estimable:
            self._refuse_collinear(frame, terms, values, rows)
        coding = {
            "transforms": spec.transform_state,
            "levels": {name: own["categories"] for name, (_, own) in spec.encoder_state.items() if "categories" in own},
            "factors": [name for name, column in frame.items() if column.dtype == object or column.nunique() == 2],
            "terms": [
                Term(term, own.mean(), own.std() or 1.0, bool(np.isin(own, (0, 1)).all()))
                for term, own in zip(terms, values.T, strict=True)
            ],
        }
        return replace(self, coding=to_json(coding))

    def matrix(self, columns: Columns, rows: str = "trials") -> Array:
        """The value of each term, as (row, term)."""
        assert self.coding is not None
        coding = json.loads(self.coding, object_hook=lambda own: {int(k) if k.isdigit() else k: own[k] for k in own})
        matrix = self._evaluated(self._frame(columns, rows), coding["transforms"], coding["levels"])
        return np.asarray(matrix, float)[:, 1:]

    def _frame(self, columns: Columns, rows: str) -> pd.DataFrame:
        self.refuse_missing(columns)
        frame = {}
        for name in self:
            column = pd.Series(columns[name]).infer_objects()
            if column.dtype.kind in "biuf":
                frame[name], gaps = column.astype(float), ~np.isfinite(column.astype(float))
            else:
                frame[name] = column.map(level_label).astype(object)
                # An empty report is a level of its own: the trials that ask for no location.
                gaps = (frame[name] == "") & (name != "report")
            if gaps.any():
                raise InputError(
                    f"{self} needs the column {name!r}, which is empty for {gaps.sum():,} of {len(gaps):,} {rows}. "
                    "Fill it, or leave those out."
                )
        return pd.DataFrame(frame)

    def _evaluated(self, frame: pd.DataFrame, transforms: dict[str, Any], levels: Mapping[str, list[Any]]) -> Any:
        from formulaic import ModelSpec
        from formulaic.errors import DataMismatchWarning, FormulaicError
        from formulaic.parser.types import Factor

        for name in frame.select_dtypes(object):
            if len(found := frame[name].unique()) > MAX_TERMS:
                raise InputError(
                    f"The column {name!r} in {self} is text with {len(found):,} levels, such as {listed(found, 3)}; "
                    f"the limit is {MAX_TERMS}. If it should hold numbers, look for a cell that is none."
                )
        known: Any = {name: (Factor.Kind.CATEGORICAL, {"categories": own}) for name, own in levels.items()}
        spec = ModelSpec.from_spec(self.text, transform_state=transforms, encoder_state=known, output="numpy")
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("error", DataMismatchWarning)
                matrix = spec.get_model_matrix(frame, context={}, na_action="ignore")
        except DataMismatchWarning as error:
            unknown = str(error).partition("{")[2].partition("}")[0]
            raise InputError(f"{self} was fitted on data that lack these levels: {unknown}.") from None
        except (FormulaicError, ValueError, TypeError) as error:
            raise InputError(f"Cannot compute {self}: {error}") from error
        names = matrix.model_spec.column_names
        if len(names) > MAX_TERMS + 1:
            raise InputError(f"{self} has {len(names) - 1:,} terms; the limit is {MAX_TERMS}.")
        if not (finite := np.isfinite(np.asarray(matrix, float)).all(0)).all():
            raise InputError(f"The term {names[finite.argmin()]} of {self} is not finite everywhere, as log(0) is not.")
        return matrix

    def _refuse_collinear(self, frame: pd.DataFrame, terms: list[str], values: Array, rows: str) -> None:
        for name, column in frame.items():
            if column.nunique() < 2:
                raise InputError(f"{name!r} in {self} is the same for all {rows}, so its effect cannot be estimated.")
        centred = values - values.mean(0)
        for index, term in enumerate(terms):
            shares = np.linalg.lstsq(centred[:, :index], centred[:, index])[0]
            rest, size = centred[:, index] - centred[:, :index] @ shares, centred[:, index].std()
            if rest.std() <= 1e-6 * size + 1e-12 * np.abs(values[:, index]).max():
                others = [terms[at] for at in np.flatnonzero(np.abs(shares) * centred.std(0)[:index] > 1e-4 * size)]
                raise InputError(
                    f"The term {term} of {self} is collinear with {listed(others) or 'the intercept'}: these {rows} "
                    "cannot tell them apart. Drop one."
                )


def is_formula(text: object) -> bool:
    return isinstance(text, str) and "~" in text


def columns_or_formula(given: Any) -> Sequence[str]:
    """One entry of `by`: columns, or a formula. Where a list mixes the two, they add up to one formula."""
    if isinstance(given, Formula):
        return given
    items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(item, str) for item in items):
        raise InputError(f'by takes the names of columns, or a formula such as "~ trial_number"; not {given!r}.')
    formulas = [Formula(item) for item in items if is_formula(item)]
    columns = tuple(item for item in items if not is_formula(item))
    if not any(formulas):
        return columns
    read = {name for formula in formulas for name in formula}
    sums = [crossed(name for name in columns if name not in read), *dict.fromkeys(each.text[2:] for each in formulas)]
    return Formula("~ " + " + ".join(filter(None, sums)))


def crossed(columns: Iterable[str]) -> str:
    """The terms that give each combination of the levels of `columns` a value of its own."""
    return " * ".join(f"C({name})" if name.isidentifier() else f"C(`{name}`)" for name in columns)


def as_written(entry: Sequence[str]) -> tuple[str, ...]:
    """An entry of `by` as the texts that `columns_or_formula` takes."""
    return (entry.text,) if isinstance(entry, Formula) else tuple(entry)


@lru_cache(maxsize=256)
def _parsed(text: str) -> tuple[str, tuple[str, ...], frozenset[frozenset[str]]]:
    """The text in its usual form, the columns that it reads, and its terms. Nothing is evaluated."""
    import formulaic
    from formulaic.utils.code import sanitize_variable_names

    left, tilde, right = (part.strip() for part in text.partition("~"))
    if left or not tilde or len(text) > MAX_LENGTH:
        raise InputError(f'A formula is one line that starts with "~", such as "~ group + age"; not {text!r:.200}.')
    columns: list[str] = []
    try:
        terms: Any = formulaic.Formula(text := f"~ {right}")
        if not isinstance(terms, formulaic.SimpleFormula):
            raise InputError("every term already varies between participants, so it takes no | and no second ~")
        for factor in (factor for term in terms for factor in term.factors):
            if factor.eval_method.value == "python":
                aliases: dict[str, str] = {}
                code = ast.parse(sanitize_variable_names(factor.expr, {}, aliases), mode="eval")
                columns += [aliases.get(name, name) for name in _columns_in(code.body)]
            elif factor.eval_method.value == "lookup":
                columns.append(factor.expr)
    except (formulaic.errors.FormulaicError, SyntaxError, InputError, RecursionError) as error:
        raise InputError(f"Cannot read the formula {text!r}: {str(error).splitlines()[0].rstrip('.')}.") from None
    if "1" not in map(str, terms):
        raise InputError(f"{text!r} has no intercept. That is the parameter's own value: fix it with parameters=.")
    return text, tuple(dict.fromkeys(columns)), frozenset(frozenset(map(str, term.factors)) for term in terms)


def _columns_in(node: ast.expr) -> list[str]:
    """The columns in a factor's code, which may hold only those, constants, arithmetic and `TRANSFORMS`."""

    def within(*nodes: ast.expr) -> list[str]:
        return [name for each in nodes for name in _columns_in(each)]

    match node:
        case ast.Name(name):
            return [name]
        case ast.Constant():
            return []
        case ast.Attribute() if ast.unparse(node) in TRANSFORMS:
            return []
        case ast.List(items) | ast.Tuple(items):
            return within(*items)
        case ast.UnaryOp(_, operand):
            return within(operand)
        case ast.Compare(left, _, others):
            return within(left, *others)
        # Arithmetic on constants alone, such as 9**9**9, could take for ever.
        case ast.BinOp(left, _, right) if found := within(left, right):
            return found
        case ast.Call(function, arguments, keywords) if ast.unparse(function) in TRANSFORMS:
            sizes = [word.value for word in keywords if word.arg in ("df", "degree")]
            for size in sizes or arguments[1:2]:
                if isinstance(size, ast.Constant) and isinstance(size.value, int) and size.value > MAX_TERMS:
                    raise InputError(f"{ast.unparse(node)} would have more than {MAX_TERMS} terms")
            return within(*arguments, *(word.value for word in keywords))
    raise InputError(f"{ast.unparse(node)} is not allowed. It may use columns, arithmetic and {', '.join(TRANSFORMS)}")
