"""Starts `turnkeep` by forking a process that has only imported it.

Imports are most of the cost of a start, and a trial makes a start every few seconds.
"""

import multiprocessing
import os
import signal
import sys
import threading

from tests.support import Cluster, Process, wait_until
from tests.support.cluster import ROOT
from tests.support.environment import isolate
from turnkeep.testing.processes import HOST

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([__name__, "turnkeep.cli", "turnkeep.bootstrap.process", "turnkeep.agent"])
# An exit code can be read only once, and each start reads those of all the others.
_reaping = threading.Lock()


class ForkingCluster(Cluster):
    def run(self, *arguments, env=None, cwd=ROOT, port=None):
        merged = {name: str(value) for name, value in (isolate(dict(os.environ)) | self.env | env).items()}
        log = self.log_dir / f"{len(self.processes)}-{arguments[0]}.log"
        self.processes.append(process := _Forked(arguments, merged, log, cwd, port))
        return process


class _Forked(Process):
    def __init__(self, arguments, env, log, cwd, port):
        self.log, self.port, self.url = log, port, port and f"http://{HOST}:{port}"
        log.touch()
        self._fork = _forks.Process(target=_main, args=(arguments, env, log, cwd))
        with _reaping:
            self._fork.start()
        self.pid = self._fork.pid

    @property
    def exit_code(self):
        with _reaping:
            return self._fork.exitcode

    def send(self, number):
        if self.exit_code is None:
            os.kill(self.pid, number)

    def wait(self, timeout=60):
        wait_until(lambda: self.exit_code is not None, timeout, message=f"the end of {self.log}")
        return self.exit_code

    def kill(self):
        self.send(signal.SIGKILL)
        self.wait()


def _main(arguments, env, log, cwd):
    from turnkeep.cli import main

    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    with log.open("ab") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    sys.argv = ["turnkeep", *map(str, arguments)]
    main()


def _end_with_parent():
    multiprocessing.parent_process().join()
    os._exit(1)
