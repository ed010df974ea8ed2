"""A study's methods section, from which a reader can repeat the analysis."""

from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import pandas as pd

from dynbci.comparison.accounts import ACCOUNTS
from dynbci.comparison.evidences import CRITERIA
from dynbci.comparison.family import ACCOUNT, DYNAMICS
from dynbci.data.task import Task
from dynbci.data.trials import TIMING, split_participants
from dynbci.errors import InputError
from dynbci.estimation.bayes.priors import prior_table
from dynbci.estimation.decisions.likelihood import COLLAPSED
from dynbci.estimation.goodness.check import EXPERIMENTS, LEVEL
from dynbci.observers.base import condition_columns
from dynbci.observers.parameters import base_name
from dynbci.report import glossary, model_text, tables
from dynbci.report.words import Words, capital, counted, joined
from dynbci.study.result import StudyResult

LIBRARIES = ("numpy", "scipy", "numba", "xarray", "pandas", "matplotlib")
MOST_LISTED = 16  # values of a column


class Section(NamedTuple):
    heading: str
    blocks: list[str | pd.DataFrame]


def methods_text(result: StudyResult, unit: str = "") -> str:
    """The methods section of a study's report, as Markdown.

    Args:
        result: The study.
        unit: The unit of the stimuli, such as "deg" or "Hz".
    """
    return as_markdown(sections(result, Words.of(result.trials, unit)))


def as_markdown(parts: list[Section]) -> str:
    def written(block: str | pd.DataFrame) -> str:
        if isinstance(block, str):
            return block
        rows = [block.columns, ["---"] * block.shape[1], *block.itertuples(index=False)]
        return "\n".join(
            f"| {' | '.join(' '.join(str(c).split()).replace('|', '&#124;') for c in row)} |" for row in rows
        )

    blocks = [text for heading, own in parts for text in (f"## {heading}", *map(written, own))]
    return "\n\n".join(["# Methods", *blocks]).replace("<", "&lt;") + "\n"


def sections(result: StudyResult, words: Words) -> list[Section]:
    tasks = list(dict.fromkeys(Task.of(part) for part in split_participants(result.trials).values()))
    size = counted(len(result.family), "model")
    found = [
        Section("Data", [_trials(result, words), _tasks(tasks, words)]),
        Section("Observers", [*model_text.describe_observers(result, words)]),
        Section("From decision to response", [model_text.describe_response_stage(result, tasks[0])]),
        Section("Models", [f"The study had {size}.", model_text.models_table(result, words)]),
        Section(
            "Parameters",
            [
                "A parameter that varies by a column had one value for each of its levels."
                + " A formula (~) gave it on each trial, on the scale of its link: the logarithm for scales and times, "
                "and the logit for probabilities. The name after a colon is that of a coefficient's term."
                * any(model.formulas for model in result.family.models.values()),
                model_text.parameters_table(result, words, _priors(result)),
            ],
        ),
        Section("Fitting", [_fitting(result), _goodness(result)]),
        Section("Model comparison", [*_comparison(result)]),
        Section("Figures", [intervals_text(len(result.participants))] * ("report" in result.trials)),
        Section("Software", [_software(result)]),
    ]
    found = [Section(heading, [block for block in blocks if len(block)]) for heading, blocks in found]
    text = " ".join(block for _, blocks in found for block in blocks if isinstance(block, str))
    found.append(Section("References", [entry for cited, entry in glossary.REFERENCES.items() if cited in text]))
    return [section for section in found if section.blocks]


def intervals_text(participants: int) -> str:
    if participants == 1:
        return "Error bars are 95% intervals over trials: Wilson's for proportions, and else by the jackknife."
    return "Points are means over participants, and error bars are 95% within-participant intervals (Morey, 2008)."


def _trials(result: StudyResult, words: Words) -> str:
    trials, counts, left_out = result.trials, tables.trials_table(result), tables.left_out_table(result)
    used, unit = counts["Trials used"], f" {words.unit}".rstrip()
    each = f" ({' to '.join(dict.fromkeys(f'{n:,}' for n in (used.min(), used.max())))} each)" * (len(used) > 1)
    sentences = [f"We analysed {counted(used.sum(), 'trial')} of {counted(len(used), 'participant')}{each}."]
    for modality in "AV":
        if len(places := trials[f"s_{modality.lower()}"].dropna("trial").values):
            sentences.append(f"The {words.sense(modality)} stimulus took {_levels(places)}{unit}.")
    if alone := int(np.isnan(trials["s_a"].values + trials["s_v"].values).sum()) * ("count" not in trials):
        sentences.append(f"{capital(counted(alone, 'trial'))} had one stimulus alone.")
    if reports := sorted(set(trials["report"].values) - {""}) if "report" in trials else ():
        sentences.append(f"Participants judged the {joined(map(words.sense, reports), 'or the')} stimulus.")
    for name in (name for name in TIMING if name in trials):
        kind, _, modality = name.partition("_")
        if len(times := trials[name].values[np.isfinite(trials[name].values)]):
            sentences.append(f"The {kind} of the {words.sense(modality.upper())} stimulus took {_levels(times)} s.")
    if any(name in trials for name in TIMING):
        sentences.append("A sample's precision was scaled by the share of it during which its stimulus was on.")
    for name in (name for name in condition_columns(result.family.models.values()) if name in trials):
        sentences.append(f"The condition {words(name)} took {_levels(trials[name].values)}.")
    reasons = [f"{counted(rows, 'row')} ({reason})" for reason, rows, _ in left_out.itertuples(index=False)]
    sentences.append(f"We left out {joined(reasons)}." if reasons else "No row of the source was left out.")
    if tables.LATE in counts:
        sentences.append(f"Of the trials used, {counts[tables.LATE].sum():,.0f} were late or missed.")
    return " ".join(sentences)


def _levels(values: np.ndarray) -> str:
    levels = sorted(level for level in pd.unique(values) if not pd.isna(level) and level != "")
    if len(levels) > MOST_LISTED:
        return f"{len(levels):,} values from {tables.number(levels[0], 4)} to {tables.number(levels[-1], 4)}"
    return f"the value{'s' * (len(levels) > 1)} {joined(tables.number(level, 6) for level in levels)}"


def _tasks(tasks: list[Task], words: Words) -> str:
    if len(tasks) > 3:
        return f"The task's range or buttons differed between participants. For the first, {_task(tasks[0], words)}"
    return " For other participants, ".join([capital(_task(tasks[0], words)), *(_task(t, words) for t in tasks[1:])])


def _task(task: Task, words: Words) -> str:
    unit, (low, high) = f" {words.unit}".rstrip(), task.response_range
    kinds = {
        "buttons": f"choices among {len(task.buttons)} buttons, at {joined(f'{b:g}' for b in task.buttons)}{unit}",
        "continuous": f"on a continuous scale, taken to run from {low:g} to {high:g}{unit}, and scored as densities",
        "side": "left/right judgments",
        "none": "same/different judgments",
    }
    text = f"responses were {kinds['side' if task.left_right else task.response]}."
    text += " A response at an end of the scale was censored there." * task.clipped
    text += " Both senses were reported on a trial, and scored jointly." * task.both
    text += " Same/different judgments were scored with them." * (task.unity and task.response != "none")
    if not task.timed:
        return text
    late = "Later and missed responses were kept, as censored observations."
    if task.late == "removed":
        late = "Later responses had been removed, so the likelihood was conditioned on a response in time."
    return f"{text} RTs were scored jointly with the responses, in {task.bins} bins over {task.window:g} s. {late}"


def _priors(result: StudyResult) -> dict[str, dict[str, str]]:
    """Each model's priors, if an evidence used any."""
    if set(result.methods) <= {*CRITERIA, "kfold_fit"}:
        return {}
    chosen, found = result.settings.get("priors", {}), {}
    for name, fits in model_text.fits_by_model(result).items():
        try:
            defaults = prior_table(fits[0].model, fits[0].trials)["prior"] if fits else {}
        except InputError:  # a user's observer whose code is not loaded
            continue
        found[name] = {key: str(chosen.get(key, chosen.get(base_name(key), text))) for key, text in defaults.items()}
    return found


def _fitting(result: StudyResult) -> str:
    errors = [fit.numerical_error for own in result.fits.values() for fit in own.values()]
    failed = f"; {len(result.failures)} failed" * bool(result.failures)
    return (
        f"Each model was fitted to each participant by maximum likelihood ({counted(len(errors), 'fit')}{failed}), "
        "within the ranges above. The search climbed from the most promising of many quasi-random starts, and then "
        "hopped between optima. A model that contains another was also started from that one's fit. Likelihoods came "
        "from deterministic numerical integration, not from simulation. Doubling its resolution changed a "
        f"log-likelihood by a median of {np.median(errors or [0]):.2f} nats, and by {max(errors, default=0):.2f} at "
        "most. A standard error is the largest of those from the sandwich estimator, from the outer product of the "
        "trials' gradients, and from the fall of the log-likelihood at the ends of the 95% interval."
    )


def _goodness(result: StudyResult) -> str:
    both = result.family.dynamic and result.family.static
    return (
        f"Each participant's best {'dynamic and best static model were' if both else 'model was'} tested for goodness "
        f"of fit against {EXPERIMENTS - 1} experiments put together from simulations of the fit. Trials were counted "
        "in several tables, by their outcome and by condition, part of the experiment and the data's own columns. One "
        "step of Fisher scoring allowed for the fitted parameters. The p-value was that of the worst table, corrected "
        f"for the number of tables, and a fit was rejected at {LEVEL:g} or less."
    )


def _comparison(result: StudyResult) -> list[str]:
    if len(result.family) < 2:
        return []
    first, *others = (glossary.EVIDENCES[method] for method in result.methods)
    evidence = f"minus half the {first}" if result.methods[0] in CRITERIA else f"the {first} log-likelihood"
    evidence = "the log marginal likelihood, by importance sampling" if result.methods[0] == "marginal" else evidence
    paragraphs = [
        f"Log evidence was {evidence}; {joined(others)} served as a check. Models were compared by variational "
        "random-effects selection (Stephan et al., 2009), with a prior count of 1 for each, and with the omnibus risk "
        "and protected exceedance probabilities of Rigoux et al. (2014). We called a leader the winner at a protected "
        "exceedance probability above 0.95."
    ]
    table = result.family.table.drop(columns=[DYNAMICS, ACCOUNT], errors="ignore")
    if factors := [f"{name} ({'; '.join(map(str, levels.dropna().unique()))})" for name, levels in table.items()]:
        paragraphs.append(
            f"We compared the levels of {joined(factors)}. For a factor, a participant's evidence was averaged over "
            "the models of a level, and the selection was run on the levels. This differs from the joint method of "
            "Acerbi et al. (2018), which runs one selection over all models."
        )
    if DYNAMICS in result.family.factors:
        rival = (
            "the better of its static rivals in the table of models. These are its twin, which differs in stopping "
            "alone, and a guard, whose latency can also depend on disparity"
            if result.family.rivals
            else "the mean evidence of the static models"
        )
        paragraphs.append(
            f"To test for accumulation, each dynamic model was set against {rival}. Evidence was then averaged over "
            f"these pairs on each side. A dynamic fit in which over {COLLAPSED:.0%} of trials stopped at the usual "
            "sample of their kind got at most the static evidence, less BIC's charge for one parameter."
        )
    if ACCOUNT in result.family.factors:
        levels = result.family.table[ACCOUNT].dropna()
        accounts = [
            f"{name} ({ACCOUNTS.get(str(name), 'our own')}; no. {model_text.numbers(result, own.index)})"
            for name, own in levels.groupby(levels, sort=False)
        ]
        paragraphs.append(
            f"The accounts of decision time were {joined(accounts)}. All had the same response stage. Evidence was "
            "averaged over the models of an account, and the selection was run on the accounts."
        )
    return paragraphs


def _software(result: StudyResult) -> str:
    settings = {name: result.settings[name] for name in ("seed", "effort", "resolution") if name in result.settings}
    return (
        f"The fits were made with dynbci {result.settings.get('dynbci_version', '')}, with "
        f"{joined(f'{name} {value}' for name, value in settings.items())}. The report was written with "
        f"{joined(f'{name} {version(name)}' for name in LIBRARIES)}."
    )
