"""Nothing in a source is lost, pooled or taken for something else without a word."""

import json
import re

import matio
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from data.lab import LOCATIONS, assert_holds, table
from hypothesis import given, settings
from hypothesis import strategies as st

import dynbci
from dynbci import InputError, left_out, read_trials, split_participants
from dynbci.data.overview import overview
from dynbci.data.task import TASK, Task

pytestmark = pytest.mark.filterwarnings("ignore::dynbci.data.reading.ReadingWarning")
FRAME = table()
ONE = FRAME[:64].drop(columns="participant")


def written(folder, text, name="t.csv"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text if isinstance(text, str) else text.to_csv(index=False), encoding="utf-8")
    return folder / name


ODD_ROWS = {
    "empty": "",
    "separators": ",,,,,",
    "header": None,
    "break": "p,,,,,",
    "miss": "p,5,5,A,,",
    "untimed": "p,5,5,A,5,",
}
EXTRA_COLUMNS = {"block": "2", "trial": "7", "same": "", "resp_a": "5", "n_trials": "3", "pair": '"[1,2]"', "memo": ""}
OTHER_FILES = {"empty.csv": "", "aborted.csv": "participant,date\np,today\n", "notes.txt": "hi", "old/x.csv": "a,b\n"}


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    odd=st.lists(st.tuples(st.integers(1, 64), st.sampled_from(list(ODD_ROWS))), max_size=4),
    extra=st.lists(st.sampled_from(list(EXTRA_COLUMNS)), unique=True),
    others=st.lists(st.sampled_from(list(OTHER_FILES)), unique=True),
    titles=st.integers(0, 2),
    where=st.sampled_from([(), "rt > 0.5", "report == A"]),
)
def test_every_row_column_and_file_is_used_or_listed(tmp_path_factory, odd, extra, others, titles, where):
    folder = tmp_path_factory.mktemp("lab")
    header, *rows = FRAME[:64].assign(participant="p").to_csv(index=False).splitlines()
    header = ",".join([header, *extra])
    rows = [",".join([row, *map(EXTRA_COLUMNS.get, extra)]) for row in rows]
    for position, kind in odd:
        rows.insert(position, header if kind == "header" else ODD_ROWS[kind])
    written(folder, "\n".join([*["A title"] * titles, header, *rows, ""]), "p.csv")
    written(folder, FRAME[64:], "q.csv")
    for name in others:
        written(folder, OTHER_FILES[name], name)

    trials = read_trials(folder, where=where)
    shown = str(overview(trials))
    listed = sum(map(int, re.findall(r"Not used: [^(]*rows[^(]*\((\d+)\)", shown)))
    assert trials.sizes["trial"] + left_out(trials)["trials"].sum() + listed == titles + len(rows) + 64
    for name in extra:
        name = {"trial": "trial_number", "resp_a": "response_a"}.get(name, name)
        assert name in trials or f"Not used: the column for {name}" in shown
    assert all(name.split("/")[-1] in shown for name in others)


@pytest.mark.parametrize("first", ["2,4,1", "visual,same,3", "near,far,near"])
def test_a_row_of_data_is_no_header(tmp_path, first):
    rows = [first, *(["near,far,far", "far,near,near"] if "near" in first else ["1,2,2", "3,4,4", "2,1,3"])]
    codes = {"near": 1, "far": 2, "visual": 2, "same": 4, 1: 1, 2: 2, 3: 3, 4: 4}
    options = {"columns": {"s_a": "1", "s_v": "2", "response": "3"}, "constants": {"report": "A"}}
    trials = read_trials(written(tmp_path, "\n".join(rows)), values=dict.fromkeys(options["columns"], codes), **options)
    assert trials.sizes["trial"] == len(rows)
    assert trials["s_v"][0] == (2 if "near" in first else 4)


@pytest.mark.parametrize("name", ["subj_idx", "Participant Private ID", "PROLIFIC_PID", "subject_nr", "ID", "workerId"])
def test_usual_names_of_participants(name):
    assert_holds(read_trials(FRAME.rename(columns={"participant": name})), FRAME)


@pytest.mark.parametrize(
    ("name", "people"), [("deelnemer", [1, 2]), ("who", ["ann", "bo"]), ("kod", ["KL", "MN"]), ("x", ["s01", "s02"])]
)
def test_a_column_that_may_name_people_is_asked_about(name, people):
    frame = FRAME.drop(columns="participant").assign(**{name: np.repeat(people, 64)})
    with pytest.raises(InputError, match=f"does the column '{name}'.*--column participant={name}"):
        read_trials(frame)
    assert len(split_participants(read_trials(frame, columns={"participant": name}))) == 2
    assert len(split_participants(read_trials(frame, columns={"participant": ""}))) == 1


def test_conditions_and_counters_are_no_people():
    blocked = {"block": np.arange(64) // 16, "pace": np.repeat(["fast", "slow"], 32), "ID": np.arange(64)}
    frame = ONE.sort_values("s_a").assign(**blocked, speaker=np.arange(64) // 16, colour=[1, 2] * 32)
    assert len(split_participants(read_trials(frame))) == 1


def test_joined_and_unnamed_files_are_not_pooled(tmp_path):
    joined = "\ufeff".join(own.to_csv(index=False) for own in (FRAME[:64], FRAME[64:]))
    assert_holds(read_trials(written(tmp_path, joined)), FRAME)
    with pytest.raises(InputError, match=r"row 66.*no column names their participants"):
        read_trials(written(tmp_path, ONE.to_csv(index=False) * 2))
    with pytest.raises(InputError, match="starts a table with other columns"):
        read_trials(written(tmp_path, FRAME.to_csv(index=False) + FRAME.iloc[:, ::-1].to_csv(index=False)))
    for number in (0, 1):
        written(tmp_path, FRAME[number::2].assign(participant=0), f"default/{number}.csv")
    with pytest.raises(InputError, match="All 2 files name the participant '0'"):
        read_trials(tmp_path / "default")


@pytest.mark.parametrize("where", [(), "rt > 0.2", "rt < 5"])
@pytest.mark.parametrize(("response", "rt"), [(5, 0), (-1, -1), (5, 999), (99, 9.99), (5, -7), (5, 60), (99, np.nan)])
def test_codes_for_misses_are_named_and_never_filtered_out(response, rt, where):
    frame = FRAME.copy()
    frame.loc[10:13, ["response", "rt"]] = response, rt
    with pytest.raises(InputError, match=rf"row 10, column 'rt' \(4 rows.*--value rt:{rt:g}=missed"):
        read_trials(frame, where=where)
    trials = read_trials(frame, where=where, values={"rt": {rt: "missed"}})
    frame.loc[10:13, ["response", "rt"]] = np.nan
    assert_holds(trials, frame)


@pytest.mark.parametrize("unit", [None, "s", "ms"])
@pytest.mark.parametrize(
    ("rt", "message"),
    [
        (FRAME["rt"] * np.sign(FRAME["response"]), "signed RT"),
        ((FRAME["rt"] + 2).cumsum(), "clock time"),
        (1.7e12 + 1000 * (FRAME["rt"] + 2).cumsum(), "clock time"),
        (FRAME["rt"] * np.repeat([1, 1000], 64), "milliseconds for Zoë, and seconds for 007"),
        (FRAME["rt"] * np.repeat([1000, 1], [20, 108]), "mix units"),
    ],
)
def test_impossible_rts_are_named(rt, message, unit):
    with pytest.raises(InputError, match=message) as refused:
        read_trials(FRAME.assign(rt=rt), rt_unit=unit)
    assert "rt >" not in str(refused.value)


def test_sorted_rts_are_no_clock():
    frame = FRAME.sort_values("rt")
    assert_holds(read_trials(frame.assign(rt=(frame["rt"] * 1000).round()), rt_unit="ms"), frame)


def test_all_problems_come_at_once_and_each_kind_once():
    frame = FRAME.assign(rt=FRAME["rt"] * 1000).astype(object)
    frame.loc[[3, 4], "s_a"], frame.loc[5, "report"], frame.loc[6, "response"] = "left", "X", 99
    frame.loc[7, "s_v"], frame.loc[8, "s_v"] = "[-5,5]", 9999
    with pytest.raises(InputError, match="There are 6 problems") as refused:
        read_trials(frame)
    for cause in ("(2 rows in all): 'left'", "'X' is not", "'99' is not", "two or more", "row 8,", "milliseconds"):
        assert str(refused.value).count(cause) == 1


def test_bad_files_do_not_block_the_rest(tmp_path):
    for seed, name in enumerate("abc"):
        written(tmp_path, table(participants=[name], seed=seed), f"{name}.csv")
    written(tmp_path, ONE.to_csv(index=False)[:-12], "crashed.csv")
    written(tmp_path, ONE.rename(columns={"s_v": "led"}), "renamed.csv")
    written(tmp_path, ONE[:0], "quit.csv")
    trials = read_trials(tmp_path)
    assert list(split_participants(trials)) == list("abc")
    assert not overview(trials).flags
    assert [text.partition(":")[0] for text in overview(trials).warnings] == ["A file is left out"] * 3


@pytest.mark.parametrize("bad", [["b"], ["b, again", "d"]])
def test_a_bad_cell_in_a_folder_names_its_place_and_a_filter_that_goes_on(tmp_path, bad):
    names = ["a", "b", "b, again", "c", "d"]
    for seed, name in enumerate(names):
        frame = table(participants=[name[0]], seed=seed).astype(object)
        if name in bad:
            frame.loc[3, "rt"] = "oops"
        written(tmp_path, frame, f"{name}.csv")
    with pytest.raises(InputError, match=rf"{bad[0]}.csv, row 5, column 'rt'.*: 'oops' is not a number") as refused:
        read_trials(tmp_path)
    assert ("in 2 of the 5 tables" in str(refused.value)) == (len(bad) == 2)
    trials = read_trials(tmp_path, where=str(refused.value).partition("where='")[2].partition("' (")[0])
    assert set(trials["file"].values) == {f"{name}.csv" for name in names if name not in bad}
    assert dynbci.left_out(trials)["trials"].sum() == len(bad) * len(frame)


def test_bids_has_events_and_behaviour(tmp_path):
    for part, name in ((ONE[:40], "beh/sub-1_task-av_beh"), (ONE[40:], "func/sub-1_task-av_events")):
        written(tmp_path, part.to_csv(index=False, sep="\t"), f"sub-1/{name}.tsv")
    written(tmp_path, "onset\tduration\n0\t16\n", "sub-1/func/sub-1_task-rest_events.tsv")
    assert_holds(read_trials(tmp_path, where="task == av"), ONE)


def test_durations_are_seconds(tmp_path):
    timed = ONE.assign(rt=pd.to_timedelta((ONE["rt"] * 1000).round(), "ms"))
    matio.save_to_mat(str(tmp_path / "table.mat"), {"log": timed})
    fields = {name: column.to_numpy()[:, None] for name, column in timed.items()}
    matio.save_to_mat(str(tmp_path / "struct.mat"), {"log": fields})
    for source in (timed, tmp_path / "table.mat", tmp_path / "struct.mat"):
        np.testing.assert_allclose(read_trials(source)["rt"], ONE["rt"], rtol=1e-12)


def test_matlab_cells_of_structs_and_toolbox_matrices(tmp_path):
    records = [trial | {"gaze": np.arange(50.0)} for trial in ONE.to_dict("records")]
    scipy.io.savemat(tmp_path / "cells.mat", {"log": np.array(records, dtype=object)})
    assert_holds(read_trials(tmp_path / "cells.mat"), ONE.assign(gaze="[50 values, not kept]"))
    stimuli = ONE[["s_v", "s_a"]].to_numpy().T + 5
    scipy.io.savemat(tmp_path / "box.mat", {"data": {"resp": stimuli[::-1], "stim": stimuli}})
    expected = pd.DataFrame({"s_v": stimuli[0], "s_a": stimuli[1], "response": stimuli[0]})
    assert_holds(read_trials(tmp_path / "box.mat", layout="bcitoolbox"), expected)


def test_json_inside_an_object(tmp_path):
    content = {"log": {"main": ONE.to_dict("records"), "events": [{"key": "esc"}]}}
    path = written(tmp_path, json.dumps(content), "t.json")
    with pytest.raises(InputError, match=r"log\.main, log\.events"):
        read_trials(path)
    assert_holds(read_trials(path, variable="log.main"), ONE)


def test_long_cells_and_headers_on_two_lines(tmp_path):
    frame = ONE.assign(page=["<p>" * 50_000, *[""] * 63])
    assert_holds(read_trials(written(tmp_path, frame.rename(columns={"rt": "RT\n(s)"}))), frame)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("*** Header Start ***\nSubject: 4\n", "E-Prime log.*export"),
        ("s_a,n_right,n_trials\n-1,0.25,8\n1,0.75,8\n", "--column p_right=n_right"),
    ],
)
def test_other_forms_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_trials(written(tmp_path, text))


def test_a_lone_stimulus_is_the_one_reported():
    frame = FRAME.assign(s_v=FRAME["s_v"].where(FRAME["report"] == "V"), s_a=FRAME["s_a"].where(FRAME["report"] == "A"))
    assert_holds(read_trials(frame.drop(columns="report")), frame)
    paired = FRAME.query("report == 'A'")
    mixed = pd.concat([frame, paired])
    assert_holds(read_trials(pd.concat([frame.assign(report=""), paired])), mixed)
    assert_holds(read_trials(mixed.drop(columns="report"), constants={"report": "A"}), mixed)


def test_too_few_flashes_are_no_other_unit():
    frame = table((2, 3), buttons=(0, 1, 2, 3), repeats=10)
    frame["response"] -= np.arange(len(frame)) % 3 > 0
    assert not overview(read_trials(frame)).flags


@pytest.mark.parametrize("varying", [False, True])
def test_locations_equal_but_for_rounding_are_equal(varying):
    frame = table((9.09, 12.7, 16.36, 20), repeats=20).assign(same=1)
    frame[["s_a", "s_v"]] += varying * np.random.default_rng(0).uniform(-1, 1, (len(frame), 1))
    summary = dynbci.unity_by_disparity(trials := read_trials(frame.astype({"s_v": "float32"})))
    assert summary.query("disparity == 0")["trials"].sum() == len(frame) / 4 == (trials["s_a"] == trials["s_v"]).sum()


def test_joined_trials_keep_their_tasks():
    four, two = read_trials(FRAME[:64], window=2), read_trials(table((-15, 15), participants=["b"]))
    for joined in (xr.concat([four, two], "trial"), read_trials(xr.concat([two, four], "trial"))):
        tasks = {name: Task.of(own) for name, own in split_participants(joined).items()}
        assert tasks == {"007": Task(buttons=LOCATIONS, window=2), "b": Task(buttons=(-15, 15))}
    with pytest.raises(InputError, match="different designs"):
        Task.of(joined.assign(participant=("trial", ["one"] * joined.sizes["trial"])))


def test_trials_of_the_first_release_get_their_tasks():
    tasks = {"007": Task(buttons=LOCATIONS, window=2), "Zoë": Task(buttons=LOCATIONS, bins=9)}
    stored = json.dumps({"participants": {name: json.loads(task.to_json()) for name, task in tasks.items()}})
    old = read_trials(FRAME).drop_vars(TASK).assign_attrs(task=stored)
    assert {name: Task.of(own) for name, own in split_participants(old).items()} == tasks
