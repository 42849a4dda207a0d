// Faults, and the way out to Python.
#include "call.h"

enum { BYTES_A_POLL = 1 << 28 };

int adlir_host_fail(Call* call, int site, Fault fault, u64 address) {
    call->fault = fault;
    call->site = site;
    call->address = address;
    return 0;
}

int adlir_host_ask(Call* call, int site) {
    return call->script ? adlir_host_follow(call, site) : adlir_host_serve(call, site);
}

int adlir_host_serve(Call* call, int site) {
    call->is_served = 0;
    call->serve(site);
    return call->is_served ? 1 : adlir_host_fail(call, site, RAISED, 0);
}

// Python sees Ctrl-C only while it runs.
int adlir_host_poll(Call* call) { return adlir_host_serve(call, POLL); }

int adlir_host_worked(Call* call, u64 bytes) {
    if ((call->moved += bytes) < BYTES_A_POLL) return 1;
    call->moved = 0;
    return adlir_host_poll(call);
}
