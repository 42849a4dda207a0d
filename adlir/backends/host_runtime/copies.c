// memmove and memset in the arena, and their reverses. Python serves those that reach the device.
#include "call.h"

static int is_reachable(Call* call, int site, u64 address, u64 bytes) {
    return is_device(address) || adlir_host_owns(call, site, address, bytes);
}

// These two leave a ticket in the first word.
int adlir_host_copy(Call* call, int site, u64 target, u64 source, u64 bytes) {
    if (!bytes) return 1;
    if (!is_reachable(call, site, target, bytes) || !is_reachable(call, site, source, bytes)) return 0;
    if (is_device(target) || is_device(source)) return ask(call, site, target, source, bytes);
    static const Plane moving[] = {PRIMAL, TANGENT, TAGS};
    for (int k = 0; k < 3; ++k) {
        u8* plane = call->planes[moving[k]];
        if (plane) memmove(plane + target, plane + source, bytes);
    }
    return adlir_host_worked(call, bytes);
}

int adlir_host_fill(Call* call, int site, u64 target, u64 value, u64 bytes) {
    if (!bytes) return 1;
    if (is_device(target)) return ask(call, site, target, value, bytes);
    if (!adlir_host_owns(call, site, target, bytes)) return 0;
    memset(call->planes[PRIMAL] + target, value, bytes);
    memset(call->planes[TAGS] + target, LIVE, bytes);
    clear(call, TANGENT, target, bytes);
    return adlir_host_worked(call, bytes);
}

// The memory may have been freed since, so the tags have no say.
static int was_owned(Call* call, int site, u64 address, u64 bytes) {
    return is_device(address) || (address <= call->top && bytes <= call->top - address) ||
           adlir_host_fail(call, site, BAD_ADDRESS, address);
}

// The bytes of the real that begins here, or zero unless all of it is there.
static u64 real_at(const u8* kinds, u64 room) {
    Kind kind = *kinds >> KIND_SHIFT;
    u64 size = kind == F64 ? 8 : kind == F32 ? 4 : 2;
    if (!(*kinds & FIRST) || size > room) return 0;
    for (u64 k = 1; k < size; ++k)
        if (kinds[k] != (*kinds & ~FIRST)) return 0;
    return size;
}

static void add(Kind kind, u8* sum, const u8* term) {
    int digits = kind == F16 ? 11 : 8;
    if (kind == F64) *(Double*)sum += *(Double*)term;
    else if (kind == F32) *(Single*)sum += *(Single*)term;
    else
        *(Half*)sum = adlir_half_nearest(
            adlir_half_value(*(Half*)sum, digits) + adlir_half_value(*(Half*)term, digits), digits);
}

static int is_zero(const u8* bytes, u64 size) {
    u8 bits = 0;
    for (u64 k = 0; bytes && k < size; ++k) bits |= bytes[k];
    return !bits;
}

// Whether a real with an adjoint has bytes on both sides of an address.
static int cuts(Call* call, u64 address) {
    const u8 *kinds = call->planes[KINDS], *second = call->planes[SECOND];
    if (!kinds || !(kinds[address] >> KIND_SHIFT)) return 0;
    for (u64 start = address; start && start + 8 > address; --start) {
        if (!(kinds[start] & FIRST)) continue;
        u64 size = real_at(kinds + start, 8);
        return start < address && start + size > address &&
               !(is_zero(call->planes[ADJOINT] + start, size) && is_zero(second ? second + start : 0, size));
    }
    return 0;
}

static int is_uncut(Call* call, int site, u64 address, u64 bytes) {
    return is_device(address) || !(cuts(call, address) || cuts(call, address + bytes)) ||
           adlir_host_fail(call, site, TORN, address);
}

// The reverse of a fill, and of an allocation.
int adlir_host_forget(Call* call, int site, u64 address, u64 bytes) {
    if (!bytes || is_device(address)) return 1;
    if (!was_owned(call, site, address, bytes) || !is_uncut(call, site, address, bytes)) return 0;
    clear(call, ADJOINT, address, bytes);
    clear(call, SECOND, address, bytes);
    return adlir_host_worked(call, bytes);
}

// Adds reals to the adjoints at `target`. Their kinds are out of date where they are zero.
// Gives zero if it meets part of a real.
int adlir_host_add(Call* call, u64 target, const u8* first, const u8* second, const u8* kinds, u64 bytes) {
    for (u64 at = 0, size; at < bytes; at += size ? size : 1) {
        size = real_at(kinds + at, bytes - at);
        if (is_zero(first + at, size ? size : 1) && is_zero(second ? second + at : 0, size ? size : 1))
            continue;
        if (!size) return 0;
        add(kinds[at] >> KIND_SHIFT, call->planes[ADJOINT] + target + at, first + at);
        if (second) add(kinds[at] >> KIND_SHIFT, call->planes[SECOND] + target + at, second + at);
        for (u64 k = at; k < at + size; ++k) call->planes[KINDS][target + k] = kinds[k];
    }
    return 1;
}

int adlir_host_reverse_copy(Call* call, int site, u64 target, u64 source, u64 bytes, u64 ticket) {
    if (!bytes || (is_device(target) && is_device(source))) return 1;
    if (!was_owned(call, site, target, bytes) || !was_owned(call, site, source, bytes)) return 0;
    if (!is_uncut(call, site, target, bytes)) return 0;
    call->words[3] = ticket;
    if (is_device(target) || is_device(source)) return ask(call, site, target, source, bytes);
    int overlaps = target < source + bytes && source < target + bytes;
    u8 *aside = overlaps ? malloc(3 * bytes) : 0, *taken[3];
    if (overlaps && !aside) return adlir_host_fail(call, site, NO_MEMORY, 3 * bytes);
    static const Plane moving[] = {ADJOINT, SECOND, KINDS};
    for (int k = 0; k < 3; ++k) {
        taken[k] = call->planes[moving[k]] ? call->planes[moving[k]] + target : 0;
        if (taken[k] && overlaps) {
            taken[k] = memmove(aside + k * bytes, taken[k], bytes);
            clear(call, moving[k], target, bytes);
        }
    }
    int is_whole = adlir_host_add(call, source, taken[0], taken[1], taken[2], bytes);
    free(aside);
    if (!is_whole) return adlir_host_fail(call, site, TORN, target);
    return overlaps ? adlir_host_worked(call, bytes) : adlir_host_forget(call, site, target, bytes);
}
