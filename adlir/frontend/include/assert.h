// assert for host and device code. It has no include guard: each inclusion looks at NDEBUG anew.
#undef assert

#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) ((__VA_ARGS__) ? (void)0 : __adlir_assert_failed())
#endif
