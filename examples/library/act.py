"""python act.py MODEL [BACKEND] <observations.txt"""

import sys

import numpy as np
import rldb

policy = rldb.Policy(sys.argv[1], backend=sys.argv[2] if len(sys.argv) > 2 else None)
for line in sys.stdin:
    action = policy.act(np.array(line.split(), dtype=float))
    print(*np.atleast_1d(action))
