"""Builds what `adlir grad --emit cuda` writes with nvcc, and calls its launcher.

With no GPU, the launcher is linked against mock_cuda.cpp. Its kernels then run on the CPU back end,
which reads the exported text as it would any other.
"""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import numpy as np

import adlir
from adlir import cli
from adlir.runtime.arrays import as_array
from adlir.runtime.dtypes import dtype_of, struct_dtype
from adlir.runtime.structs import Bits

WORD = ctypes.c_void_p


class Dim3(ctypes.Structure):
    _fields_ = tuple((axis, ctypes.c_uint) for axis in "xyz")


class Rejected(Exception):
    pass


class Exported:
    def __init__(self, device, folder, path, name, wrt, of, options=()):
        self.device, self.wrt, self.of, self.launched = device, wrt, of, []
        source, library = Path(folder, "grad.cu"), Path(folder, "grad.so")
        names = ["--entry", name, "--wrt", ",".join(wrt), "--of", ",".join(of)]
        if cli.main(["grad", str(path), *names, *options, "--emit", "cuda", "-o", str(source)]):
            raise Rejected("there is no export")
        self.text = source.read_text()
        command = ["nvcc", "-shared", "-Xcompiler", "-fPIC", source, "-o", library]
        if device.name == "cpu":
            command += ["-arch=compute_90", "-cudart=none", "--no-device-link"]
            command += [Path(__file__).with_name("mock_cuda.cpp")]
        else:
            command += ["-arch=native"]
        built = subprocess.run(command, capture_output=True, text=True)
        assert built.returncode == 0 and not built.stderr, built.stderr
        self.library = ctypes.CDLL(str(library), os.RTLD_LAZY)
        self.launcher = self.library[re.search(r"cudaError_t (\w+)\(", self.text)[1]]
        if device.name == "cpu":
            self._mock()

    def _mock(self):
        module, self.memory, self.problems = adlir.compile(self.text), [], []

        @ctypes.CFUNCTYPE(WORD, ctypes.c_size_t)
        def allocate(nbytes):
            self.memory.append(as_array(np.full(nbytes, 0xFF, np.uint8)))
            return self.memory[-1].address

        words, extents = ctypes.POINTER(WORD), ctypes.POINTER(ctypes.c_uint)

        @ctypes.CFUNCTYPE(None, ctypes.c_char_p, extents, ctypes.c_size_t, words)
        def launch(symbol, shape, shared_mem, places):
            try:
                names = re.findall(r"__global__ void (?:\S+\(.*?\) )?(\w+)\(", self.text)
                name = next(name for name in names if f"{len(name)}{name}E" in symbol.decode())
                self.launched.append(name)
                kernel = module[f"{self.launcher.__name__}_file::adlir::{name}"]
                slots = kernel._entry.signature.slots
                args = [self._argument(slot, places[k]) for k, slot in enumerate(slots)]
                kernel(shape[:3], shape[3:6], args, shared_mem)
            except Exception as problem:
                self.problems.append(problem)

        self.callbacks = {"on_launch": launch, "on_allocation": allocate}
        for name, callback in self.callbacks.items():
            WORD.in_dll(self.library, name).value = ctypes.cast(callback, WORD).value

    def _argument(self, slot, place):
        if not slot.pointee:
            return Bits(ctypes.string_at(place, dtype_of(slot.scalar).itemsize))
        address = WORD.from_address(place).value
        for array in self.memory:
            if array.address == address:
                dtype = dtype_of(slot.pointee.only_scalar)
                data = (ctypes.c_char * array.nbytes).from_address(address)
                return np.frombuffer(data, dtype, array.nbytes // dtype.itemsize)
        return None

    def __call__(self, f, grid, block, args, seeds, shared_mem=0):
        """As `f`'s own gradient is called, with arrays on the device. Gives NumPy arrays."""
        signature = f._entry.signature
        call = signature.bind(grid, block, args, shared_mem)
        words = [Dim3(*call.geometry[:3]), Dim3(*call.geometry[3:6]), WORD(shared_mem), None]
        for slot in signature.slots:
            value = call.values[slot.name]
            if slot.pointee:
                words += [WORD(value and value.address), WORD(value and value.nbytes)]
            elif not slot.name.endswith("."):
                words.append(_number(slot.scalar, value))
        likes = {name: _like(signature, call, name) for name in self.wrt}
        grads = self.device.put({name: like for name, like in likes.items()})
        given = (*(seeds.get(name) for name in self.of), *grads.values())
        more = [None if array is None else as_array(array) for array in given]
        self.memory = [*call.arrays.values(), *filter(None, more)]
        why = ctypes.c_char_p()
        status = self.launcher(*words, *(WORD(a and a.address) for a in more), ctypes.byref(why))
        if self.device.name == "cpu":
            assert not self.problems, self.problems[0]
            assert ctypes.c_int.in_dll(self.library, "live").value == 0
        if status:
            raise Rejected(why.value.decode())
        return self.device.get(grads)


def _number(scalar, bits):
    data = (bits % 2**64).to_bytes(8, "little")
    kinds = {"f32": ctypes.c_float, "f64": ctypes.c_double}
    return kinds.get(scalar, ctypes.c_int64).from_buffer_copy(data)


def _like(signature, call, name):
    """An array for a gradient, full of what the launcher must overwrite."""
    if name in call.arrays:
        shape, dtype = call.arrays[name].shape, call.arrays[name].dtype
    elif call.values.get(name, 0) is None:
        return None
    else:
        slots = signature.parameters[name]
        shape, dtype = (), struct_dtype(slots) if slots[0].whole else dtype_of(slots[0].scalar)
    like = np.empty(shape, dtype)
    like.reshape(-1).view(np.uint8)[:] = 0xFF
    return like
