import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from support import BANDIT, KERNEL_IDS, small


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("env_id", KERNEL_IDS)
def test_native_vectors_match_single_environments_across_episodes(env_id, request):
    if "ActiveSet" not in env_id:  # One problem compiles each view, and other tests compile each problem.
        request.getfixturevalue("interpreted")
    native = gym.make_vec(env_id, 3, **small(env_id))
    singles = gym.make_vec(env_id, 3, vectorization_mode="sync", **small(env_id))
    assert not isinstance(native, SyncVectorEnv)
    assert native.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    assert data_equivalence(native.reset(seed=7), singles.reset(seed=7))
    native.action_space.seed(0)
    endings = 0
    for step in range(400):
        if step == 100:
            native = copy.deepcopy(native)
        actions = native.action_space.sample()
        (*ours, our_info), (*theirs, their_info) = native.step(actions), singles.step(actions)
        assert data_equivalence(ours, theirs, exact=True)
        assert ours[0] in native.observation_space
        assert all(np.array_equal(our_info[key], their_info[key]) for key in their_info)
        endings += ours[2].sum() + ours[3].sum()
    assert endings >= 6


def test_a_bad_action_moves_no_copy():
    envs = [gym.make_vec(BANDIT, 2, **small(BANDIT)) for _ in range(2)]
    for env in envs:
        env.reset(seed=[4, 9])
    with pytest.raises(ValueError, match=r"action\[1, 2\] must be from 0 to 3"):
        envs[0].step([[0, 0, 0], [0, 0, 4]])
    actions = np.ones((2, 3), int)
    assert all(data_equivalence(envs[0].step(actions), envs[1].step(actions)) for _ in range(20))


def test_a_reset_mask_restarts_only_its_copies():
    env = gym.make_vec(BANDIT, 2, n_players=1, horizon=2)
    env.reset(seed=0)
    env.step([[0], [0]])
    env.reset(options={"reset_mask": np.array([True, False])})
    assert env.step([[0], [0]])[3].tolist() == [False, True]
