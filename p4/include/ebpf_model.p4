// The declarations that p4c's eBPF and XDP architectures share.
#ifndef _EBPF_MODEL_P4_
#define _EBPF_MODEL_P4_

#include <core.p4>

// Counters 0 to max_index - 1. A sparse array holds any max_index of the 2^32 indexes.
extern CounterArray {
    CounterArray(bit<32> max_index, bool sparse);
    void increment(in bit<32> index);
    void add(in bit<32> index, in bit<32> value);
}

// A table's `implementation`. Hairpin takes the size, and picks the structure itself.
extern array_table { array_table(bit<32> size); }
extern hash_table { hash_table(bit<32> size); }

parser parse<H>(packet_in packet, out H headers);
control filter<H>(inout H headers, out bool accept);
package ebpfFilter<H>(parse<H> prs, filter<H> filt);

#endif
