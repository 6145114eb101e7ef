import os
import shutil

from support import ROOT, python

RUN = """
import gymnasium as gym, mtenvs.bench
from numba.core import event
with event.install_recorder("numba:compile") as compiles:
    regret = mtenvs.bench.evaluate("random", gym.make("mtenvs/MultiTaskBandit-v0", horizon=50)).regret
print(len(compiles.buffer) > 0, regret)
"""


def test_a_second_process_compiles_nothing_until_any_kernel_is_edited(tmp_path):
    for package in ("mtenvs", "mtkernel", "agents/mtagents"):
        shutil.copytree(ROOT / package, tmp_path / package.split("/")[-1])

    def run():
        return python(
            "-c", RUN, cwd=tmp_path, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        ).stdout.split()

    (compiled, regret), again = run(), run()
    assert compiled == "True"
    assert again == ["False", regret]
    callee = tmp_path / "mtkernel" / "random.py"
    callee.write_text(callee.read_text().replace("return int(uniform(streams, stream) * count)", "return 0"))
    assert run()[1] != regret
