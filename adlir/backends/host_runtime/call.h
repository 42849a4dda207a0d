// What a compiled host function, its run time and adlir/hosted share.
// dialects/protocol.py has the same numbers, and the fields of Call in the same order.
#pragma once

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef __SIZE_TYPE__ size_t;

typedef unsigned short __attribute__((aligned(1), may_alias)) Half;
typedef float __attribute__((aligned(1), may_alias)) Single;
typedef double __attribute__((aligned(1), may_alias)) Double;

double adlir_half_value(unsigned bits, int digits);
unsigned adlir_half_nearest(double x, int digits);
void* malloc(size_t);
void free(void*);
void* memset(void*, int, size_t);
void* memmove(void*, const void*, size_t);

#define FIRST_DEVICE_ADDRESS (1ull << 56)
enum { CLASSES = 160 };
typedef enum { PRIMAL, TANGENT, ADJOINT, SECOND, TAGS, KINDS, PLANES } Plane;
typedef enum { HOST, STACK, DEVICE, MANAGED, CALLERS } Space;
typedef enum { POLL = -1, NEXT_SLAB = -2, PREVIOUS_SLAB = -3, START = -4, FINISH = -5 } Chore;
typedef enum {
    NONE, RAISED, FAILED, OUT_OF_BOUNDS, BAD_ADDRESS, NO_MEMORY, BAD_RELEASE, TORN, PUNNED,
    DIVERGED, DRIVER_ERROR
} Fault;

// A tag describes one byte. All the bytes of a real that has a derivative share its kind.
enum { LIVE = 1, FIRST = 2, KIND_SHIFT = 2, HEADER = 0x80 };
typedef enum { PLAIN, F16, BF16, F32, F64 } Kind;

typedef struct {
    u8* planes[PLANES];  // null if the call has no use for it
    u64 top, capacity;
    u8 *base, *cursor, *end;  // of the tape's current slab
    u8* locals;
    u64* words;  // the operands of a request, and then its results
    void (*serve)(int site);
    u64 is_served;
    u64 fault, site, address;
    u64 moved;  // bytes since the last poll
    const u64* script;  // the next instruction, or null if Python serves the requests
    u64 *registers, is_committed;
    u64 free[CLASSES];
} Call;

// Those of these functions that give an int give zero when the call must end.
int adlir_host_fail(Call*, int site, Fault, u64 address);
int adlir_host_ask(Call*, int site);
int adlir_host_serve(Call*, int site);
int adlir_host_follow(Call*, int site);
int adlir_host_add(Call*, u64 target, const u8* first, const u8* second, const u8* kinds,
                   u64 bytes);
int adlir_host_owns(Call*, int site, u64 address, u64 bytes);
int adlir_host_worked(Call*, u64 bytes);

static int is_device(u64 address) { return address >= FIRST_DEVICE_ADDRESS; }

static int ask(Call* call, int site, u64 first, u64 second, u64 third) {
    call->words[0] = first;
    call->words[1] = second;
    call->words[2] = third;
    return adlir_host_ask(call, site);
}

static void clear(Call* call, Plane plane, u64 address, u64 bytes) {
    if (call->planes[plane]) memset(call->planes[plane] + address, 0, bytes);
}
