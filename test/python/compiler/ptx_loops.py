"""Finds the loops of a kernel's PTX, wherever their blocks were placed."""

import re


def _reach(edges, start, avoiding):
    seen, waiting = set(), [start]
    while waiting:
        block = waiting.pop()
        if block not in seen and block != avoiding:
            seen.add(block)
            waiting += edges[block]
    return seen


def find_loops(ptx):
    """Yields the text of each natural loop."""
    blocks = re.split(r"^(?=\$L__BB\w+:)", ptx, flags=re.M)
    numbers = {block.split(":")[0]: number for number, block in enumerate(blocks)}
    after, before = [], [[] for _ in blocks]
    for number, block in enumerate(blocks):
        targets = [numbers[label] for label in re.findall(r"(\$L__BB\w+);", block)]
        falls_through = not re.search(r"^\s*(bra\S*\s+\$L__BB\w+|ret);", block, re.M)
        after.append(targets + [number + 1] * (falls_through and number + 1 < len(blocks)))
        for target in after[-1]:
            before[target].append(number)
    for header in range(1, len(blocks)):
        latches = set(before[header]) - _reach(after, 0, avoiding=header)
        body = {header}.union(*(_reach(before, latch, avoiding=header) for latch in latches))
        if latches:
            yield "".join(blocks[number] for number in sorted(body))
