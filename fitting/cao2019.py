"""Studies of the audiovisual rate judgments of Cao, Summerfield, Park, Giordano & Kayser (2019, Neuron).

    python fitting/cao2019.py DATA --out cao2019                 # the default family
    python fitting/cao2019.py DATA --out cao2019-mechanisms --mechanisms --evidence kfold_fit
    python fitting/cao2019.py DATA --out cao2019-rules --rules --evidence kfold_fit

DATA is a tidy CSV, or the authors' own Data_15subjs_22Trls_MEGextract.mat (GitHub: YinanCao/Causal-Inference).
"""

from pathlib import Path
from typing import Any

import click

import dynbci

RATES = {1: 9.09, 2: 12.7, 3: 16.36, 4: 20, 5: ""}  # Hz; level 5 is an absent stimulus
ORIGINAL: dict[str, Any] = {
    "variable": "Data_runs",
    "columns": {
        "report": 1,
        "aud_reliability": 2,
        "s_v": 3,
        "s_a": 4,
        "response": 5,
        "rt": 6,
        "session": 10,
        "block": 11,
    },
    "values": {
        "report": {0: "A", 1: "V"},
        "aud_reliability": {1: "high", 2: "low", 3: ""},
        **dict.fromkeys(("s_a", "s_v", "response"), RATES),
    },
}
# One of the default study's two leading rules, and the shifted latency that these RTs need. The last of four samples
# starts at 0.94 s, about the median RT. A one-sample level brings in the static observer.
MECHANISMS: dict[str, Any] = {
    "factors": {name: [False, True] for name in ("leak", "stop_noise", "urgency")},
    "model": {"rule": "entropy_threshold", "readout": "mean", "latency_shift": True, "deadline": 1.25},
    "sample_durations": [0.3125, 1.25],
    "rivals": False,
}
# The other additions, on the same model. The four rates are 5, 7, 9 and 11 pulses in 0.55 s.
RULES: dict[str, Any] = MECHANISMS | {
    "factors": {
        "rule": ["entropy_threshold", "entropy_change", "entropy_absolute_change", "causal_threshold"],
        "stimulus_duration": [None, 0.55],
    },
    "model": {name: value for name, value in MECHANISMS["model"].items() if name != "rule"},
}
STUDIES = {"default": {}, "mechanisms": MECHANISMS, "rules": RULES}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True)
@click.option("--default", "study", flag_value="default", default=True, help="The default family.")
@click.option("--mechanisms", "study", flag_value="mechanisms", help="Cross forgetting, stopping noise and urgency.")
@click.option("--rules", "study", flag_value="rules", help="Cross the added rules and the stimulus's duration.")
@click.option("--evidence", default="bic", help="Such as kfold_fit, which takes five times as long again.")
@click.option("--seed", default=1)
def main(data: Path, out: str, study: str, evidence: str, seed: int) -> None:
    trials = dynbci.read_trials(data, **(ORIGINAL if data.suffix.lower() == ".mat" else {}))
    options = STUDIES[study]
    print(dynbci.run_study(trials, out, by={"sigma_a": ["aud_reliability"]}, evidence=evidence, seed=seed, **options))


if __name__ == "__main__":
    main()
