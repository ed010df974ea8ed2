"""What a new user types or saves by mistake gives the right trials, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from data.lab import assert_holds, table

import dynbci
from dynbci import InputError, read_trials
from dynbci.cli import main
from dynbci.data.overview import overview

pytestmark = pytest.mark.filterwarnings("ignore::dynbci.data.reading.ReadingWarning")
FRAME = table()
IN_MS = FRAME.assign(rt=1000 * FRAME["rt"]).rename(columns={"rt": "RT (ms)"})


def test_a_lower_limit_on_rt_takes_out_anticipations_and_keeps_misses():
    frame = IN_MS.copy()
    frame.loc[:2, "RT (ms)"], frame.loc[3:7, ["response", "RT (ms)"]] = 40, np.nan
    trials = read_trials(frame, where="rt > 150")
    assert dynbci.left_out(trials)["trials"].sum() == 3
    assert np.isnan(trials["rt"]).sum() == 5
    assert read_trials(frame, where="response !=").sizes["trial"] == len(frame) - 5


@pytest.mark.parametrize(("frame", "where"), [(IN_MS, "rt > 0.15"), (FRAME, "rt < 1500"), (FRAME, "rt > 150")])
def test_a_limit_on_rt_in_another_unit_is_refused(frame, where):
    with pytest.raises(InputError, match="Give its limit in that unit"):
        read_trials(frame, where=where)


def test_a_filter_on_slow_trials_becomes_the_window():
    task = dynbci.Design.from_trials(read_trials(IN_MS, where="rt < 1500")).task
    assert (task.window, task.late) == (1.5, "removed")


def test_roles_and_columns_match_in_any_case_and_without_their_unit():
    frame = FRAME.rename(columns={"rt": "Zeit", "s_a": "Lautsprecher (°)"})
    assert_holds(read_trials(frame, columns={"RT": "zeit", "S_A": "Lautsprecher"}), FRAME)
    assert set(read_trials(FRAME, constants={"Report": "A"})["report"].values) == {"A"}
    with pytest.raises(InputError, match="no column 'RT \\(s\\)'"):
        read_trials(IN_MS, columns={"rt": "RT (s)"})


@pytest.mark.parametrize(("keys", "given"), [("dfjk", "d,f,j,k"), ("dfjk", "d, f, j, k"), ("nm,.", "n m , .")])
def test_keys_may_have_commas_between_them(keys, given):
    pressed = FRAME["response"].map(dict(zip(sorted(set(FRAME["response"])), keys, strict=True)))
    assert_holds(read_trials(FRAME.assign(response=pressed), keys=given), FRAME)


def test_times_in_milliseconds_are_refused():
    with pytest.raises(InputError, match="window is in seconds"):
        read_trials(FRAME, window=2000)
    trials = read_trials(FRAME, where="participant == 007")
    for name in ("sample_duration", "stimulus_duration"):
        with pytest.raises(InputError, match=f"{name} is in seconds"):
            dynbci.fit(dynbci.DynamicObserver(**{name: 250}), trials)
        with pytest.raises(InputError, match=f"{name} is in seconds"):
            dynbci.make_family(trials, {name: [250]})


def test_a_copy_of_a_file_is_not_counted_twice(tmp_path):
    one = FRAME[FRAME["participant"] == "007"]
    for name in ("a.csv", "a - Copy.csv"):
        one.to_csv(tmp_path / name, index=False)
        one.drop(columns="participant").to_csv(tmp_path / name.replace("csv", "tsv"), sep="\t", index=False)
    with pytest.raises(InputError, match="very same trials"):
        read_trials(tmp_path / "*.csv")
    assert "very same as those of" in overview(read_trials(tmp_path / "*.tsv")).flags[0]


def test_a_spreadsheet_error_is_no_absent_stimulus(tmp_path):
    frame = FRAME.astype({"s_v": object})
    frame.loc[2, "s_v"] = "#N/A"  # openpyxl stores this as an error cell
    frame.to_excel(tmp_path / "book.xlsx", index=False)
    with pytest.raises(InputError, match="row 4, column 's_v': '#N/A' is not a number"):
        read_trials(tmp_path / "book.xlsx")
    assert np.isnan(read_trials(tmp_path / "book.xlsx", values={"s_v": {"#N/A": ""}})["s_v"][2])


def test_several_sheets_can_be_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name, own in [*FRAME.groupby("participant"), ("pilot", FRAME.head(30))]:
            own.drop(columns="participant").to_excel(book, sheet_name=name, index=False)
    assert_holds(read_trials(tmp_path / "book.xlsx", sheet=["007", "Zoë"]), FRAME)
    shown = CliRunner().invoke(main, ["check", str(tmp_path / "book.xlsx"), "--sheet", "007", "--sheet", "Zoë"])
    assert f"{len(FRAME)} trials of 2 participants" in shown.output


def test_a_frequent_code_for_misses_is_no_button():
    frame = table(buttons=(-12, -4, 4, 12), repeats=6)
    frame.loc[::11, "response"] = 0
    with pytest.raises(InputError, match="'0' is not one of the buttons"):
        read_trials(frame)


def test_button_numbers_with_a_zero_for_misses_get_advice_that_works():
    numbered = FRAME.assign(response=FRAME["response"].rank(method="dense"))
    numbered.loc[0, "response"] = 0
    with pytest.raises(InputError, match=r"first_button=1 .*--value response:0="):
        read_trials(numbered)
    trials = read_trials(numbered, first_button=1, values={"response": {0: ""}})
    np.testing.assert_array_equal(trials["response"][1:], FRAME["response"][1:])


def test_swapped_sides_are_flagged_by_a_fit_and_a_study(capsys):
    trials = read_trials(FRAME.assign(response=-FRAME["response"]).drop(columns="rt"), where="participant == 007")
    result = dynbci.run_study(trials, models=[dynbci.StaticObserver("segregation")], workers=1)
    for text in (capsys.readouterr().err, result.warnings[0], result.fits["007"]["static/segregation"].warnings[0]):
        assert "Are the sides or keys swapped?" in text


def shuffled():
    frame = table(repeats=3).groupby("participant").sample(frac=1, random_state=1)
    return frame.assign(rt=np.random.default_rng(0).lognormal(-0.4, 0.3, len(frame)).round(3))


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda f: f.assign(rt=f.rt.add(2).cumsum()).sort_values(["participant", "s_a"]), {"rt_unit": "ms"}, "clock"),
        (lambda f: f.assign(rt=f.rt * 1e6), {"rt_unit": "ms"}, "too slow for the unit"),
        (lambda f: f.assign(rt=f.rt * 1e3).rename(columns={"rt": "RT [s]"}), {}, "too slow for the unit"),
        (lambda f: f.assign(s_v=[f"{at:g},5" for at in f.s_v]), {}, "two ways"),
        (lambda f: f.assign(response=1 * (f.response == f.s_a)), {}, "wrong and correct"),
        (
            lambda f: f.rename(columns={"participant": "kuerzel"}).replace({"007": "kl", "Zoë": "jm"}),
            {},
            "participants",
        ),
    ],
)
def test_plausible_numbers_with_another_meaning_are_named(tmp_path, change, options, cause):
    change(shuffled()).to_csv(tmp_path / "trials.csv", index=False)
    with pytest.raises(InputError, match=cause):
        read_trials(tmp_path / "trials.csv", **options)


def test_doubled_trials_and_frames_for_milliseconds_are_flagged():
    frame = shuffled()
    assert not overview(read_trials(frame)).flags
    assert "joined twice" in overview(read_trials(pd.concat([frame, frame[:40]]))).flags[0]
    assert "unit" in overview(read_trials(frame.assign(rt=(60 * frame.rt).round()), rt_unit="ms")).flags[0]


def test_levels_that_differ_in_case_get_advice_that_works():
    frame = FRAME.assign(instruction=np.resize(["speed", "Speed", "accuracy"], len(FRAME)))
    assert "--value instruction:speed=speed" in overview(read_trials(frame)).notes[0]
    joined = read_trials(frame, values={"instruction": {"speed": "speed"}})
    assert set(joined["instruction"].values) == {"speed", "accuracy"}


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_json(orient="records", lines=True),
        "\n".join(own.to_json(orient="records") for _, own in FRAME.groupby("participant")),
        " ".join(FRAME) + "\n" + FRAME.to_csv(sep=" ", header=False),
    ],
    ids=["JSON Lines", "JATOS", "R"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
def test_tables_as_other_programs_write_them(tmp_path, text, encoding):
    (tmp_path / "trials.txt").write_bytes(text.encode(encoding))
    assert_holds(read_trials(tmp_path / "trials.txt"), FRAME)


@pytest.mark.parametrize("space", ["\u00a0", "\u202f"])
def test_thousands_grouped_by_a_no_break_space_are_read(space):
    grouped = IN_MS["RT (ms)"].map(lambda rt: f"{rt:,.0f}".replace(",", space))
    assert_holds(read_trials(IN_MS.assign(**{"RT (ms)": grouped})), FRAME)


@pytest.mark.parametrize(
    ("other", "noted"), [("dim 1.", True), ("dim1", True), ("\uff44im 1", True), ("dim -1", False), ("dim .1", False)]
)
def test_levels_that_may_be_one_typed_in_two_ways_get_a_note(other, noted):
    trials = read_trials(FRAME.assign(cue=[other, *["dim 1"] * (len(FRAME) - 1)]))
    assert set(trials["cue"].values) == {other, "dim 1"}
    assert any("kept apart" in note for note in overview(trials).notes) == noted


def test_a_mistyped_participant_is_flagged():
    frame = FRAME.copy()
    frame.loc[5, "participant"] = "OO7"
    assert overview(read_trials(frame)).flags == ["OO7: only 1 of the trials have this name. Is it mistyped?"]
