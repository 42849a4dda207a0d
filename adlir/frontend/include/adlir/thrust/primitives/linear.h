// The parameters of a kernel that is linear, and that can run its own transpose.
//
// No pass differentiates such a kernel. launches/linear.py finds these members by name, and runs it
// on tangents, or with `__transposed` on adjoints. Each output follows from the inputs between it
// and the output before. A run may get null for any input, and for an output with all its inputs.
#pragma once

namespace __adlir {

// A forward run reads the inputs and writes all of each output. A transposed run does the opposite.
template <class T> struct input { T* __input; long count; };
template <class T> struct output { T* __output; long count; };

// What the map itself depends on. It has no derivative, and every run gets the same.
template <class T> struct given { const T* __given; long count; };

// Memory that is zero at the start of each run. Host code passes null.
template <class T> struct zeros { T* __zeros; long count; };

struct direction { bool __transposed; };

}  // namespace __adlir
