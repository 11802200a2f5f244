// A table that packets fill, for state that belongs to a flow. Any architecture can use it.
#ifndef _LRU_P4_
#define _LRU_P4_

#include <core.p4>

// Maps keys of up to 512 bits to values of up to 256. K and V are numbers, or structs of them.
//
// All ports and CPUs share the table. When it is full, a new entry takes the place of one that has
// not been used lately, so a program must cope with a miss for any key.
extern LruTable<K, V> {
    LruTable(bit<32> size);

    // Returns whether the key has an entry. If it has none, the value is zero.
    bool lookup(in K key, out V value);

    // Adds an entry, or replaces it. With a timeout other than 0, the entry expires once no lookup
    // has found it for that long.
    void update(in K key, in V value);
    void update(in K key, in V value, in bit<32> timeout_ms);

    void remove(in K key);
}

#endif
