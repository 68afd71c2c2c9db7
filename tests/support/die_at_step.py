"""`python die_at_step.py N ROOT ARGUMENT...` runs gpuenv, and kills it just before its Nth step.

A step is a change under ROOT, or the start of a child. DIE_AT lists the only events that count, and DIE_BY
names another signal.
"""

import os
import signal
import sys

from gpuenv.cli.main import main

CHANGES = ("os.rename", "os.remove", "os.link", "os.symlink", "os.rmdir", "shutil.rmtree", "shutil.move")
left, root = int(sys.argv[1]), sys.argv[2]


def count(event, arguments):
    global left
    if event not in os.environ.get("DIE_AT", event).split(","):
        return
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    changes = writes or (event in CHANGES and os.path.lexists(arguments[0]))
    if event == "subprocess.Popen" or (changes and str(arguments[0]).startswith(root)):
        left -= 1
        if left == 0:
            os.kill(os.getpid(), signal.Signals[os.environ.get("DIE_BY", "SIGKILL")])


sys.addaudithook(count)
sys.exit(main(sys.argv[3:]))
