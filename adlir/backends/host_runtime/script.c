// Serves a call's requests from the script of an earlier one, with no Python in between.
// dialects/protocol.py says what each instruction does.
#include "call.h"

typedef enum {
    REQUEST, SAME, TAKE, GIVE, WIDEN, MATCH, ANY, APART, MOVE, SET, ADD, DRIVER, PYTHON, COMMIT
} Opcode;

typedef int (*Driver)(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64);

typedef struct {
    const u64* script;
    u64* registers;
    const u64 *relocations, *relocations_end;  // a register, its base's register, and an offset
    void (*function)(u64* arguments, Call*);
    u64 *arguments, *words;
    u8 *locals, *tape, *tape_end;
    void (*serve)(int site);
} Replay;

static double widened(const u8* at, Kind kind) {
    if (kind == F64) return *(Double*)at;
    return kind == F32 ? *(Single*)at : adlir_half_value(*(Half*)at, kind == F16 ? 11 : 8);
}

static u64 differing(const u8* a, const u8* b, u64 bytes) {
    u8 bits = 0;
    for (u64 k = 0; k < bytes; ++k) bits |= a[k] ^ (b ? b[k] : 0);
    return bits != 0;
}

// An instruction is its opcode, its number of operands, and their registers.
int adlir_host_follow(Call* call, int site) {
    u64 *registers = call->registers, *words = call->words, v[12];
    for (int is_first = 1;; is_first = 0) {
        const u64 *at = call->script, opcode = at[0];
        if (opcode == REQUEST && !is_first) return 1;
        for (u64 k = 0; k < at[1]; ++k) v[k] = registers[at[2 + k]];
        call->script += 2 + at[1];
        int holds = 1, status = 0;
        switch (opcode) {
            case REQUEST: holds = (int)v[0] == site; break;
            case SAME: holds = words[v[0]] == v[1]; break;
            case TAKE: registers[at[3]] = words[v[0]]; break;
            case GIVE: words[v[0]] = v[1]; break;
            case WIDEN: *(Double*)(words + v[0]) = widened((u8*)v[1], v[2]); break;
            case MATCH: holds = !differing((u8*)v[0], (u8*)v[1], v[2]); break;
            case ANY: holds = differing((u8*)v[0], 0, v[1]) == v[2]; break;
            case APART: holds = v[0] + v[1] <= v[2] || v[2] + v[3] <= v[0]; break;
            case MOVE: memmove((u8*)v[0], (u8*)v[1], v[2]); break;
            case SET: memset((u8*)v[0], v[1], v[2]); break;
            case ADD: adlir_host_add(call, v[0], (u8*)v[1], (u8*)v[2], (u8*)v[3], v[4]); break;
            case DRIVER:
                status = ((Driver)v[0])(v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8], v[9], v[10],
                                        v[11]);
                break;
            case PYTHON:
                if (!adlir_host_serve(call, v[0])) return 0;
                break;
            case COMMIT: call->is_committed = 1; break;
        }
        if (!holds) return adlir_host_fail(call, site, DIVERGED, 0);
        if (status) return adlir_host_fail(call, site, DRIVER_ERROR, status);
    }
}

// The first registers are the planes. Gives the fault.
int adlir_host_replay(Call* call, Replay* replay) {
    u64* registers = call->registers = replay->registers;
    for (int plane = 0; plane < PLANES; ++plane) registers[plane] = (u64)call->planes[plane];
    for (const u64* at = replay->relocations; at < replay->relocations_end; at += 3)
        registers[at[0]] = registers[at[1]] + at[2];
    call->script = replay->script, call->words = replay->words, call->serve = replay->serve;
    call->locals = replay->locals, call->base = call->cursor = replay->tape,
    call->end = replay->tape_end;
    if (adlir_host_follow(call, START)) replay->function(replay->arguments, call);
    if (!call->fault) adlir_host_follow(call, FINISH);
    return call->fault;
}
