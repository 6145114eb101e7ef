import pytest

from inline_pool import planned
from mtenvs.bench.experiment.suites import SUITES

CLEAN = 'seeds = 2\nagents = ["random"]\n[[tasks]]\nenv = "mtenvs/MultiTaskBandit-v0"\nkwargs = { horizon = 5 }\n'


def from_text(tmp_path, text):
    (tmp_path / "e.toml").write_bytes(text.encode())
    return planned(tmp_path / "e.toml")


@pytest.mark.parametrize("name", SUITES)
def test_built_in_suites_are_valid(name):
    if "sb3" in SUITES[name].read_text("utf-8"):
        pytest.importorskip("stable_baselines3")
    assert len(planned(name)) >= 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seed", "Unknown key 'seed'. Did you mean 'seeds'"),
        ("kwargs", "kwarg", r"tasks\[0\]: Unknown key 'kwarg'. Did you mean 'kwargs'"),
        ("= 2", '= "two"', "seeds: Input should be a valid integer, not 'two'"),
        ("= 2", "= ", "line 1"),
        ("horizon", "horizn", r"tasks\[0\]: .* unexpected keyword argument 'horizn'. Did you mean 'horizon'"),
        ("Bandit-v0", "Bandits-v0", "Did you mean 'mtenvs/MultiTaskBandit-v0'"),
        ('"random"', '"randm"', "Did you mean 'random'"),
        ('"random"', '"random", "random"', "Give each a label"),
        ('"random"', '"nowhere:Agent"', "no module 'nowhere'"),
        ('"random"', '{ name = "ind-ucb", params = { k = 1 } }', "Unknown IndUCB parameter 'k'"),
        ('"random"', '{ name = "random", params = { seed = 1 } }', "all runs would share it"),
        ('"random"', '{ name = "ind-ucb", params = { c = -1 } }', "c must be"),
        ('"random"', "", "no agent"),
        ("5 }", "5 }\nsweep = { horizon = [1] }", "both fixed and swept"),
        ("5 }", "5 }\nsweep = { n_arms = 3 }", r"sweep.n_arms: Input should be a valid list"),
        ("5 }", "5 }\nsteps = 9", "has a budget of its own"),
        ('mtenvs/MultiTaskBandit-v0"\nkwargs = { horizon = 5 }', 'FrozenLake-v1"', "no budget of its own"),
        ("mtenvs/MultiTaskBandit-v0", "nowhere:lab/Mine-v0", "no module 'nowhere'"),
        ("5 }", '5 }\nwrappers = ["Scaled"]', r'wrappers\[0\]: A wrapper is "module:Class"'),
        ("5 }", '5 }\nwrappers = ["builtins:str"]', "must return an environment"),
        ("5 }", '5, family = "nowhere:family" }', "no module 'nowhere'"),
        ("seeds = 2\nagents = [", 'seeds = 1_000_000\nagents = ["oracle", ', "above the limit"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        from_text(tmp_path, CLEAN.replace(old, new))


def test_a_file_saved_on_windows_is_the_same_experiment(tmp_path):
    assert from_text(tmp_path, "\ufeff" + CLEAN.replace("\n", "\r\n"))[0].key == from_text(tmp_path, CLEAN)[0].key
