"""Experiments whose jobs are done in the test's own process, which spares a second for each worker."""

import json
import sys
from concurrent.futures import Future
from functools import cache

import cloudpickle

from mtenvs.bench import Experiment
from mtenvs.bench.experiment.payloads import libraries_of
from mtenvs.bench.experiment.planning import plan
from mtenvs.bench.experiment.user_code import copies
from mtenvs.bench.experiment.versions import Versions
from mtenvs.bench.experiment.workers import answer

installed = cache(Versions)


class InlinePool:
    """`jobs` lists what all such pools were given, and `upgrades` changes the versions that they find."""

    capacity, slow, jobs, upgrades = 1, [], [], {}

    def __init__(self, workers=None, folder=""):
        self.folder = str(folder)

    def submit(self, job):
        self.jobs.append(job)
        (future := Future()).set_result(self.do(job))
        return future

    def do(self, job):
        """Like a process of its own, it leaves the caller's imports of the user's modules as they were."""
        modules, path = dict(sys.modules), list(sys.path)
        sys.path.append(self.folder)
        cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.clear()  # Or else unpickling changes the caller's classes.
        try:
            versions = {"versions": self.versions(libraries_of(job.calls[0].payloads))}
            return [answer(call.function, call.payloads) | versions for call in job.calls]
        finally:
            copies.install({})
            for name in sys.modules.keys() - modules.keys():
                if "pytest-of-" in str(vars(sys.modules[name]).get("__file__")):
                    del sys.modules[name]
            sys.modules.update(modules)
            sys.path[:] = path

    def collect(self, future):
        return future.result()

    def versions(self, libraries):
        return json.dumps(json.loads(installed().of(libraries)) | self.upgrades)

    def close(self):
        pass

    @classmethod
    def played(cls):
        """The seeds of the runs that were asked for since the last call."""
        calls = [call for job in cls.jobs for call in job.calls if call.where and not call.who.startswith("The train")]
        cls.jobs.clear()
        return sorted(seed for call in calls for seed in call.function.args[0].seeds)


def planned(experiment):
    return plan(experiment := Experiment.load(experiment), InlinePool(folder=experiment.folder))
