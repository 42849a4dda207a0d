// The arena's allocator. Blocks come in four sizes to each doubling, and are never split or merged.
#include "call.h"

enum { SMALLEST = 64 };

// Before each block. Its tags are not live, so host code cannot reach it.
typedef struct {
    u64 bytes;  // or, once it is free, the next free block of its class
    u32 class;
    u8 space, is_used;
} Header;

static Header* header_of(Call* call, u64 address) {
    return (Header*)(call->planes[PRIMAL] + address) - 1;
}

static u32 class_of(u64 bytes, u64* rounded) {
    u64 last = bytes > SMALLEST ? bytes - 1 : SMALLEST - 1;
    u32 shift = 61 - __builtin_clzll(last);
    *rounded = ((last >> shift) + 1) << shift;
    return 4 * shift + (last >> shift) % 4;
}

// Gives zero if there is no room.
u64 adlir_host_take(Call* call, u64 bytes, Space space) {
    if (bytes > call->capacity) return 0;
    u64 rounded;
    u32 class = class_of(bytes, &rounded);
    // Kernels may leave adjoints in managed memory that no reverse operation clears.
    u64 address = space == MANAGED && call->planes[ADJOINT] ? 0 : call->free[class];
    if (address) {
        call->free[class] = header_of(call, address)->bytes;
        clear(call, TANGENT, address, bytes);
    } else {
        address = call->top + sizeof(Header);
        if (address + rounded > call->capacity) return 0;
        call->top = address + rounded;
        call->planes[TAGS][address - 1] = HEADER;
    }
    *header_of(call, address) = (Header){bytes, class, space, 1};
    memset(call->planes[TAGS] + address, LIVE, bytes);
    return address;
}

// Leaves the address in the first word.
int adlir_host_allocate(Call* call, int site, Space space, u64 bytes) {
    if (space == DEVICE) return ask(call, site, bytes, 0, 0);
    u64 address = adlir_host_take(call, bytes, space);
    if (!address) return adlir_host_fail(call, site, NO_MEMORY, bytes);
    if (space == MANAGED && !ask(call, site, bytes, address, 0)) return 0;
    call->words[0] = address;
    return adlir_host_worked(call, bytes);
}

int adlir_host_release(Call* call, int site, Space space, u64 address) {
    if (!address) return 1;
    if (is_device(address) && space >= DEVICE) return ask(call, site, address, 0, 0);
    int is_block = address <= call->top && call->planes[TAGS][address - 1] == HEADER;
    Header* header = is_block ? header_of(call, address) : 0;
    if (!header || !header->is_used || header->space != (space == DEVICE ? MANAGED : space))
        return adlir_host_fail(call, site, BAD_RELEASE, address);
    clear(call, TAGS, address, header->bytes);
    header->is_used = 0;
    header->bytes = call->free[header->class];
    call->free[header->class] = address;
    return header->space != MANAGED || ask(call, site, address, 0, 0);
}

int adlir_host_owns(Call* call, int site, u64 address, u64 bytes) {
    u8 live = address <= call->top && bytes <= call->top - address ? LIVE : 0;
    if (live) {
        const u8* tags = call->planes[TAGS] + address;
        for (u64 k = 0; k < bytes; ++k) live &= tags[k];
    }
    return live || adlir_host_fail(call, site, BAD_ADDRESS, address);
}
