"""The PTX of the runtime's own two kernels. Every parameter is a word."""

from __future__ import annotations

from adlir.dialects.signature import SCALAR_BYTES

SYMBOL = "adlir_chore"
BLOCK, VECTOR = 256, 16
FILLS = 8
"""How many buffers `fill` takes."""

_SUMS = {
    "f16": "add.rn.f16 %a, %a, %b;",
    "bf16": ".reg .b16 %one; mov.b16 %one, 0x3F80; fma.rn.bf16 %a, %a, %one, %b;",
    "f32": "add.rn.f32 %a, %a, %b;",
    "f64": "add.rn.f64 %a, %a, %b;",
}


def _kernel(parameters: list[str], body: str, is_recent: bool = False) -> str:
    """In `body`, each parameter is in the register of its name, and the thread's index in `%i`."""
    version, target = ("7.0", "sm_80") if is_recent else ("6.3", "sm_70")
    loads = "".join(f".reg .u64 %{p}; ld.param.u64 %{p}, [{p}];\n" for p in parameters)
    return f"""\
.version {version}
.target {target}
.address_size 64
.visible .entry {SYMBOL}({", ".join(f".param .u64 {p}" for p in parameters)}) {{
.reg .pred %p; .reg .u32 %block, %thread; .reg .u64 %i;
{loads}
mov.u32 %block, %ctaid.x; mov.u32 %thread, %tid.x; cvt.u64.u32 %i, %thread;
mad.wide.u32 %i, %block, {BLOCK}, %i;
{body}
ret;
}}
"""


def fill() -> str:
    """Takes `FILLS` aligned addresses, then their sizes. A thread zeroes 16 bytes of each."""
    lines = [f".reg .u64 %left; .reg .b32 %zero; mov.b32 %zero, 0; mul.lo.u64 %i, %i, {VECTOR};"]
    for k in range(FILLS):
        lines += [
            f"add.u64 %at{k}, %at{k}, %i; sub.u64 %left, %size{k}, %i;",
            f"setp.ge.s64 %p, %left, {VECTOR};",
            f"@%p st.global.v4.b32 [%at{k}], {{%zero, %zero, %zero, %zero}};",
            "selp.b64 %left, 0, %left, %p;",
            *(
                f"setp.gt.s64 %p, %left, {offset}; @%p st.global.b32 [%at{k}+{offset}], %zero;"
                for offset in range(0, VECTOR - 4, 4)
            ),
        ]
    parameters = [f"{name}{k}" for name in ("at", "size") for k in range(FILLS)]
    return _kernel(parameters, "\n".join(lines))


def add(scalar: str) -> str:
    """A thread adds one of `count` scalars: runs of `length` at `offset`, `stride` bytes apart."""
    size, bits = SCALAR_BYTES[scalar], 8 * SCALAR_BYTES[scalar]
    body = f"""\
.reg .u64 %element; .reg .b{bits} %a, %b;
setp.ge.u64 %p, %i, %count; @%p ret;
setp.eq.u64 %p, %length, %count; @%p bra LOCATED;
div.u64 %element, %i, %length; rem.u64 %i, %i, %length;
mad.lo.u64 %offset, %element, %stride, %offset;
LOCATED:
mad.lo.u64 %offset, %i, {size}, %offset;
add.u64 %sum, %sum, %offset; add.u64 %term, %term, %offset;
ld.b{bits} %a, [%sum]; ld.b{bits} %b, [%term];
{_SUMS[scalar]}
st.b{bits} [%sum], %a;"""
    return _kernel(["sum", "term", "count", "length", "offset", "stride"], body, scalar == "bf16")
