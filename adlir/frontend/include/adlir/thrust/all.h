// Each of Thrust's headers gives all of this, as the real ones give much of each other.
//
// An algorithm only builds functions of an index, and hands them to one of the primitives/.
#pragma once

#include <adlir/thrust/algorithms/compactions.h>
#include <adlir/thrust/algorithms/scans.h>
#include <adlir/thrust/algorithms/sorts.h>
#include <adlir/thrust/vector.h>
#include <thrust/swap.h>
#include <thrust/version.h>

// The real ones bring these along.
#ifdef __ADLIR_IMPLIED
#include <algorithm>
#include <iostream>
#include <iterator>
#include <vector>
#endif
