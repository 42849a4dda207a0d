// Until the macro is popped, what libc++ makes constexpr from C++20 on serves the device before too.
#include <__utility/swap.h>  // which is declared in two headers, and so must stay as it is
#pragma push_macro("_LIBCPP_CONSTEXPR_SINCE_CXX20")
#if __cplusplus < 202002L
#undef _LIBCPP_CONSTEXPR_SINCE_CXX20
#define _LIBCPP_CONSTEXPR_SINCE_CXX20 __attribute__((host, device))
#endif
