// The state of the stand-in driver. One lock covers all of it, and all running kernels.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "kernel.h"

namespace stand_in {

// The values of `CUresult`.
enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NO_BINARY_FOR_GPU = 209,
    NOT_FOUND = 500,
    NOT_READY = 600,
    PEER_ACCESS_ALREADY_ENABLED = 704,
};

// Ends the process: the caller did what a real driver might punish only now and then.
[[noreturn]] void misuse(const char* what);

inline void require(bool condition, const char* what) {
    if (!condition) misuse(what);
}

// A card, which is also its primary context.
struct Context {
    int architecture;
    int retains = 0;
    Size used_bytes = 0;
    // The failure of a kernel, which every later wait reports.
    int broken = SUCCESS;
    std::set<Context*> peers = {};
};

// The current context of this thread, which must have one.
Context* current();

// Something that the caller must destroy.
struct Object {
    Context* const context = current();
    Object();
    Object(const Object&) = delete;
    virtual ~Object();
};

bool is_alive(const Object* object);

// `object`, which must be alive and of the current context.
template <class T> T* own(T* object) {
    require(is_alive(object), "a handle is stale");
    require(object->context == current(), "a handle is of another context");
    return object;
}

template <class T> int destroy(T* object) {
    delete own(object);
    return SUCCESS;
}

using Work = std::function<void()>;

// Work runs as late as it may: when something waits for it. So a caller that reads, reuses or
// frees memory too early gets wrong results here every time.
struct Backlog {
    std::deque<Work> pending;
    Size done = 0;
    Size issued() const { return done + pending.size(); }
    void run_until(Size count);
};

struct Graph;

struct Stream : Object {
    std::shared_ptr<Backlog> backlog = std::make_shared<Backlog>();
    Graph* capture = nullptr;
};

// Adds `work` to the stream, or to the graph that is being captured from it.
void enqueue(Stream* stream, Work work);

// Whether the range lies in one allocation that `context` can reach.
bool is_device_memory(const Context* context, const void* start, Size bytes);
bool is_pinned_memory(const void* start, Size bytes);

// The fields of `CUDA_KERNEL_NODE_PARAMS`.
struct Launch {
    struct Function* function;
    Dim grid, block;
    unsigned shared_bytes;
    void** parameters;
    void** extra;
    void *library_kernel, *context;
};

// Checks a launch, and copies its arguments into the work that runs it.
int prepare(const Launch& launch, Work* work);

extern Runtime runtime;
void run_grid(const Kernel& kernel, void** arguments, Dim grid, unsigned threads);

extern std::recursive_mutex everything;

// Counts a call, and gives the failure that a test has planned for it.
int enter(const char* function);

}  // namespace stand_in

#define ENTER()                                    \
    std::lock_guard entered(stand_in::everything); \
    if (int planned = stand_in::enter(__func__)) return planned
