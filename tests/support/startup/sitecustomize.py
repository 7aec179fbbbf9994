"""Has the variable TEST_NATIVE_BF16, and not the machine, say whether the CPU has native bf16.

The tests put this folder on PYTHONPATH, so Python runs this file as each subprocess and Ray worker starts. It acts
only once the product imports its hardware module, since torch takes seconds to import and most processes never do.
"""

import functools
import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader

VARIABLE = "TEST_NATIVE_BF16"


class HardwareFinder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "decision.backends.pytorch.hardware":
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = HardwareLoader(name, spec.origin)
        return spec


class HardwareLoader(SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        detect = module.has_native_bf16

        @functools.wraps(detect)
        def as_the_tests_say(device):
            return os.environ[VARIABLE] == "1" if device.type == "cpu" else detect(device)

        module.has_native_bf16 = as_the_tests_say


sys.meta_path.insert(0, HardwareFinder)
