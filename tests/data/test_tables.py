import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from mtenvs.data import read_log, read_means
from support import BANDIT

LOG = "who,item,score\nann,j10,-1\nann,j2,2.5\nann,j2,4.5\nbo,j2,5\nbo,j10,-5\n"
MEANS = "player,red,blue\nann,0.25,0.5\nbo,1,0.125\n"
FORMS = {
    "clean": lambda text: text,
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2),
    "title": lambda text: "My data\n\n" + text,
    "padded title": lambda text: "My data,,\n,,\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n", 2) + ",,\n",
    "spaces": lambda text: text.replace(",", " , "),
    "windows title": lambda text: ('"My data, as of May"\n\n' + text).replace("\n", "\r\n"),
    "remarks full of separators": lambda text: text.replace("\n", ",a;b|c\n").replace("a;b|c", "remark", 1),
    "capitals": lambda text: text.replace("who", "WHO").replace("player", "Player"),
}


def saved(tmp_path, text):
    (path := tmp_path / "my [data]*.csv").write_bytes(text.encode())
    return path


def log(source, **options):
    return read_log(source, "who", "item", "score", **{"reward_range": (-5, 5)} | options)


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(tmp_path, form):
    logged = log(saved(tmp_path, FORMS[form](LOG)))
    assert (logged.players, logged.arms) == (("ann", "bo"), ("j2", "j10"))
    assert logged.means == pytest.approx(np.array([[0.85, 0.4], [1, 0]]))
    table = read_means(saved(tmp_path, FORMS[form](MEANS)))
    assert (table.players, table.arms, table.means.tolist()) == (
        ("ann", "bo"),
        ("red", "blue"),
        [[0.25, 0.5], [1, 0.125]],
    )


def test_parquet_and_frames_read_like_csv(tmp_path):
    frame = pd.read_csv(saved(tmp_path, LOG))
    frame[::-1].to_parquet(tmp_path / "log.parquet")
    assert (
        log(tmp_path / "log.parquet").means.tolist()
        == log(frame).means.tolist()
        == log(saved(tmp_path, LOG)).means.tolist()
    )
    pd.read_csv(saved(tmp_path, MEANS), index_col=0).to_parquet(tmp_path / "means.parquet")
    assert read_means(tmp_path / "means.parquet").players == ("ann", "bo")


@pytest.mark.parametrize("text", ["0.25,0.5\n1,0.125\n", ",0,1\n0,0.25,0.5\n1,1,0.125\n", "2.5e-01,5e-01\n1,0.125\n"])
def test_means_without_names(tmp_path, text):
    assert read_means(saved(tmp_path, text)).means.tolist() == [[0.25, 0.5], [1, 0.125]]


def test_pulls_replay_the_logged_rewards(tmp_path):
    env = gym.make_vec(BANDIT, 500, instance=log(saved(tmp_path, LOG), truth="averages"))
    env.reset(seed=0)
    rewards = env.step(np.zeros((500, 2), int))[4]["rewards"]
    assert (set(rewards[:, 0]), set(rewards[:, 1])) == ({0.75, 0.95}, {1.0})


def test_unseen_pairs_need_a_policy(tmp_path):
    path = saved(tmp_path, LOG + "cy,j2,0\n")
    with pytest.raises(ValueError, match="such as 'cy' and 'j10'"):
        log(path)
    assert log(path, unseen="pool").means[2] == pytest.approx([0.5, 0.2])
    assert log(path, unseen="drop-players").players == ("ann", "bo")
    assert log(path, unseen="drop-arms").arms == ("j2",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOG.replace("score", "scores"), "Did you mean 'scores'"),
        (LOG.replace("4.5", "n/a"), "'n/a', which is not a number"),
        (LOG.replace("4.5", "45"), r"outside \[-5, 5\]"),
        (LOG.replace("bo,j2", "Bo,j2"), "differ only in letter case"),
        (LOG.replace("bo,j2", ",j2"), "column 'who' has '', which is no label"),
        ("who,item,score\n", "no rows"),
        ("", "empty"),
        (LOG.replace("4.5", "4,5"), "more cells than the header"),
        pytest.param(LOG + "bo,j2,1\n" * 30_000 + "bo,j2,4,5\n", "bo,j2,4,5", id="late comma"),
    ],
)
def test_faulty_logs_are_explained(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        log(saved(tmp_path, text))


def test_ambiguous_files_are_not_guessed(tmp_path):
    with pytest.raises(ValueError, match="thousands"):
        log(saved(tmp_path, "who;item;score\na;b;1,234\n"), reward_range=(0, 2000))
    with pytest.raises(ValueError, match="thousands"):
        log(saved(tmp_path, "who;item;score;n\na;x;1;2.000\na;x;0;500\n"), count="n")
    for text, message in (
        ("site,a,b\n0,0.1,0.2\n1,0.3,0.4\n", "counts up"),
        ("ann,0.1,0.2\nbo,0.3,0.4\n", "may be a header"),
    ):
        with pytest.raises(ValueError, match=message):
            read_means(saved(tmp_path, text))


def test_no_player_is_lost_or_invented(tmp_path):
    means = [[0.5, 1.0], [0.4, 0.9]]
    assert read_means(saved(tmp_path, "0.5,1\n0.4,0.9\n")).means.tolist() == means
    assert read_means(pd.DataFrame(means, columns=[0.25, 0.5])).means.tolist() == means
    assert read_means(pd.DataFrame(means, pd.Index([0, 1], name="segment"))).means.tolist() == means
    assert read_means(saved(tmp_path, "0,1,2\n0.5,1,0\n")).means.tolist() == [[0.5, 1, 0]]
    with pytest.raises(ValueError, match="may be a header"):
        read_means(saved(tmp_path, "0,1\n0.4,0.9\n"))
    with pytest.raises(ValueError, match="counts up"):
        read_means(saved(tmp_path, "site,a\n1,4\n2,3\n4,1\n"), reward_range=(1, 5))


def test_clicks_as_true_and_false(tmp_path):
    frame = pd.DataFrame({"player": "ann", "arm": "ad", "reward": [True, False, True, True], "raw": b"\xff"})
    assert read_log(frame.set_index("player", drop=False)).means.tolist() == [[0.75]]
    assert read_log(saved(tmp_path, frame.to_csv())).means.tolist() == [[0.75]]
