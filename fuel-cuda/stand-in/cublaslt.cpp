// The part of cuBLASLt that Fuel uses, as its documentation describes it: column-major products.
#include <cstring>
#include <map>

#include "driver.h"
#include "halves.h"

namespace stand_in::blas {

enum { OK = 0, INVALID = 7, NOT_SUPPORTED = 15 };
enum { F32 = 0, F64 = 1, F16 = 2, BF16 = 14 };
enum { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_TF32 = 77 };
enum { TRANSA = 3, TRANSB = 4, EPILOGUE = 7, BIAS_POINTER = 8 };
enum { EPILOGUE_DEFAULT = 1, EPILOGUE_BIAS = 4 };
enum { BATCH_COUNT = 5, BATCH_STRIDE = 6 };
enum { WORKSPACE_BYTES = 1, REDUCTION_MASK = 3, ALIGN_A = 5, ALIGN_B, ALIGN_C, ALIGN_D };

// Each known attribute's value, and the size that it must be set with.
struct Attributes {
    struct Entry {
        Size bytes;
        uint64_t value;
    };
    std::map<int, Entry> entries;

    uint64_t operator[](int attribute) const { return entries.at(attribute).value; }

    int set(int attribute, const void* value, Size bytes) {
        auto entry = entries.find(attribute);
        if (entry == entries.end() || entry->second.bytes != bytes) return INVALID;
        entry->second.value = 0;
        std::memcpy(&entry->second.value, value, bytes);
        return OK;
    }
};

struct Operation : Attributes {
    int compute, scale;
};

struct Layout : Attributes {
    int type;
    Size rows, columns, leading;

    Size element_bytes() const { return type == F64 ? 8 : type == F32 ? 4 : 2; }
    Size bytes() const {
        Size last = ((*this)[BATCH_COUNT] - 1) * (*this)[BATCH_STRIDE] + (columns - 1) * leading;
        return (last + rows) * element_bytes();
    }
};

// What an algorithm assumes of the addresses of A, B, D and the bias.
struct Algorithm {
    uint64_t alignments[8];
};

struct Heuristic {
    Algorithm algorithm;
    Size workspace_bytes;
    int state;
    float waves;
    int reserved[4];
};

static double load(const void* start, int type, Size index) {
    if (type == F64) return static_cast<const double*>(start)[index];
    if (type == F32) return static_cast<const float*>(start)[index];
    unsigned short half = static_cast<const unsigned short*>(start)[index];
    return type == F16 ? from_f16(half) : from_bf16(half);
}

static void store(void* start, int type, Size index, double value) {
    if (type == F64)
        static_cast<double*>(start)[index] = value;
    else if (type == F32)
        static_cast<float*>(start)[index] = value;
    else
        static_cast<unsigned short*>(start)[index] = type == F16 ? to_f16(value) : to_bf16(value);
}

static int check(const Operation& operation, const Layout& a, const Layout& b, const Layout& d) {
    bool turns_a = operation[TRANSA], turns_b = operation[TRANSB];
    bool fits = (turns_a ? a.columns : a.rows) == d.rows &&
                (turns_b ? b.rows : b.columns) == d.columns &&
                (turns_a ? a.rows : a.columns) == (turns_b ? b.columns : b.rows) &&
                a[BATCH_COUNT] == d[BATCH_COUNT] && b[BATCH_COUNT] == d[BATCH_COUNT];
    if (!fits || a.leading < a.rows || b.leading < b.rows || d.leading < d.rows) return INVALID;
    bool is_double = a.type == F64;
    bool has_types = a.type == b.type && (d.type == a.type || (d.type == F32 && !is_double)) &&
                     (operation.compute == COMPUTE_64F) == is_double &&
                     (operation.compute != COMPUTE_TF32 || a.type == F32) &&
                     operation.scale == (is_double ? F64 : F32);
    bool has_epilogue =
        operation[EPILOGUE] == EPILOGUE_DEFAULT || operation[EPILOGUE] == EPILOGUE_BIAS;
    return has_types && has_epilogue ? OK : NOT_SUPPORTED;
}

// One matrix of a batch, with the `depth` terms of each dot product side by side.
template <class T> static std::vector<T> lines(const void* start, const Layout& layout, Size batch,
                                               bool by_column, bool is_tf32) {
    Size count = by_column ? layout.columns : layout.rows,
         depth = by_column ? layout.rows : layout.columns;
    std::vector<T> all(count * depth);
    for (Size index = 0; index < all.size(); ++index) {
        Size line = index / depth, along = index % depth;
        Size at = by_column ? line * layout.leading + along : along * layout.leading + line;
        all[index] = load(start, layout.type, batch * layout[BATCH_STRIDE] + at);
        if (is_tf32)
            all[index] = bits_as<float>((bits_as<unsigned>(float(all[index])) + 0x1000) & ~0x1fffu);
    }
    return all;
}

template <class T> static void multiply(const Operation& operation, const void* a,
                                        const Layout& a_layout, const void* b,
                                        const Layout& b_layout, void* d, const Layout& d_layout) {
    bool is_tf32 = operation.compute == COMPUTE_TF32,
         has_bias = operation[EPILOGUE] == EPILOGUE_BIAS;
    auto bias = reinterpret_cast<const void*>(operation[BIAS_POINTER]);
    for (Size batch = 0; batch < d_layout[BATCH_COUNT]; ++batch) {
        auto rows = lines<T>(a, a_layout, batch, operation[TRANSA], is_tf32);
        auto columns = lines<T>(b, b_layout, batch, !operation[TRANSB], is_tf32);
        Size depth = rows.size() / d_layout.rows, first = batch * d_layout[BATCH_STRIDE];
        for (Size column = 0; column < d_layout.columns; ++column) {
            for (Size row = 0; row < d_layout.rows; ++row) {
                T total = 0;
                for (Size k = 0; k < depth; ++k)
                    total += rows[row * depth + k] * columns[column * depth + k];
                if (has_bias) total += T(load(bias, d_layout.type, row));
                store(d, d_layout.type, first + column * d_layout.leading + row, total);
            }
        }
    }
}

struct Library : Object {};
static long descriptors = 0;

template <class T> static int give(T** to, T descriptor) {
    std::lock_guard lock(everything);
    ++descriptors;
    *to = new T(descriptor);
    return OK;
}

template <class T> static int take_back(T* descriptor) {
    std::lock_guard lock(everything);
    --descriptors;
    delete descriptor;
    return OK;
}

extern "C" {

long standInLiveDescriptors() {
    std::lock_guard lock(everything);
    return descriptors;
}

int cublasLtCreate(Library** library) {
    ENTER();
    *library = new Library;
    return OK;
}

int cublasLtDestroy(Library* library) {
    ENTER();
    return destroy(library);
}

int cublasLtMatmulDescCreate(Operation** operation, int compute, int scale) {
    Attributes all{{{TRANSA, {4, 0}},
                    {TRANSB, {4, 0}},
                    {EPILOGUE, {4, EPILOGUE_DEFAULT}},
                    {BIAS_POINTER, {8, 0}}}};
    return give(operation, {all, compute, scale});
}

int cublasLtMatrixLayoutCreate(Layout** layout, int type, uint64_t rows, uint64_t columns,
                               int64_t leading) {
    Attributes all{{{BATCH_COUNT, {4, 1}}, {BATCH_STRIDE, {8, 0}}}};
    return give(layout, {all, type, rows, columns, Size(leading)});
}

int cublasLtMatmulPreferenceCreate(Attributes** preference) {
    Attributes all{{{WORKSPACE_BYTES, {8, 0}}, {REDUCTION_MASK, {4, 7}}}};
    for (int operand : {ALIGN_A, ALIGN_B, ALIGN_C, ALIGN_D}) all.entries[operand] = {4, 256};
    return give(preference, all);
}

int cublasLtMatmulDescDestroy(Operation* operation) { return take_back(operation); }
int cublasLtMatrixLayoutDestroy(Layout* layout) { return take_back(layout); }
int cublasLtMatmulPreferenceDestroy(Attributes* preference) { return take_back(preference); }

int cublasLtMatmulDescSetAttribute(Operation* operation, int attribute, const void* value,
                                   Size bytes) {
    return operation->set(attribute, value, bytes);
}

int cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value, Size bytes) {
    return layout->set(attribute, value, bytes);
}

int cublasLtMatmulPreferenceSetAttribute(Attributes* preference, int attribute, const void* value,
                                         Size bytes) {
    return preference->set(attribute, value, bytes);
}

int cublasLtMatmulAlgoGetHeuristic(Library* library, Operation* operation, Layout* a, Layout* b,
                                   Layout*, Layout* d, Attributes* preference, int,
                                   Heuristic* results, int* found) {
    ENTER();
    own(library);
    *found = 0;
    if (int status = check(*operation, *a, *b, *d)) return status;
    *results = {};
    results->algorithm = {
        {(*preference)[ALIGN_A], (*preference)[ALIGN_B], (*preference)[ALIGN_D], 16}};
    *found = 1;
    return OK;
}

int cublasLtMatmul(Library* library, Operation* operation, const void* alpha, const void* a,
                   Layout* a_layout, const void* b, Layout* b_layout, const void* beta, const void*,
                   Layout*, void* d, Layout* d_layout, const Algorithm* algorithm, void* workspace,
                   Size workspace_bytes, Stream* stream) {
    ENTER();
    Context* card = own(library)->context;
    if (int status = check(*operation, *a_layout, *b_layout, *d_layout)) return status;
    bool is_unscaled =
        load(alpha, operation->scale, 0) == 1 && load(beta, operation->scale, 0) == 0;
    require(is_unscaled, "the stand-in lacks scaled products");
    require(is_device_memory(card, workspace, workspace_bytes), "a workspace is not device memory");

    auto work = [=, operation = *operation, algorithm = *algorithm, a_layout = *a_layout,
                 b_layout = *b_layout, d_layout = *d_layout] {
        const void* starts[] = {a, b, d, reinterpret_cast<void*>(operation[BIAS_POINTER])};
        Size bytes[] = {a_layout.bytes(), b_layout.bytes(), d_layout.bytes(),
                        d_layout.rows * d_layout.element_bytes()};
        for (int operand = 0; operand < (operation[EPILOGUE] == EPILOGUE_BIAS ? 4 : 3); ++operand) {
            require(is_device_memory(card, starts[operand], bytes[operand]),
                    "a matrix leaves its allocation");
            require(uintptr_t(starts[operand]) % algorithm.alignments[operand] == 0,
                    "a matrix is misaligned");
        }
        auto run = a_layout.type == F64 ? multiply<double> : multiply<float>;
        run(operation, a, a_layout, b, b_layout, d, d_layout);
    };
    enqueue(stream, work);
    return OK;
}

}  // extern "C"
}  // namespace stand_in::blas
