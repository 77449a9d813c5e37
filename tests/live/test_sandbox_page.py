"""The example in docs/internals/sandbox.md runs as written."""

import re
import sys
from pathlib import Path

from rescheduler.sandbox.processes import run_to_end

PAGE = Path(__file__).parents[2] / "docs/internals/sandbox.md"


async def test_the_example_prints_two_running_pods_on_the_first_node():
    example = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    status, out, err = await run_to_end(sys.executable, "-c", example)
    assert status == 0, err
    assert len(re.findall(r"^web-\S+ +1/1 +Running .* a ", out, re.MULTILINE)) == 2, out
