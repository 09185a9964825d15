// Loads what the stand-in NVRTC built, and checks launches.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <string>

#include "driver.h"

namespace stand_in {

constexpr Size MOST_PARAMETER_BYTES = 4096;

struct Module;

struct Function {
    const Module* module;
    const Kernel* kernel;
};

struct Module : Object {
    // It stays open, since the loader tells libraries apart by their paths.
    int file;
    void* library;
    std::deque<Function> functions;
};

static bool fits(Dim size, Dim most) {
    return size.x - 1 < most.x && size.y - 1 < most.y && size.z - 1 < most.z;
}

int prepare(const Launch& launch, Work* work) {
    const Module* module = own(launch.function->module);
    const Kernel* kernel = launch.function->kernel;
    require(!launch.extra && !launch.shared_bytes, "the stand-in lacks this kind of launch");
    if (!fits(launch.grid, {0x7fffffff, 65535, 65535}) || !fits(launch.block, {1024, 1, 1})) {
        return INVALID_VALUE;
    }
    std::vector<std::vector<char>> arguments;
    Size total = 0;
    for (Size index = 0; index < kernel->parameter_count; ++index) {
        auto [bytes, alignment, is_pointer] = kernel->parameters[index];
        auto start = static_cast<const char*>(launch.parameters[index]);
        arguments.emplace_back(start, start + bytes);
        total = (total + alignment - 1) / alignment * alignment + bytes;
    }
    if (total > MOST_PARAMETER_BYTES) return INVALID_VALUE;

    *work = [=, grid = launch.grid, threads = launch.block.x]() mutable {
        require(is_alive(module), "a module was unloaded before its kernel ran");
        std::vector<void*> places;
        for (Size index = 0; index < arguments.size(); ++index) {
            places.push_back(arguments[index].data());
            if (!kernel->parameters[index].is_pointer) continue;
            void* pointer = *static_cast<void**>(places.back());
            require(is_device_memory(module->context, pointer, 1) || is_pinned_memory(pointer, 1),
                    "a kernel got a pointer that is not to live memory of its card");
        }
        run_grid(*kernel, places.data(), grid, threads);
    };
    return SUCCESS;
}

extern "C" {

int cuModuleLoadData(Module** loaded, const char* image) {
    ENTER();
    Cubin header;
    if (std::strncmp(image, CUBIN_MAGIC, sizeof CUBIN_MAGIC) != 0) return INVALID_IMAGE;
    std::memcpy(&header, image, sizeof header);
    int card = current()->architecture;
    if (header.architecture / 10 != card / 10 || header.architecture > card)
        return NO_BINARY_FOR_GPU;

    int file = memfd_create("stand-in module", MFD_CLOEXEC);
    Size written = write(file, image + sizeof header, header.library_bytes);
    require(written == header.library_bytes, "cannot write a module to memory");
    void* library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
    if (!library) misuse(dlerror());
    *static_cast<Runtime**>(dlsym(library, "stand_in_runtime")) = &runtime;
    *loaded = new Module;
    (*loaded)->file = file;
    (*loaded)->library = library;
    return SUCCESS;
}

int cuModuleUnload(Module* module) {
    ENTER();
    dlclose(own(module)->library);
    close(module->file);
    return destroy(module);
}

int cuModuleGetFunction(Function** function, Module* module, const char* name) {
    ENTER();
    void* kernel = dlsym(own(module)->library, (std::string("stand_in_") + name).c_str());
    if (!kernel) return NOT_FOUND;
    *function = &module->functions.emplace_back(Function{module, static_cast<Kernel*>(kernel)});
    return SUCCESS;
}

int cuLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   Stream* stream, void** parameters, void** extra) {
    ENTER();
    Dim grid{grid_x, grid_y, grid_z}, block{block_x, block_y, block_z};
    Work work;
    int status = prepare({function, grid, block, shared_bytes, parameters, extra, {}, {}}, &work);
    if (status != SUCCESS) return status;
    enqueue(stream, work);
    return current()->broken;
}

}  // extern "C"
}  // namespace stand_in
