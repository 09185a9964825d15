// What the stand-in driver and the kernels that it builds know of each other.
#pragma once

namespace stand_in {

using Size = __SIZE_TYPE__;

struct Dim {
    unsigned x, y, z;
};

// What one lane shows the rest of its warp.
struct Offer {
    alignas(8) unsigned char bytes[32];
};

struct Runtime {
    Dim thread, block, block_size, grid_size;
    void (*sync_block)();
    // Waits for the whole warp, and gives each lane's offer.
    const Offer* (*exchange)(const void* offer, Size bytes);
};

struct Parameter {
    Size bytes, alignment;
    bool is_pointer;
};

struct Kernel {
    void (*function)();
    void (*run)(void (*function)(), void** arguments);
    const Parameter* parameters;
    Size parameter_count;
    char *shared_start, *shared_end;
};

// A stand-in cubin is this header and then a shared library.
struct Cubin {
    char magic[8];
    int architecture;
    Size library_bytes;
};

constexpr char CUBIN_MAGIC[8] = "standin";

}  // namespace stand_in
