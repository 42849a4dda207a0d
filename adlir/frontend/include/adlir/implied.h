// The standard headers that code may use under nvcc without including them. They are slow to read,
// so a source gets them only once it has failed without.
#pragma once
#define __ADLIR_IMPLIED 1

#include <__algorithm/clamp.h>
#include <__algorithm/max.h>
#include <__algorithm/min.h>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <new>
#include <type_traits>
#include <utility>
