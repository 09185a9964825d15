// NVRTC's entry points, which build CUDA C for the host with g++.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "kernel.h"

namespace stand_in {

enum { SUCCESS = 0, INVALID_OPTION = 5, COMPILATION = 6 };

constexpr int ARCHITECTURES[] = {75, 80, 86, 89, 90};

// Misaligned vectors, indices past an array and overflow of signed integers crash the kernel.
// FMA stays off, as it does under `--fmad=false`.
constexpr char COMPILE[] =
    "g++ -std=c++17 -pipe -shared -fPIC -nostdlib -w -fno-gnu-unique -fno-exceptions "
    "-fno-asynchronous-unwind-tables -fvisibility=hidden -fno-strict-aliasing -ffp-contract=off "
    "-fsanitize=alignment,bounds,shift-exponent,signed-integer-overflow "
    "-fsanitize-undefined-trap-on-error -include '" STAND_IN_FOLDER "/device.h'";

struct Program {
    std::string source, log, cubin;
};

static std::string read(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

// Where the braces that open at or after `from` have closed.
static Size end_of_braces(const std::string& text, Size from) {
    int depth = 0;
    for (Size at = text.find('{', from); at < text.size(); ++at) {
        depth += (text[at] == '{') - (text[at] == '}');
        if (depth == 0) return at + 1;
    }
    return text.size();
}

// Describes each kernel after its definition. The shared variables since the last kernel go in a
// section of their own, for the driver to poison.
static std::string adapt(const std::string& source) {
    std::string adapted;
    Size done = 0;
    for (int count = 0;; ++count) {
        Size kernel = source.find("__global__", done);
        if (kernel == std::string::npos) return adapted + source.substr(done);
        Size parameters = source.rfind('(', source.find('{', kernel));
        Size name = source.find_last_of(" \n", parameters) + 1, end = end_of_braces(source, kernel);
        std::string section = "shared" + std::to_string(count);
        adapted += "#undef __shared__\n#define __shared__ STAND_IN_SHARED(" + section + ")\n";
        adapted += source.substr(done, end - done);
        adapted +=
            "\nSTAND_IN_KERNEL(" + source.substr(name, parameters - name) + ", " + section + ")\n";
        done = end;
    }
}

static int give(const std::string& bytes, char* to) {
    bytes.copy(to, bytes.size());
    return SUCCESS;
}

extern "C" {

// No real NVRTC has this minor version, so the two never share a cached cubin.
int nvrtcVersion(int* major, int* minor) {
    *major = 13;
    *minor = STAND_IN_VERSION;
    return SUCCESS;
}

int nvrtcGetNumSupportedArchs(int* count) {
    *count = std::size(ARCHITECTURES);
    return SUCCESS;
}

int nvrtcGetSupportedArchs(int* all) {
    std::memcpy(all, ARCHITECTURES, sizeof ARCHITECTURES);
    return SUCCESS;
}

int nvrtcCreateProgram(Program** program, const char* source, const char*, int, const char* const*,
                       const char* const*) {
    *program = new Program{source, {}, {}};
    return SUCCESS;
}

int nvrtcDestroyProgram(Program** program) {
    delete *program;
    *program = nullptr;
    return SUCCESS;
}

int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
    Cubin header{};
    for (int index = 0; index < count; ++index) {
        std::sscanf(options[index], "--gpu-architecture=sm_%d", &header.architecture);
    }
    if (header.architecture == 0) return INVALID_OPTION;

    std::string folder = std::filesystem::temp_directory_path() / "stand-in-XXXXXX";
    if (!mkdtemp(folder.data())) return COMPILATION;
    std::ofstream(folder + "/kernels.cpp") << adapt(program->source);
    std::string command = "cd '" + folder + "' && " + COMPILE +
                          " -D__CUDA_ARCH__=" + std::to_string(header.architecture * 10) +
                          " kernels.cpp -o kernels.so -lm -lc > log 2>&1";
    bool succeeded = std::system(command.c_str()) == 0;
    program->log = read(folder + "/log");
    std::string library = read(folder + "/kernels.so");
    std::filesystem::remove_all(folder);

    std::memcpy(header.magic, CUBIN_MAGIC, sizeof CUBIN_MAGIC);
    header.library_bytes = library.size();
    program->cubin = std::string(reinterpret_cast<char*>(&header), sizeof header) + library;
    return succeeded ? SUCCESS : COMPILATION;
}

int nvrtcGetProgramLogSize(Program* program, Size* bytes) {
    *bytes = program->log.size() + 1;
    return SUCCESS;
}

int nvrtcGetProgramLog(Program* program, char* log) { return give(program->log + '\0', log); }

int nvrtcGetCUBINSize(Program* program, Size* bytes) {
    *bytes = program->cubin.size();
    return SUCCESS;
}

int nvrtcGetCUBIN(Program* program, char* cubin) { return give(program->cubin, cubin); }

}  // extern "C"
}  // namespace stand_in
