// Runs a block's threads as fibers, one at a time.
//
// Each warp runs as far as the next block barrier before another starts, and every other launch
// takes blocks, warps and lanes backwards. With shared memory poisoned for each block, a missing
// barrier gives wrong results in one of the two orders.

// The fortified `longjmp` refuses to change stacks.
#undef _FORTIFY_SOURCE
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>

#include "driver.h"

namespace stand_in {

constexpr unsigned WARP = 32;
constexpr Size STACK_BYTES = 256 << 10;

enum class State { Ready, AtWarpBarrier, AtBlockBarrier, Finished };

struct Fiber {
    bool is_started;
    jmp_buf resume;
    State state;
    unsigned exchanges;
};

static Fiber fibers[1024];
static jmp_buf scheduler;
static const Kernel* kernel;
static void** arguments;
// Two rounds, since a lane makes its next offer while others have yet to read the last.
static Offer offers[2][WARP];

// `swapcontext` makes a system call each time, so it only starts a fiber.
static void pause(State state) {
    Fiber& self = fibers[runtime.thread.x];
    self.state = state;
    if (!_setjmp(self.resume)) _longjmp(scheduler, 1);
}

static void serve() {
    for (;;) {
        kernel->run(kernel->function, arguments);
        pause(State::Finished);
    }
}

static void resume(unsigned thread) {
    runtime.thread.x = thread;
    if (_setjmp(scheduler)) return;
    if (fibers[thread].is_started) _longjmp(fibers[thread].resume, 1);
    fibers[thread].is_started = true;
    ucontext_t start;
    getcontext(&start);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK;
    start.uc_stack.ss_sp = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    start.uc_stack.ss_size = STACK_BYTES;
    makecontext(&start, serve, 0);
    setcontext(&start);
}

static const Offer* exchange(const void* offer, Size bytes) {
    Offer* round = offers[fibers[runtime.thread.x].exchanges++ % 2];
    std::memcpy(round[runtime.thread.x % WARP].bytes, offer, bytes);
    pause(State::AtWarpBarrier);
    return round;
}

Runtime runtime = {{}, {}, {}, {}, [] { pause(State::AtBlockBarrier); }, exchange};

static bool is_backwards = false;

static Size ordered(Size index, Size count) { return is_backwards ? count - 1 - index : index; }

// The one state that these threads have stopped in.
static State common_state(unsigned first, unsigned count, const char* otherwise) {
    auto differs = [&](const Fiber& fiber) { return fiber.state != fibers[first].state; };
    require(std::none_of(fibers + first, fibers + first + count, differs), otherwise);
    return fibers[first].state;
}

static void run_warp(unsigned first, unsigned lanes) {
    for (;;) {
        for (unsigned lane = 0; lane < lanes; ++lane) resume(first + ordered(lane, lanes));
        State state = common_state(first, lanes, "the lanes of a warp parted at a barrier");
        if (state != State::AtWarpBarrier) return;
        require(lanes == WARP, "a partial warp used a full mask");
    }
}

static void run_block(unsigned threads) {
    std::fill(kernel->shared_start, kernel->shared_end, char(0xff));
    for (unsigned thread = 0; thread < threads; ++thread) fibers[thread].exchanges = 0;
    unsigned warps = (threads + WARP - 1) / WARP;
    do {
        for (unsigned warp = 0; warp < warps; ++warp) {
            unsigned first = ordered(warp, warps) * WARP;
            run_warp(first, std::min(WARP, threads - first));
        }
    } while (common_state(0, threads, "some threads skipped a block barrier") != State::Finished);
}

void run_grid(const Kernel& launched, void** launch_arguments, Dim grid, unsigned threads) {
    kernel = &launched;
    arguments = launch_arguments;
    is_backwards = !is_backwards;
    runtime.block_size = {threads, 1, 1};
    runtime.grid_size = grid;
    Size blocks = Size{grid.x} * grid.y * grid.z;
    for (Size index = 0; index < blocks; ++index) {
        Size block = ordered(index, blocks);
        runtime.block = {unsigned(block % grid.x), unsigned(block / grid.x % grid.y),
                         unsigned(block / grid.x / grid.y)};
        run_block(threads);
    }
}

}  // namespace stand_in
