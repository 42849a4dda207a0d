"""Cuts a random program down while it fails in the same way."""

from dataclasses import replace


def _with_less(node):
    """The same statement with one part less: one inside it, or an expression."""
    for k, inner in enumerate(node.body):
        if not (k and node.body[k - 1].end.endswith("else")):
            yield node._replace(body=node.body[:k] + node.body[k + 1 :])
        for smaller in _with_less(inner):
            yield node._replace(body=(*node.body[:k], smaller, *node.body[k + 1 :]))
    starts = []
    spans = [
        (starts.pop(), at)
        for at, letter in enumerate(node.text)
        if (starts.append(at) if letter == "«" else letter == "»")
    ]
    for start, end in sorted(spans):
        yield node._replace(text=f"{node.text[:start]}a{node.text[end + 1 :]}")


def _candidates(program):
    for k, kernel in enumerate(program.kernels):
        for smaller in _with_less(kernel):
            if smaller.body[:1] == kernel.body[:1]:  # which declares the variables
                yield replace(
                    program, kernels=(*program.kernels[:k], smaller, *program.kernels[k + 1 :])
                )


def shrink(program, still_fails):
    """No cut can make a race: what must stay together is one statement."""
    tried = 0
    while True:
        for position, smaller in enumerate(_candidates(program)):
            if position >= tried and still_fails(smaller):
                program, tried = smaller, position
                break
        else:
            return program
