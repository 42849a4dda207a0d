// The prelude declares what we support of this header.
#include <prelude.h>
