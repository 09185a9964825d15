// Cards and contexts, and the controls that tests use.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "driver.h"

namespace stand_in {

std::recursive_mutex everything;

// Hopper and Turing, which take different tensor-core instructions.
static Context cards[] = {{90}, {75}};
constexpr int CARD_COUNT = 2;

static int setting(const char* variable, int otherwise) {
    const char* chosen = std::getenv(variable);
    return chosen ? std::atoi(chosen) : otherwise;
}

// By default too little for Fuel to choose an emulated card unasked.
static const Size CARD_BYTES = Size(setting("STAND_IN_GIBIBYTES", 4)) << 30;
static Size memory_limit = CARD_BYTES;
static bool is_initialised = false;

// Never destroyed, since the caller's threads may outlive this library's destructors.
static auto& objects = *new std::set<const Object*>;
static auto& calls = *new std::map<std::string, long, std::less<>>;

// The current context is the last.
static thread_local Context* stack[16];
static thread_local int depth = 0;

static std::string failing_function;
static long failing_call, failing_calls;
static int failing_status;

void misuse(const char* what) {
    std::fprintf(stderr, "stand-in CUDA driver: %s\n", what);
    std::abort();
}

Context* current() {
    require(depth > 0 && stack[depth - 1]->retains > 0, "no live context is current");
    return stack[depth - 1];
}

Object::Object() { objects.insert(this); }
Object::~Object() { objects.erase(this); }
bool is_alive(const Object* object) { return objects.count(object); }

int enter(const char* function) {
    auto known = calls.find(function);
    long count = ++(known == calls.end() ? calls[function] : known->second);
    bool is_due = failing_call <= count && count < failing_call + failing_calls;
    if (is_due && function == failing_function) return failing_status;
    return is_initialised ? SUCCESS : NOT_INITIALIZED;
}

static bool exists(int device) { return 0 <= device && device < CARD_COUNT; }

extern "C" {

// How often `function` has been called.
long standInCalls(const char* function) {
    std::lock_guard lock(everything);
    return calls[function];
}

// Makes `function` return `status`, once, after `successes` more calls.
void standInFail(const char* function, long successes, int status) {
    std::lock_guard lock(everything);
    failing_function = function;
    failing_call = calls[function] + successes + 1;
    failing_calls = 1;
    failing_status = status;
}

// Makes the planned failure happen `count` times in a row.
void standInRepeatFailure(long count) {
    std::lock_guard lock(everything);
    failing_calls = count;
}

// Breaks a card as a crashed kernel does, until its context is released.
void standInBreak(int device, int status) {
    std::lock_guard lock(everything);
    cards[device].broken = status;
}

// Gives each card this much memory, or with 0 its usual amount.
void standInLimitMemory(Size bytes) {
    std::lock_guard lock(everything);
    memory_limit = bytes ? bytes : CARD_BYTES;
}

// The allocations, handles and holds on contexts that have not been released.
long standInLiveObjects() {
    std::lock_guard lock(everything);
    return objects.size() + cards[0].retains + cards[1].retains;
}

int cuInit(unsigned flags) {
    std::lock_guard lock(everything);
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    if (visible && !*visible) return NO_DEVICE;
    is_initialised = flags == 0;
    return is_initialised ? SUCCESS : INVALID_VALUE;
}

int cuDriverGetVersion(int* version) {
    *version = setting("STAND_IN_DRIVER_VERSION", 13000);
    return SUCCESS;
}

int cuDeviceGetCount(int* count) {
    ENTER();
    *count = CARD_COUNT;
    return SUCCESS;
}

int cuDeviceGet(int* device, int ordinal) {
    ENTER();
    *device = ordinal;
    return exists(ordinal) ? SUCCESS : INVALID_DEVICE;
}

int cuDeviceGetName(char* name, int length, int device) {
    ENTER();
    if (!exists(device)) return INVALID_DEVICE;
    std::snprintf(name, length, "Emulated sm_%d", cards[device].architecture);
    return SUCCESS;
}

int cuDeviceTotalMem_v2(Size* bytes, int device) {
    ENTER();
    *bytes = CARD_BYTES;
    return exists(device) ? SUCCESS : INVALID_DEVICE;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
    ENTER();
    if (!exists(device)) return INVALID_DEVICE;
    int architecture = cards[device].architecture;
    switch (attribute) {
        case 1: *value = 1024; break;            // threads per block
        case 8: *value = 48 << 10; break;        // shared memory per block
        case 10: *value = 32; break;             // warp size
        case 16: *value = 4; break;              // multiprocessors
        case 33: *value = 0xe0 + device; break;  // PCI bus
        case 34:
        case 50: *value = 0; break;                                 // PCI device and domain
        case 39: *value = architecture == 75 ? 1024 : 2048; break;  // threads per multiprocessor
        case 75: *value = architecture / 10; break;
        case 76: *value = architecture % 10; break;
        default: return INVALID_VALUE;
    }
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(Context** context, int device) {
    ENTER();
    if (!exists(device)) return INVALID_DEVICE;
    *context = &cards[device];
    ++cards[device].retains;
    return SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    ENTER();
    require(exists(device) && cards[device].retains > 0, "a context was released too often");
    Context& card = cards[device];
    if (--card.retains > 0) return SUCCESS;
    for (const Object* object : objects) {
        require(object->context != &card, "a context was released before what it holds");
    }
    card = {card.architecture};
    return SUCCESS;
}

int cuCtxGetCurrent(Context** context) {
    *context = depth ? stack[depth - 1] : nullptr;
    return SUCCESS;
}

int cuCtxPushCurrent_v2(Context* context) {
    require(context && depth < 16, "cannot push this context");
    stack[depth++] = context;
    return SUCCESS;
}

int cuCtxPopCurrent_v2(Context** context) {
    require(depth > 0, "no context is left to pop");
    *context = stack[--depth];
    return SUCCESS;
}

int cuCtxSetCurrent(Context* context) {
    if (depth > 0) --depth;
    return context ? cuCtxPushCurrent_v2(context) : SUCCESS;
}

int cuCtxGetDevice(int* device) {
    ENTER();
    if (depth == 0) return INVALID_CONTEXT;
    *device = stack[depth - 1] - cards;
    return SUCCESS;
}

int cuCtxSynchronize() {
    ENTER();
    for (const Object* object : objects) {
        auto stream = dynamic_cast<const Stream*>(object);
        if (!stream || stream->context != current()) continue;
        require(!stream->capture, "a context was synchronised during a capture");
        stream->backlog->run_until(stream->backlog->issued());
    }
    return current()->broken;
}

int cuDeviceCanAccessPeer(int* can, int device, int peer) {
    ENTER();
    *can = device != peer;
    return exists(device) && exists(peer) ? SUCCESS : INVALID_DEVICE;
}

int cuCtxEnablePeerAccess(Context* peer, unsigned flags) {
    ENTER();
    if (flags != 0 || peer == current()) return INVALID_VALUE;
    return current()->peers.insert(peer).second ? SUCCESS : PEER_ACCESS_ALREADY_ENABLED;
}

int cuMemGetInfo_v2(Size* free, Size* total) {
    ENTER();
    *free = memory_limit - std::min(memory_limit, current()->used_bytes);
    *total = CARD_BYTES;
    return SUCCESS;
}

}  // extern "C"
}  // namespace stand_in
