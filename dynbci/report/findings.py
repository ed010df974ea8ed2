"""The first screen of a report: the study's answers, in plain words."""

from collections.abc import Mapping
from typing import NamedTuple

from dynbci.comparison.accounts import ACCOUNTS
from dynbci.comparison.family import ACCOUNT, DYNAMICS, MODELS
from dynbci.comparison.group import Comparison
from dynbci.report import glossary
from dynbci.report.goodness import Goodness
from dynbci.report.words import Words, capital, counted, joined
from dynbci.study.result import StudyResult

SURE = 0.95  # the probability from which a leader is called the winner
STRONG = 3.0  # nats of log evidence: odds of 20 to 1
ACCUMULATING = ("race", "dynamic", "optimal")


class Finding(NamedTuple):
    """`section` is where the report has more. A `doubtful` finding qualifies all the others."""

    question: str
    answer: str
    reasons: str
    section: str
    doubtful: bool = False


def findings(result: StudyResult, goodness: Goodness, words: Words) -> list[Finding]:
    by_method = {method: result.comparisons(method) for method in result.methods}
    verdicts = {factor: _Verdict(factor, by_method, words) for factor in by_method[result.methods[0]]}
    found = []
    if dynamics := verdicts.pop(DYNAMICS, None):
        found.append(_accumulation(result, dynamics, verdicts.get(ACCOUNT)))
    elif "rt" in result.trials:
        reason = "That takes evidence for both dynamic and static models."
        found.append(Finding("Does evidence accumulate?", "Not tested.", reason, "methods"))
    needless = bool(dynamics and found[0].answer.startswith("No"))
    doubtful = bool(dynamics and found[0].answer.startswith("Undecided"))
    rules = [verdicts.pop(factor) for factor in list(verdicts) if "rule" in factor]
    found += [_rule(verdict, needless, doubtful) for verdict in rules] or _only_rule(result, needless)
    questions = {ACCOUNT: "Which account explains the data best?", MODELS: "Which single model is best?"}
    for factor in sorted(verdicts, key=lambda name: name != ACCOUNT):
        question = questions.get(factor, f"Which {words(factor, factor.replace('_', ' '))}?")
        found.append(Finding(question, verdicts[factor].answer, verdicts[factor].reasons, "comparison"))
    if not by_method[result.methods[0]]:
        found.append(Finding(questions[MODELS], "Not tested.", "There are no two models to compare.", "methods"))
    fit = _fit(goodness)
    return [fit, *found] if fit.doubtful else [*found[:2], fit, *found[2:]]


class _Verdict:
    """One comparison by the study's first evidence, and how sure it is."""

    def __init__(self, factor: str, by_method: Mapping[str, Mapping[str, Comparison]], words: Words) -> None:
        (_, found), *others = ((method, own[factor]) for method, own in by_method.items() if factor in own)
        top, people = found.table.iloc[0], len(found.attributions)
        self.factor, self.words, self.best, self.people = factor, words, str(found.best), people
        if people == 1:
            lead = top["log_evidence"] - found.table["log_evidence"].iloc[1:].max()
            self.general, self.clear = False, lead >= STRONG
            reasons = [
                f"{self._subject} leads by {lead:.1f} nats of log evidence, and {STRONG:g} would mean "
                "odds of 20 to 1. One participant allows no conclusion about a population."
            ]
        else:
            self.general = top["pxp"] > SURE
            self.clear = self.general or found.attributions[found.best].min() > SURE
            chance = "above 0.999" if top["pxp"] > 0.999 else f"{top['pxp']:.3f}"
            reasons = [
                f"{self._subject} is best for {top['best_for']:.0f} of {people} participants. The "
                f"probability that it is the most common in the population is {chance}."
            ]
            if self.clear and not self.general:
                reasons.append("They all agree, but are too few for a conclusion about the population.")
        for method, own in others:
            if own.best != found.best:
                reasons.append(f"By {glossary.EVIDENCES[method]}, {self.name(own.best)} leads instead.")
        if not found.reliable:
            self.general = self.clear = False
            reasons.append("The evidence is unreliable: see the warnings.")
        if factor == ACCOUNT and not self.clear:
            reasons.append(f"The leader stands for {ACCOUNTS.get(self.best, 'an account of your own')}.")
        if factor == ACCOUNT:
            reasons.append(f"Its rivals were {joined(map(self.name, found.table.index[1:]))}.")
        self.reasons = " ".join(reasons)

    @property
    def _subject(self) -> str:
        """A clear winner has just been named, in the answer."""
        return "It" if self.clear and self.factor != DYNAMICS else capital(self.name(self.best))

    def name(self, level: object) -> str:
        if self.factor == DYNAMICS:
            return {"dynamic": "accumulation", "static": "a single look"}[str(level)]
        if self.factor == "sample_duration":
            return f"{str(level).removesuffix('s')} s"
        return f"“{level if self.factor == ACCOUNT else self.words.model(level)}”"

    def scoped(self, answer: str) -> str:
        if not self.clear:
            return "Undecided."
        scope = "this participant" if self.people == 1 else f"these {self.people} participants"
        return capital(answer) + ("." if self.general else f", for {scope}.")

    @property
    def answer(self) -> str:
        plain = ACCOUNTS.get(self.best) if self.factor == ACCOUNT else None
        return self.scoped(plain or self.name(self.best).strip("“”"))


def _accumulation(result: StudyResult, verdict: _Verdict, account: _Verdict | None) -> Finding:
    reasons, best = [verdict.reasons], result.advantage().query("best")
    if verdict.best == "dynamic" and "rt" in result.trials and len(best):
        rt, choice = best["rt"].median(), best["choice"].median()
        reasons.append(
            f"Over its static rival, the best dynamic model gains {'a median of ' * (len(best) > 1)}{rt:z.1f} nats in "
            f"the RTs and {choice:z.1f} in the choices given their RT."
        )
        if choice < STRONG:
            reasons.append("So nothing here shows that accumulation shapes the choices.")
    if collapsed := best["collapsed"].sum():
        reasons.append(
            f"For {counted(collapsed, 'participant')}, the best dynamic fit nearly always stops at the same sample, "
            "which does not count as accumulation."
        )
    answer = verdict.scoped("yes" if verdict.best == "dynamic" else "no")
    # This comparison knows only causal inference with and without accumulation. The accounts include more.
    if (
        account
        and verdict.clear
        and account.best in ACCOUNTS
        and (account.best in ACCUMULATING) != (verdict.best == "dynamic")
    ):
        answer = "Undecided."
        reasons.append(f"But among all accounts, the leader is {ACCOUNTS[account.best]}.")
    return Finding("Does evidence accumulate?", answer, " ".join(reasons), "comparison")


def _rule(verdict: _Verdict, needless: bool, doubtful: bool) -> Finding:
    question = "By which rule does it stop?"
    if needless:
        return Finding(
            question, "None is needed.", f"Among the dynamic models, {verdict.name(verdict.best)} leads.", "comparison"
        )
    meaning = glossary.RULES.get(verdict.best.partition("/")[0])
    reasons = f"{verdict.reasons} It stops {meaning[0]}." if meaning else verdict.reasons
    caveat = "This ranks the dynamic models only: it is not established that any rule is needed. " * doubtful
    return Finding(question, verdict.answer, caveat + reasons, "comparison")


def _only_rule(result: StudyResult, needless: bool) -> list[Finding]:
    """Without a factor of rules, the comparison of single models names the best."""
    rules = {glossary.plugin_name(result.family.models[name].settings().get("rule")) for name in result.family.dynamic}
    if needless or len(rules) != 1 or not (rule := rules.pop()):
        return []
    meaning = f", which stops {glossary.RULES[rule][0]}" if rule in glossary.RULES else ""
    reason = f"The only rule fitted is “{Words().model(rule)}”{meaning}."
    return [Finding("By which rule does it stop?", "Not tested.", reason, "methods")]


def _fit(goodness: Goodness) -> Finding:
    question, tested, unfitted = "Does any model fit?", len(goodness.checks), len(goodness.unfitted)
    if not tested:
        return Finding(question, "It is not known.", "No fit could be tested: see the warnings.", "warnings", True)
    if not goodness.beyond_chance:
        whom = f" for {tested - unfitted} of {tested} participants" * (tested > 1)
        chance = " A true model fails for 1 in 20, so the rest can be chance." * bool(unfitted)
        return Finding(
            question, "Yes.", f"A model passes a test against its own simulations{whom}.{chance}", "goodness"
        )
    answer = (
        "No model fits these data." if unfitted == tested else f"No model fits {unfitted} of {tested} participants."
    )
    misses = joined(f"{aspect} ({nats:.0f} nats)" for aspect, nats in goodness.worst.items())
    reasons = (
        f"Simulations of the best fits differ from the data beyond chance, most in {misses}"
        f"{', as means per participant' * (tested > 1)}. The answers below rank imperfect models, and a fault larger "
        "than the models' differences can decide them."
    )
    return Finding(question, answer, reasons, "goodness", True)
