// libc++'s, but what only C++20 makes constexpr, and so fit for the device, is fit under C++17 too.
#include <adlir/since_cxx20.h>
#include_next <__utility/pair.h>
#pragma pop_macro("_LIBCPP_CONSTEXPR_SINCE_CXX20")
