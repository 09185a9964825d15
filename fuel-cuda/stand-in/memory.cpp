// Allocations, which lie between pages that crash whatever touches them, and copies.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "driver.h"

namespace stand_in {

extern "C" int cuMemGetInfo_v2(Size* free, Size* total);

// A real driver aligns to 256 bytes. This is the least that vector loads need, and it leaves the
// least room between an allocation's end and its guard.
constexpr Size ALIGNMENT = 16;
// A NaN in every float type, and a bad index.
constexpr char POISON = char(0xff);

static Size round_up(Size value, Size step) { return (value + step - 1) / step * step; }

struct Allocation : Object {
    char *mapping, *start;
    Size mapped_bytes, bytes;
    bool is_pinned;
};

static auto& allocations = *new std::map<const char*, Allocation*>;

static int allocate(void** start, Size bytes, bool is_pinned) {
    if (bytes == 0) return INVALID_VALUE;
    Size page = sysconf(_SC_PAGESIZE), padded = round_up(bytes, ALIGNMENT);
    Size usable = round_up(padded, page), mapped = usable + 2 * page;
    void* mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return OUT_OF_MEMORY;
    char* first = static_cast<char*>(mapping) + page;
    require(mprotect(first, usable, PROT_READ | PROT_WRITE) == 0, "the host is out of memory");
    std::memset(first, POISON, usable);

    auto allocation = new Allocation;
    allocation->mapping = first - page;
    allocation->mapped_bytes = mapped;
    allocation->start = first + usable - padded;
    allocation->bytes = bytes;
    allocation->is_pinned = is_pinned;
    allocations[allocation->start] = allocation;
    if (!is_pinned) current()->used_bytes += bytes;
    *start = allocation->start;
    return SUCCESS;
}

// Unlike a real driver it does not wait for the card, so work that still needs the memory crashes.
static int release(void* start, bool is_pinned) {
    auto found = allocations.find(static_cast<char*>(start));
    require(found != allocations.end(), "what was freed is not an allocation");
    Allocation* allocation = found->second;
    require(allocation->is_pinned == is_pinned, "memory was freed as the wrong kind");

    Size page = sysconf(_SC_PAGESIZE);
    auto is_untouched = [](char* from, char* to) {
        return std::count(from, to, POISON) == to - from;
    };
    char *first = allocation->mapping + page, *end = first + allocation->mapped_bytes - 2 * page;
    require(is_untouched(first, allocation->start), "something wrote before an allocation");
    require(is_untouched(allocation->start + allocation->bytes, end),
            "something wrote past an allocation");

    munmap(allocation->mapping, allocation->mapped_bytes);
    if (!is_pinned) current()->used_bytes -= allocation->bytes;
    allocations.erase(found);
    return destroy(allocation);
}

static const Allocation* holder(const void* start, Size bytes) {
    auto first = static_cast<const char*>(start);
    auto after = allocations.upper_bound(first);
    if (after == allocations.begin()) return nullptr;
    const Allocation* allocation = std::prev(after)->second;
    return first + bytes <= allocation->start + allocation->bytes ? allocation : nullptr;
}

bool is_device_memory(const Context* context, const void* start, Size bytes) {
    const Allocation* allocation = holder(start, bytes);
    return allocation && !allocation->is_pinned && allocation->context == context;
}

bool is_pinned_memory(const void* start, Size bytes) {
    const Allocation* allocation = holder(start, bytes);
    return allocation && allocation->is_pinned;
}

static int copy(void* to, const void* from, Size bytes, Stream* stream, bool is_valid) {
    require(is_valid, "a copy leaves its allocations, or its host side is not pinned");
    enqueue(stream, [=] { std::memcpy(to, from, bytes); });
    return current()->broken;
}

extern "C" {

int cuMemAlloc_v2(void** start, Size bytes) {
    ENTER();
    Size free = 0, total = 0;
    cuMemGetInfo_v2(&free, &total);
    return bytes > free ? OUT_OF_MEMORY : allocate(start, bytes, false);
}

int cuMemFree_v2(void* start) {
    ENTER();
    return release(start, false);
}

int cuMemHostAlloc(void** start, Size bytes, unsigned) {
    ENTER();
    return allocate(start, bytes, true);
}

int cuMemFreeHost(void* start) {
    ENTER();
    return release(start, true);
}

int cuMemcpyHtoDAsync_v2(void* to, const void* from, Size bytes, Stream* stream) {
    ENTER();
    bool is_valid = is_device_memory(current(), to, bytes) && is_pinned_memory(from, bytes);
    return copy(to, from, bytes, stream, is_valid);
}

int cuMemcpyDtoHAsync_v2(void* to, const void* from, Size bytes, Stream* stream) {
    ENTER();
    bool is_valid = is_pinned_memory(to, bytes) && is_device_memory(current(), from, bytes);
    return copy(to, from, bytes, stream, is_valid);
}

int cuMemcpyPeerAsync(void* to, Context* target, const void* from, Context* source, Size bytes,
                      Stream* stream) {
    ENTER();
    bool is_valid = is_device_memory(target, to, bytes) && is_device_memory(source, from, bytes);
    return copy(to, from, bytes, stream, is_valid);
}

}  // extern "C"
}  // namespace stand_in
