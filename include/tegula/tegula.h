/*===- tegula.h - The C interface of libtegula -------------------*- C -*-===*\
 *
 * Compiles tile IR, and runs the result on a GPU or in the simulator.
 *
 * Every function may be called from any thread, and handles may be shared
 * between threads. A function that can fail returns a status, and then
 * tegula_last_error() says why. Strings are UTF-8 and end in a zero byte. What
 * a handle returns lives as long as the handle. Zero is the default of every
 * option. A process may fork or exit while other threads are in the library.
 *
 *===----------------------------------------------------------------------===*/

#ifndef TEGULA_TEGULA_H
#define TEGULA_TEGULA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TEGULA_API __attribute__((visibility("default")))

/*===--- Version ----------------------------------------------------------===*/

/** The release, such as "0.1.0". */
TEGULA_API const char *tegula_version(void);

/** Hex digits that change whenever the library does. IR text and serialized
 * kernels are valid for one build only. */
TEGULA_API const char *tegula_build_hash(void);

/*===--- Errors -----------------------------------------------------------===*/

typedef enum tegula_status {
  TEGULA_OK = 0,
  TEGULA_ERROR_INVALID_ARGUMENT,
  /** The kernel was refused; see `diagnostics`. */
  TEGULA_ERROR_COMPILATION,
  /** The kernel needs more than the GPU has; see `resource`. */
  TEGULA_ERROR_OUT_OF_RESOURCES,
  /** There is no CUDA driver, no GPU, or one that is too old. */
  TEGULA_ERROR_UNAVAILABLE,
  /** A call into the CUDA driver failed. */
  TEGULA_ERROR_DRIVER,
  /** The simulated kernel did something illegal; see `fault`. */
  TEGULA_ERROR_KERNEL_FAULT,
  /** The caller's `should_stop` returned true. */
  TEGULA_ERROR_INTERRUPTED,
  /** ptxas could not be run, or was killed. Another attempt may succeed. */
  TEGULA_ERROR_TOOL
} tegula_status;

typedef struct tegula_location {
  const char *file;
  uint32_t line, column;
} tegula_location;

typedef enum tegula_severity {
  TEGULA_SEVERITY_ERROR,
  TEGULA_SEVERITY_WARNING,
  TEGULA_SEVERITY_REMARK
} tegula_severity;

typedef struct tegula_field {
  const char *name, *value;
} tegula_field;

typedef struct tegula_diagnostic {
  tegula_severity severity;
  const char *message;
  /** The call stack: the kernel's own line first, the innermost call last. */
  const tegula_location *stack;
  size_t stack_size;
  /** What a remark is about, as docs/explain.md lists it. Otherwise empty. */
  const char *id;
  const tegula_field *fields;
  size_t field_count;
} tegula_diagnostic;

typedef struct tegula_fault {
  /** The kind of fault, such as "out-of-bounds". */
  const char *kind;
  uint32_t program_id[3];
  /** The parameter whose storage was missed, or -1. */
  int32_t parameter;
  /** The distance in bytes from that parameter's pointer to the access. */
  int64_t offset;
} tegula_fault;

typedef struct tegula_resource {
  /** "shared memory" (in bytes), "threads" or "registers". */
  const char *name;
  int64_t required, limit;
} tegula_resource;

typedef struct tegula_error {
  tegula_status status;
  /** The whole explanation, locations included. */
  const char *message;
  /** The same in parts. A fault has one diagnostic. */
  const tegula_diagnostic *diagnostics;
  size_t diagnostic_count;
  /** Null unless the status says so. */
  const tegula_fault *fault;
  const tegula_resource *resource;
} tegula_error;

/** The calling thread's latest failure, valid until its next one. Never null.
 */
TEGULA_API const tegula_error *tegula_last_error(void);

/*===--- Architectures ----------------------------------------------------===*/

/** The most programs that a grid may have along each axis, on any GPU. */
#define TEGULA_MAX_GRID_X 2147483647
#define TEGULA_MAX_GRID_Y 65535
#define TEGULA_MAX_GRID_Z 65535

typedef struct tegula_architecture_info {
  /** Such as "sm_90a". */
  const char *name;
  int32_t major, minor;
  /** The `tile.target` whose instructions suit it best. */
  const char *target;
  /** Whether the compiler uses these here. */
  bool has_tma, has_wgmma;
  /** For one program. */
  int32_t max_threads, max_shared_bytes;
  int32_t max_threads_per_multiprocessor;
  int32_t max_programs_per_multiprocessor;
  int32_t registers_per_multiprocessor;
  int32_t shared_bytes_per_multiprocessor;
  /** A well-known card of this architecture, which the simulator stands for. */
  const char *card;
  int32_t multiprocessors, clock_khz, memory_clock_khz, memory_bus_bits;
} tegula_architecture_info;

/** The architectures that tegula compiles for, oldest first. Needs no GPU. */
TEGULA_API size_t tegula_architecture_count(void);
TEGULA_API tegula_status
tegula_architecture_get_info(size_t index, tegula_architecture_info *info);

/*===--- Compiling --------------------------------------------------------===*/

/** A compiled kernel. It is immutable and belongs to no device. */
typedef struct tegula_kernel tegula_kernel;

typedef enum tegula_stage {
  TEGULA_STAGE_DEFAULT = 0,
  TEGULA_STAGE_TILE,   /**< The input. */
  TEGULA_STAGE_GPU,    /**< With layouts, shared buffers and pipelines. */
  TEGULA_STAGE_THREAD, /**< Per-thread code, which the simulator runs. */
  TEGULA_STAGE_LLVM,   /**< Optimized LLVM IR. */
  TEGULA_STAGE_PTX,
  TEGULA_STAGE_CUBIN
} tegula_stage;

#define TEGULA_STAGE_BIT(stage) (1u << (stage))
#define TEGULA_ALL_STAGES (~0u)

typedef struct tegula_compile_options {
  /** What the text holds: TILE (the default), GPU or THREAD. */
  tegula_stage first_stage;
  /** Where to stop. The default is CUBIN. Without a ptxas that suits the
   * architecture the kernel has PTX only, which the driver then compiles. */
  tegula_stage last_stage;
  /** TEGULA_STAGE_BIT of the stages to keep besides the last, PTX and CUBIN.
   * Printing a stage takes time. */
  uint32_t keep_stages;
  /** The GPU to compile for, such as "sm_89". The default is the module's
   * `tile.target`, which selects the instructions and may be older. */
  const char *architecture;
  /** The path of ptxas; "" for none. The default is tegula_find_ptxas(). */
  const char *ptxas;
  /** The path of libdevice.10.bc; "" for none. The default is
   * tegula_find_libdevice(). */
  const char *libdevice;
  /** An existing folder that receives each stage as it is reached, also when a
   * later one fails: NAME.tile.mlir, .gpu.mlir, .thread.mlir, .ll, .ptx, .cubin
   * and .ptxas.log. */
  const char *dump_dir;
  /** Also compiles for tegula_simulate(). The default last stage becomes THREAD
   * (PTX with `dump_dir`), and the later ones do without a missing libdevice.
   */
  bool simulate;
  /** Verifies the IR after each pass, as TEGULA_VERIFY=1 does. */
  bool verify;
} tegula_compile_options;

/** Compiles a module that holds one kernel. `options` may be null. */
TEGULA_API tegula_status tegula_compile(const char *text, size_t size,
                                        const tegula_compile_options *options,
                                        tegula_kernel **kernel);

/** The same, but polls `should_stop` on the calling thread, many times a
 * second. The work runs on another thread, which after a stop may still finish
 * its current pass. */
TEGULA_API tegula_status tegula_compile_interruptibly(
    const char *text, size_t size, const tegula_compile_options *options,
    bool (*should_stop)(void *context), void *context, tegula_kernel **kernel);

/** Accepts null, like every function that destroys. */
TEGULA_API void tegula_kernel_destroy(tegula_kernel *kernel);

typedef enum tegula_tool {
  TEGULA_TOOL_PTXAS,
  TEGULA_TOOL_LIBDEVICE,
  TEGULA_TOOL_NVDISASM
} tegula_tool;

/** Looks in TEGULA_PTXAS or TEGULA_LIBDEVICE, then in NVIDIA's wheels in the
 * given folders of Python packages and beside the library, then in the CUDA
 * Toolkit. Returns a path, valid until the thread's next call, or null. */
TEGULA_API const char *
tegula_find_tool(tegula_tool tool, const char *const *folders, size_t count);
/** The same with no folders. Each keeps its own string. */
TEGULA_API const char *tegula_find_ptxas(void);
TEGULA_API const char *tegula_find_libdevice(void);

typedef struct tegula_parameter {
  const char *name;
  /** "ptr", "i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32" or "f64". */
  const char *type;
  /** In bytes; an i1 takes one. */
  uint32_t size;
  /** Whether the kernel may write through this pointer. */
  bool written;
} tegula_parameter;

typedef struct tegula_kernel_info {
  /** The name in the IR, which may be any text, as an ASCII identifier. */
  const char *name;
  const char *target;
  const char *architecture;
  /** From the stage THREAD on. */
  const tegula_parameter *parameters;
  size_t parameter_count;
  uint32_t threads;
  uint32_t shared_bytes;
  uint32_t tensor_map_count;
  /** From ptxas, for each thread; -1 without a cubin. */
  int32_t registers, stack_bytes, spill_store_bytes, spill_load_bytes;
  /** Whether ptxas made each wgmma wait for the one before. */
  bool wgmma_serialized;
  const char *ptxas_log;
  /** Warnings, and remarks on what the compiler decided. */
  const tegula_diagnostic *diagnostics;
  size_t diagnostic_count;
  /** Whether the kernel may write through an address that no parameter gave,
   * such as one from a table of pointers. */
  bool writes_untraced;
} tegula_kernel_info;

TEGULA_API const tegula_kernel_info *
tegula_kernel_get_info(const tegula_kernel *kernel);

/** What a launcher that calls the CUDA driver itself needs, as JSON: the
 * symbol, and how to make the tensor maps that follow the parameters.
 * docs/embedding.md lists the fields. */
TEGULA_API const char *
tegula_kernel_get_launch_json(const tegula_kernel *kernel);

/** C99 source that checks a tensor map of that JSON, and turns it into the
 * arguments of cuTensorMapEncodeTiled, as tegula_launch() does. */
TEGULA_API const char *tegula_tensor_map_source(void);

/** C source that checks the "assumptions" of that JSON, as tegula_launch()
 * does. If they fail, that call compiles and launches a form that does without
 * them. The module attribute `tile.refuted = -1` gives a kernel that has none.
 */
TEGULA_API const char *tegula_assumption_source(void);

/** The text of a stage, the bytes of the cubin, or null if it was not kept. */
TEGULA_API const char *tegula_kernel_get_stage(const tegula_kernel *kernel,
                                               tegula_stage stage,
                                               size_t *size);

/** The kernel and its kept stages as bytes, for a cache. */
TEGULA_API const char *tegula_kernel_serialize(const tegula_kernel *kernel,
                                               size_t *size);

/** The inverse, which compiles nothing. Damaged bytes, or those of another
 * build, are an INVALID_ARGUMENT. */
TEGULA_API tegula_status tegula_kernel_deserialize(const char *bytes,
                                                   size_t size,
                                                   tegula_kernel **kernel);

/*===--- Simulating -------------------------------------------------------===*/

/** The bytes that may be reached through a pointer argument. */
typedef struct tegula_storage {
  const void *begin;
  size_t size;
} tegula_storage;

/** What one program hands over at a `tile.probe`. */
typedef struct tegula_probe {
  uint32_t id;
  uint32_t program_id[3];
  /** The elements of each value, in row-major order. An i1 takes a byte. A
   * pointer is two int64_t: the parameter that it derives from and its distance
   * from that in bytes, or else -1 and its address. */
  const tegula_storage *values;
  size_t value_count;
} tegula_probe;

typedef struct tegula_simulate_options {
  /** One for each parameter. Those of scalars are ignored, and those that begin
   * at null are unknown, as are all if this is null. */
  const tegula_storage *storages;
  /** Polled on the calling thread, many times a second. */
  bool (*should_stop)(void *context);
  void *context;
  /** Reports races on global memory, between programs and within one. */
  bool check_global_races;
  /** Gets each warning, on the calling thread, before the call returns. */
  void (*warn)(void *context, const tegula_diagnostic *warning);
  /** Gets each probe while its program waits, and returns false to interrupt
   * the launch. With it, all programs run on the calling thread, in order. */
  bool (*probe)(void *context, const tegula_probe *probe);
} tegula_simulate_options;

/** Runs the kernel on the host and waits for it. `arguments[i]` points to the
 * value of parameter i. The kernel was compiled with `simulate`, or has kept
 * the stage THREAD. `options` may be null. */
TEGULA_API tegula_status
tegula_simulate(const tegula_kernel *kernel, const uint32_t grid[3],
                void *const *arguments, const tegula_simulate_options *options);

/*===--- Devices ----------------------------------------------------------===//
 * The driver is opened at first use: libcuda.so.1, or TEGULA_CUDA_DRIVER. Work
 * runs in the thread's current context if that is on the device, and else in
 * the device's primary context. The current context never changes. A stream is
 * a CUstream.
 */

typedef struct tegula_device_info {
  char name[256];
  int32_t major, minor;
  /** The architecture to compile for, such as "sm_90a"; "" below 8.0. */
  char architecture[16];
  int32_t multiprocessors;
  int32_t max_threads_per_multiprocessor;
  int32_t registers_per_multiprocessor;
  int32_t max_shared_bytes; /**< For one program. */
  int32_t shared_bytes_per_multiprocessor;
  int32_t l2_bytes;
  int32_t clock_khz, memory_clock_khz, memory_bus_bits;
  uint64_t memory_bytes;
} tegula_device_info;

/** The newest CUDA that the driver supports, as 1000 * major + 10 * minor. */
TEGULA_API tegula_status tegula_driver_version(int32_t *version);
TEGULA_API tegula_status tegula_device_count(int32_t *count);
TEGULA_API tegula_status tegula_device_get_info(int32_t device,
                                                tegula_device_info *info);
/** The device of the thread's current context, or 0 if it has none. */
TEGULA_API tegula_status tegula_current_device(int32_t *device);
/** The device that owns `pointer`, or -1 for memory that the driver does not
 * know. */
TEGULA_API tegula_status tegula_pointer_device(const void *pointer,
                                               int32_t *device);
/** The allocation that holds `pointer`. It begins at null for memory that the
 * driver does not know. Pointers into different allocations never overlap. */
TEGULA_API tegula_status tegula_pointer_storage(const void *pointer,
                                                tegula_storage *storage);
/** Whether `pointer` is host memory that a GPU can reach. This never
 * initializes CUDA, so a child that is forked afterwards can still use it. */
TEGULA_API bool tegula_pointer_is_pinned(const void *pointer);

TEGULA_API tegula_status tegula_memory_allocate(int32_t device, size_t size,
                                                void **pointer);
TEGULA_API tegula_status tegula_memory_free(int32_t device, void *pointer);
/** Copies between host or device addresses, in stream order. */
TEGULA_API tegula_status tegula_memory_copy(int32_t device, void *stream,
                                            void *destination,
                                            const void *source, size_t size);
TEGULA_API tegula_status tegula_memory_fill(int32_t device, void *stream,
                                            void *destination, uint8_t value,
                                            size_t size);
TEGULA_API tegula_status tegula_stream_synchronize(int32_t device,
                                                   void *stream);
/** Makes later work on `stream` wait for what `other` holds now. The host does
 * not wait. */
TEGULA_API tegula_status tegula_stream_wait(int32_t device, void *stream,
                                            void *other);
TEGULA_API tegula_status tegula_stream_is_capturing(int32_t device,
                                                    void *stream,
                                                    bool *capturing);

/*===--- Launching --------------------------------------------------------===*/

/** A kernel loaded on one device, for all of its contexts. It may outlive its
 * tegula_kernel. */
typedef struct tegula_function tegula_function;

typedef struct tegula_function_info {
  /** From the driver, so also known for a kernel without a cubin. */
  int32_t registers, local_bytes;
  int32_t programs_per_multiprocessor;
  void *handle; /**< The CUfunction in the primary context. */
} tegula_function_info;

/** Loads the cubin, or the PTX if the driver cannot use the cubin. Allowed
 * while a stream is being captured. */
TEGULA_API tegula_status tegula_function_load(const tegula_kernel *kernel,
                                              int32_t device,
                                              tegula_function **function);
/** Unloads the code, which CUDA graphs that captured it must not outlive. */
TEGULA_API void tegula_function_destroy(tegula_function *function);
TEGULA_API const tegula_function_info *
tegula_function_get_info(const tegula_function *function);

/** Enqueues the kernel. `arguments[i]` points to the value of parameter i. An
 * empty grid does nothing. Once warm, it takes no lock and allocates nothing.
 * The caller answers for the facts in the IR: alignments, signs, and that
 * pointers whose `tile.storage` differs do not overlap. */
TEGULA_API tegula_status tegula_launch(const tegula_function *function,
                                       const uint32_t grid[3], void *stream,
                                       void *const *arguments);

#ifdef __cplusplus
}
#endif

#endif /* TEGULA_TEGULA_H */
